/** Collects the messages of one page. It bounds both what the page holds and the work spent on finding it. */

import type { StoredMessage } from '../../../../storage/api/message.js';
import type { PageBounds, PartyPlan } from './reader.js';

/** What a filtered page asks a partition for at a time, since most of it may be passed over. */
const FILTERED_SLICE: PageBounds = { limit: 1000, maxBytes: 2 ** 20 };
const MAX_EXAMINED_MESSAGES = 100_000;
const MAX_SEARCH_MS = 1000;

export class PageBuilder {
  readonly messages: StoredMessage[] = [];
  readonly #plan: PartyPlan;
  readonly #limit: number;
  readonly #stopAtMs = performance.now() + MAX_SEARCH_MS;
  #bytesLeft: number;
  #examined = 0;
  #slices = 0;

  constructor(plan: PartyPlan, { limit, maxBytes }: PageBounds) {
    this.#plan = plan;
    this.#limit = limit;
    this.#bytesLeft = maxBytes;
  }

  /** Whether the page is full, or has searched for long enough. It is never so before the first slice. */
  get done(): boolean {
    if (this.#slices === 0) return false;
    if (this.messages.length >= this.#limit || this.#bytesLeft <= 0) return true;
    return this.#examined >= MAX_EXAMINED_MESSAGES || performance.now() >= this.#stopAtMs;
  }

  get sliceBounds(): PageBounds {
    return this.#plan.filter
      ? FILTERED_SLICE
      : { limit: this.#limit - this.messages.length, maxBytes: this.#bytesLeft };
  }

  /** Takes what matches, in order. Returns how many candidates it has dealt with: fewer than all once it is done. */
  async add(candidates: readonly StoredMessage[]): Promise<number> {
    const { messages } = this;
    const { party, scheduler, filter } = this.#plan;
    this.#slices++;
    if (scheduler.turnIsOver()) await scheduler.takeTurn(party);
    for (let index = 0; index < candidates.length; index++) {
      if (messages.length >= this.#limit) return index;
      const message = candidates[index];
      if (filter) {
        if (index > 0 && scheduler.turnIsOver()) {
          if (this.done) return index;
          await scheduler.takeTurn(party);
        }
        this.#examined++;
        if (!filter(message)) continue;
      }
      this.#bytesLeft -= message.recordBytes;
      if (this.#bytesLeft < 0 && messages.length > 0) return index;
      messages.push(message);
    }
    return candidates.length;
  }
}
