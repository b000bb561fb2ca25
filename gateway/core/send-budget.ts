/**
 * One cap on the bytes queued to all sockets.
 *
 * Invariant: a tenant is given another page only while it holds less than what is still free. So one tenant takes at
 * most half of the budget, two a third each, and a newcomer always finds room. Pages shrink well before that point,
 * which lets thousands of stalled sockets fit. A stalled socket is dropped only if it keeps others waiting.
 *
 * Answers that are owed cannot be held back, and may take a tenant past its half. That excess costs the others nothing.
 */
import { type Clock, systemClock } from '../../storage/clock.js';

const MIN_PAGE_BYTES = 4096;
const PAGES_IN_SPARE_ROOM = 32;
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
  tenant: number;
  progressAtMs: number;
  evict: () => void;
}

export class SendBudget {
  readonly #maxBytes: number;
  readonly #clock: Clock;
  readonly #bytesByTenant = new Map<number, number>();
  readonly #holders = new Set<Holder>();
  readonly #waiters = new Map<number, Set<() => void>>();
  #queuedBytes = 0;
  /** The same, but at most half of the budget for each tenant. */
  #countedBytes = 0;
  #wakeScheduled = false;
  #cancelStallCheck: (() => void) | undefined;

  constructor(maxBytes: number, clock: Clock = systemClock) {
    this.#maxBytes = maxBytes;
    this.#clock = clock;
  }

  get queuedBytes(): number {
    return this.#queuedBytes;
  }

  /** Opens a socket's account. `evict` must destroy the socket: it has taken nothing for long while others wait. */
  open(tenant: number, evict: () => void): SendAccount {
    const holder: Holder = { tenant, progressAtMs: 0, evict };
    let held = 0;
    let closed = false;
    const release = (bytes: number): void => {
      if (closed) return;
      held -= bytes;
      if (held === 0) this.#holders.delete(holder);
      else holder.progressAtMs = this.#clock.now();
      this.#add(tenant, -bytes);
    };
    return {
      get queuedBytes(): number {
        return held;
      },
      charge: (bytes) => {
        if (closed) return () => {};
        if (held === 0) holder.progressAtMs = this.#clock.now();
        held += bytes;
        this.#holders.add(holder);
        this.#add(tenant, bytes);
        return () => release(bytes);
      },
      close: () => {
        release(held);
        closed = true;
      },
    };
  }

  /** How large the tenant's next page may be. At 0 it must wait; a page always holds at least one message. */
  allowance(tenant: number): number {
    const held = this.#bytesByTenant.get(tenant) ?? 0;
    const free = this.#maxBytes - this.#countedBytes;
    if (held >= free) return 0;
    return Math.max(MIN_PAGE_BYTES, Math.floor((free - 3 * held) / PAGES_IN_SPARE_ROOM));
  }

  /** Calls back once, in a later turn, when the tenant's allowance is above 0. Returns a function that cancels it. */
  onRoom(tenant: number, callback: () => void): () => void {
    const waiters = this.#waiters.get(tenant) ?? new Set();
    this.#waiters.set(tenant, waiters.add(callback));
    this.#cancelStallCheck ??= this.#clock.after(STALL_CHECK_MS, () => this.#evictStalled());
    this.#scheduleWake();
    return () => this.#forget(tenant, callback);
  }

  #add(tenant: number, bytes: number): void {
    const held = (this.#bytesByTenant.get(tenant) ?? 0) + bytes;
    if (held === 0) this.#bytesByTenant.delete(tenant);
    else this.#bytesByTenant.set(tenant, held);
    const half = this.#maxBytes / 2;
    this.#countedBytes += Math.min(held, half) - Math.min(held - bytes, half);
    this.#queuedBytes += bytes;
    if (bytes < 0) this.#scheduleWake();
  }

  #forget(tenant: number, callback: () => void): void {
    const waiters = this.#waiters.get(tenant);
    if (!waiters?.delete(callback) || waiters.size > 0) return;
    this.#waiters.delete(tenant);
    if (this.#waiters.size > 0) return;
    this.#cancelStallCheck?.();
    this.#cancelStallCheck = undefined;
  }

  #scheduleWake(): void {
    if (this.#wakeScheduled || this.#waiters.size === 0) return;
    this.#wakeScheduled = true;
    setImmediate(() => {
      this.#wakeScheduled = false;
      for (const [tenant, waiters] of [...this.#waiters]) {
        for (const callback of [...waiters]) {
          if (this.allowance(tenant) === 0) break;
          this.#forget(tenant, callback);
          callback();
        }
      }
    });
  }

  #evictStalled(): void {
    this.#cancelStallCheck = this.#clock.after(STALL_CHECK_MS, () => this.#evictStalled());
    const stalledBeforeMs = this.#clock.now() - STALLED_AFTER_MS;
    const crowded = [...this.#holders].filter((holder) => this.allowance(holder.tenant) === 0);
    for (const holder of crowded) if (holder.progressAtMs <= stalledBeforeMs) holder.evict();
  }
}
