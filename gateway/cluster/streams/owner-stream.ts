/**
 * A partition's events, from whichever node owns it. It reads no local copy, so it is the same on every node.
 *
 * Invariant: between two gaps it gives every wanted event, in order, from one owner. A gap comes only once the next
 * owner knows all the wants, so a subscriber that reads the log to its end after the gap misses nothing. Membership
 * events are not lost even then: those of the break are fetched from the log.
 */
import { randomUUID } from 'node:crypto';
import { sleep, systemClock } from '../../../storage/api/clock.js';
import type { PartitionEvent, PartitionStream } from '../../../storage/api/partition.js';
import { type Want, type WantChange, Wants } from '../../../storage/api/wants.js';
import type { Lease } from '../leases/lease.js';
import type { CallsTo } from '../links/calls.js';
import type { Route } from '../routing/route.js';
import { STEP_TIMEOUT_MS, type StreamCalls } from './protocol.js';

const REOPEN_MS = 20;
const CHANGES_IN_A_CALL = 4096;
/** After a longer break, only so many of the last records are searched for membership events. */
const MAX_SEARCHED_RECORDS = 4_000_000;

export interface OwnerStreamParts {
  route: Pick<Route, 'withOwner'>;
  index: number;
  self: { readonly id: string };
  /** Events may be newer than a revocation, so they are held back until this node would know of that. */
  lease: Lease;
  closing: AbortSignal;
}

/** One stream at one owner. */
interface Session {
  id: string;
  call: CallsTo<StreamCalls>;
  over: AbortController;
  /** The changes that have not been sent yet. */
  unsent: WantChange[];
  /** Settles when the owner has those that were sent. */
  sending?: Promise<unknown>;
}

export class OwnerStream implements PartitionStream {
  readonly #parts: OwnerStreamParts;
  readonly #wants = new Wants();
  #session: Session | undefined;
  /** Every membership event up to this sequence has been given. None is owed from before the first session. */
  #passed = Infinity;
  #closed = false;

  constructor(parts: OwnerStreamParts) {
    this.#parts = parts;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<PartitionEvent[]> {
    const { route, closing } = this.#parts;
    for (; !this.#closed && !closing.aborted; await sleep(systemClock, REOPEN_MS, closing)) {
      try {
        yield* this.#follow(await route.withOwner((owner) => this.#open(owner.streams)));
      } catch {
        // The owner has gone, or has ended the stream. `/readyz` tells if no other takes its place.
      } finally {
        this.#session?.over.abort();
        this.#session = undefined;
      }
    }
  }

  want(want: Want, wanted: boolean): void {
    if (!this.#wants.set(want, wanted)) return;
    if (this.#session?.unsent.push([want, wanted]) === 1) queueMicrotask(() => this.flush());
  }

  /** Sends the changes of wants. Call it before any other call to the owner, since a link keeps its calls in order. */
  flush(): void {
    const session = this.#session;
    while (session?.unsent.length) {
      const changes = session.unsent.splice(0, CHANGES_IN_A_CALL);
      session.sending = session.call('change', session.id, changes).catch(() => session.over.abort());
    }
  }

  async settled(): Promise<void> {
    this.flush();
    await this.#session?.sending;
  }

  /** Nobody is reading while the partition is between owners. */
  async readingMembers(tenant: number, topic: string): Promise<string[]> {
    this.flush();
    const session = this.#session;
    return session?.call('readingMembers', session.id, tenant, topic).catch(() => []) ?? [];
  }

  close(): void {
    this.#closed = true;
    this.#session?.over.abort();
  }

  async #open(call: Session['call']): Promise<Session> {
    const id = randomUUID();
    await call('open', id, this.#parts.index, this.#parts.self.id);
    this.#session = { id, call, over: new AbortController(), unsent: [] };
    if (this.#closed) this.close();
    return this.#session;
  }

  async *#follow(session: Session): AsyncGenerator<PartitionEvent[]> {
    const { id, call, over } = session;
    const { lease } = this.#parts;
    const start = await this.#sendAllWants(session);
    yield [{ kind: 'gap' }];
    this.#passed = Math.max(Math.min(this.#passed, start), start - MAX_SEARCHED_RECORDS);
    while (this.#passed < start) {
      const { events, position } = await call('missed', id, this.#passed, start);
      await lease.confirm();
      this.#passed = position;
      if (events.length > 0) yield events;
    }
    for (;;) {
      const askedAtMs = performance.now();
      const step = await call('next', id, over.signal);
      if (step.events.length > 0) await lease.confirm();
      // If a change did not arrive, these events were selected by the wrong wants.
      if (over.signal.aborted || performance.now() - askedAtMs > STEP_TIMEOUT_MS) return;
      const events = step.events.filter((event) => (sequenceOf(event) ?? Infinity) > start);
      for (const event of events) this.#passed = Math.max(this.#passed, sequenceOf(event) ?? 0);
      this.#passed = Math.max(this.#passed, step.passed);
      if (events.length > 0) yield events;
    }
  }

  /** Resolves with the sequence after which the stream is whole. */
  async #sendAllWants({ id, call }: Session): Promise<number> {
    const changes: WantChange[] = [];
    for (const want of this.#wants.all()) {
      if (changes.push([want, true]) === CHANGES_IN_A_CALL) await call('change', id, changes.splice(0));
    }
    return call('change', id, changes);
  }
}

function sequenceOf(event: PartitionEvent): number | undefined {
  if (event.kind === 'published') return event.messages[event.messages.length - 1].sequence;
  return event.kind === 'membership' ? event.sequence : undefined;
}
