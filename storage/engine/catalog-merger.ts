/**
 * Merges the catalog's runs in the background, so that a look-up visits few, and takes erased names out of them.
 * One task does both, because a merge must not copy a head while it is being blanked.
 */
import type { BackgroundTask } from '../api/background-task.js';
import { blankDroppedHeads } from '../catalog/blanking.js';
import type { HeadRun } from '../catalog/head-run.js';
import type { State } from '../state/state.js';
import type { CheckpointSchedule } from './checkpoint-schedule.js';
import type { Checkpointer } from './checkpointer.js';
import type { StoreContext } from './context.js';
import type { Tasks } from './tasks.js';

interface Parts extends Pick<StoreContext, 'jobs' | 'disk' | 'scheduler'> {
  state: State;
  checkpointer: Checkpointer;
  checkpoints: CheckpointSchedule;
  tasks: Tasks;
  signal: AbortSignal;
}

/** Blanking one topic costs about as much as merging this many heads. */
const HEADS_PER_BLANKING = 32;
/** So few are always blanked, which needs no room on the disk. */
const ALWAYS_BLANKED = 256;

export class CatalogMerger {
  readonly #parts: Parts;
  readonly #task: BackgroundTask;
  #erasureWanted = false;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#task = parts.tasks.replicaTask('Merging the catalog', () => this.#work());
    parts.checkpoints.on('saved', () => this.#pickMerge() && this.#task.wakeAt(0));
  }

  /** Afterwards, only files that the next checkpoint removes hold the name of a topic dropped before the last. */
  eraseNames(): Promise<void> {
    this.#erasureWanted = true;
    return this.#task.run();
  }

  /** Does one thing at a time, so that an erasure waits for no more than one merge. */
  async #work(): Promise<number> {
    const erases = this.#erasureWanted;
    this.#erasureWanted = false;
    const sources = this.#pickMerge();
    if (erases) await this.#erase();
    else if (sources) await this.#mergeAndFree(sources);
    return this.#pickMerge() ? 0 : Infinity;
  }

  #pickMerge(): HeadRun[] | undefined {
    const { catalog } = this.#parts.state;
    return catalog.runs.pickMerge(catalog.count);
  }

  async #erase(): Promise<void> {
    const { state, disk, checkpoints, scheduler, signal } = this.#parts;
    const { runs } = state.catalog;
    const heads = runs.all.reduce((sum, run) => sum + run.summary.heads, 0);
    const names = runs.all.reduce((sum, run) => sum + run.goneNames, 0);
    const interrupted = runs.all.some((run) => run.summary.blanking);
    if (interrupted || names > Math.max(ALWAYS_BLANKED, heads / HEADS_PER_BLANKING)) return this.#merge([...runs.all]);
    const pause = async (): Promise<void> => {
      await scheduler.backgroundTurn();
      signal.throwIfAborted();
    };
    if (names > 0) await blankDroppedHeads({ disk, runs, checkpoint: () => checkpoints.demand(), pause });
  }

  /** The sources stay on the disk until the next checkpoint, which comes at once if they were the whole catalog. */
  async #mergeAndFree(sources: HeadRun[]): Promise<void> {
    const { state, checkpoints } = this.#parts;
    const isWhole = sources.length === state.catalog.runs.all.length;
    await this.#merge(sources);
    if (isWhole) await checkpoints.demand();
  }

  async #merge(sources: HeadRun[]): Promise<void> {
    const { state, checkpointer, checkpoints, jobs, signal } = this.#parts;
    const { runs } = state.catalog;
    const target = runs.plan(checkpointer.sequence, sources[0] === runs.all[0]);
    try {
      const merge = { sources: sources.map((run) => run.summary), target, topics: state.catalog.count };
      runs.replace(sources, await jobs.run('mergeHeadRuns', merge));
      checkpointer.retire(sources.map((run) => run.path));
    } catch (error) {
      checkpointer.retire([target.path]);
      throw error;
    } finally {
      if (!signal.aborted) checkpoints.changed();
    }
  }
}
