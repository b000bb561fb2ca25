/** Holds back the batches of idempotent producers that are not their next, and logs those that get stored. */
import { Outcome, type PublishBatch, type PublishResults } from '../../api/partition.js';
import { PRODUCER_MEMORY_MS } from '../../api/producers.js';
import type { Uses } from '../../engine/parts.js';
import type { StoredBatch } from '../../state/producers.js';

/** `stage` stores the drafts that are not `refused`, and fills in the results. */
export function stageIdempotently(
  { state, journal }: Uses<'state' | 'journal'>,
  { tenant, drafts, producers = [] }: PublishBatch,
  { outcomes, offsets }: PublishResults,
  stage: () => void,
): void {
  const refusals = producers.map((mark) => {
    const refusal = state.producers.refusalOf(tenant, mark);
    if (refusal) for (let at = 0; at < mark.count; at++) drafts[mark.first + at].refused = true;
    return refusal;
  });
  stage();
  const stored: StoredBatch[] = [];
  for (const [index, { first, count, hash, epoch, number }] of producers.entries()) {
    const refusal = refusals[index];
    if (refusal) {
      outcomes.fill(refusal.outcome, first, first + count);
      for (let at = 0; at < count; at++) offsets[first + at] = refusal.offset + at;
    } else if (outcomes[first] === Outcome.Stored) stored.push({ hash, epoch, number, count, offset: offsets[first] });
  }
  if (stored.length > 0) journal.producerBatches(tenant, stored, journal.now() + PRODUCER_MEMORY_MS);
}
