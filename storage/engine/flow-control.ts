/** Holds writers back while the disk or the checkpoints lag behind, and gives reads and background work their turns. */
import type { State } from '../state/state.js';
import type { CheckpointSchedule } from './checkpoint-schedule.js';
import type { Checkpointer } from './checkpointer.js';
import type { Committer } from './committer.js';
import type { StoreContext } from './context.js';

interface Parts extends Pick<StoreContext, 'scheduler'> {
  state: State;
  committer: Committer;
  checkpointer: Checkpointer;
  checkpoints: CheckpointSchedule;
  signal: AbortSignal;
}

/** Background writers wait for a commit or a checkpoint much sooner than publishers do. */
const BACKGROUND_STAGED_BYTES = 256 * 1024;
const BACKGROUND_PRESSURE = 1.5;

export class FlowControl {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Whether writers must call `waitForCapacity` first. */
  get congested(): boolean {
    return this.#parts.committer.overfull || this.#parts.checkpointer.pressure >= 2;
  }

  async waitForCapacity(): Promise<void> {
    const { committer, checkpoints } = this.#parts;
    while (this.congested) await (committer.overfull ? committer.flush() : checkpoints.join());
  }

  /** Background work calls this between its slices. Heads that it held are invalid afterwards. */
  async pause(): Promise<void> {
    const { state, committer, checkpointer, checkpoints, scheduler, signal } = this.#parts;
    if (committer.stagedBytes > BACKGROUND_STAGED_BYTES) await committer.flush();
    await scheduler.backgroundTurn();
    checkpoints.changed();
    if (checkpointer.pressure >= BACKGROUND_PRESSURE) await checkpoints.join();
    await this.waitForCapacity();
    signal.throwIfAborted();
    state.catalog.trim();
  }

  /** Runs one slice of a read, in turn with the other tenants'. */
  read<T>(tenant: number, slice: () => T): Promise<T> {
    const { state, scheduler, signal } = this.#parts;
    return scheduler.read(tenant, () => {
      signal.throwIfAborted();
      state.catalog.trim();
      return slice();
    });
  }
}
