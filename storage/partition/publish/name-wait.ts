/**
 * Holds back a tenant's publishes while a name that one of them needs is being freed. A large topic that has ended
 * takes many slices to drop if an earlier deletion is still counting its messages. Other tenants do not wait.
 */
import type { Draft } from '../../api/message.js';
import type { PublishBatch, PublishResults } from '../../api/partition.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND, type Lifetimes } from '../../erasure/deletion/lifetimes.js';
import type { PartitionPublisher } from './publisher.js';

interface Parts extends Uses<'state' | 'flow' | 'signal'> {
  lifetimes: Lifetimes;
  publisher: PartitionPublisher;
}

export class NameWait {
  readonly #parts: Parts;
  /** By tenant: resolves when its last held batch has been passed on. */
  readonly #tails = new Map<number, Promise<unknown>>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  publish(batch: PublishBatch): Promise<PublishResults> {
    const { state, flow, publisher, lifetimes } = this.#parts;
    const { tenant, drafts } = batch;
    const tail = this.#tails.get(tenant);
    if (!tail && !lifetimes.hasTombstones(tenant)) return publisher.publish(batch);
    const isFree = ({ refused, topicBytes, topicStart, topicEnd }: Draft): boolean =>
      Boolean(refused) || this.#step(state.catalog.find(tenant, topicBytes, topicStart, topicEnd));
    if (!tail && drafts.every(isFree)) return publisher.publish(batch);
    const passed = (async () => {
      await tail;
      for (const draft of drafts) while (!isFree(draft)) await flow.pause();
      return { results: publisher.publish(batch) };
    })().finally(() => {
      if (this.#tails.get(tenant) === passed) this.#tails.delete(tenant);
    });
    this.#tails.set(tenant, passed);
    return passed.then(({ results }) => results);
  }

  /** Resolves when no topic that has ended holds the name. */
  async free(tenant: number, name: string): Promise<void> {
    const { state, flow } = this.#parts;
    while (!this.#step(state.catalog.named(tenant, name))) await flow.pause();
  }

  #step(head: Head | undefined): boolean {
    this.#parts.signal.throwIfAborted();
    return this.#parts.lifetimes.stepTowardsWriting(head) !== BEHIND;
  }
}
