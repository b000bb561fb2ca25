/** The stream of a partition in another thread. It remembers what its reader wants, to tell a thread that restarts. */
import { type Want, Wants } from '../../api/wants.js';
import type { EventSink, StreamControls } from '../../partition/event-stream.js';
import type { Channel } from './channel.js';
import type { ThreadCalls } from './protocol.js';

interface Parts {
  id: number;
  index: number;
  sink: EventSink;
  channel(): Channel<ThreadCalls>;
  closed(): void;
}

export class RemoteStream implements StreamControls {
  readonly sink: EventSink;
  readonly #parts: Parts;
  readonly #wants = new Wants();

  constructor(parts: Parts) {
    this.sink = parts.sink;
    this.#parts = parts;
    this.connect();
  }

  connect(): void {
    const { id, index } = this.#parts;
    const channel = this.#parts.channel();
    channel.notify('openStream', id, index);
    for (const want of this.#wants.all()) channel.notify('want', id, want, true);
  }

  want(want: Want, wanted: boolean): void {
    if (want[0] === 'topics' || !this.#wants.set(want, wanted)) return;
    this.#parts.channel().notify('want', this.#parts.id, want, wanted);
  }

  /** As with a partition that is being reopened, nobody is reading while the thread is down. */
  readingMembers(tenant: number, topic: string): Promise<string[]> {
    const asked = this.#parts.channel().call('readingMembers', this.#parts.id, tenant, topic);
    return asked.catch(() => []);
  }

  close(): void {
    this.#parts.channel().notify('closeStream', this.#parts.id);
    this.#parts.closed();
  }
}
