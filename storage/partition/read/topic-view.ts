/** Topics as readers may see them: without what is deleted or expired, and without what is not yet durable. */
import { isReserved } from '../../../sdk/protocol/names.js';
import type { TopicState } from '../../api/partition.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND, type Lifetimes } from '../../erasure/deletion/lifetimes.js';
import type { Tombstones } from '../../erasure/deletion/tombstones.js';
import { Column, type Entry } from '../../index/entry.js';
import { LoggedMessage } from '../../log/logged-message.js';
import type { RecordView } from '../../log/record.js';
import { overheadBytes } from '../../state/topics.js';
import { RecordFetcher } from './record-fetcher.js';

type Parts = Uses<'log' | 'state' | 'committer' | 'flow'> & { lifetimes: Lifetimes; tombstones: Tombstones };

const TOPICS_PER_SLICE = 256;

export class TopicView {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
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

  visible(head: Head | undefined): Head | undefined | typeof BEHIND {
    return head && head.topicId <= this.#parts.log.sequence ? this.#parts.lifetimes.forReading(head) : undefined;
  }

  /** Whether a reader gets this message of a visible topic. With `covered`, it gets what awaits a sweep too. */
  shows(head: Head, record: RecordView, covered = false): boolean {
    if (!this.#parts.state.holds(head, record)) return false;
    if (covered || !this.#parts.lifetimes.hasTombstones(record.tenant)) return true;
    const message = new LoggedMessage(this.#parts.log.place.partition, record);
    return record.offset >= this.#parts.tombstones.floorOf(head) && !this.#parts.tombstones.coveringMessage(message);
  }

  /** The same for an index entry. It reads the record only while a deletion by content awaits its sweep. */
  showsEntry(head: Head, entry: Entry): boolean {
    const { state, log } = this.#parts;
    if (!state.holdsEntry(head, entry)) return false;
    if (!this.#parts.tombstones.coversByContent(head)) return true;
    const record = new RecordFetcher(log).fetch(entry.sequence, entry.bytes);
    return record !== undefined && this.shows(head, record);
  }

  /**
   * Whether a deletion has taken the message at an offset that the topic has used. A message that retention took before
   * a later deletion in its topic counts too, since nothing records which of the two removed it.
   */
  wasDeleted(head: Head, offset: number): boolean {
    const { state, log } = this.#parts;
    const beforeDeletion = offset < (state.config.detailsOf(head)?.deletedBelow ?? 0);
    if (!beforeDeletion && !this.#parts.lifetimes.hasTombstones(head.tenant)) return false;
    let held: Entry | undefined;
    state.index.walk({ topic: head, column: Column.Offset, from: offset }, (entry) => {
      if (entry.offset === offset && state.holdsEntry(head, entry)) held = entry;
      return false;
    });
    if (!held) return beforeDeletion;
    // A deletion that covers a message which is not yet durable is not durable either, so nobody has heard of it.
    if (held.sequence > log.sequence) return false;
    return offset < this.#parts.tombstones.floorOf(head) || !this.showsEntry(head, held);
  }

  stateOf(head: Head): TopicState {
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
    if (head.lastSequence <= log.sequence) return topic;
    state.index.walk({ topic: head, column: Column.Sequence, from: log.sequence + 1 }, (entry) => {
      topic.nextOffset = Math.min(topic.nextOffset, entry.offset);
      if (!state.holds(head, entry)) return true;
      topic.messages--;
      topic.bytes -= entry.bytes - overheadBytes(head);
      return true;
    });
    topic.firstOffset = Math.min(topic.firstOffset, topic.nextOffset);
    topic.sealed = false;
    return topic;
  }

  describe(tenant: number, topic: string): Promise<TopicState | undefined> {
    return this.slice(tenant, () => {
      const head = this.visible(this.#parts.state.catalog.named(tenant, topic));
      return head === BEHIND || !head ? head : this.stateOf(head);
    });
  }

  async list(tenant: number, range: { prefix: string; after?: string; limit: number }): Promise<TopicState[]> {
    const found: TopicState[] = [];
    let { after } = range;
    for (let more = range.limit > 0; more; ) {
      more = await this.slice(tenant, () => {
        const limit = Math.min(Math.max(range.limit - found.length, 16), TOPICS_PER_SLICE);
        const { heads, next } = this.#parts.state.catalog.list(tenant, { prefix: range.prefix, after, limit });
        for (const listed of heads) {
          const { name } = listed;
          const head = isReserved(name) ? undefined : this.visible(listed);
          if (head === BEHIND) return BEHIND;
          if (head && found.push(this.stateOf(head)) === range.limit) return false;
          after = name;
        }
        after = next;
        return next !== undefined;
      });
    }
    return found;
  }
}
