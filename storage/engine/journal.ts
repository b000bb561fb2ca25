/** The partition's single writer: each method stages records for the next commit, and applies them to the state. */

import type { Clock } from '../api/clock.js';
import type { Draft } from '../api/message.js';
import type { PublishResults, SessionBatch } from '../api/partition.js';
import type { TopicSettings } from '../api/rules.js';
import type { Head } from '../catalog/head.js';
import type { Entry } from '../index/entry.js';
import { encodeFactKey, type Floor, NO_BYTES, withFloor } from '../log/extensions.js';
import { Flag, RecordType } from '../log/record.js';
import type { RecordHeader } from '../log/record-buffer.js';
import { encodeVarints, sortable } from '../platform/numbers.js';
import { ENDED_SCOPE } from '../state/memberships.js';
import { withOffsets } from '../state/offset-ranges.js';
import { encodeBatches, type StoredBatch } from '../state/producers.js';
import { encodeResults } from '../state/sessions.js';
import type { State } from '../state/state.js';
import { encodeSnapshot, type TopicDetails, type TopicSnapshot } from '../state/topic-snapshot.js';
import { countedBytes } from '../state/topics.js';
import type { Committer } from './committer.js';

interface RecordParts extends Partial<Pick<RecordHeader, 'tenant' | 'topicId' | 'offset' | 'format' | 'flags'>> {
  name?: Uint8Array;
  extensions?: Buffer;
  payload?: Buffer;
  /** Write no second copy. It suits a record whose loss could only repeat work, never bring something back. */
  once?: boolean;
}

