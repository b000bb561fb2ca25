/** Topics as readers may see them: without what is deleted or expired, and without what is not yet durable. */
import { isReserved } from '../../../sdk/protocol/names.js';
import type { TopicRange, TopicState } from '../../api/partition.js';
import { type Head, HeadFlag } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND, type Lifetimes } from '../../erasure/deletion/lifetimes.js';
import type { StagedFloors } from '../../erasure/deletion/staged-floors.js';
import type { Tombstones } from '../../erasure/deletion/tombstones.js';
import { Column, type Entry, type SeekColumn } from '../../index/entry.js';
import { LoggedMessage } from '../../log/logged-message.js';
import type { RecordView } from '../../log/record.js';
import { includesOffset } from '../../state/offset-ranges.js';
import { countedBytes } from '../../state/topics.js';
import { RecordFetcher } from './record-fetcher.js';

type Parts = Uses<'log' | 'state' | 'committer' | 'flow'> & { lifetimes: Lifetimes; tombstones: Tombstones };

const TOPICS_PER_SLICE = 256;

export class TopicView {
  readonly floors: StagedFloors;
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.floors = parts.lifetimes.floors;
  }

  /** Runs a slice until it is not `BEHIND`. If it has logged an expiry, that is durable before anyone hears of it. */
  async slice<T>(tenant: number, work: () => T | typeof BEHIND): Promise<T> {
    const { flow, log, committer } = this.#parts;
    for (;;) {
      const result = await flow.read(tenant, work);
      if (this.#parts.lifetimes.lastExpiry > log.sequence) await committer.flush();
      if (result !== BEHIND) return result;
    }
  }

  /**
   * Finds where a time lies. If that is at the durable end, staged messages may still be stamped before it, so it looks
   * again once they are durable, or have failed.
   */
  async findTime<T>(find: () => T | Promise<T>, isAtEnd: (found: T) => boolean): Promise<T> {
    const found = await find();
    if (!isAtEnd(found)) return found;
    await this.#parts.committer.flush().catch(() => {});
    return find();
  }

  visible(head: Head | undefined): Head | undefined | typeof BEHIND {
    return head && head.topicId <= this.#parts.log.sequence ? this.#parts.lifetimes.forReading(head) : undefined;
  }

  /**
   * The last sequence to show of a visible topic. A staged message may have raised the topic's floor, and without that
   * message the topic would look too short, or empty. So it is shown too: `slice` waits until it is durable anyway.
   */
  shownThrough(head: Head): number {
    return Math.max(this.#parts.log.sequence, head.firstOffset > 0 ? head.lastSequence : 0);
  }

  /** Whether readers can take the topic to hold a message. One that a staged publish replaces or pushes out counts. */
  holds(head: Head, { offset, sequence }: Pick<Entry, 'offset' | 'sequence'>): boolean {
    if (offset < head.firstOffset && offset < this.floors.durableFloorOf(head)) return false;
    return !this.#parts.state.holes.hides(sequence);
  }

  /** Whether a reader gets this message of a visible topic. With `covered`, it gets what awaits a sweep too. */
  shows(head: Head, record: RecordView, covered = false): boolean {
    if (!this.holds(head, record)) return false;
    if (covered || !this.#parts.lifetimes.hasTombstones(record.tenant)) return true;
    const message = new LoggedMessage(this.#parts.log.place.partition, record);
    return (
      record.offset >= this.#parts.tombstones.hiddenBelow(head) && !this.#parts.tombstones.coveringMessage(message)
    );
  }

  /**
   * Makes a test, for use within one slice, of whether a tenant's message is shown whatever its topic's head says. That
   * is so in a segment where nothing has died, and it spares a long replay a look-up for each message.
   */
  surelyShown(tenant: number): (sequence: number) => boolean {
    const { log, state, lifetimes } = this.#parts;
    if (!lifetimes.isSettled(tenant)) return () => false;
    return (sequence) => !state.garbage.isMarked(log.segmentOf(sequence));
  }

  /** The same as `shows`, for an index entry. It reads the record only while a deletion by content awaits its sweep. */
  showsEntry(head: Head, entry: Entry): boolean {
    const { log } = this.#parts;
    if (!this.holds(head, entry) || !log.has(entry.sequence)) return false;
    if (!this.#parts.tombstones.coversByContent(head)) return true;
    const record = new RecordFetcher(log).fetch(entry.sequence, entry.bytes);
    return record !== undefined && this.shows(head, record);
  }

  /** Whether a deletion, and not retention, has taken the message at an offset that the topic has used. */
  wasDeleted(head: Head, offset: number): boolean {
    const { state, log, committer } = this.#parts;
    const recorded = includesOffset(state.config.detailsOf(head)?.deleted ?? [], offset);
    if (!recorded && !this.#parts.lifetimes.hasTombstones(head.tenant)) return false;
    let held: Entry | undefined;
    state.index.walk({ topic: head, column: Column.Offset, from: offset }, (entry) => {
      if (entry.offset === offset && state.holdsEntry(head, entry)) held = entry;
      return false;
    });
    if (!held) return recorded;
    const staged = held.sequence > log.sequence ? committer.findStaged(held.sequence) : undefined;
    if (staged) return !this.shows(head, staged);
    return offset < this.#parts.tombstones.floorOf(head) || !this.showsEntry(head, held);
  }

  /** Leaves out the messages after `through`. */
  stateOf(head: Head, through = this.#parts.log.sequence): TopicState {
    const { state, log } = this.#parts;
    const details = state.config.detailsOf(head);
    const topic: TopicState = {
      topic: head.name,
      partition: log.place.partition,
      topicId: head.topicId,
      firstOffset: this.#parts.tombstones.floorOf(head),
      nextOffset: head.nextOffset,
      messages: head.messages,
      bytes: head.bytes,
      sealed: head.sealed,
      createdAt: head.createdAt,
      lastPublishAt: head.lastPublishAt || null,
      settings: details?.settings ?? {},
    };
    if (details?.droppedMarker) topic.droppedMarker = details.droppedMarker;
    if (head.lastSequence <= through) return topic;
    state.index.walk({ topic: head, column: Column.Sequence, from: through + 1 }, (entry) => {
      topic.nextOffset = Math.min(topic.nextOffset, entry.offset);
      if (!state.holds(head, entry)) return true;
      topic.messages--;
      topic.bytes -= countedBytes(head, entry);
      return true;
    });
    topic.firstOffset = Math.min(topic.firstOffset, topic.nextOffset);
    topic.sealed = false;
    return topic;
  }

  describe(tenant: number, topic: string): Promise<TopicState | undefined> {
    return this.slice(tenant, () => {
      const head = this.visible(this.#parts.state.catalog.named(tenant, topic));
      if (head === BEHIND || !head) return head;
      const state = this.stateOf(head, this.shownThrough(head));
      if (this.#parts.tombstones.coversByContent(head)) state.deleting = true;
      return state;
    });
  }

  /**
   * What a listing adds to the topic's state, or undefined if it leaves the topic out. A floor that is yet to be raised
   * has hidden nothing from any reader.
   */
  listing(head: Head | undefined, { overtakenSince: since }: TopicRange): Pick<TopicState, 'overtaken'> | undefined {
    if (since === undefined) return {};
    if (!head || head.topicId > since || head.lastSequence <= since) return undefined;
    const { config, index } = this.#parts.state;
    const firstOffset = (column: SeekColumn, from: number): number => {
      let offset = head.nextOffset;
      index.walk({ topic: head, column, from }, (entry) => {
        offset = entry.offset;
        return false;
      });
      return offset;
    };
    // Whatever removes single messages logs the topic's head.
    const changed = head.snapshotSequence > since;
    const edited = changed && (head.flags & HeadFlag.Corrected) !== 0;
    const compacted =
      changed &&
      ((head.flags & HeadFlag.Compacted) !== 0 ||
        config.settingsOf(head, config.rules.tenant(head.tenant))?.compact === true);
    if (!edited && !compacted && head.firstOffset === 0) return undefined;
    const offset = firstOffset(Column.Sequence, since + 1);
    const expired = head.firstOffset > 0 && firstOffset(Column.Offset, head.firstOffset) >= offset;
    return edited || compacted || expired ? { overtaken: { offset, edited, compacted, expired } } : undefined;
  }

  async list(tenant: number, range: TopicRange): Promise<TopicState[]> {
    if ((range.overtakenSince ?? -1) >= this.#parts.state.sequence) return [];
    const found: TopicState[] = [];
    let { after } = range;
    for (let more = range.limit > 0; more; ) {
      more = await this.slice(tenant, () => {
        const limit = Math.min(Math.max(range.limit - found.length, 16), TOPICS_PER_SLICE);
        const { heads, next } = this.#parts.state.catalog.list(tenant, { prefix: range.prefix, after, limit });
        for (const listed of heads) {
          const { name } = listed;
          const listing = isReserved(name) ? undefined : this.listing(listed, range);
          const head = listing && this.visible(listed);
          if (head === BEHIND) return BEHIND;
          if (head) found.push(Object.assign(this.stateOf(head, this.shownThrough(head)), listing));
          if (found.length === range.limit) return false;
          after = name;
        }
        after = next;
        return next !== undefined;
      });
    }
    return found;
  }
}
