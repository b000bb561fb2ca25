/** Where a connection's last fetch left it, for the list of connections. It holds only the topics that are listed. */
import type { Fetched, FetchStart } from '../../core/api/fetching.js';
import type { Reading } from '../../core/api/messaging.js';
import { LISTED_SUBSCRIPTIONS } from '../../core/connections/registry.js';

type Place = Pick<Reading, 'topics' | 'offset'> & { behind: boolean };

export class FetchProgress {
  /** How many topics, and partitions of views, the last fetch named. */
  count = 0;
  #places: Place[] = [];
  #fetching = false;
  #caughtUpAtMs = performance.now();

  begin(starts: readonly FetchStart[], isView: (topic: string) => boolean): void {
    this.#fetching = true;
    if (starts.length === this.count) return;
    this.count = starts.length;
    this.#places = starts
      .slice(0, LISTED_SUBSCRIPTIONS)
      .map(({ topic, offset }) => ({ topics: [topic], offset: isView(topic) ? undefined : offset, behind: false }));
  }

  /** Without results, the fetch has failed. */
  end(starts: readonly FetchStart[], results?: readonly Fetched[]): void {
    this.#fetching = false;
    if (!results) return;
    const behind: Place[] = [];
    const others: Place[] = [];
    for (let at = 0; at < starts.length && behind.length < LISTED_SUBSCRIPTIONS; at++) {
      const { range, batch, ofView } = results[at];
      const next = batch?.continueOffset ?? starts[at].offset;
      const list = next < (range?.nextOffset ?? 0) ? behind : others;
      if (list.length === LISTED_SUBSCRIPTIONS) continue;
      list.push({ topics: [starts[at].topic], offset: ofView ? undefined : next, behind: list === behind });
    }
    if (behind.length === 0) this.#caughtUpAtMs = performance.now();
    this.#places = [...behind, ...others];
  }

  /** A fetch that waits hears of news at once. Between fetches, any topic may have some. */
  get readings(): Reading[] {
    const sinceMs = performance.now() - this.#caughtUpAtMs;
    return this.#places.map(({ topics, offset, behind }) => {
      return { topics, offset, behindMs: behind || !this.#fetching ? sinceMs : 0 };
    });
  }
}
