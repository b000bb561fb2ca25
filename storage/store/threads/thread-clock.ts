/** One time of day for all threads. Only the main thread decides whether to believe a step of the system's clock. */
import { type Clock, systemClock } from '../../api/clock.js';
import { MAX_CORRECTION_MS } from '../../api/steady-clock.js';

const ORIGIN_MS = Number(process.hrtime.bigint()) / 1e6 - performance.now();

/** A monotonic time that is the same in every thread. */
export function machineMs(): number {
  return ORIGIN_MS + performance.now();
}

/** It shows the system's time while that is close to the one that the main thread believes, and otherwise that one. */
export function followingClock(offsetMs: () => number): Clock {
  return {
    ...systemClock,
    now() {
      const systemMs = Date.now();
      const believedMs = machineMs() + offsetMs();
      return Math.abs(systemMs - believedMs) <= MAX_CORRECTION_MS ? systemMs : Math.floor(believedMs);
    },
  };
}
