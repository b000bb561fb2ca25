import { type Clock, systemClock } from '../../storage/api/clock.js';

/** Real time that a test can also move, so that a day passes at once while short timers still work. */
export class JumpingClock implements Clock {
  #offsetMs = 0;
  #stepMs = 0;
  readonly #timers = new Set<{ arm(): void }>();

  now() {
    return Date.now() + this.#offsetMs + this.#stepMs;
  }

  monotonic() {
    return performance.now() + this.#offsetMs;
  }

  after(delayMs: number, callback: () => void) {
    const dueAtMs = this.monotonic() + delayMs;
    let cancel = () => {};
    const timer = {
      arm: () => {
        cancel();
        cancel = systemClock.after(dueAtMs - this.monotonic(), () => {
          this.#timers.delete(timer);
          callback();
        });
      },
    };
    this.#timers.add(timer);
    timer.arm();
    return () => {
      cancel();
      this.#timers.delete(timer);
    };
  }

  /** Sets the time of day alone, as a time daemon may. */
  step(ms: number) {
    this.#stepMs += ms;
  }

  /** Timers that fall due fire on the next turn of the event loop. */
  jump(ms: number) {
    this.#offsetMs += ms;
    for (const timer of this.#timers) timer.arm();
  }
}
