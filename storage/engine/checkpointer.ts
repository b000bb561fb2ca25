/**
 * Saves the state, so that a restart replays only the log after it, and memory holds only what has changed since.
 *
 * A checkpoint is one SQLite transaction that names its index runs. It is written after the records that it covers
 * and after those runs, so a crash leaves the old checkpoint or the new one, and perhaps a run that nothing names.
 */
import type { CheckpointReader } from '../catalog/checkpoint-reader.js';
import type { Log } from '../log/log.js';
import type { State } from '../state/state.js';
import type { StoreContext } from './context.js';

/** The memory that changed facts may take in each partition before a checkpoint is due. */
const FACT_BYTES = 8 * 2 ** 20;
/** Expired ids and sessions are harmless, so an idle partition clears them out lazily. */
const DERIVED_EXPIRY_SLACK_MS = 60_000;

export interface CheckpointerParts {
  context: StoreContext;
  log: Log;
  state: State;
  saved: CheckpointReader;
  databasePath: string;
  /** How many records make a checkpoint due. */
  records: number;
  flush(): Promise<void>;
}

export class Checkpointer {
  /** The last sequence that the checkpoint covers. */
  sequence: number;
  count = 0;
  readonly #parts: CheckpointerParts;
  #garbageVersion: number;
  #scrubWanted = false;
  /** Runs that a merge has replaced. They go once a checkpoint no longer names them. */
  readonly #retired: string[] = [];

  constructor(parts: CheckpointerParts) {
    this.#parts = parts;
    this.sequence = parts.state.sequence;
    this.#garbageVersion = parts.state.garbage.version;
  }

  /** How much is unsaved. At 1 a checkpoint is due, and at 2 writers must wait for it. */
  get pressure(): number {
    const { state, records } = this.#parts;
    const { dirtyBytes, frozenBytes, budgetBytes } = state.catalog.cache;
    const heads = (2 * (dirtyBytes + frozenBytes)) / budgetBytes;
    return Math.max(state.index.memtable.length / records, heads, state.facts.changedBytes / FACT_BYTES);
  }

  /** When the passing of time alone will have given a checkpoint something to do. */
  get idleDueAt(): number {
    return this.#parts.saved.firstDerivedExpiry() + DERIVED_EXPIRY_SLACK_MS;
  }

  /** Makes the next checkpoint leave nothing that was deleted in SQLite's files. */
  wantScrub(): void {
    this.#scrubWanted = true;
  }

  retire(runPaths: string[]): void {
    this.#retired.push(...runPaths);
  }

  save(signal?: AbortSignal): Promise<void> {
    return this.#parts.context.checkpoints.run(async (room) => {
      signal?.throwIfAborted();
      this.#parts.state.tallies.close();
      if (this.#changed()) await this.#write(room);
      for (const segment of [...this.#parts.log.segments]) if (segment.hasUnsavedMap) await segment.saveMap();
    });
  }

  #changed(): boolean {
    const { state, context } = this.#parts;
    if (this.#scrubWanted || this.#retired.length > 0 || this.pressure > 0) return true;
    const moved = state.sequence > this.sequence || state.garbage.version !== this.#garbageVersion;
    return moved || this.idleDueAt <= context.clock.now();
  }

  async #write(room: (bytes: number) => Uint8Array): Promise<void> {
    const { context, state, databasePath, flush } = this.#parts;
    const { index } = state;
    const scrub = this.#scrubWanted;
    const retired = this.#retired.length;
    const summary = state.summary();
    const heads = state.catalog.freeze(room);
    const { facts, removedFacts, saved } = state.facts.freeze();
    const cells = index.memtable.share();
    const rows = index.memtable.length;
    const run = index.plan(this.sequence + 1, summary.sequence);
    this.#scrubWanted = false;
    try {
      await flush();
      summary.garbage = state.garbage.summary();
      const { version } = state.garbage;
      if (rows > 0) run.rows = await context.jobs.run('writeRun', { cells, target: index.fileOf(run) });
      if (run.rows > 0) summary.runs.push(run);
      const now = context.clock.now();
      await context.jobs.run('writeCheckpoint', { databasePath, heads, facts, removedFacts, now, summary, scrub });
      if (run.rows > 0) index.runs.push(index.open(run));
      this.#garbageVersion = version;
    } catch (error) {
      this.#scrubWanted ||= scrub;
      if (run.rows > 0) this.#retired.push(index.fileOf(run).path);
      throw error;
    }
    index.memtable.discard(rows);
    state.catalog.saved();
    saved();
    this.sequence = summary.sequence;
    this.count++;
    for (const path of this.#retired.splice(0, retired)) {
      context.files.forget(path);
      await context.disk.remove(path);
    }
  }
}
