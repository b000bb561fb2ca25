/** A machine's time of day, which may be wrong. The store reads it through a steady clock, as a gateway's does. */

import type { Report } from '../../storage/api/failures.js';
import { SteadyClock } from '../../storage/api/steady-clock.js';
import type { FakeClock } from './fake-clock.js';

export class SystemTime {
  /** How far the system's time is from the one that the store must act on. */
  errorMs = 0;
  /** By the monotonic clock. */
  wrongSinceMs = 0;
  readonly #clock: FakeClock;
  #steady: SteadyClock | undefined;

  /** `clock` shows the time that the store must act on. The model goes by it. */
  constructor(clock: FakeClock) {
    this.#clock = clock;
  }

  /** The clock of a new process. It believes a time that is ahead; one that was behind has been put right. */
  start(report: Report) {
    const clock = this.#clock;
    this.errorMs = Math.max(0, this.errorMs);
    this.believe();
    const system = {
      now: () => clock.now() + this.errorMs,
      monotonic: () => clock.monotonic(),
      after: clock.after.bind(clock),
    };
    this.#steady = new SteadyClock(system, report, () => clock.uptime());
    return this.#steady;
  }

  setError(errorMs: number) {
    this.errorMs = errorMs;
    this.wrongSinceMs = this.#clock.monotonic();
    // A gateway looks every few seconds.
    this.#steady?.now();
  }

  /** From here on the store must act on the system's time. */
  believe() {
    this.#clock.step(this.errorMs);
    this.errorMs = 0;
  }
}
