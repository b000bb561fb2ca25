/**
 * One life of a topic, as a plain list. Where the contract says "eventually", the model marks a message as doubtful:
 * a read may then return it or not. Every other message must be returned, and nothing else may be.
 */
import type { MessageFields } from '../../storage/api/message.js';
import type { TopicSettings } from '../../storage/api/rules.js';

export interface ModelMessage {
  tenant: number;
  topic: string;
  offset: number;
  timestamp: number;
  /** The log's time, which is later than the timestamp of an import. */
  loggedAt: number;
  /** Rises along the partition. */
  order: number;
  payload: string;
  fields: MessageFields;
  bytes: number;
}

export class ModelTopic {
  /** The store chooses it, so it is unknown until an answer shows it. It must be above `earlierTopicId`. */
  topicId: number | undefined;
  /** The first offset is at least this. */
  floor = 0;
  nextOffset = 0;
  sealed = false;
  lastPublishAt: number | null = null;
  settings: TopicSettings = {};
  messages: ModelMessage[] = [];
  /** Offsets. */
  doubtful = new Set<number>();
  /** The bytes of deleted messages, by offset, that the topic's counts may include until the next erasure. */
  unswept = new Map<number, number>();
  ids = new Map<string, { offset: number; untilMs: number; deleted?: true }>();

  constructor(
    readonly tenant: number,
    readonly name: string,
    readonly createdAt: number,
    readonly earlierTopicId: number,
  ) {}

  clone() {
    const copy = Object.assign(new ModelTopic(this.tenant, this.name, this.createdAt, this.earlierTopicId), this);
    copy.messages = [...this.messages];
    copy.doubtful = new Set(this.doubtful);
    copy.unswept = new Map(this.unswept);
    copy.ids = new Map(this.ids);
    return copy;
  }

  /** Takes on the doubts of a topic that differs only in those. */
  absorb(other: ModelTopic) {
    for (const offset of other.doubtful) this.doubtful.add(offset);
    for (const [offset, bytes] of other.unswept) this.unswept.set(offset, bytes);
    this.floor = Math.min(this.floor, other.floor);
  }

  surelyHolds(offset: number) {
    return !this.doubtful.has(offset) && this.messages.some((message) => message.offset === offset);
  }

  heldIds() {
    return [...this.ids].filter(([, { offset }]) => this.surelyHolds(offset));
  }

  /** `held` is what `heldIds` gave just before a deletion. */
  noteDeleted(held: ReturnType<ModelTopic['heldIds']>) {
    for (const [id, first] of held) {
      if (!this.messages.some(({ offset }) => offset === first.offset)) this.ids.set(id, { ...first, deleted: true });
    }
  }

  remove(isCovered: (message: ModelMessage) => boolean, { counted }: { counted: 'at once' | 'later' }) {
    this.messages = this.messages.filter((message) => {
      if (!isCovered(message)) return true;
      if (counted === 'later') this.unswept.set(message.offset, message.bytes);
      return false;
    });
  }

  raiseFloor(offset: number, counted: 'at once' | 'later' = 'at once') {
    if (offset <= this.floor) return;
    this.floor = offset;
    this.remove((message) => message.offset < offset, { counted });
  }

  /** Returns false if the topic has ended by being idle. */
  age(now: number, settings: TopicSettings, keyDeleteRetentionMs: number) {
    if (Math.max(this.lastPublishAt ?? 0, this.createdAt) + (settings.idleTtlMs ?? Infinity) <= now) return false;
    for (const [id, { untilMs }] of this.ids) if (untilMs <= now) this.ids.delete(id);
    if (settings.compact)
      for (const { offset } of this.compactable(now - keyDeleteRetentionMs)) this.doubtful.add(offset);
    if (settings.maxMessages || settings.maxBytes) this.#doubtExcess(settings);
    const expired = ({ timestamp }: ModelMessage) => timestamp + (settings.maxAgeMs ?? Infinity) <= now;
    if (this.messages.length === 0 || !expired(this.messages[0])) return true;
    const last = this.messages.findLast((message) => expired(message) && !this.doubtful.has(message.offset));
    if (last) this.raiseFloor(last.offset + 1);
    this.remove(expired, { counted: 'at once' });
    return true;
  }

  /** Messages that a newer one with their key replaces, and removal markers from that time or before. */
  compactable(markersThroughMs: number) {
    const newest = new Map(this.messages.map((message) => [message.fields.key, message]));
    return this.messages.filter((message) => {
      const { fields, payload, loggedAt } = message;
      if (fields.key === undefined) return false;
      return newest.get(fields.key) !== message || (payload === '' && loggedAt <= markersThroughMs);
    });
  }

  /** Only live messages count: a deleted one pushes nothing out, whether or not it has been swept. */
  #doubtExcess({ maxMessages, maxBytes }: TopicSettings) {
    let total = 0;
    for (const [newer, { offset, bytes }] of this.messages.toReversed().entries()) {
      total += bytes;
      if (newer >= (maxMessages ?? Infinity) || total > (maxBytes ?? Infinity)) this.doubtful.add(offset);
    }
  }
}
