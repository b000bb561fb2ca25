import type { Clock } from '../../storage/api/clock.js';

interface Timer {
  dueAtMs: number;
  callback: () => void;
}

/** Time that moves only when told to. Like real timers, its own ignore a step of the wall clock. */
export class FakeClock implements Clock {
  #elapsedMs = 0;
  #suspendedMs = 0;
  #wallMs: number;
  /** In the order in which they will fire. */
  readonly #timers: Timer[] = [];

  constructor(startMs = Date.UTC(2030, 0, 1)) {
    this.#wallMs = startMs;
  }

  now() {
    return this.#wallMs + this.#elapsedMs;
  }

  monotonic() {
    return this.#elapsedMs;
  }

  after(delayMs: number, callback: () => void) {
    const timer = { dueAtMs: this.#elapsedMs + Math.max(1, Math.ceil(delayMs)), callback };
    this.#timers.splice(this.#timers.findLastIndex(({ dueAtMs }) => dueAtMs <= timer.dueAtMs) + 1, 0, timer);
    return () => {
      const index = this.#timers.indexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
  }

  /** Infinity when no timer is set. */
  get msToNextTimer() {
    return (this.#timers[0]?.dueAtMs ?? Infinity) - this.#elapsedMs;
  }

  /** Fires the timers that fall due, each at its own time. */
  advance(ms: number) {
    const endMs = this.#elapsedMs + ms;
    while (this.#timers[0]?.dueAtMs <= endMs) {
      const [timer] = this.#timers.splice(0, 1);
      this.#elapsedMs = timer.dueAtMs;
      timer.callback();
    }
    this.#elapsedMs = endMs;
  }

  /** Sets the wall clock forwards or backwards, as a time daemon may. */
  step(ms: number) {
    this.#wallMs += ms;
  }

  /** The system sleeps: the wall clock and the uptime go on, and the monotonic clock and the timers do not. */
  suspend(ms: number) {
    this.#wallMs += ms;
    this.#suspendedMs += ms;
  }

  uptime() {
    return this.#elapsedMs + this.#suspendedMs;
  }
}
