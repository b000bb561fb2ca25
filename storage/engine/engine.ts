/**
 * One open log with its state, its writer and its background work. Data partitions and the control partition are
 * both built on it.
 *
 * The state runs ahead of the disk, so it cannot survive a failed write. An engine that fails refuses everything,
 * and its host opens another from what is durable.
 */
import { setMaxListeners } from 'node:events';
import { Chore } from '../api/chore.js';
import {
  type FailedSync,
  isCheckpointDamage,
  isOutOfSpace,
  partitionClosed,
  reasonOf,
  standingBy,
} from '../api/failures.js';
import type { Rules } from '../api/rules.js';
import { Compactor } from '../erasure/compaction/compactor.js';
import { CONTROL_PARTITION } from '../log/layout.js';
import { Log, type LogOptions } from '../log/log.js';
import type { LogPlace } from '../log/segment.js';
import type { State } from '../state/state.js';
import { CheckpointSchedule } from './checkpoint-schedule.js';
import type { Checkpointer } from './checkpointer.js';
import { Committer } from './committer.js';
import type { StoreContext } from './context.js';
import { Journal } from './journal.js';
import { type Recovered, recover } from './recovery.js';
import { mergeRuns } from './run-merger.js';
import type { Upstream } from './upstream.js';

export interface EngineOptions extends Pick<LogOptions, 'durable'> {
  place: LogPlace;
  rules: Rules;
  cacheBytes: number;
  rebuild?: boolean;
  /** A repair has just rewritten segments, and vouches for the checkpoint. */
  mended?: boolean;
  /** Serve reads, and refuse writes with this. */
  failedSync?: FailedSync;
  failed(error: unknown): void;
}

/** Past this much staged, publishers wait for the commit. Background writers wait much sooner. */
const MAX_STAGED_BYTES = 32 * 2 ** 20;
const BACKGROUND_STAGED_BYTES = 256 * 1024;
/** Likewise for what is unsaved, where publishers wait at 2. */
const BACKGROUND_PRESSURE = 1.5;

export class Engine {
  readonly context: StoreContext;
  readonly log: Log;
  readonly state: State;
  readonly saved: Recovered['saved'];
  readonly checkpointer: Checkpointer;
  readonly committer: Committer;
  readonly journal: Journal;
  readonly compactor: Compactor;
  readonly writable: boolean;
  readonly upstream: Upstream | undefined;
  /** Aborts when the engine fails or closes. */
  readonly signal: AbortSignal;
  /** Hears of each commit once it is durable. The buffer is reused afterwards. */
  onDurable: ((records: Buffer) => void) | undefined;
  readonly #abort = new AbortController();
  readonly #options: EngineOptions;
  readonly #chores: Chore[] = [];
  readonly #checkpoints: CheckpointSchedule;
  readonly #merges: Chore;
  readonly #maxStagedBytes: number;
  #failed = false;

