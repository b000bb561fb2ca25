/** Pages through receipts or audit entries. Both are kept by tenant and event number, and outlive their tenant. */
import type { Static } from 'typebox';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Control, FactRange } from '../../../storage/api/control.js';
import type { Caller } from '../api/caller.js';
import { Identity } from '../auth/identity.js';
import { COUNTERS, type FactSpace, NO_TENANT, numberKey, RECEIPTS } from '../control/facts.js';
import type { EventRef, IdCipher } from '../control/id-cipher.js';
import { cutPage, invalidAfter, PAGE_QUERY, pageSize, Strict } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';

/** One deletion can name a thousand topics, so a page is bounded by its text too. */
const MAX_PAGE_CHARACTERS = 2 ** 20;
const ENTRIES_PER_READ = 16;

export const LedgerQuery = Strict({
  ...PAGE_QUERY,
  order: Type.Optional(Type.Enum(['oldest', 'newest'], { description: 'Which come first. The default is oldest.' })),
  deletedTenant: Type.Optional(
    Type.String({ description: "For the admin: the id of a tenant deletion's receipt, to list what that tenant had." }),
  ),
});

export interface Ledger<T> {
  space: FactSpace<T>;
  /** Points at the entries of other tenants that the operator sees beside those of `default`. */
  operatorSpace: FactSpace<number>;
  timeOf(value: T): number;
}

type Parts = { control: Control; cipher: IdCipher };

/** Where a page begins, which way it goes, and how long it may be. */
interface Place {
  from: string | undefined;
  descending: boolean;
  limit: number;
}

/** What a request asks for. The `operator` also sees entries of other tenants. */
export function placeInLedger(
  { control, cipher }: Parts,
  caller: Caller,
  query: Static<typeof LedgerQuery>,
): Place & { tenant: number; operator: boolean } {
  const tenant =
    query.deletedTenant === undefined ? caller.tenant.id : deletedTenant(control, cipher, caller, query.deletedTenant);
  const operator = Identity.of(caller).operator === true && query.deletedTenant === undefined;

  let from: string | undefined;
  if (query.after) {
    const event = cipher.eventOf(query.after);
    const known = event && event.number <= (COUNTERS.get(control, NO_TENANT, 'event') ?? 0);
    if (!known || (event.tenant !== tenant && !operator)) throw invalidAfter();
    from = numberKey(event.number);
  }
  return { tenant, operator, from, descending: query.order === 'newest', limit: pageSize(query.limit) };
}

export function pageLedger<T>(
  { control, cipher }: Parts,
  ledger: Ledger<T>,
  caller: Caller,
  query: Static<typeof LedgerQuery>,
): { items: { event: EventRef; value: T }[]; next: string | null } {
  const { tenant, operator, ...place } = placeInLedger({ control, cipher }, caller, query);
  const { from, descending } = place;
  const { facts, limit } = readPage((range) => ledger.space.list(control, tenant, range), place);
  const found = facts.map(({ key, value }) => ({ tenant, key, value }));
  const range = rangeFrom(from, descending, limit + 1);
  for (const { key, value: other } of operator ? ledger.operatorSpace.list(control, NO_TENANT, range) : []) {
    const value = other === tenant ? undefined : ledger.space.get(control, other, key);
    if (value !== undefined) found.push({ tenant: other, key, value });
  }
  const entries = found
    .map(({ tenant, key, value }) => ({ event: { tenant, number: Number(key), at: ledger.timeOf(value) }, value }))
    .sort((one, other) => (one.event.number - other.event.number) * (descending ? -1 : 1));
  return cutPage(entries, limit, ({ event }) => cipher.eventId(event));
}

function rangeFrom(from: string | undefined, descending: boolean, limit: number): FactRange {
  return { [descending ? 'before' : 'after']: from, descending, limit };
}

/** A page's facts and the one after them, if any. The `limit` returned is lower when their text has filled the page. */
export function readPage<Fact extends { key: string; value: unknown }>(
  list: (range: FactRange) => Fact[],
  { from, descending, limit }: Place,
): { facts: Fact[]; limit: number } {
  const facts: Fact[] = [];
  for (let characters = 0; ; ) {
    const step = list(rangeFrom(facts.at(-1)?.key ?? from, descending, ENTRIES_PER_READ));
    for (const fact of step) {
      facts.push(fact);
      if (facts.length > limit || characters >= MAX_PAGE_CHARACTERS) return { facts, limit: facts.length - 1 };
      characters += JSON.stringify(fact.value ?? null).length;
    }
    if (step.length < ENTRIES_PER_READ) return { facts, limit };
  }
}

function deletedTenant(control: Control, cipher: IdCipher, caller: Caller, receiptId: string): number {
  if (caller.kind !== 'admin') throw new TopicmuxError('forbidden', 'Only the admin key can use "deletedTenant".');
  const event = cipher.eventOf(receiptId);
  if (event && RECEIPTS.get(control, event.tenant, numberKey(event.number))?.target.kind === 'tenant')
    return event.tenant;
  throw new TopicmuxError('not_found', '"deletedTenant" must be the id of the receipt for a tenant\'s deletion.');
}
