/**
 * The time of day that a gateway acts on. It is the system's, except after a step of the system's clock: for ten
 * minutes it then runs on as if there had been none, so that a passing mistake expires nothing and stamps nothing.
 *
 * A step shows as a change in the distance between the time of day and the monotonic clock. A suspend shows the same
 * way, but the system's uptime counts it, so that part is believed at once.
 */
import { uptime } from 'node:os';
import type { Clock } from './clock.js';
import type { Report } from './failures.js';

/** A step up to this size is an ordinary correction, and is followed at once. */
export const MAX_CORRECTION_MS = 60_000;
/** How long a larger step must last to be believed. */
export const PROBATION_MS = 600_000;
/** Two clocks cannot be read at one instant. A smaller change of their distance is not worth a look at the uptime. */
const JITTER_MS = 1000;
const WATCH_MS = 5000;

export class SteadyClock implements Clock {
  /** It shows the later of the believed time and the system's. Credentials that others issued expire by it. */
  readonly strict: Clock = {
    now: () => Math.max(this.now(), this.#system.now()),
    monotonic: () => this.monotonic(),
    after: (delayMs, callback) => this.after(delayMs, callback),
  };
  readonly #system: Clock;
  readonly #report: Report;
  readonly #uptimeMs: () => number;
  /** The time that is believed, less the monotonic clock. */
  #offsetMs: number;
  /** The same for the system's time, when it was last read. */
  #systemOffsetMs: number;
  /** The uptime less the monotonic clock. It grows while the system is suspended. */
  #suspendedMs: number;
  /** The step that is not believed yet, and when it was first seen by the monotonic clock. */
  #step: { ms: number; sinceMs: number } | undefined;

  /** The time that `system` shows at this moment is believed. */
  constructor(system: Clock, report: Report, uptimeMs = (): number => 1000 * uptime()) {
    this.#system = system;
    this.#report = report;
    this.#uptimeMs = uptimeMs;
    this.#offsetMs = this.#systemOffsetMs = system.now() - system.monotonic();
    this.#suspendedMs = uptimeMs() - system.monotonic();
  }

  /** The system's time of day, believed or not. */
  systemNow(): number {
    return this.#system.now();
  }

  now(): number {
    const systemMs = this.#system.now();
    const monotonicMs = this.#system.monotonic();
    const systemOffsetMs = systemMs - monotonicMs;
    if (Math.abs(systemOffsetMs - this.#systemOffsetMs) > JITTER_MS) this.#offsetMs += this.#newlySuspendedMs();
    this.#systemOffsetMs = systemOffsetMs;
    if (!this.#believes(systemOffsetMs - this.#offsetMs, monotonicMs)) return Math.floor(monotonicMs + this.#offsetMs);
    this.#offsetMs = systemOffsetMs;
    return systemMs;
  }

  monotonic(): number {
    return this.#system.monotonic();
  }

  after(delayMs: number, callback: () => void): () => void {
    return this.#system.after(delayMs, callback);
  }

  /** Reads the time now and then, so that an idle gateway notices a step too, until the returned function is called. */
  watch(): () => void {
    const look = (): void => {
      this.now();
      cancel = this.after(WATCH_MS, look);
    };
    let cancel = this.after(WATCH_MS, look);
    return () => cancel();
  }

  #newlySuspendedMs(): number {
    const earlierMs = this.#suspendedMs;
    this.#suspendedMs = this.#uptimeMs() - this.#system.monotonic();
    return Math.max(0, this.#suspendedMs - earlierMs);
  }

  /** Each branch changes the state before it reports, because the log reads this clock. */
  #believes(stepMs: number, monotonicMs: number): boolean {
    const step = this.#step;
    if (Math.abs(stepMs) <= MAX_CORRECTION_MS) {
      this.#step = undefined;
      if (step) this.#report('info', 'The system clock is back in step');
      return true;
    }
    const fields = { stepSeconds: Math.round(stepMs / 1000) };
    if (!step || Math.abs(stepMs - step.ms) > MAX_CORRECTION_MS) {
      this.#step = { ms: stepMs, sinceMs: monotonicMs };
      this.#report('warn', 'The system clock has stepped. It is ignored until that has lasted ten minutes', fields);
      return false;
    }
    if (monotonicMs - step.sinceMs < PROBATION_MS) return false;
    this.#step = undefined;
    this.#offsetMs += stepMs;
    this.#report('warn', 'The step of the system clock has lasted ten minutes, and is believed', fields);
    return true;
  }
}
