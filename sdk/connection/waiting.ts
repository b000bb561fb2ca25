/** Backoff delays, and promises that a signal can abort. */

const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 5000;
/** Timers fire at once when given more than this. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

export interface Abortable {
  /** Stops the wait, which then throws `signal.reason`. */
  signal?: AbortSignal;
}

/** A random delay whose ceiling doubles with each attempt. Attempts count from 0, and the first has jitter too. */
export function backoffMs(attempt: number): number {
  return Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** attempt) * (0.1 + 0.9 * Math.random());
}

/** How long to wait after a retryable error: what the gateway asked for, a little spread out, or else a backoff. */
export function retryDelayMs({ retryAfterMs }: { retryAfterMs?: number }, attempt: number): number {
  if (retryAfterMs === undefined) return backoffMs(attempt);
  return Math.min(MAX_TIMER_MS, retryAfterMs + Math.random() * Math.min(retryAfterMs / 4, FIRST_BACKOFF_MS));
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(reason: unknown): void;
}

/** A promise that nobody has to listen to: its rejection never counts as unhandled. */
export function deferred<T = void>(): Deferred<T> {
  const result = {} as Deferred<T>;
  result.promise = new Promise<T>((resolve, reject) => {
    result.resolve = resolve;
    result.reject = reject;
  });
  result.promise.catch(() => {});
  return result;
}

/** Settles as `promise` does, unless `signal` aborts first. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  // If `signal` is not a signal, the call has already refused it, and `promise` rejects with that error.
  if (typeof signal?.aborted !== 'boolean') return promise;
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, () => reject(signal.reason));
    promise.then(resolve, reject).finally(stop);
  });
}

const callbacksOf = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls back when `signal` aborts, at once if it has, unless the returned function is called first. A signal gets one
 * listener however many calls share it: adding each to the signal itself would take quadratic time in Node.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal?.aborted) callback();
  if (!signal || signal.aborted) return () => {};
  const callbacks = callbacksOf.get(signal) ?? new Set();
  if (!callbacksOf.has(signal)) {
    callbacksOf.set(signal, callbacks);
    signal.addEventListener('abort', () => {
      for (const each of callbacks) each();
    });
  }
  callbacks.add(callback);
  return () => callbacks.delete(callback);
}
