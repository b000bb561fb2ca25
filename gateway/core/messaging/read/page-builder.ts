/** Collects the messages of one page. It bounds both what the page holds and the work spent on finding it. */

import { isOlderImport, type StoredMessage } from '../../../../storage/api/message.js';
import type { Start } from './read-plan.js';
import type { PageBounds, PartyPlan } from './reader.js';

/** What a filtered page asks a partition for at a time, since most of it may be passed over. */
const FILTERED_SLICE: PageBounds = { limit: 1000, maxBytes: 2 ** 20 };
const MAX_EXAMINED_MESSAGES = 100_000;
const MAX_SEARCH_MS = 1000;
/** Sending this much of one topic costs less than waiting for a second turn would. */
const SMALL_PAGE_BYTES = 2048;

/** The time below which a read leaves imports out. Its cursors carry it. */
export function sinceOf(start: Start): number | undefined {
  if (start.kind === 'cursor') return start.cursor.since;
  return start.kind === 'time' && start.timeMs > 0 ? start.timeMs : undefined;
}

export class PageBuilder {
  readonly messages: StoredMessage[] = [];
  readonly #plan: PartyPlan;
  readonly #limit: number;
  #stopAtMs: number | undefined;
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
    if (this.#examined >= MAX_EXAMINED_MESSAGES) return true;
    return this.#stopAtMs !== undefined && performance.now() >= this.#stopAtMs;
  }

  get sliceBounds(): PageBounds {
    return this.#plan.filter || this.#examined > 0
      ? FILTERED_SLICE
      : { limit: this.#limit - this.messages.length, maxBytes: this.#bytesLeft };
  }

  /**
   * Call it when a slice has left messages behind. It ends a page that has no room for another like its last. A slice
   * always brings at least one, which would be read only to be dropped.
   */
  expectMore(): void {
    if (this.#bytesLeft < (this.messages.at(-1)?.recordBytes ?? 0)) this.#bytesLeft = 0;
  }

  /** Takes what matches, in order. Returns how many candidates it has dealt with: fewer than all once it is done. */
  async add(candidates: readonly StoredMessage[]): Promise<number> {
    const { party, scheduler } = this.#plan;
    this.#stopAtMs ??= performance.now() + MAX_SEARCH_MS;
    if (!this.#isSmallPage(candidates) && scheduler.turnIsOver()) await scheduler.takeTurn(party);
    let taken = this.addInTurn(candidates);
    while (taken < candidates.length && !this.done) {
      await scheduler.takeTurn(party);
      taken = this.addInTurn(candidates, taken);
    }
    return taken;
  }

  /** Like `add`, but a filter also stops it at the end of the party's turn. */
  addInTurn(candidates: readonly StoredMessage[], first = 0): number {
    const { messages } = this;
    const { scheduler, filter } = this.#plan;
    const since = sinceOf(this.#plan.start);
    this.#slices++;
    for (let index = first; index < candidates.length; index++) {
      if (messages.length >= this.#limit) return index;
      const message = candidates[index];
      if (isOlderImport(message, since)) {
        this.#examined++;
        continue;
      }
      if (filter) {
        if (index > first && scheduler.turnIsOver()) return index;
        this.#examined++;
        if (!filter(message)) continue;
      }
      this.#bytesLeft -= message.recordBytes;
      if (this.#bytesLeft < 0 && messages.length > 0) return index;
      messages.push(message);
    }
    return candidates.length;
  }

  #isSmallPage(candidates: readonly StoredMessage[]): boolean {
    if (this.#slices > 0 || !this.#plan.single || this.#plan.filter) return false;
    let bytes = 0;
    return candidates.every(({ recordBytes }) => {
      bytes += recordBytes;
      return bytes <= SMALL_PAGE_BYTES;
    });
  }
}
