/** When a partition checkpoints: when enough is unsaved, when it has gone quiet, or when someone needs it to. */

import type { Chore } from '../api/chore.js';
import type { Clock } from '../api/clock.js';
import type { Checkpointer } from './checkpointer.js';

/** A checkpoint rewrites a page for each head, so a steady trickle waits far longer than a pause in the writes. */
const QUIET_MS = 5000;
const MAX_UNSAVED_MS = 60_000;

export interface ScheduleParts {
  checkpointer: Checkpointer;
  clock: Clock;
  signal: AbortSignal;
  /** What has expired is found in checkpoints, so they must come well within this. */
  eraseWithinMs: number;
  chore(work: () => Promise<number>): Chore;
  saved(): void;
}

export class CheckpointSchedule {
  readonly #parts: ScheduleParts;
  readonly #chore: Chore;
  /** Both by the monotonic clock. */
  #firstChangeMs = Infinity;
  #lastChangeMs = -Infinity;
  #demanded = false;
  #saving = false;

  constructor(parts: ScheduleParts) {
    this.#parts = parts;
    this.#chore = parts.chore(() => this.#work());
  }

  changed(): void {
    this.#lastChangeMs = this.#parts.clock.monotonic();
    this.#firstChangeMs = Math.min(this.#firstChangeMs, this.#lastChangeMs);
    // The running checkpoint will look again when it ends.
    if (!this.#saving) this.#chore.wakeAt(this.#dueAt());
  }

  /** Resolves when a checkpoint covers all that has been staged. */
  demand(): Promise<void> {
    this.#demanded = true;
    return this.#chore.run();
  }

  /** Resolves when the running checkpoint has ended, or else a new one. */
  join(): Promise<void> {
    return this.#chore.join();
  }

  /** A time of day, as the chore takes it. */
  #dueAt(): number {
    const { checkpointer, clock, eraseWithinMs } = this.#parts;
    if (checkpointer.pressure >= 1) return 0;
    if (this.#firstChangeMs === Infinity) return checkpointer.idleDueAt;
    const latestMs = this.#firstChangeMs + Math.min(MAX_UNSAVED_MS, eraseWithinMs / 8);
    return clock.now() + Math.min(this.#lastChangeMs + QUIET_MS, latestMs) - clock.monotonic();
  }

  async #work(): Promise<number> {
    const { checkpointer, clock, signal, saved } = this.#parts;
    if (!this.#demanded && this.#dueAt() > clock.now()) return this.#dueAt();
    const firstChangeMs = this.#firstChangeMs;
    this.#demanded = false;
    this.#firstChangeMs = Infinity;
    this.#saving = true;
    try {
      await checkpointer.save({ signal, quiet: this.#lastChangeMs + QUIET_MS <= clock.monotonic() });
    } catch (error) {
      this.#firstChangeMs = Math.min(firstChangeMs, clock.monotonic());
      throw error;
    } finally {
      this.#saving = false;
    }
    signal.throwIfAborted();
    saved();
    // Heads that were only written to a file go to SQLite in the next quiet moment.
    if (checkpointer.hasHeadFile) this.#firstChangeMs = Math.min(this.#firstChangeMs, clock.monotonic());
    return this.#dueAt();
  }
}
