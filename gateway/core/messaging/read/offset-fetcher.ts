/**
 * Serves one client's fetches. Storage is asked only about topics that have news, and a fetch that waits holds no
 * messages. A topic that is read through a membership is checked in storage at every fetch.
 */
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { Caller } from '../../api/caller.js';
import type { FetchBounds, Fetched, Fetcher, FetchStart } from '../../api/fetching.js';
import type { Services } from '../../api/services.js';
import { needsMembership } from '../../auth/rights.js';
import { noAccess } from '../../topics/directory.js';
import { type PlacedStart, readEach } from '../../topics/read-each.js';
import { MAX_WAIT_MS } from './read-plan.js';
import type { ReadSource } from './reader.js';
import { TopicWatch, type WatchedTopic, type WatchParts } from './topic-watch.js';
import { ViewFetches, type ViewFetchParts } from './view-fetches.js';

/** A watch is made anew this often. That forgets topics which are no longer fetched, and notices expired messages. */
const WATCH_MS = 30_000;
const MAX_TOPIC_MESSAGES = 10_000;
/** An answer lists every topic whatever it holds, so it may be larger than a subscription's page. */
const PAGES_IN_A_FETCH = 4;

export interface FetcherParts
  extends WatchParts,
    ViewFetchParts,
    Pick<Services, 'clock' | 'scheduler' | 'sendBudget' | 'meters'> {
  store: ReadSource;
}

/** A start's place in its fetch, and the topic that it names. */
interface Due extends PlacedStart {
  index: number;
}

export class OffsetFetcher implements Fetcher {
  readonly #parts: FetcherParts;
  readonly #caller: Caller;
  readonly #views: ViewFetches;
  #watch: TopicWatch | undefined;
  #cancelRenewal: (() => void) | undefined;
  #fetches = 0;
  /** What has been published to the topics of the current fetch since its last read began. A removal is infinite. */
  #newsBytes = 0;
  #onNews: (() => void) | undefined;

  constructor(parts: FetcherParts, caller: Caller) {
    this.#parts = parts;
    this.#caller = caller;
    this.#views = new ViewFetches(parts, caller, (bytes) => this.#noteNews(bytes));
  }

