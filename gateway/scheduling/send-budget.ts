/**
 * One cap on the bytes queued to all sockets.
 *
 * Invariant: a party is given another page only while it holds less than its share (see `SharedMemory`). Pages shrink
 * well before that point, which lets thousands of stalled sockets fit. A stalled socket is dropped only if someone is
 * kept waiting and its own party has no room left.
 */
import { type Clock, systemClock } from '../../storage/api/clock.js';
import { type Party, partyName } from './party.js';
import { SharedMemory } from './shared-memory.js';

const MIN_PAGE_BYTES = 4096;
const PAGES_IN_SPARE_ROOM = 16;
const STALLED_AFTER_MS = 30_000;
const STALL_CHECK_MS = 5000;

/** What one socket has queued. */
export interface SendAccount {
  readonly queuedBytes: number;
  /** Counts bytes handed to the socket. Call the result, once, when they have left it. */
  charge(bytes: number): () => void;
  /** Gives back all that is still counted. Later calls do nothing. */
  close(): void;
}

interface Holder {
  party: Party;
  progressAtMs: number;
  evict: () => void;
}

export class SendBudget {
  queuedBytes = 0;
  readonly #memory: SharedMemory;
  readonly #clock: Clock;
  readonly #holders = new Set<Holder>();
  readonly #waiters = new Map<string, { party: Party; callbacks: Set<() => void> }>();
  #wakeScheduled = false;
  #cancelStallCheck: (() => void) | undefined;

  constructor(maxBytes: number, clock: Clock = systemClock) {
    this.#memory = new SharedMemory(maxBytes);
    this.#clock = clock;
  }

  /** Opens a socket's account. `evict` is called if the socket stalls while others wait, and must destroy it. */
  open(party: Party, evict: () => void): SendAccount {
    const holder: Holder = { party, progressAtMs: 0, evict };
    let closed = false;
    const release = (bytes: number): void => {
      if (closed) return;
      account.queuedBytes -= bytes;
      if (account.queuedBytes === 0) this.#holders.delete(holder);
      else holder.progressAtMs = this.#clock.monotonic();
      this.#add(party, -bytes);
    };
    const account = {
      queuedBytes: 0,
      charge: (bytes: number): (() => void) => {
        if (closed) return () => {};
        if (account.queuedBytes === 0) holder.progressAtMs = this.#clock.monotonic();
        account.queuedBytes += bytes;
        this.#holders.add(holder);
        this.#add(party, bytes);
        return () => release(bytes);
      },
      close: (): void => {
        release(account.queuedBytes);
        closed = true;
      },
    };
    return account;
  }

  /** How large the party's next page may be. At 0 it must wait; a page always holds at least one message. */
  allowance(party: Party): number {
    const held = this.#memory.heldBytes(party);
    const share = this.#memory.shareBytes(party);
    if (held >= share) return 0;
    return Math.max(MIN_PAGE_BYTES, Math.floor((share - 2 * held) / PAGES_IN_SPARE_ROOM));
  }

  /** Calls back once, in a later turn, when the party's allowance is above 0. Returns a function that cancels it. */
  onRoom(party: Party, callback: () => void): () => void {
    const name = partyName(party);
    const waiters = this.#waiters.get(name) ?? { party, callbacks: new Set() };
    waiters.callbacks.add(callback);
    this.#waiters.set(name, waiters);
    this.#cancelStallCheck ??= this.#clock.after(STALL_CHECK_MS, () => this.#evictStalled());
    this.#scheduleWake();
    return () => this.#forget(name, callback);
  }

  #add(party: Party, bytes: number): void {
    this.#memory.count(party, bytes);
    this.queuedBytes += bytes;
    if (bytes < 0) this.#scheduleWake();
  }

  #forget(name: string, callback: () => void): void {
    const callbacks = this.#waiters.get(name)?.callbacks;
    if (!callbacks?.delete(callback) || callbacks.size > 0) return;
    this.#waiters.delete(name);
    if (this.#waiters.size > 0) return;
    this.#cancelStallCheck?.();
    this.#cancelStallCheck = undefined;
  }

  #scheduleWake(): void {
    if (this.#wakeScheduled || this.#waiters.size === 0) return;
    this.#wakeScheduled = true;
    setImmediate(() => {
      this.#wakeScheduled = false;
      for (const [name, { party, callbacks }] of [...this.#waiters]) {
        if (this.allowance(party) === 0) continue;
        for (const callback of [...callbacks]) {
          if (this.allowance(party) === 0) break;
          this.#forget(name, callback);
          callback();
        }
      }
    });
  }

  #evictStalled(): void {
    this.#cancelStallCheck = this.#clock.after(STALL_CHECK_MS, () => this.#evictStalled());
    const stalledBeforeMs = this.#clock.monotonic() - STALLED_AFTER_MS;
    const crowded = [...this.#holders].filter((holder) => this.allowance(holder.party) === 0);
    for (const holder of crowded) if (holder.progressAtMs <= stalledBeforeMs) holder.evict();
  }
}
