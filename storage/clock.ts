/** Time, passed in so that tests can hold it still or jump it forward. */
export interface Clock {
  /** Milliseconds since 1970. It may step backwards. */
  now(): number;
  /** Milliseconds since some fixed moment of this process. It never steps, so waits are measured on it. */
  monotonic(): number;
  /** Calls back once after `delayMs`, however long that is, and returns a function that cancels it. */
  after(delayMs: number, callback: () => void): () => void;
}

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

/** Resolves after `delayMs`, or as soon as `signal` aborts. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = (): void => {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = clock.after(delayMs, wake);
    signal?.addEventListener('abort', wake);
  });
}

/** Lets the event loop serve others. Long work calls this between slices. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Resumes work that is waiting, and resolves once that has gone as far as it can without the event loop. */
export async function runStep(resume: () => void): Promise<void> {
  // From inside a microtask, a tick comes only after every other microtask: that is how the step's end is seen.
  await undefined;
  resume();
  await new Promise((resolve) => process.nextTick(resolve));
}
