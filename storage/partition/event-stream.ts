/** Turns what a commit tells its watchers into a stream, so that no code of the reader's runs inside the commit. */
import type { MembershipEvent } from '../api/members.js';
import type { StoredMessage } from '../api/message.js';
import type { PartitionEvent, PartitionStream } from '../api/partition.js';
import type { Want } from '../api/wants.js';
import type { PartitionWatcher, Watchers } from './publish/watchers.js';
import { type AudienceParts, Audiences } from './read/audiences.js';

/** Runs work on the partition's engine at once, or throws. */
type UseEngine = <T>(work: (parts: AudienceParts) => T) => T;

export type EventSink = (event: PartitionEvent) => void;
/** What a stream's reader can ask of the partition. */
export type StreamControls = Omit<PartitionStream, typeof Symbol.asyncIterator>;

/** The reader's end of a stream. */
export class EventQueue implements PartitionStream {
  readonly #events: PartitionEvent[] = [];
  readonly #source: StreamControls;
  #wake: (() => void) | undefined;
  #closed = false;

  constructor(open: (sink: EventSink) => StreamControls) {
    this.#source = open((event) => {
      this.#events.push(event);
      this.#wake?.();
      this.#wake = undefined;
    });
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

  want(want: Want, wanted: boolean): void {
    this.#source.want(want, wanted);
  }

  readingMembers(tenant: number, topic: string): Promise<string[]> {
    return this.#source.readingMembers(tenant, topic);
  }

  close(): void {
    this.#closed = true;
    this.#source.close();
    this.#wake?.();
  }
}

/** The partition's end of a stream. */
export class EventSource implements StreamControls, PartitionWatcher {
  readonly #tenants = new Set<number>();
  readonly #unwatch: () => void;
  readonly #audiences: Audiences;
  readonly #use: UseEngine;
  readonly #push: EventSink;

  constructor(watchers: Watchers, use: UseEngine, cacheBytes: number, sink: EventSink) {
    this.#audiences = new Audiences(cacheBytes);
    this.#use = use;
    this.#push = sink;
    this.#unwatch = watchers.add(this);
  }

  want(want: Want, wanted: boolean): void {
    if (want[0] === 'reader') this.#audiences.setReading(want[1], want[2], wanted);
    else if (want[0] === 'tenant') this.#tenants[wanted ? 'add' : 'delete'](want[1]);
  }

  async readingMembers(tenant: number, topic: string): Promise<string[]> {
    return this.#attempt((parts) => this.#audiences.ofTopic(parts, tenant, topic)) ?? [];
  }

  close(): void {
    this.#unwatch();
  }

  wants(tenant: number): boolean {
    return this.#tenants.has(tenant);
  }

  get wantsMemberships(): boolean {
    return !this.#audiences.empty;
  }

  published(messages: StoredMessage[]): void {
    const audiences = this.#audiences.empty
      ? []
      : this.#attempt((parts) => this.#audiences.ofMessages(parts, messages));
    this.#push({ kind: 'published', messages, audiences });
  }

  membershipChanged(event: MembershipEvent): void {
    if (!this.#audiences.hasReaders(event.tenant)) return;
    this.#attempt((parts) => this.#audiences.changed(parts, event));
    if (this.#audiences.isReading(event.tenant, event.subjectHash)) this.#push(event);
  }

  removed(tenant: number, topic: string | undefined, ending?: readonly string[]): void {
    if (topic === undefined && !ending) this.#audiences.forget(tenant);
    if (this.wants(tenant)) this.#push({ kind: 'removed', tenant, topic, ending });
  }

  /** Undefined if the engine has failed, which its host reports. A watcher must not throw into a commit. */
  #attempt<T>(work: (parts: AudienceParts) => T): T | undefined {
    try {
      return this.#use(work);
    } catch {
      return undefined;
    }
  }
}
