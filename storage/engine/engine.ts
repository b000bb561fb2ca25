/**
 * Opens one log with its state, its writer and its checkpoints, and closes them again. Data partitions and the control
 * partition are both built on these parts.
 *
 * The state runs ahead of the disk, so it cannot survive a failed write. An engine that fails refuses everything,
 * and its host opens another from what is durable.
 */
import { setMaxListeners } from 'node:events';
import { type FailedSync, isCheckpointDamage, isOutOfSpace, partitionClosed, reasonOf } from '../api/failures.js';
import { CONTROL_PARTITION } from '../log/layout.js';
import { Log, type LogOptions } from '../log/log.js';
import type { LogPlace } from '../log/segment.js';
import { CatalogMerger } from './catalog-merger.js';
import { CheckpointSchedule } from './checkpoint-schedule.js';
import { type CommitListener, Committer } from './committer.js';
import type { StoreContext } from './context.js';
import { FlowControl } from './flow-control.js';
import { Journal } from './journal.js';
import type { EngineParts } from './parts.js';
import { type Recovered, type RecoveryOptions, recover } from './recovery.js';
import { startMerging } from './run-merger.js';
import { Tasks } from './tasks.js';

export interface EngineOptions extends RecoveryOptions, Pick<LogOptions, 'durable'> {
  place: LogPlace;
  /** Serve reads, and refuse writes with this. */
  failedSync?: FailedSync;
  /** Hears of each commit once it is durable. The buffer is reused afterwards. */
  committed?(records: Buffer, leading: boolean): void;
  failed?(error: unknown): void;
}

export class Engine {
  readonly parts: EngineParts;
  readonly #abort = new AbortController();
  readonly #options: EngineOptions;
  #failed = false;

  private constructor(context: StoreContext, options: EngineOptions, log: Log, recovered: Recovered) {
    const { clock, space } = context;
    const { failedSync, upstream } = options;
    const { signal } = this.#abort;
    const tasksSignal = failedSync ? AbortSignal.abort(failedSync) : signal;
    setMaxListeners(0, signal, tasksSignal);
    const failed = (error: unknown): void => this.fail(error);
    const durable = (records: Buffer): void => this.#durable(records);
    const listener: CommitListener = { durable, failed, isFull: () => space.full, hasJobs: () => context.jobs.busy };
    const committer = new Committer(log, clock, listener, upstream);
    const journal = new Journal(recovered.state, committer, clock, failed);
    const tasks = new Tasks({
      clock,
      committer,
      signal: tasksSignal,
      failed: (name, error) => this.#taskFailed(name, error),
    });
    const base = { ...context, ...recovered, log, committer, journal, tasks, signal, upstream };
    const checkpoints = new CheckpointSchedule(base);
    const flow = new FlowControl({ ...base, checkpoints });
    this.#options = options;
    const catalogMerger = new CatalogMerger({ ...base, checkpoints });
    this.parts = { ...base, checkpoints, flow, catalogMerger, writable: !failedSync };
    if (failedSync) void committer.stop(failedSync);
    startMerging(this.parts);
    committer.markWhenIdle();
    checkpoints.changed();
    context.checkLogTime(recovered.state.time);
  }

  static async open(context: StoreContext, options: EngineOptions): Promise<Engine> {
    const { place, durable } = options;
    // On a full disk only the control log may use the reserve file's space, because every deletion starts there.
    const makeRoom = place.partition === CONTROL_PARTITION ? () => context.space.exhausted() : undefined;
    const logOptions = { segmentBytes: context.settings.segmentBytes, report: context.report, durable, makeRoom };
    const log = await Log.open(place, logOptions).catch((error) => {
      if (!options.failedSync) throw error;
      return Log.open(place, { ...logOptions, readOnly: true });
    });
    try {
      return new Engine(context, options, log, await recover(context, log, options));
    } catch (error) {
      await log.close();
      throw error;
    }
  }

  fail(error: unknown): void {
    // A write that a read-only engine has refused has changed nothing.
    if (!this.parts.writable && error === this.#options.failedSync) return;
    // This holds during a close too: what is staged must not wait for ever, nor be saved in a checkpoint.
    this.#failed = true;
    void this.parts.committer.stop(error);
    if (this.#abort.signal.aborted) return;
    this.#abort.abort(error);
    this.#options.failed?.(error);
  }

  /** Finishes what is staged and saves a checkpoint, unless the engine has failed. */
  async close(): Promise<void> {
    const { log, saved, committer, checkpointer, tasks, writable, report } = this.parts;
    this.#abort.abort(partitionClosed());
    await tasks.stopped();
    const orderly = writable && !this.#failed;
    try {
      if (orderly) await checkpointer.save({ committer });
      if (orderly) await committer.flush();
      await committer.stop(partitionClosed());
      if (orderly && !log.marked) await log.mark();
    } catch (error) {
      report('warn', 'Closed without a checkpoint', { reason: reasonOf(error) });
    }
    await committer.stop(partitionClosed());
    saved.close();
    await log.close();
  }

  #durable(records: Buffer): void {
    const { state, space, checkpoints, committer } = this.parts;
    state.garbage.placeStaged();
    space.wrote(records.length);
    checkpoints.changed();
    this.#options.committed?.(records, committer.leading);
  }

  #taskFailed(name: string, error: unknown): void {
    const { log, space, report } = this.parts;
    if (isOutOfSpace(error)) void space.exhausted();
    if (isCheckpointDamage(error)) this.fail(error);
    else report('error', `${name} failed`, { folder: log.place.folder, reason: reasonOf(error) });
  }
}
