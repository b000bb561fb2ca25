/** When a partition checkpoints: when enough is unsaved, when it has gone quiet, or when someone needs it to. */

import { EventEmitter } from 'node:events';
import type { BackgroundTask } from '../api/background-task.js';
import type { Checkpointer } from './checkpointer.js';
import type { Committer } from './committer.js';
import type { StoreContext } from './context.js';
import type { Tasks } from './tasks.js';

/** A checkpoint comes soon after writes stop. While they go on it waits longer, so that it saves more at once. */
const QUIET_MS = 5000;
const MAX_UNSAVED_MS = 60_000;

interface ScheduleParts extends Pick<StoreContext, 'clock' | 'settings'> {
  checkpointer: Checkpointer;
  committer: Committer;
  tasks: Tasks;
  signal: AbortSignal;
}

export class CheckpointSchedule extends EventEmitter<{ saved: [] }> {
  readonly #parts: ScheduleParts;
  readonly #task: BackgroundTask;
  /** Both by the monotonic clock. */
  #firstChangeMs = Infinity;
  #lastChangeMs = -Infinity;
  #demanded = false;
  #saving = false;

  constructor(parts: ScheduleParts) {
    super();
    this.#parts = parts;
    this.#task = parts.tasks.replicaTask('A checkpoint', () => this.#work());
  }

  changed(): void {
    this.#lastChangeMs = this.#parts.clock.monotonic();
    this.#firstChangeMs = Math.min(this.#firstChangeMs, this.#lastChangeMs);
    // The running checkpoint will look again when it ends.
    if (!this.#saving) this.#task.wakeAt(this.#dueAt());
  }

  /** Resolves when a checkpoint covers all that has been staged. */
  demand(): Promise<void> {
    this.#demanded = true;
    return this.#task.run();
  }

  /** Resolves when the running checkpoint has ended, or else a new one. */
  join(): Promise<void> {
    return this.#task.join();
  }

  /** A time of day, as the task takes it. */
  #dueAt(): number {
    const { checkpointer, clock, settings } = this.#parts;
    if (checkpointer.pressure >= 1) return 0;
    if (this.#firstChangeMs === Infinity) return checkpointer.idleDueAt;
    // Expired facts are found in checkpoints, so these must come well within the erasure deadline.
    const latestMs = this.#firstChangeMs + Math.min(MAX_UNSAVED_MS, settings.eraseWithinMs / 8);
    return clock.now() + Math.min(this.#lastChangeMs + QUIET_MS, latestMs) - clock.monotonic();
  }

  async #work(): Promise<number> {
    const { checkpointer, committer, clock, signal } = this.#parts;
    if (!this.#demanded && this.#dueAt() > clock.now()) return this.#dueAt();
    const firstChangeMs = this.#firstChangeMs;
    this.#demanded = false;
    this.#firstChangeMs = Infinity;
    this.#saving = true;
    try {
      await checkpointer.save({ committer, signal });
    } catch (error) {
      this.#firstChangeMs = Math.min(firstChangeMs, clock.monotonic());
      throw error;
    } finally {
      this.#saving = false;
    }
    signal.throwIfAborted();
    this.emit('saved');
    return this.#dueAt();
  }
}
