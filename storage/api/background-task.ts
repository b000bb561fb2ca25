import { type Clock, Deadline, MAX_SLEEP_MS, nextTurn } from './clock.js';

const FIRST_RETRY_MS = 500;
const MAX_RETRY_MS = 30_000;

/** Background work that runs one pass at a time: when it is woken, and when its last pass asked to run again. */
export class BackgroundTask {
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  readonly #work: () => Promise<number>;
  readonly #failed: (error: unknown) => void;
  #due: Deadline;
  #cancel: (() => void) | undefined;
  #running: Promise<void> | undefined;
  #queued: Promise<void> | undefined;
  #retryMs = 0;
  /** By the monotonic clock. */
  #restUntilMs = -Infinity;

  /**
   * `work` resolves with the time of day at which it next has something to do. After a failure it is tried again, ever
   * less often.
   */
  constructor(clock: Clock, signal: AbortSignal, work: () => Promise<number>, failed: (error: unknown) => void) {
    this.#clock = clock;
    this.#due = new Deadline(clock);
    this.#signal = signal;
    this.#work = work;
    this.#failed = failed;
    if (!signal.aborted) signal.addEventListener('abort', () => this.#cancel?.());
  }

  wakeAt(timeMs: number): void {
    if (this.#signal.aborted || !this.#due.bringForward(timeMs)) return;
    if (!this.#running && !this.#queued) this.#arm();
  }

  /** Settles as a pass that starts after this call does. */
  run(): Promise<void> {
    if (!this.#queued) {
      this.#cancel?.();
      this.#queued = this.#runAfter(this.#running);
      this.#queued.catch(() => {});
    }
    return this.#queued;
  }

  /** Settles as the running pass does, or starts one. */
  join(): Promise<void> {
    return this.#running ?? this.run();
  }

  /** After the signal has aborted: resolves when no pass is running. */
  async stopped(): Promise<void> {
    await Promise.allSettled([this.#running, this.#queued]);
  }

  async #runAfter(previous: Promise<void> | undefined): Promise<void> {
    await previous?.catch(() => {});
    await nextTurn();
    this.#running = this.#queued;
    this.#queued = undefined;
    this.#due = new Deadline(this.#clock);
    try {
      this.#signal.throwIfAborted();
      this.wakeAt(await this.#work());
      this.#retryMs = 0;
      this.#restUntilMs = -Infinity;
    } catch (error) {
      this.#retryMs = Math.min(Math.max(2 * this.#retryMs, FIRST_RETRY_MS), MAX_RETRY_MS);
      this.#restUntilMs = this.#clock.monotonic() + this.#retryMs;
      this.wakeAt(0);
      if (!this.#signal.aborted) this.#failed(error);
      throw error;
    } finally {
      this.#running = undefined;
      if (!this.#queued) this.#arm();
    }
  }

  #arm(): void {
    this.#cancel?.();
    const delayMs = Math.max(this.#due.leftMs, this.#restUntilMs - this.#clock.monotonic());
    if (delayMs === Infinity || this.#signal.aborted) return;
    if (delayMs > 0) this.#cancel = this.#clock.after(Math.min(delayMs, MAX_SLEEP_MS), () => this.#arm());
    else void this.run();
  }
}