  async fetch(...[starts, bounds, accepts]: Parameters<Fetcher['fetch']>): Promise<Fetched[]> {
    const { clock, scheduler, sendBudget, meters } = this.#parts;
    const endsAtMs = clock.monotonic() + Math.min(bounds.waitMs, MAX_WAIT_MS);
    const isOver = (): boolean => bounds.signal.aborted || clock.monotonic() >= endsAtMs;
    for (;;) {
      const room = PAGES_IN_A_FETCH * sendBudget.allowance(this.#caller);
      const maxBytes = Math.min(Math.max(1, bounds.maxBytes), room);
      const wantedBytes = Math.min(bounds.minBytes, maxBytes);
      let results = await this.#read(starts, maxBytes);
      this.#caller.assertValid();
      const { messages, bytes, payloadBytes, behind } = measure(starts, results);
      const enough = room > 0 && (bytes >= wantedBytes || behind);
      if (enough || isOver() || !results.every((result, index) => accepts(index, result))) {
        meters.deliverBatches(this.#caller, { messages, bytes: payloadBytes });
        return results;
      }
      results = [];
      await this.#wait(room > 0 ? wantedBytes - bytes : undefined, endsAtMs, bounds);
      await scheduler.takeTurn(this.#caller);
    }
  }

  close(): void {
    this.#views.close();
    this.#closeWatch();
  }

  #closeWatch(): void {
    this.#cancelRenewal?.();
    this.#watch?.close();
    this.#watch = undefined;
    this.#noteNews(Infinity);
  }

  async #read(starts: readonly FetchStart[], maxBytes: number): Promise<Fetched[]> {
    const views = this.#parts.views.namesOf(this.#caller);
    const ofView = ({ topic, index }: FetchStart): boolean => index !== 0 || views.has(topic);
    const viewStarts = starts.filter(ofView);
    this.#newsBytes = 0;
    let results = await this.#readTopics(
      viewStarts.length > 0 ? starts.filter((start) => !ofView(start)) : starts,
      maxBytes,
    );
    if (viewStarts.length === 0) this.#views.close();
    else {
      const ofTopics = results.values();
      const ofViews = (await this.#withRoom(maxBytes, (allowed) => this.#views.read(viewStarts, allowed))).values();
      results = starts.map((start) => (ofView(start) ? ofViews : ofTopics).next().value as Fetched);
    }
    trim(starts, results, maxBytes);
    return results;
  }

  async #readTopics(starts: readonly FetchStart[], maxBytes: number): Promise<Fetched[]> {
    const { store } = this.#parts;
    const caller = this.#caller;
    const { watch, topics } = this.#watchAll(starts);
    const subjectHash = caller.member ? store.keyedHash(caller.tenant.id, caller.subject as string) : undefined;
    const results: Fetched[] = starts.map(() => ({}));
    let forbidden: TopicmuxError | undefined;
    const forbid = (index: number): void => {
      forbidden ??= noAccess();
      results[index] = { error: forbidden };
    };
    const dueOf = (index: number, { partition }: WatchedTopic): Due => {
      const { topic, offset, maxBytes } = starts[index];
      const asMember = subjectHash !== undefined && needsMembership(caller, 'subscribe', topic);
      return { topic, offset, maxBytes, partition, index, subjectHash: asMember ? subjectHash : undefined };
    };
    const read = async (due: Due[], bounds?: { limit: number; maxBytes: number }): Promise<void> => {
      const removals = [...watch.removals];
      for (const [at, slice] of (await readEach(store, caller.tenant.id, due, bounds)).entries()) {
        const { index, subjectHash } = due[at];
        if (slice instanceof TopicmuxError) results[index] = { error: slice };
        else if (slice && !slice.state && subjectHash !== undefined) forbid(index);
        else if (slice) {
          watch.learn(topics[index] as WatchedTopic, slice.state, removals);
          results[index] = { range: slice.state, batch: slice.batch };
        }
      }
    };

    const unknown: Due[] = [];
    for (const [index, topic] of topics.entries()) {
      if (!topic) forbid(index);
      // In a cluster the hub can be behind the partition's owner, so it cannot show that an offset is too high.
      else if (!watch.isKnown(topic) || caller.member || starts[index].offset > (topic.range?.nextOffset ?? 0)) {
        unknown.push(dueOf(index, topic));
      } else results[index].range = topic.range;
    }
    if (unknown.length > 0) await read(unknown);

    const due: Due[] = [];
    for (const [index, { range }] of results.entries()) {
      const { offset } = starts[index];
      if (!range || offset < range.firstOffset || offset >= range.nextOffset) continue;
      due.push(dueOf(index, topics[index] as WatchedTopic));
    }
    if (due.length === 0 || maxBytes === 0) return results;
    await this.#withRoom(maxBytes, async (allowed) => {
      if (allowed > 0) await read(due, { limit: MAX_TOPIC_MESSAGES, maxBytes: allowed });
    });
    return results;
  }

  /** One message can wake many fetches, so each counts what it may read before the next one asks for room. */
  #withRoom<T>(maxBytes: number, read: (allowed: number) => Promise<T>): Promise<T> {
    const { sendBudget } = this.#parts;
    const account = sendBudget.open(this.#caller, () => {});
    const allowed = Math.min(maxBytes, PAGES_IN_A_FETCH * sendBudget.allowance(this.#caller));
    account.charge(allowed);
    return read(allowed).finally(account.close);
  }

  /** A topic that the caller may not read is not watched. */
  #watchAll(starts: readonly FetchStart[]): { watch: TopicWatch; topics: (WatchedTopic | undefined)[] } {
    const caller = this.#caller;
    const watch = this.#watch ?? this.#openWatch();
    const topics = starts.map(({ topic }) => watch.topics.get(topic));
    const isNew = ({ topic }: FetchStart, index: number): boolean =>
      !topics[index] && (caller.allows('subscribe', topic) || caller.allowsAsMember('subscribe', topic));
    const added = starts.filter(isNew).map(({ topic }) => topic);
    if (added.length > 0) watch.add(added);
    this.#fetches++;
    for (let index = 0; index < topics.length; index++) {
      const topic = topics[index] ?? watch.topics.get(starts[index].topic);
      if (topic) topic.fetch = this.#fetches;
      topics[index] = topic;
    }
    return { watch, topics };
  }

  #openWatch(): TopicWatch {
    this.#cancelRenewal = this.#parts.clock.after(WATCH_MS, () => this.#closeWatch());
    this.#watch = new TopicWatch(this.#parts, this.#caller, {
      published: ({ fetch }, bytes) => fetch === this.#fetches && this.#noteNews(bytes),
      removed: () => this.#noteNews(Infinity),
    });
    return this.#watch;
  }

  #noteNews(bytes: number): void {
    this.#newsBytes += bytes;
    this.#onNews?.();
  }

  /** Waits for so many bytes of news, or without a number, for room in the send budget. */
  async #wait(bytes: number | undefined, endsAtMs: number, { signal }: FetchBounds): Promise<void> {
    const { clock, sendBudget } = this.#parts;
    let wake = (): void => {};
    const woken = new Promise<void>((resolve) => {
      wake = resolve;
    });
    const cancelTimer = clock.after(endsAtMs - clock.monotonic(), wake);
    const cancelRoom = bytes === undefined ? sendBudget.onRoom(this.#caller, wake) : undefined;
    signal.addEventListener('abort', wake);
    this.#onNews = () => bytes !== undefined && this.#newsBytes >= bytes && wake();
    this.#onNews();
    await woken;
    this.#onNews = undefined;
    signal.removeEventListener('abort', wake);
    cancelRoom?.();
    cancelTimer();
  }
}

/** Storage gives each topic at least one message. This takes back those that are over a limit, except the first. */
function trim(starts: readonly FetchStart[], results: Fetched[], maxBytes: number): void {
  let total = 0;
  for (const [index, result] of results.entries()) {
    if (!result.batch) continue;
    const bytes = result.batch.recordBytes;
    if (total > 0 && (bytes > starts[index].maxBytes || total + bytes > maxBytes)) result.batch = undefined;
    else total += bytes;
  }
}

/** A fetch is `behind`, and does not wait, if it has left messages unread or has crossed a gap at a topic's end. */
function measure(
  starts: readonly FetchStart[],
  results: Fetched[],
): { messages: number; bytes: number; payloadBytes: number; behind: boolean } {
  const totals = { messages: 0, bytes: 0, payloadBytes: 0, behind: false };
  for (const [index, { range, batch, ofView }] of results.entries()) {
    totals.behind ||= !ofView && batch?.messages === 0;
    totals.behind ||= (batch?.continueOffset ?? starts[index].offset) < (range?.nextOffset ?? 0);
    totals.messages += batch?.messages ?? 0;
    totals.bytes += batch?.recordBytes ?? 0;
    totals.payloadBytes += batch?.payloadBytes ?? 0;
  }
  return totals;
}
