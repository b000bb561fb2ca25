/** Lists the receipts that do not say `erased` yet. The operator gets those of every tenant, as the stats count them. */
import type { Static } from 'typebox';
import type { Control, FactRange } from '../../../storage/api/control.js';
import type { Caller } from '../api/caller.js';
import { type LedgerQuery, placeInLedger, readPage } from '../audit/ledger.js';
import { ERASURES, NO_TENANT, numberKey, RECEIPTS, type ReceiptFact } from '../control/facts.js';
import type { EventRef, IdCipher } from '../control/id-cipher.js';
import { cutPage } from '../operations/schemas.js';

type Candidate = { key: string; event: EventRef; value: ReceiptFact | undefined };

export function pagePending(
  { control, cipher }: { control: Control; cipher: IdCipher },
  caller: Caller,
  query: Static<typeof LedgerQuery>,
): { items: { event: EventRef; value: ReceiptFact }[]; next: string | null } {
  const { tenant, operator, ...place } = placeInLedger({ control, cipher }, caller, query);
  const [oldest] = ERASURES.list(control, NO_TENANT, { limit: 1 });
  if (!oldest) return { items: [], next: null };
  const erasedThrough = numberKey(Number(oldest.key) - 1);

  const ofAll = (range: FactRange): Candidate[] =>
    ERASURES.list(control, NO_TENANT, range).map(({ key, value: { tenant, requestedAt } }) => ({
      key,
      event: { tenant, number: Number(key), at: requestedAt },
      value: RECEIPTS.get(control, tenant, key),
    }));
  // A tenant pages through its own receipts, so that the pages tell it nothing of its neighbours' deletions.
  const ofTenant = ({ after = '', ...range }: FactRange): Candidate[] =>
    RECEIPTS.list(control, tenant, { ...range, after: after > erasedThrough ? after : erasedThrough }).map(
      ({ key, value }) => ({ key, event: { tenant, number: Number(key), at: value.requestedAt }, value }),
    );
  const { facts, limit } = readPage(operator ? ofAll : ofTenant, place);
  const { items, next } = cutPage(facts, limit, ({ event }) => cipher.eventId(event));
  return { items: items.flatMap(({ event, value }) => (value?.erasedAt === null ? [{ event, value }] : [])), next };
}
