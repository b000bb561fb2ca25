import { type Clock, runStep } from '../api/clock.js';

/** Background work may hold the event loop for this share of the time that it has just waited for it. */
const SHARE_OF_WAIT = 1 / 3;
const MAX_SLICES_PER_TURN = 64;

/**
 * Lets the background work of all partitions go on, a slice at a time and in rotation.
 *
 * A publish needs a few turns of the event loop, so every other turn is left free, and on a quiet gateway the rest hold
 * one slice each. On a busy one turns are long, and that would never meet a deadline, so the share grows with the wait.
 */
export class Background {
  readonly #clock: Clock;
  readonly #waiting: (() => void)[] = [];
  #scheduled = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Resolves when the caller may run its next slice, which should take no more than a millisecond. */
  turn(): Promise<void> {
    return new Promise((resume) => {
      this.#waiting.push(resume);
      if (!this.#scheduled) this.#schedule();
    });
  }

  #schedule(): void {
    this.#scheduled = this.#waiting.length > 0;
    const sinceMs = this.#clock.monotonic();
    if (this.#scheduled) setImmediate(setImmediate, () => void this.#run(sinceMs));
  }

  async #run(sinceMs: number): Promise<void> {
    const startMs = this.#clock.monotonic();
    const endMs = startMs + Math.floor((startMs - sinceMs) * SHARE_OF_WAIT);
    for (let slices = 0; slices < MAX_SLICES_PER_TURN && this.#waiting.length > 0; slices++) {
      await runStep(this.#waiting.shift() as () => void);
      if (this.#clock.monotonic() >= endMs) break;
    }
    this.#schedule();
  }
}
