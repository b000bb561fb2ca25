/**
 * Watches each partition once, and tells subscribers what concerns them.
 *
 * Invariant: a commit costs one trie lookup for each message, and one call for each name or pattern of a subscriber
 * that it matches. It costs nothing for subscribers that it does not match, or for a tenant that has none. What a
 * subscriber reads as a member is not in the trie: it comes through `MemberReaders`.
 */
import { hasWildcard } from '../../../../sdk/protocol/names.js';
import type { Audience } from '../../../../storage/api/members.js';
import type { StoredMessage } from '../../../../storage/api/message.js';
import type { Partition, PartitionStream } from '../../../../storage/api/partition.js';
import { PatternTrie } from '../../../../storage/api/pattern-trie.js';
import { partitionOfTopic } from '../../../../storage/api/topic-hash.js';
import type { LiveBatch } from './live-buffer.js';
import { MemberReaders } from './member-readers.js';
import type { RemovalScope } from './reader.js';
import type { Subscriber } from './subscriber.js';

interface TenantSubscribers {
  all: Set<Subscriber>;
  byPattern: PatternTrie<Set<Subscriber>>;
  members: MemberReaders;
}

export class Hub {
  /** For each partition, a sequence through which every subscriber has been told of all that matches it. */
  readonly announced: number[];
  readonly #tenants = new Map<number, TenantSubscribers>();
  readonly #streams: PartitionStream[];

