/**
 * Watches each partition once, and tells subscribers what concerns them.
 *
 * Invariant: a commit costs one trie lookup for each message, and one call for each name or pattern of a subscriber
 * that it matches. It costs nothing for subscribers that it does not match, or for a tenant that has none.
 */
import { hasWildcard } from '../../../../sdk/protocol/names.js';
import type { StoredMessage } from '../../../../storage/api/message.js';
import type { Partition, PartitionStream } from '../../../../storage/api/partition.js';
import { PatternTrie } from '../../../../storage/api/pattern-trie.js';
import type { LiveBatch } from './live-buffer.js';
import type { ReadPlan } from './read-plan.js';
import type { RemovalScope } from './reader.js';

/** The hub calls these for each event of a partition, so they only take note, and never throw. */
export interface Subscriber {
  readonly plan: ReadPlan;
  offer(partition: number, batch: LiveBatch): void;
  removed(partition: number, removal: RemovalScope): void;
}

interface TenantSubscribers {
  all: Set<Subscriber>;
  byPattern: PatternTrie<Set<Subscriber>>;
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
    const { tenant, topics } = subscriber.plan;
    let own = this.#tenants.get(tenant);
    if (!own) {
      own = { all: new Set(), byPattern: new PatternTrie() };
      this.#tenants.set(tenant, own);
      for (const stream of this.#streams) stream.setWanted(tenant, true);
    }
    own.all.add(subscriber);
    for (const pattern of topics) own.byPattern.set(pattern, (own.byPattern.get(pattern) ?? new Set()).add(subscriber));
  }

  /** Harmless for a subscriber that has not joined, or has left. */
  leave(subscriber: Subscriber): void {
    const { tenant, topics } = subscriber.plan;
    const own = this.#tenants.get(tenant);
    if (!own?.all.delete(subscriber)) return;
    if (own.all.size === 0) {
      this.#tenants.delete(tenant);
      for (const stream of this.#streams) stream.setWanted(tenant, false);
    }
    for (const pattern of topics) {
      const subscribers = own.byPattern.get(pattern);
      subscribers?.delete(subscriber);
      if (subscribers?.size === 0) own.byPattern.delete(pattern);
    }
  }

  /** The names under a pattern that some subscriber spells out, alone or in a list. */
  named(tenant: number, pattern: string): string[] {
    const byPattern = this.#tenants.get(tenant)?.byPattern;
    if (!byPattern) return [];
    if (!hasWildcard(pattern)) return byPattern.get(pattern) ? [pattern] : [];
    const wanted = PatternTrie.of([pattern]);
    return [...byPattern.names()].filter((name) => wanted.matches(name));
  }

  close(): void {
    for (const stream of this.#streams) stream.close();
  }

  async #follow(partition: number, stream: PartitionStream): Promise<void> {
    for await (const events of stream) {
      for (const event of events) {
        if (event.kind === 'published') this.#published(partition, event.messages);
        else this.#removed(partition, event.tenant, event.topic, event.ending);
      }
    }
  }

  #published(partition: number, messages: StoredMessage[]): void {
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
      for (const subscriber of subscribers) subscriber.offer(partition, batch);
    }
    this.announced[partition] = messages[messages.length - 1].sequence;
  }

  #removed(partition: number, tenant: number, topic: string | undefined, ending?: readonly string[]): void {
    const own = this.#tenants.get(tenant);
    if (!own) return;
    const ends = ending && PatternTrie.of(ending);
    const removalFor = ({ single, topics: [name] }: ReadPlan): RemovalScope => {
      if (!single) return 'messages';
      if (name === topic || ends?.get(name)) return 'named';
      return !ends || ends.matches(name) ? 'topic' : 'messages';
    };
    for (const subscribers of topic === undefined ? [own.all] : own.byPattern.match(topic)) {
      for (const subscriber of subscribers) subscriber.removed(partition, removalFor(subscriber.plan));
    }
  }
}
