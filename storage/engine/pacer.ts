import { type Clock, sleep } from '../api/clock.js';

/** Work may run this far ahead of its rate before it waits. */
const BURST_MS = 20;

/** Holds the compaction of all partitions together to one rate. */
export class Pacer {
  readonly #clock: Clock;
  readonly #bytesPerMs: number;
  #freeAtMs = -Infinity;

  constructor(clock: Clock, bytesPerSecond: number) {
    this.#clock = clock;
    this.#bytesPerMs = bytesPerSecond / 1000;
  }

  /** Waits for the time that `bytes` are worth, but never longer than `maxWaitMs`. */
  async spend(bytes: number, maxWaitMs: number, signal: AbortSignal): Promise<void> {
    const now = this.#clock.monotonic();
    const waitMs = Math.min(Math.max(this.#freeAtMs - now, 0) + bytes / this.#bytesPerMs, Math.max(maxWaitMs, 0));
    this.#freeAtMs = now + waitMs;
    if (waitMs > BURST_MS) await sleep(this.#clock, waitMs, signal);
  }
}
