/** Time, passed in so that tests can hold it still or jump it forward. */
export interface Clock {
  /** Milliseconds since 1970. It may step either way, so it is for what is stamped, stored or shown. */
  now(): number;
  /** Milliseconds since some fixed moment of this process. It never steps, so waits are measured on it. */
  monotonic(): number;
  /** Calls back once after `delayMs`, however long that is, and returns a function that cancels it. */
  after(delayMs: number, callback: () => void): () => void;
}

/** Timers miss a suspend and a step forwards, so a long wait for a time of day is taken in parts of this length. */
export const MAX_SLEEP_MS = 60_000;

const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(delayMs, callback) {
    let timer: NodeJS.Timeout;
    const arm = (remainingMs: number): void => {
      const next = remainingMs > MAX_TIMER_MS ? () => arm(remainingMs - MAX_TIMER_MS) : callback;
      timer = setTimeout(next, Math.max(0, Math.min(remainingMs, MAX_TIMER_MS)));
    };
    arm(delayMs);
    return () => clearTimeout(timer);
  },
};

/**
 * A time of day to wait for. It comes when the time of day says so or when the monotonic clock does, whichever is
 * first, so no step backwards makes the wait longer than it was when it began.
 */
export class Deadline {
  readonly #clock: Clock;
  #timeMs = Infinity;
  #monotonicMs = Infinity;

  constructor(clock: Clock, timeMs = Infinity) {
    this.#clock = clock;
    this.bringForward(timeMs);
  }

  /** Negative once it has passed, and Infinity if it was never set. */
  get leftMs(): number {
    return Math.min(this.#timeMs - this.#clock.now(), Math.ceil(this.#monotonicMs - this.#clock.monotonic()));
  }

  /** Moves it to `timeMs` if that is sooner, and returns whether it was. */
  bringForward(timeMs: number): boolean {
    const monotonicMs = this.#clock.monotonic() + timeMs - this.#clock.now();
    // The time of day comes in whole milliseconds, so one time converts a little differently at each call.
    if (timeMs >= this.#timeMs && monotonicMs >= this.#monotonicMs - 2) return false;
    this.#timeMs = Math.min(this.#timeMs, timeMs);
    this.#monotonicMs = Math.min(this.#monotonicMs, monotonicMs);
    return true;
  }
}

/** Resolves when `listen` calls back or `signal` aborts. `listen` returns a function that stops it listening. */
export function waitFor(listen: (wake: () => void) => () => void, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = (): void => {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = listen(wake);
    signal?.addEventListener('abort', wake);
  });
}

/** Resolves after `delayMs`, or as soon as `signal` aborts. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return waitFor((wake) => clock.after(delayMs, wake), signal);
}

/** Lets the event loop serve others. Long work calls this between slices. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}
