/**
 * Saves the state, so that a restart replays only the log after it, and memory holds only what has changed since.
 *
 * A checkpoint is one SQLite transaction that names the runs of the index and of the catalog. It is written after those
 * and after the records that it covers, so a crash leaves the old checkpoint or the new, and files that nothing names.
 */
import type { CheckpointReader } from '../catalog/checkpoint-reader.js';
import type { CheckpointChanges } from '../catalog/checkpoint-writer.js';
import type { HeadRun } from '../catalog/head-run.js';
import type { Log } from '../log/log.js';
import type { State } from '../state/state.js';
import type { Committer } from './committer.js';
import type { StoreContext } from './context.js';

/** The memory that changed facts may take in each partition before a checkpoint is due. */
const FACT_BYTES = 4 * 2 ** 20;
/** Expired ids and sessions are harmless, so an idle partition clears them out lazily. */
const DERIVED_EXPIRY_SLACK_MS = 60_000;
/** Unsaved heads cannot be evicted. At this share of the cache a checkpoint is due, and at twice that writers wait. */
const PINNED_DUE = 0.45;

export interface CheckpointerParts extends Pick<StoreContext, 'clock' | 'jobs' | 'checkpointQueue'> {
  log: Log;
  state: State;
  saved: CheckpointReader;
  databasePath: string;
  /** How many records make a checkpoint due. */
  records: number;
}

interface SaveOptions {
  /** Makes the staged records durable first. Recovery has none, because it stages nothing. */
  committer?: Committer;
  signal?: AbortSignal;
}

export class Checkpointer {
  /** The last sequence that the checkpoint covers. */
  sequence: number;
  count = 0;
  readonly #parts: CheckpointerParts;
  #garbageVersion: number;
  #scrubWanted = false;
  /** SQLite's pages that have been written since the last scrub. After a start or a failure they are not known. */
  #unscrubbed: Set<number> | undefined;
  #headRunsVersion = 0;
  /** Files that have been replaced. They go once a checkpoint no longer names them. */
  readonly #retired: string[] = [];

  constructor(parts: CheckpointerParts) {
    this.#parts = parts;
    this.sequence = parts.state.sequence;
    this.#garbageVersion = parts.state.garbage.version;
  }

  /** How much is unsaved. At 1 a checkpoint is due, and at 2 writers must wait for it. */
  get pressure(): number {
    const { state, records } = this.#parts;
    const { pinnedBytes, budgetBytes } = state.catalog.cache;
    const heads = pinnedBytes / budgetBytes / PINNED_DUE;
    return Math.max(state.index.memtable.length / records, heads, state.facts.changedBytes / FACT_BYTES);
  }

  /** When the passing of time alone will have given a checkpoint something to do. */
  get idleDueAt(): number {
    return this.#parts.saved.firstDerivedExpiry() + DERIVED_EXPIRY_SLACK_MS;
  }

  /** Whether the next checkpoint must leave nothing that was deleted in SQLite's files. */
  wantScrub(wanted: boolean): void {
    this.#scrubWanted = wanted;
  }

  retire(runPaths: string[]): void {
    this.#retired.push(...runPaths);
  }

  save({ committer, signal }: SaveOptions = {}): Promise<void> {
    return this.#parts.checkpointQueue.run(async (room) => {
      signal?.throwIfAborted();
      this.#parts.state.tallies.close();
      if (this.#changed()) await this.#write(room, committer);
      for (const segment of [...this.#parts.log.segments]) if (segment.hasUnsavedMap) await segment.saveMap();
    });
  }

  #changed(): boolean {
    const { state, clock } = this.#parts;
    if (this.#scrubWanted || this.#retired.length > 0 || this.pressure > 0) return true;
    if (state.catalog.runs.version !== this.#headRunsVersion) return true;
    const moved = state.sequence > this.sequence || state.garbage.version !== this.#garbageVersion;
    return moved || this.idleDueAt <= clock.now();
  }

  async #write(room: (bytes: number) => Uint8Array, committer?: Committer): Promise<void> {
    const { jobs, clock, log, state, databasePath } = this.#parts;
    this.#parts.saved.admitWriter();
    const { index, catalog } = state;
    const scrub = this.#scrubWanted;
    const retired = this.#retired.length;
    const summary = state.summary();
    // During a replay, a record not yet applied may renew a fact. So facts expire only up to the last applied time.
    const now = Math.min(state.sequence < log.sequence ? state.time : Infinity, clock.now());
    const heads = catalog.freeze(room);
    const headRunsVersion = catalog.runs.version;
    const headTarget = catalog.runs.plan(summary.sequence, catalog.runs.all.length === 0);
    let headRun: HeadRun | undefined;
    const { facts, removedFacts, saved } = state.facts.freeze();
    const cells = index.memtable.share();
    const rows = index.memtable.length;
    const run = index.plan(this.sequence + 1, summary.sequence);
    this.#scrubWanted = false;
    try {
      await committer?.flush();
      summary.garbage = state.garbage.summary();
      const { version } = state.garbage;
      if (rows > 0) run.rows = await jobs.run('writeRun', { cells, target: index.fileOf(run) });
      if (run.rows > 0) summary.runs.push(run);
      const written = heads.length > 0 && (await jobs.run('writeHeadRun', { heads, target: headTarget }));
      if (written) {
        headRun = catalog.runs.open(written);
        summary.catalog.runs.push(written);
      }
      await this.#commit({ databasePath, facts, removedFacts, now, summary }, scrub);
      if (run.rows > 0) index.runs.push(index.open(run));
      this.#garbageVersion = version;
    } catch (error) {
      this.#scrubWanted ||= scrub;
      if (run.rows > 0) this.#retired.push(index.fileOf(run).path);
      if (heads.length > 0) this.#retired.push(headTarget.path);
      throw error;
    }
    index.memtable.discard(rows);
    catalog.saved(headRun);
    this.#headRunsVersion = headRunsVersion;
    saved();
    this.sequence = summary.sequence;
    this.count++;
    await this.#remove(this.#retired.splice(0, retired), scrub);
  }

  async #commit(changes: Omit<CheckpointChanges, 'scrub'>, scrubs: boolean): Promise<void> {
    const { jobs, saved } = this.#parts;
    const pages = this.#unscrubbed;
    this.#unscrubbed = undefined;
    const scrub = scrubs ? { descriptor: saved.descriptor(), pages } : undefined;
    const written = await jobs.run('writeCheckpoint', { ...changes, scrub });
    for (const page of written) pages?.add(page);
    this.#unscrubbed = scrubs ? new Set() : pages;
  }

  /** The catalog's runs hold names, so a scrub is not done until the removal of all replaced ones is durable. */
  async #remove(paths: string[], durably: boolean): Promise<void> {
    const { disk, files, folder } = this.#parts.log.place;
    try {
      for (const path of paths) {
        files.forget(path);
        await disk.remove(path);
      }
      if (durably) await disk.syncFolder(folder);
    } catch (error) {
      this.#retired.push(...paths);
      throw error;
    }
  }
}
