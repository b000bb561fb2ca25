/**
 * The owner's end of one node's stream.
 *
 * Invariant: it loses no wanted event while it lasts. If too much waits, or its node stops asking, or the partition
 * moves, it ends. Its reader then opens another, and its subscribers catch up from the log.
 */
import { addAbortListener, EventEmitter, once } from 'node:events';
import { nextTurn } from '../../../storage/api/clock.js';
import type { PastMembershipEvents } from '../../../storage/api/members.js';
import type { Partition, PartitionEvent, PartitionStream } from '../../../storage/api/partition.js';
import type { WantChange } from '../../../storage/api/wants.js';
import { Moved } from '../links/link-protocol.js';
import { STEP_TIMEOUT_MS, type StreamStep } from './protocol.js';
import { Selection } from './selection.js';

const MAX_WAITING_BYTES = 16 * 2 ** 20;
/** Roughly what an event, or a subject in an audience, takes beside the commit that its messages point into. */
const EVENT_BYTES = 512;
const SUBJECT_BYTES = 16;
const CHECK_MS = 1000;
/** A stream ends when its node has made no call for so many checks. */
const MAX_IDLE_CHECKS = 10;

interface Parts {
  node: string;
  partition: Partition;
  /** Whether the term in which it was opened still lasts. */
  isOwned(): boolean;
  ended(): void;
}

export class ServedStream {
  readonly node: string;
  readonly index: number;
  readonly #parts: Parts;
  readonly #source: PartitionStream;
  readonly #selection = new Selection();
  /** Emits `news` for `next`, and `confirmed` for `delivered`. */
  readonly #events = new EventEmitter().setMaxListeners(0);
  readonly #timer: NodeJS.Timeout;
  #waiting: PartitionEvent[] = [];
  #waitingBytes = 0;
  #lastCommit: Buffer | undefined;
  #passed = 0;
  /** How many events the reader has been sent, and how many of those it has confirmed. */
  #sent = 0;
  #confirmed = 0;
  #idleChecks = 0;
  #ended = false;

  constructor(parts: Parts) {
    this.node = parts.node;
    this.index = parts.partition.index;
    this.#parts = parts;
    this.#source = parts.partition.watch();
    this.#timer = setInterval(() => void this.#check().catch(() => this.end()), CHECK_MS).unref();
    void this.#collect();
  }

  change(changes: WantChange[]): Promise<number> {
    this.#idleChecks = 0;
    for (const [want, wanted] of changes) {
      this.#selection.set(want, wanted);
      this.#source.want(want, wanted);
    }
    return this.#parts.partition.position();
  }

  async next(signal: AbortSignal): Promise<StreamStep> {
    this.#confirmed = this.#sent;
    this.#idleChecks = 0;
    this.#events.emit('confirmed');
    if (this.#waiting.length === 0) {
      const cancelling = addAbortListener(signal, () => this.end());
      await once(this.#events, 'news');
      cancelling[Symbol.dispose]();
    }
    if (this.#ended) throw new Moved();
    this.#sent += this.#waiting.length;
    return { events: this.#takeWaiting(), passed: this.#passed };
  }

  async missed(after: number, through: number): Promise<PastMembershipEvents> {
    this.#idleChecks = 0;
    if (!this.#selection.hasReaders) return { events: [], position: through };
    const { events, position } = await this.#parts.partition.readMembershipEvents(after, through);
    return { events: events.filter((event) => this.#selection.isForReader(event)), position };
  }

  readingMembers(tenant: number, topic: string): Promise<string[]> {
    return this.#source.readingMembers(tenant, topic);
  }

  /** Resolves when the node has handled the events so far. If it takes too long, the stream ends. */
  async delivered(): Promise<void> {
    for (const goal = this.#sent + this.#waiting.length; !this.#ended && this.#confirmed < goal; ) {
      await once(this.#events, 'confirmed', { signal: AbortSignal.timeout(STEP_TIMEOUT_MS) }).catch(() => this.end());
    }
  }

  endUnlessOwned(): void {
    if (!this.#parts.isOwned()) this.end();
  }

  end(): void {
    if (this.#ended) return;
    this.#ended = true;
    clearInterval(this.#timer);
    this.#source.close();
    this.#takeWaiting();
    this.#events.emit('news');
    this.#events.emit('confirmed');
    this.#parts.ended();
  }

  async #collect(): Promise<void> {
    for await (const events of this.#source) {
      for (const event of events) {
        const selected = this.#selection.select(event);
        if (!selected) continue;
        if (this.#waitingBytes > MAX_WAITING_BYTES) return this.end();
        this.#waitingBytes += this.#bytesOf(selected);
        this.#waiting.push(selected);
      }
      if (this.#waiting.length > 0) this.#events.emit('news');
    }
  }

  /** One message keeps its whole commit in memory. */
  #bytesOf(event: PartitionEvent): number {
    if (event.kind !== 'published') return EVENT_BYTES;
    const [{ bytes: commit }] = event.messages;
    const subjects = event.audiences?.reduce((sum, { subjectHashes }) => sum + subjectHashes.length, 0) ?? 0;
    const commitBytes = commit === this.#lastCommit ? 0 : commit.length;
    this.#lastCommit = commit;
    return EVENT_BYTES + SUBJECT_BYTES * subjects + commitBytes;
  }

  #takeWaiting(): PartitionEvent[] {
    const events = this.#waiting;
    this.#waiting = [];
    this.#waitingBytes = 0;
    this.#lastCommit = undefined;
    return events;
  }

  /** Also tells a reader that gets no events how far the log has come, so it has little to search after a break. */
  async #check(): Promise<void> {
    if (!this.#parts.isOwned() || ++this.#idleChecks > MAX_IDLE_CHECKS) return this.end();
    const position = await this.#parts.partition.position();
    // By then the events of that commit have been collected.
    await nextTurn();
    this.#passed = position;
    this.#events.emit('news');
  }
}