  private constructor(context: StoreContext, options: EngineOptions, log: Log, recovered: Recovered) {
    this.context = context;
    this.#options = options;
    this.log = log;
    this.state = recovered.state;
    this.saved = recovered.saved;
    this.checkpointer = recovered.checkpointer;
    this.signal = this.#abort.signal;
    setMaxListeners(0, this.signal);
    this.writable = !options.failedSync;
    const failed = (error: unknown): void => this.fail(error);
    const isFull = (): boolean => context.space.full;
    const durable = (records: Buffer): void => this.#durable(records);
    this.upstream = context.upstreamOf?.(log.place.partition);
    this.#maxStagedBytes = this.upstream?.maxStagedBytes ?? MAX_STAGED_BYTES;
    this.committer = new Committer(log, context.clock, { durable, failed, isFull }, this.upstream);
    this.journal = new Journal(this.state, this.committer, context.clock, failed);
    if (options.failedSync) void this.committer.stop(options.failedSync);
    this.#checkpoints = new CheckpointSchedule({
      checkpointer: this.checkpointer,
      clock: context.clock,
      signal: this.signal,
      eraseWithinMs: context.settings.eraseWithinMs,
      chore: (work) => this.upkeep('A checkpoint', work),
      saved: () => this.#checkpointed(),
    });
    this.#merges = this.upkeep('Merging the index', () => this.#merge());
    this.compactor = new Compactor(this);
    this.committer.markWhenIdle();
    this.checkpointSoon();
    context.checkLogTime(this.state.time);
  }

  static async open(context: StoreContext, options: EngineOptions): Promise<Engine> {
    const { place, rules, cacheBytes, rebuild = false, mended, durable } = options;
    // A deletion starts in the control log, so that has first call on the reserve. Messages must not take it.
    const makeRoom = place.partition === CONTROL_PARTITION ? () => context.space.exhausted() : undefined;
    const logOptions = { segmentBytes: context.settings.segmentBytes, report: context.report, durable, makeRoom };
    const log = await Log.open(place, logOptions).catch((error) => {
      if (!options.failedSync) throw error;
      return Log.open(place, { ...logOptions, readOnly: true });
    });
    try {
      let engine: Engine | undefined;
      const flush = async (): Promise<void> => engine?.committer.flush();
      engine = new Engine(
        context,
        options,
        log,
        await recover(context, log, { rules, cacheBytes, rebuild, mended, flush }),
      );
      return engine;
    } catch (error) {
      await log.close();
      throw error;
    }
  }

  /** Adds background work that ends with the engine. An engine that cannot write, or stands by, runs none. */
  chore(name: string, work: () => Promise<number>): Chore {
    return this.upkeep(name, work, this.committer.leading ? this.signal : AbortSignal.abort(standingBy()));
  }

  /** The same for work on the engine's own files, which goes on while it stands by. */
  upkeep(name: string, work: () => Promise<number>, until = this.signal): Chore {
    const signal = this.writable ? until : AbortSignal.abort(this.#options.failedSync);
    const chore = new Chore(this.context.clock, signal, work, (error) => {
      if (isCheckpointDamage(error)) return this.fail(error);
      if (isOutOfSpace(error)) void this.context.space.exhausted();
      this.context.report('error', `${name} failed`, { folder: this.log.place.folder, reason: reasonOf(error) });
    });
    this.#chores.push(chore);
    return chore;
  }

  /** Whether writers must wait for `relieve`. */
  get congested(): boolean {
    return this.committer.stagedBytes > this.#maxStagedBytes || this.checkpointer.pressure >= 2;
  }

  async relieve(): Promise<void> {
    while (this.congested) {
      await (this.committer.stagedBytes > this.#maxStagedBytes ? this.committer.flush() : this.#checkpoints.join());
    }
  }

  /** Background work calls this between its slices. Heads that it held are invalid afterwards. */
  async pause(): Promise<void> {
    if (this.committer.stagedBytes > BACKGROUND_STAGED_BYTES) await this.committer.flush();
    await this.context.background.turn();
    this.checkpointSoon();
    if (this.checkpointer.pressure >= BACKGROUND_PRESSURE) await this.#checkpoints.join();
    await this.relieve();
    this.signal.throwIfAborted();
    this.state.catalog.trim();
  }

  /** Runs one slice of a read, in turn with the other tenants'. */
  read<T>(tenant: number, slice: () => T): Promise<T> {
    return this.context.turns.run(tenant, () => {
      this.signal.throwIfAborted();
      this.state.catalog.trim();
      return slice();
    });
  }

  /** Resolves when a checkpoint covers all that has been staged. */
  checkpoint(): Promise<void> {
    return this.#checkpoints.demand();
  }

  checkpointSoon(): void {
    this.#checkpoints.changed();
  }

  fail(error: unknown): void {
    // A write that a read-only engine has refused has changed nothing.
    if (!this.writable && error === this.#options.failedSync) return;
    // This holds during a close too: what is staged must not wait for ever, nor be saved in a checkpoint.
    this.#failed = true;
    void this.committer.stop(error);
    if (this.signal.aborted) return;
    this.#abort.abort(error);
    this.#options.failed(error);
  }

  /** Finishes what is staged and saves a checkpoint, unless the engine has failed. */
  async close(): Promise<void> {
    this.#abort.abort(partitionClosed());
    await Promise.all(this.#chores.map((chore) => chore.stopped()));
    const orderly = this.writable && !this.#failed;
    try {
      if (orderly) await this.checkpointer.save();
      if (orderly) await this.committer.flush();
      await this.committer.stop(partitionClosed());
      if (orderly && !this.log.marked) await this.log.mark();
    } catch (error) {
      this.context.report('warn', 'Closed without a checkpoint', { reason: reasonOf(error) });
    }
    await this.committer.stop(partitionClosed());
    this.saved.close();
    await this.log.close();
  }

  #durable(records: Buffer): void {
    this.state.garbage.placeStaged();
    this.context.space.wrote(records.length);
    this.checkpointSoon();
    this.onDurable?.(records);
  }

  #checkpointed(): void {
    this.compactor.wake();
    if (this.state.index.pickMerge()) this.#merges.wakeAt(0);
  }

  async #merge(): Promise<number> {
    const { index } = this.state;
    for (let sources = index.pickMerge(); sources; sources = index.pickMerge()) {
      this.checkpointer.retire(await mergeRuns(index, this.log, this.context.jobs, sources));
      this.signal.throwIfAborted();
      this.checkpointSoon();
    }
    return Infinity;
  }
}
