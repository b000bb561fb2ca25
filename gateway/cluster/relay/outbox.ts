/**
 * What waits to be sent to one node.
 *
 * Invariant: one batch at a time is on its way, and what waits behind it is bounded. A signal that does not fit, or
 * whose node is down, is dropped. An item is never lost: after any failure, all of the node's are sent again.
 */
import { EventEmitter, once } from 'node:events';
import type { NodeAddress } from '../../../storage/api/replication.js';
import type { SentSignal } from '../../core/api/signal.js';
import { queuedBytesOf } from '../../core/presence/relay.js';
import { FairQueue } from '../../scheduling/fair-queue.js';
import type { Party } from '../../scheduling/party.js';
import { SharedMemory } from '../../scheduling/shared-memory.js';
import type { RelayBatch, RelayItem } from '../links/calls.js';

const WAITING_SIGNAL_BYTES = 32 * 2 ** 20;
/** The most signals, and the most changes of items, in a batch. */
const BATCH_ITEMS = 256;
/** With this many more changes waiting than there are items, it is cheaper to send all the items. */
const SPARE_CHANGES = 10_000;
/** How long a new interest waits for a node's answer. One that took longer is not waited for until it is heard from. */
const ANSWER_TIMEOUT_MS = 2000;

export type Content = Omit<RelayBatch, 'node' | 'run' | 'sequence' | 'version'>;

export interface OutboxParts {
  node: NodeAddress;
  /** The ids of all the items that the node should have. */
  ids(): Iterable<string>;
  /** Undefined if the item is gone, or the node should not have it. */
  item(id: string): RelayItem | undefined;
  itemCount(): number;
  send(content: Content): Promise<boolean>;
}

export class Outbox {
  readonly node: NodeAddress;
  readonly #parts: OutboxParts;
  readonly #signals = new FairQueue<RelayBatch['signals'][number]>();
  readonly #memory = new SharedMemory(WAITING_SIGNAL_BYTES);
  /** Emits `changed` for all that `answered` waits for. */
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** The ids of the items that the node has yet to hear of. Undefined when it must be sent all of them. */
  #changed: Set<string> | undefined;
  /** The newest version of the node's interests that has come, and the newest of this node's that it has answered. */
  #answers: RelayBatch['answers'];
  #answeredVersion = -1;
  /** Whether a batch must go even if it is empty. */
  #due = false;
  #sending = false;
  /** Set from a failure until the next beat. */
  #down = false;
  #late = false;

  constructor(parts: OutboxParts) {
    this.node = parts.node;
    this.#parts = parts;
  }

  signal(sender: Party, signal: SentSignal): void {
    if (this.#down || this.#memory.isOverShare(sender)) return;
    this.#memory.count(sender, queuedBytesOf(signal));
    this.#signals.add(sender, { sender, signal });
    void this.#flush();
  }

  changed(id: string): void {
    if ((this.#changed?.add(id).size ?? 0) > this.#parts.itemCount() + SPARE_CHANGES) this.#changed = undefined;
    void this.#flush();
  }

  sendAll(): void {
    this.#changed = undefined;
    this.beat();
  }

  /** Sends a batch even if there is no news, and to a node that was down. */
  beat(): void {
    this.#down = false;
    this.#due = true;
    void this.#flush();
  }

  /** Call it once the items that this version of the node's interests asks for are marked as changed. */
  answer(run: string, version: number): void {
    if (this.#answers?.run === run && this.#answers.version === version) return;
    this.#answers = { run, version };
    this.beat();
  }

  heardAnswer(version: number): void {
    this.#answeredVersion = version;
    this.#late = false;
    this.#events.emit('changed');
  }

  /** Resolves when the node acts on this version of the interests and has sent what they ask for, or seems down. */
  async answered(version: number): Promise<void> {
    let signal: AbortSignal | undefined;
    while (this.#answeredVersion < version && !this.#late) {
      if (!signal) this.beat();
      signal ??= AbortSignal.timeout(ANSWER_TIMEOUT_MS);
      await once(this.#events, 'changed', { signal }).catch(() => this.#giveUpWaiting());
    }
  }

  #giveUpWaiting(): void {
    this.#late = true;
    this.#events.emit('changed');
  }

  async #flush(): Promise<void> {
    if (this.#sending || this.#down) return;
    this.#sending = true;
    // The changes of one step go in one batch.
    await undefined;
    try {
      do {
        if (!(await this.#parts.send(this.#takeBatch()))) this.#changed = undefined;
      } while (this.#due || this.#changed?.size !== 0 || !this.#signals.empty);
    } catch {
      this.#down = true;
      this.#changed = undefined;
      this.#takeSignals(Number.POSITIVE_INFINITY);
      this.#giveUpWaiting();
    } finally {
      this.#sending = false;
    }
  }

  #takeBatch(): Content {
    const restart = !this.#changed;
    this.#due = false;
    this.#changed ??= new Set(this.#parts.ids());
    const changes: RelayBatch['changes'] = [];
    for (const id of this.#changed) {
      this.#changed.delete(id);
      if (changes.push([id, this.#parts.item(id)]) === BATCH_ITEMS) break;
    }
    const complete = this.#changed.size === 0;
    return { restart, complete, changes, answers: this.#answers, signals: this.#takeSignals(BATCH_ITEMS) };
  }

  #takeSignals(limit: number): RelayBatch['signals'] {
    const taken: RelayBatch['signals'] = [];
    while (taken.length < limit) {
      const item = this.#signals.take();
      if (!item) break;
      this.#memory.count(item.sender, -queuedBytesOf(item.signal));
      taken.push(item);
    }
    return taken;
  }
}
