/**
 * Reads one topic.
 *
 * Invariant: it never skips silently. Every slice of the log is checked against the cursor, and live messages are
 * taken only while they continue it exactly.
 */
import { advanceCursor, type TopicCursor } from '../../../../sdk/protocol/cursor.js';
import { quote, TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { StoredMessage } from '../../../../storage/api/message.js';
import type { Partition, TopicRead, TopicSlice } from '../../../../storage/api/partition.js';
import type { Page } from '../../api/messaging.js';
import { notMember } from '../../auth/rights.js';
import { type LiveBatch, LiveBuffer } from './live-buffer.js';
import { PageBuilder, sinceOf } from './page-builder.js';
import { checkOffset, type Start } from './read-plan.js';
import {
  type PageBounds,
  type PartyPlan,
  type Reader,
  type ReadSource,
  type RemovalScope,
  rolledBack,
  topicNotFound,
} from './reader.js';

const POSITION_ONLY: PageBounds = { limit: 0, maxBytes: 0 };
const SEARCH_BYTES = 2 ** 20;

export class OneTopicReader implements Reader {
  cursor: TopicCursor;
  ended = false;
  /** Whether `open` has brought all of the first page, so that `read` will not go to storage for it. */
  hasWholePage = false;
  readonly #plan: PartyPlan;
  readonly #partition: Partition;
  readonly #live = new LiveBuffer();
  /** The read named no exact offset, so it is no error if the oldest messages expire before its first page. */
  #approximate = false;
  /** The topic is known to have existed, although the cursor may not say so yet. */
  #existed = false;
  /** A `last` page that is still to be read. */
  #newest: { count: number; before: number } | undefined;
  /** What `open` has read for the first page. */
  #fetched: TopicSlice | undefined;

  private constructor(source: ReadSource, plan: PartyPlan) {
    this.#plan = plan;
    this.#partition = source.partitionOf(plan.tenant, plan.topics[0]);
    this.cursor = { kind: 'topic', scope: plan.scope, topicId: 0, offset: 0, sequence: 0 };
  }

  /**
   * Fixes the position. With `last`, that is the end of the first page, unless `rewind` is called. With `first`, the
   * same trip to storage brings the messages for a call of `read` with those bounds, which must follow at once.
   */
  static async open(source: ReadSource, plan: PartyPlan, first?: PageBounds): Promise<OneTopicReader> {
    const reader = new OneTopicReader(source, plan);
    const { start } = plan;
    const bounds = first && start.kind === 'newest' ? { ...first, limit: start.count } : first;
    const slice = await reader.#slice(placeOf(start), bounds ?? POSITION_ONLY);
    const { state, sequence } = slice;
    if (start.kind === 'cursor') {
      reader.cursor = start.cursor as TopicCursor;
      const made = reader.cursor.sequence;
      if (made > sequence || source.wasRolledBack(reader.#partition.index, made)) throw rolledBack(state?.firstOffset);
    } else {
      const offset = start.kind === 'offset' ? start.offset : state ? slice.startOffset : 0;
      const topicId = state?.topicId ?? 0;
      reader.cursor = { kind: 'topic', scope: plan.scope, topicId, offset, sequence, since: sinceOf(start) };
      reader.#approximate = state !== undefined && (start.kind === 'earliest' || start.kind === 'time');
      if (start.kind === 'newest') reader.#newest = start;
    }
    reader.#check(slice);
    if (!state && plan.ifMissing === 'fail') throw topicNotFound(plan.topics[0]);
    if (start.kind === 'offset') checkOffset('from', start.offset, state?.nextOffset ?? 0);
    if (start.kind === 'newest' && start.before < Infinity) checkOffset('before', start.before, state?.nextOffset ?? 0);
    reader.ended = state?.sealed === true && reader.cursor.offset >= state.nextOffset;
    if (bounds) {
      const atEnd = !state || slice.continueOffset === (start.kind === 'newest' ? state.firstOffset : state.nextOffset);
      reader.hasWholePage = atEnd || slice.messages.length === bounds.limit;
      reader.#fetched = slice;
    }
    return reader;
  }

  get behind(): boolean {
    return !this.#live.current;
  }

  get holding(): boolean {
    return this.#live.holding;
  }

  offer(partition: number, batch: LiveBatch, keep: boolean): void {
    if (partition !== this.#partition.index) return;
    this.#existed = true;
    this.#live.offer(batch, keep);
  }

  removed(partition: number, removal: RemovalScope): void {
    if (partition !== this.#partition.index) return;
    this.#existed ||= removal === 'named';
    if (removal === 'messages') this.#live.dropHeld();
    else this.#live.invalidate();
  }

  dropHeld(): void {
    this.#live.dropHeld();
  }

  /** Moves the position back to the first of the `last` messages, holding none of them. */
  async rewind(checkStillWanted: () => void): Promise<void> {
    if (!this.#newest) return;
    let { count } = this.#newest;
    this.#newest = undefined;
    let before: number | null = this.cursor.offset;
    while (count > 0 && before !== null) {
      checkStillWanted();
      const page = new PageBuilder(this.#plan, { limit: count, maxBytes: SEARCH_BYTES });
      before = (await this.#searchBack(page, before)).before;
      const oldest = page.messages.at(-1);
      if (!oldest) continue;
      count -= page.messages.length;
      this.cursor = { ...this.cursor, offset: oldest.offset };
      this.ended = false;
      this.#approximate = true;
    }
  }

  async read(bounds: PageBounds): Promise<Page> {
    if (this.#newest) return this.#readNewest({ limit: this.#newest.count, maxBytes: bounds.maxBytes });
    const live = this.readHeld(bounds);
    if (live) return live;
    const start = this.cursor;
    const page = new PageBuilder(this.#plan, bounds);
    const upToDate = await this.#readLog(page);
    return { messages: page.messages, start, cursor: this.cursor, upToDate, ended: this.ended };
  }

  readHeld(bounds: PageBounds): Page | undefined {
    if (!this.#live.current) return undefined;
    const start = this.cursor;
    const held = this.#live.peek(start.sequence);
    const generation = start.topicId || held[0]?.topicId;
    if (!held.every((message, index) => message.topicId === generation && message.offset === start.offset + index)) {
      this.#live.dropHeld();
      return undefined;
    }
    const page = new PageBuilder(this.#plan, bounds);
    const taken = page.addInTurn(held);
    if (taken > 0) this.#advance(held[taken - 1]);
    this.#live.pass(this.cursor.sequence);
    const { cursor, ended } = this;
    return { messages: page.messages, start, cursor, upToDate: taken === held.length, ended, live: true };
  }

  async #readLog(page: PageBuilder): Promise<boolean> {
    while (!page.done) {
      this.#live.startRead();
      const existed = this.#existed;
      const slice = await this.#slice({ offset: this.cursor.offset }, page.sliceBounds);
      const { state, messages, sequence } = slice;
      if (!state && existed) throw this.#deleted();
      this.#check(slice);
      this.#approximate = false;
      const taken = await page.add(messages);
      if (taken > 0) this.#advance(messages[taken - 1]);
      if (taken < messages.length) break;
      if (state) {
        const offset = Math.max(this.cursor.offset, slice.continueOffset);
        this.cursor = { ...this.cursor, topicId: state.topicId, offset };
        if (offset < state.nextOffset) {
          page.expectMore();
          continue;
        }
        this.ended = state.sealed;
      }
      this.cursor = { ...this.cursor, sequence };
      this.#live.reachedEnd(sequence);
      return true;
    }
    return false;
  }

  async #readNewest(bounds: PageBounds): Promise<Page> {
    // The topic's end may have moved since `open`. A message that was replaced meanwhile is found only there.
    const fromEnd = this.#newest?.before === Infinity && this.cursor.topicId !== 0;
    this.#newest = undefined;
    const page = new PageBuilder(this.#plan, bounds);
    const { before, nextOffset } = await this.#searchBack(page, fromEnd ? Infinity : this.cursor.offset);
    const { cursor, ended } = this;
    return {
      messages: page.messages.reverse(),
      start: cursor,
      cursor,
      upToDate: cursor.offset >= nextOffset,
      ended,
      before,
    };
  }

  /** Fills the page from below an offset, newest first. Returns the `before` that goes on, or null at the start. */
  async #searchBack(page: PageBuilder, from: number): Promise<{ before: number | null; nextOffset: number }> {
    for (let before = from; ; ) {
      const slice = await this.#slice({ before }, page.sliceBounds);
      const { state, messages } = slice;
      this.#checkGeneration(slice);
      if (!state) return { before: null, nextOffset: 0 };
      if (before === Infinity) {
        before = state.nextOffset;
        this.cursor = { ...this.cursor, offset: before, sequence: slice.sequence };
        this.ended = state.sealed;
      }
      const taken = await page.add(messages);
      if (taken === messages.length) before = slice.continueOffset;
      else if (taken > 0) before = messages[taken - 1].offset;
      if (before <= state.firstOffset) return { before: null, nextOffset: state.nextOffset };
      if (page.done) return { before, nextOffset: state.nextOffset };
    }
  }

  #advance(message: StoredMessage): void {
    this.cursor = advanceCursor(this.cursor, message) as TopicCursor;
    this.ended = message.fields?.final === true;
  }

  async #slice(start: TopicRead['start'], bounds: PageBounds): Promise<TopicSlice> {
    const fetched = this.#fetched;
    this.#fetched = undefined;
    if (fetched) return fetched;
    const { tenant, topics, member } = this.#plan;
    const [topic] = topics;
    const slice = await this.#partition.readTopic({
      tenant,
      topic,
      subjectHash: member?.subjectHash,
      start,
      limit: bounds.limit,
      maxBytes: bounds.maxBytes,
      strict: bounds.strict,
    });
    if (member && !slice.state) throw notMember(topic);
    return slice;
  }

  #checkGeneration({ state }: TopicSlice): void {
    if (this.cursor.topicId !== 0 && this.cursor.topicId !== state?.topicId) throw this.#deleted();
  }

  #check(slice: TopicSlice): void {
    this.#checkGeneration(slice);
    if (!slice.state || this.#approximate) return;
    const { firstOffset, droppedMarker: marker } = slice.state;
    const { offset, sequence } = this.cursor;
    const missedMarker = marker !== undefined && offset <= marker.offset && sequence < marker.sequence;
    if (offset >= firstOffset && !missedMarker) return;
    const lost = this.#plan.member ? 'are gone, or came before this membership' : 'have expired or been deleted';
    const cause = offset < firstOffset ? lost : 'removed a key and are no longer kept';
    const message = `Messages from offset ${offset} on ${cause}. Start again from earliest, which is ${firstOffset}.`;
    throw new TopicmuxError('cursor_expired', message, { firstOffset });
  }

  #deleted(): TopicmuxError {
    const message = `The topic ${quote(this.#plan.topics[0])} was deleted. To read a new one of that name, start without a cursor.`;
    return new TopicmuxError('topic_deleted', message);
  }
}

function placeOf(start: Start): TopicRead['start'] {
  if (start.kind === 'time') return { timeMs: start.timeMs };
  if (start.kind === 'newest') return { before: start.before };
  if (start.kind === 'offset') return { offset: start.offset };
  if (start.kind === 'cursor') return { offset: (start.cursor as TopicCursor).offset };
  return { offset: start.kind === 'earliest' ? 0 : Number.POSITIVE_INFINITY };
}
