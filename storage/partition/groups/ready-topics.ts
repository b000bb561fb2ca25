/** The topics that can be delivered now. Tenants take turns, and each one's topics come in order of arrival. */
import type { Unfinished } from './unfinished.js';

/**
 * A queue from which any item can be removed. It keeps one iterator, because a new one would first step over every
 * entry that the set has deleted since it last grew.
 */
class Queue<T> extends Set<T> {
  #front: Iterator<T, undefined> | undefined;

  shift(): T | undefined {
    if (this.size === 0) return undefined;
    this.#front ??= this.values();
    const item = this.#front.next().value as T;
    this.delete(item);
    return item;
  }

  override delete(item: T): boolean {
    const deleted = super.delete(item);
    if (this.size === 0) this.#front = undefined;
    return deleted;
  }
}

export class ReadyTopics {
  readonly #byTenant = new Map<number, Queue<Unfinished>>();
  readonly #turns = new Queue<Queue<Unfinished>>();

  get any(): boolean {
    return this.#byTenant.size > 0;
  }

  countOf(tenant: number): number {
    return this.#byTenant.get(tenant)?.size ?? 0;
  }

  add(topic: Unfinished): void {
    let topics = this.#byTenant.get(topic.tenant);
    if (!topics) {
      topics = new Queue();
      this.#byTenant.set(topic.tenant, topics);
      this.#turns.add(topics);
    }
    topics.add(topic);
  }

  delete(topic: Unfinished): void {
    const topics = this.#byTenant.get(topic.tenant);
    if (!topics?.delete(topic) || topics.size > 0) return;
    this.#byTenant.delete(topic.tenant);
    this.#turns.delete(topics);
  }

  /** Removes the first topic of the tenant whose turn it is. */
  take(): Unfinished | undefined {
    const topics = this.#turns.shift();
    const topic = topics?.shift();
    if (topics?.size) this.#turns.add(topics);
    else if (topic) this.#byTenant.delete(topic.tenant);
    return topic;
  }
}