export class Journal {
  readonly #state: State;
  readonly #committer: Committer;
  readonly #clock: Clock;
  readonly #failed: (error: unknown) => void;
  readonly #header: RecordHeader = {
    type: RecordType.Message,
    flags: 0,
    format: 0,
    tenant: 0,
    sequence: 0,
    time: 0,
    topicId: 0,
    offset: 0,
  };

  /** `failed` hears when a record could not be applied, which leaves the state unfit for use. */
  constructor(state: State, committer: Committer, clock: Clock, failed: (error: unknown) => void) {
    this.#state = state;
    this.#committer = committer;
    this.#clock = clock;
    this.#failed = failed;
  }

  /** The time for the next record. It never falls, even when the clock does. */
  now(): number {
    return Math.max(Math.floor(this.#clock.now()), this.#state.time);
  }

  /** Runs staging that must reach the log whole or not at all. */
  atomically<T>(stage: () => T): T {
    try {
      return stage();
    } catch (error) {
      this.#failed(error);
      throw error;
    }
  }

  /**
   * Call it inside `atomically`. Without a head, the message creates its topic. A caller that gives a `floor` must mark
   * the garbage. An import's `offset` may leave a gap.
   */
  message(
    tenant: number,
    draft: Draft,
    extensions: Buffer,
    head: Head | undefined,
    settings: TopicSettings | undefined,
    time: number,
    floor?: Floor,
    offset = head ? head.nextOffset : 0,
  ): Head {
    const state = this.#state;
    const header = this.#header;
    header.flags = (draft.options?.final ? Flag.Final : 0) | (draft.options?.madeId ? Flag.MadeId : 0);
    header.format = draft.format;
    header.tenant = tenant;
    header.sequence = state.sequence + 1;
    header.time = time;
    header.topicId = head ? head.topicId : header.sequence;
    header.offset = offset;
    const buffer = this.#committer.stage();
    const { topicBytes, topicStart, topicEnd, payloadBytes, payloadStart, payloadEnd } = draft;
    const all = floor ? withFloor(extensions, floor) : extensions;
    buffer.addSpans(header, topicBytes, topicStart, topicEnd, all, payloadBytes, payloadStart, payloadEnd);
    const target = head ?? state.topics.create(buffer.record);
    state.applyMessage(buffer.record, target, draft.options, settings, floor);
    return target;
  }

  /** The draft has `deliverAt`, and `extensions` has its id. */
  schedule(head: Head, draft: Draft, extensions: Buffer): void {
    const payload = draft.payloadBytes.subarray(draft.payloadStart, draft.payloadEnd);
    const parts = { offset: draft.options?.deliverAt, format: draft.format, extensions, payload, once: true };
    const flags = draft.options?.asMember ? Flag.AsMember : 0;
    this.#stage(RecordType.Scheduled, { ...addressOf(head), ...parts, flags });
  }

  createTopic(tenant: number, topic: string, details: TopicDetails | undefined): void {
    const counts = { firstOffset: 0, nextOffset: 0, messages: 0, bytes: 0 };
    const payload = encodeSnapshot({ ...counts, createdAt: this.now(), lastPublishAt: 0, sealed: false, details });
    this.#stage(RecordType.Topic, { tenant, topicId: this.#state.sequence + 1, name: Buffer.from(topic), payload });
  }

  /**
   * `intentId` is the deletion to credit, or 0, and `deleted` has the offsets that deletions remove with this change. A
   * caller that raises `firstOffset` must mark the garbage.
   */
  changeTopic(head: Head, changes: Partial<TopicSnapshot>, intentId = 0, deleted: number[] = []): void {
    const snapshot = { ...this.#state.topics.snapshotOf(head), ...changes };
    const { details } = snapshot;
    if (deleted.length > 0) snapshot.details = { ...details, deleted: withOffsets(details?.deleted ?? [], deleted) };
    this.#stage(RecordType.Topic, { ...addressOf(head), offset: intentId, payload: encodeSnapshot(snapshot) });
  }

  dropTopic(head: Head, intentId = 0): void {
    if (this.#state.memberships.hasMembers(head)) this.putFact(ENDED_SCOPE + sortable(head.topicId), head.tenant);
    this.#stage(RecordType.Drop, { ...addressOf(head), offset: intentId });
  }

  /** Removes messages that the topic still holds. Its new head goes with them, and keeps its next offset. */
  removeMessages(head: Head, entries: Entry[], intentId = 0, changes: Partial<TopicSnapshot> = {}): void {
    if (entries.length === 0) return;
    let { bytes } = head;
    for (const entry of entries) bytes -= countedBytes(head, entry);
    this.atomically(() => {
      const payload = encodeVarints(entries.flatMap((entry) => [entry.sequence, entry.bytes]));
      this.#stage(RecordType.Remove, { tenant: head.tenant, topicId: head.topicId, payload });
      const deleted = intentId === 0 ? [] : entries.map(({ offset }) => offset);
      this.changeTopic(head, { messages: head.messages - entries.length, bytes, ...changes }, intentId, deleted);
    });
  }

  putFact(key: string, value: unknown, { expiresAt, once }: { expiresAt?: number; once?: boolean } = {}): void {
    const offset = expiresAt === undefined ? 0 : Math.min(Math.max(Math.ceil(expiresAt), 1), Number.MAX_SAFE_INTEGER);
    const payload = Buffer.from(JSON.stringify(value));
    this.#stage(RecordType.Put, { offset, extensions: encodeFactKey(key), payload, once });
  }

  deleteFact(key: string): void {
    if (this.#state.facts.find(key)) this.#stage(RecordType.Delete, { extensions: encodeFactKey(key) });
  }

  sessionResults(tenant: number, session: SessionBatch, results: PublishResults): void {
    const { id, number: topicId, confirmed, keepUntilMs } = session;
    const payload = encodeResults(confirmed, results);
    const parts = { tenant, topicId, offset: Math.ceil(keepUntilMs), name: Buffer.from(id), payload, once: true };
    this.#stage(RecordType.Session, parts);
  }

  producerBatches(tenant: number, batches: StoredBatch[], expiresAt: number): void {
    this.#stage(RecordType.Producers, { tenant, offset: expiresAt, payload: encodeBatches(batches), once: true });
  }

  #stage(type: number, parts: RecordParts): void {
    const { tenant = 0, topicId = 0, offset = 0, format = 0, name, extensions = NO_BYTES, payload, once } = parts;
    const state = this.#state;
    const buffer = this.#committer.stage();
    const flags = (parts.flags ?? 0) | (once ? 0 : Flag.Twinned);
    this.atomically(() => {
      const header = {
        type,
        flags,
        format,
        tenant,
        sequence: state.sequence + 1,
        time: this.now(),
        topicId,
        offset,
      };
      buffer.add(header, name, extensions, payload);
      state.apply(buffer.record, false);
      if (once) return;
      buffer.addTwin();
      state.apply(buffer.record, false);
    });
  }
}

function addressOf(head: Head): RecordParts {
  return { tenant: head.tenant, topicId: head.topicId, name: head.nameBytes };
}