  constructor(partitions: readonly Partition[]) {
    this.announced = partitions.map(() => 0);
    this.#streams = partitions.map((partition) => partition.watch());
    for (const [index, stream] of this.#streams.entries()) void this.#follow(index, stream);
  }

  join(subscriber: Subscriber): void {
    const { tenant, granted, member } = subscriber.plan;
    let own = this.#tenants.get(tenant);
    if (!own) {
      own = { all: new Set(), byPattern: new PatternTrie(), members: new MemberReaders(tenant, this.#streams) };
      this.#tenants.set(tenant, own);
      for (const stream of this.#streams) stream.want(['tenant', tenant], true);
    }
    own.all.add(subscriber);
    if (member) own.members.add(subscriber, member);
    for (const pattern of granted) {
      const subscribers = own.byPattern.get(pattern) ?? new Set();
      own.byPattern.set(pattern, subscribers.add(subscriber));
      if (subscribers.size === 1) this.#wantTopics(tenant, pattern, true);
    }
  }

  /** Resolves when every partition knows of the subscribers that have joined, whichever node asks it. */
  async settled(): Promise<void> {
    await Promise.all(this.#streams.map((stream) => stream.settled?.()));
  }

  /** Harmless for a subscriber that has not joined, or has left. */
  leave(subscriber: Subscriber): void {
    const { tenant, granted, member } = subscriber.plan;
    const own = this.#tenants.get(tenant);
    if (!own?.all.delete(subscriber)) return;
    if (own.all.size === 0) {
      this.#tenants.delete(tenant);
      for (const stream of this.#streams) stream.want(['tenant', tenant], false);
    }
    if (member) own.members.delete(subscriber, member);
    for (const pattern of granted) {
      const subscribers = own.byPattern.get(pattern);
      subscribers?.delete(subscriber);
      if (subscribers?.size !== 0) continue;
      own.byPattern.delete(pattern);
      this.#wantTopics(tenant, pattern, false);
    }
  }

  /** The names under a pattern that some subscriber spells out, alone or in a list. */
  async named(tenant: number, pattern: string): Promise<string[]> {
    const own = this.#tenants.get(tenant);
    if (!own) return [];
    const { byPattern, members } = own;
    if (!hasWildcard(pattern)) {
      const isNamed = ({ plan, passive }: Subscriber): boolean =>
        !passive && (plan.member?.named.has(pattern) ?? false);
      if (byPattern.get(pattern)) return [pattern];
      return this.#visitMembers(tenant, pattern, async (readers) => ([...readers].some(isNamed) ? [pattern] : []));
    }
    const wanted = PatternTrie.of([pattern]);
    return [...new Set([...byPattern.names(), ...members.named()])].filter((name) => wanted.matches(name));
  }

  /**
   * Gives `visit` the subscribers that asked for signals and read the topic.
   * One that loses it meanwhile is passed over.
   */
  visitSignalReaders(
    tenant: number,
    topic: string,
    visit: (readers: Iterable<Subscriber>) => Promise<void>,
  ): Promise<void> {
    return this.#visitMembers(tenant, topic, (members) =>
      visit(wantingSignals([...(this.#tenants.get(tenant)?.byPattern.match(topic) ?? []), members])),
    );
  }

  close(): void {
    for (const stream of this.#streams) stream.close();
  }

  #wantTopics(tenant: number, pattern: string, wanted: boolean): void {
    const all = this.#streams;
    const streams = hasWildcard(pattern) ? all : [all[partitionOfTopic(tenant, pattern, all.length)]];
    for (const stream of streams) stream.want(['topics', tenant, pattern], wanted);
  }

  #visitMembers<T>(tenant: number, topic: string, visit: (readers: Iterable<Subscriber>) => Promise<T>): Promise<T> {
    const members = this.#tenants.get(tenant)?.members;
    return members ? members.visit(partitionOfTopic(tenant, topic, this.#streams.length), topic, visit) : visit([]);
  }

  async #follow(partition: number, stream: PartitionStream): Promise<void> {
    for await (const events of stream) {
      for (const event of events) {
        if (event.kind === 'published') this.#published(partition, event.messages, event.audiences);
        else if (event.kind === 'membership') this.#tenants.get(event.tenant)?.members.changed(partition, event);
        else if (event.kind === 'gap') this.#missed(partition);
        else this.#removed(partition, event.tenant, event.topic, event.ending);
      }
    }
  }

  #published(partition: number, messages: StoredMessage[], audiences: Audience[] | undefined): void {
    const after = messages[0].sequence - 1;
    const batches = new Map<Set<Subscriber>, LiveBatch>();
    for (const message of messages) {
      const own = this.#tenants.get(message.tenant);
      if (!own) continue;
      for (const subscribers of own.byPattern.match(message.topic)) {
        let batch = batches.get(subscribers);
        if (!batch) {
          batch = { messages: [], bytes: 0, after };
          batches.set(subscribers, batch);
        }
        batch.messages.push(message);
        batch.bytes += message.recordBytes;
      }
    }
    for (const [subscribers, batch] of batches) {
      for (const subscriber of subscribers) subscriber.offer(partition, batch, true);
    }
    if (!audiences) for (const { members } of this.#tenants.values()) members.sendToLog(partition, messages, after);
    for (const { indexes, subjectHashes } of audiences ?? []) {
      const own = indexes.map((index) => messages[index]);
      this.#tenants.get(own[0].tenant)?.members.offer(partition, own, subjectHashes, after);
    }
    this.announced[partition] = messages[messages.length - 1].sequence;
  }

  #missed(partition: number): void {
    const reads = ({ tenant, single, topics }: Subscriber['plan']): boolean =>
      !single || partitionOfTopic(tenant, topics[0], this.#streams.length) === partition;
    for (const { all } of this.#tenants.values()) {
      for (const subscriber of all) if (reads(subscriber.plan)) subscriber.removed(partition, 'unknown');
    }
  }

  #removed(partition: number, tenant: number, topic: string | undefined, ending?: readonly string[]): void {
    const own = this.#tenants.get(tenant);
    if (!own) return;
    const ends = ending && PatternTrie.of(ending);
    const removalFor = ({ single, topics: [name], member }: Subscriber['plan']): RemovalScope => {
      if (member)
        return topic === undefined && [...member.named].some((each) => ends?.matches(each) ?? true)
          ? 'topic'
          : 'messages';
      if (!single) return 'messages';
      if (name === topic || ends?.get(name)) return 'named';
      return !ends || ends.matches(name) ? 'topic' : 'messages';
    };
    own.members.removed(partition);
    for (const subscribers of topic === undefined ? [own.all] : own.byPattern.match(topic)) {
      for (const subscriber of subscribers) subscriber.removed(partition, removalFor(subscriber.plan));
    }
  }
}

/** Each subscriber once, although it may be in several of the lists. */
function* wantingSignals(lists: Iterable<Subscriber>[]): Generator<Subscriber> {
  const seen = new Set<Subscriber>();
  for (const subscribers of lists) {
    for (const subscriber of subscribers) {
      if (!subscriber.plan.signals || seen.has(subscriber)) continue;
      seen.add(subscriber);
      yield subscriber;
    }
  }
}
