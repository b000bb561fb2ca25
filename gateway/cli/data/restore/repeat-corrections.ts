/**
 * Repeats in a restored store what corrections deleted after its backup. The corrections themselves are lost with all
 * other later messages. The first start hides the replaced messages before it serves, and erases them at once.
 * The same goes for scheduled messages that were cancelled.
 */
import { countReplaced, mergeNotes, type Replaced } from '../../../../storage/api/corrections.js';
import type { LaterFacts } from '../../../../storage/tools/index.js';
import { CORRECTIONS, COUNTERS, INTENTS, NO_TENANT, numberKey, TENANTS } from '../../../core/control/facts.js';
import { recordedKey } from '../../../core/deletions/corrections.js';
import type { History } from './history.js';

const RECORDS_PER_INTENT = 64;
/** As the time of a correction, this makes its erasure due at once. */
const LONG_AGO = 0;
/** For a correction that the old gateway had not recorded. A restore does not know its `--receipt-retention`. */
const DEFAULT_RETENTION_MS = 90 * 86_400_000;

/**
 * Call it after the other removals are written, since it numbers its events after theirs. Returns how many messages had
 * been replaced, and how many scheduled ones cancelled.
 */
export async function repeatCorrections(
  history: History,
  later: LaterFacts,
): Promise<ReturnType<typeof countReplaced>> {
  const { control, partitions: count } = history.restored;
  const partitions = Array.from({ length: count }, (_, index) => index);
  const counters = new Map(history.facts(COUNTERS).map(({ key, value }) => [key, value]));
  const recorded = history.events(CORRECTIONS);
  const unrecorded = partitions.flatMap((index) =>
    later.correctionsAfter(index, counters.get(recordedKey(index)) ?? 0),
  );
  const all: (Replaced & { expiresAt?: number })[] = [
    ...recorded.map(({ tenant, value, expiresAt }) => ({ ...value, tenant, expiresAt })),
    ...unrecorded,
  ].filter(({ tenant }) => TENANTS.get(control, tenant, ''));

  const total = { corrected: 0, cancelled: 0 };
  for (let first = 0; first < all.length; first += RECORDS_PER_INTENT) {
    const some = all.slice(first, first + RECORDS_PER_INTENT);
    const expiresAt = Math.max(...some.map((record) => record.expiresAt ?? record.at + DEFAULT_RETENTION_MS));
    let number = COUNTERS.get(control, NO_TENANT, 'event') ?? 0;
    const changes = mergeNotes(some).flatMap(({ tenant, at, offsets }) => {
      const key = numberKey(++number);
      const target = { kind: 'replaced' as const, offsets, topics: ['**'], at: LONG_AGO };
      const { corrected, cancelled } = countReplaced(offsets);
      total.corrected += corrected;
      total.cancelled += cancelled;
      // The record lets a later restore from the same backup repeat these too.
      return [
        CORRECTIONS.set(tenant, key, { at, offsets }, expiresAt),
        INTENTS.set(NO_TENANT, key, { tenant, partitions, target }),
      ];
    });
    await control.write([...changes, COUNTERS.set(NO_TENANT, 'event', number)]);
  }
  return total;
}
