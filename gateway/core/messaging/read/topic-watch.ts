/**
 * Follows the offsets of named topics through the hub.
 *
 * Invariant: a topic joins the hub before it is described, so while `isKnown` holds for it, `nextOffset` is past every
 * message that the hub has announced. The hub does not say which topic a removal was in, so one makes all the topics
 * of its partition unknown.
 */
import type { TopicState } from '../../../../storage/api/partition.js';
import { partitionOfTopic } from '../../../../storage/api/topic-hash.js';
import type { Caller } from '../../api/caller.js';
import type { OffsetRange } from '../../api/fetching.js';
import type { Hub } from './hub.js';
import type { LiveBatch } from './live-buffer.js';
import type { SelectionLoad } from './selection-load.js';
import type { Subscriber } from './subscriber.js';

export interface WatchedTopic {
  readonly partition: number;
  range: OffsetRange | undefined;
  /** Its partition's count of removals when `range` was read, or -1 if `range` cannot be trusted. */
  readAt: number;
  /** The newest message that the hub has announced. */
  announced: { topicId: number; nextOffset: number } | undefined;
  /** The number of the last fetch that named it. */
  fetch: number;
}

export interface WatchParts {
  hub: Hub;
  load: SelectionLoad;
  partitions: number;
}

export interface WatchListener {
  published(topic: WatchedTopic, bytes: number): void;
  removed(): void;
}

export class TopicWatch {
  readonly topics = new Map<string, WatchedTopic>();
  /** For each partition. Take a copy before a read, for `learn`. */
  readonly removals: number[];
  readonly #parts: WatchParts;
  readonly #caller: Caller;
  readonly #listener: WatchListener;
  readonly #leaves: (() => void)[] = [];

  constructor(parts: WatchParts, caller: Caller, listener: WatchListener) {
    this.#parts = parts;
    this.#caller = caller;
    this.#listener = listener;
    this.removals = Array(parts.partitions).fill(0);
  }

  /** Throws `quota_exceeded` if the caller has no room for the names. */
  add(names: string[]): void {
    const { hub, load, partitions } = this.#parts;
    const tenant = this.#caller.tenant.id;
    const unload = load.admit(this.#caller, names);
    for (const name of names) {
      const partition = partitionOfTopic(tenant, name, partitions);
      this.topics.set(name, { partition, range: undefined, readAt: -1, announced: undefined, fetch: 0 });
    }
    const subscriber: Subscriber = {
      plan: { tenant, single: false, topics: names, granted: names, member: undefined, signals: false },
      offer: (_, batch) => this.#published(batch),
      removed: (partition) => {
        this.removals[partition]++;
        this.#listener.removed();
      },
      membershipChanged() {},
      signal() {},
    };
    hub.join(subscriber);
    this.#leaves.push(unload, () => hub.leave(subscriber));
  }

  isKnown({ partition, readAt }: WatchedTopic): boolean {
    return readAt === this.removals[partition];
  }

  /** Takes what a read has found. `removals` is from before that read began. */
  learn(topic: WatchedTopic, state: TopicState | undefined, removals: readonly number[]): void {
    const { announced } = topic;
    topic.range = state && { topicId: state.topicId, firstOffset: state.firstOffset, nextOffset: state.nextOffset };
    topic.readAt = removals[topic.partition];
    topic.announced = undefined;
    if (announced) advance(topic, announced);
  }

  close(): void {
    for (const leave of this.#leaves.splice(0)) leave();
  }

  /** All the messages of a batch are of one topic, though not always of one life of it. */
  #published({ messages, bytes }: LiveBatch): void {
    const { topic: name, topicId, offset } = messages[messages.length - 1];
    const topic = this.topics.get(name) as WatchedTopic;
    topic.announced = { topicId, nextOffset: offset + 1 };
    advance(topic, topic.announced);
    this.#listener.published(topic, bytes);
  }
}

function advance(topic: WatchedTopic, { topicId, nextOffset }: NonNullable<WatchedTopic['announced']>): void {
  const { range } = topic;
  if (range?.topicId !== topicId) topic.readAt = -1;
  else if (nextOffset > range.nextOffset) topic.range = { ...range, nextOffset };
}
