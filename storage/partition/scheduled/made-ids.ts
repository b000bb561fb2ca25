/**
 * The ids of scheduled messages that came without one. Such an id is the message's time, the sequence of its record,
 * and a hash that keeps it apart from ids that were imported from another tenant or gateway.
 */
import { Outcome, type PublishBatch, type PublishResults } from '../../api/partition.js';
import type { KeyedHash } from '../../state/message-ids.js';
import { madeIdPrefix } from '../../state/schedule.js';

/** The most that such an id adds to a record. */
export const MADE_ID_BYTES = 36;

export class MadeIds {
  readonly #hash: KeyedHash;
  #last = { tenant: -1, suffix: '' };

  constructor(hash: KeyedHash) {
    this.#hash = hash;
  }

  of(tenant: number, deliverAt: number, sequence: number): string {
    if (tenant !== this.#last.tenant) this.#last = { tenant, suffix: this.#hash(tenant, 'made id').slice(0, 8) };
    return madeIdPrefix({ deliverAt, sequence }) + this.#last.suffix;
  }

  /** They follow from the results, so a batch that is sent again gets the same ones. */
  addTo(results: PublishResults, { tenant, drafts }: PublishBatch): PublishResults {
    const { outcomes, offsets: times, topicIds: sequences } = results;
    for (let at = outcomes.indexOf(Outcome.Scheduled); at >= 0; at = outcomes.indexOf(Outcome.Scheduled, at + 1)) {
      if (drafts[at].options?.id !== undefined) continue;
      results.madeIds ??= new Map();
      results.madeIds.set(at, this.of(tenant, times[at], sequences[at]));
    }
    return results;
  }
}
