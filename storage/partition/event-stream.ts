/** Turns what a commit tells its watchers into a stream, so that no code of the reader's runs inside the commit. */
import type { StoredMessage } from '../api/message.js';
import type { PartitionEvent, PartitionStream } from '../api/partition.js';
import type { PartitionWatcher, Watchers } from './publish/watchers.js';

export class EventStream implements PartitionStream, PartitionWatcher {
  readonly #tenants = new Set<number>();
  readonly #events: PartitionEvent[] = [];
  readonly #unwatch: () => void;
  #wake: (() => void) | undefined;
  #closed = false;

  constructor(watchers: Watchers) {
    this.#unwatch = watchers.add(this);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<PartitionEvent[]> {
    while (!this.#closed) {
      if (this.#events.length > 0) yield this.#events.splice(0);
      else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
    }
  }

  setWanted(tenant: number, wanted: boolean): void {
    if (wanted) this.#tenants.add(tenant);
    else this.#tenants.delete(tenant);
  }

  close(): void {
    this.#closed = true;
    this.#unwatch();
    this.#wake?.();
  }

  wants(tenant: number): boolean {
    return this.#tenants.has(tenant);
  }

  published(messages: StoredMessage[]): void {
    this.#push({ kind: 'published', messages });
  }

  removed(tenant: number, topic: string | undefined, ending?: readonly string[]): void {
    if (this.wants(tenant)) this.#push({ kind: 'removed', tenant, topic, ending });
  }

  #push(event: PartitionEvent): void {
    this.#events.push(event);
    this.#wake?.();
    this.#wake = undefined;
  }
}
