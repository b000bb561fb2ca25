/**
 * Saves the state, so that a restart replays only the log after it, and memory holds only what has changed since.
 *
 * A checkpoint is one SQLite transaction that names its index runs, and perhaps a head file. It is written after those
 * and after the records that it covers, so a crash leaves the old checkpoint or the new, and files that nothing names.
 */
import { join } from 'node:path';
import type { CheckpointReader } from '../catalog/checkpoint-reader.js';
import { type HeadFile, newHeadFile } from '../catalog/head-file.js';
import type { Log } from '../log/log.js';
import type { State } from '../state/state.js';
import type { Committer } from './committer.js';
import type { StoreContext } from './context.js';

/** The memory that changed facts may take in each partition before a checkpoint is due. */
const FACT_BYTES = 4 * 2 ** 20;
/** Expired ids and sessions are harmless, so an idle partition clears them out lazily. */
const DERIVED_EXPIRY_SLACK_MS = 60_000;
/** Unsaved heads cannot be evicted. At one share of the cache a checkpoint is due, and at the other writers wait. */
const PINNED_DUE = 0.8;
const PINNED_FULL = 0.95;
/** A head file is written only if it holds this share of the cache, and this share of it has changed since the last. */
const MIN_HEAD_FILE_SHARE = 1 / 64;
const MIN_CHANGED_SHARE = 1 / 8;

export interface CheckpointerParts extends Pick<StoreContext, 'clock' | 'jobs' | 'checkpointQueue'> {
  log: Log;
  state: State;
  saved: CheckpointReader;
  databasePath: string;
  /** How many records make a checkpoint due. */
  records: number;
  /** The head file that the last checkpoint names. */
  headFile: HeadFile | undefined;
}

interface SaveOptions {
  /** Makes the staged records durable first. Recovery has none, because it stages nothing. */
  committer?: Committer;
  signal?: AbortSignal;
  /** There is time to put every head in SQLite. */
  quiet?: boolean;
}

export class Checkpointer {
  /** The last sequence that the checkpoint covers. */
  sequence: number;
  count = 0;
  readonly #parts: CheckpointerParts;
  #garbageVersion: number;
  #scrubWanted = false;
  #headFile: HeadFile | undefined;
  /** Files that have been replaced. They go once a checkpoint no longer names them. */
  readonly #retired: string[] = [];

  constructor(parts: CheckpointerParts) {
    this.#parts = parts;
    this.#headFile = parts.headFile;
    this.sequence = parts.state.sequence;
    this.#garbageVersion = parts.state.garbage.version;
  }

  /** How much is unsaved. At 1 a checkpoint is due, and at 2 writers must wait for it. */
  get pressure(): number {
    const { state, records } = this.#parts;
    const { pinnedBytes, budgetBytes } = state.catalog.cache;
    const heads = 1 + (pinnedBytes / budgetBytes - PINNED_DUE) / (PINNED_FULL - PINNED_DUE);
    return Math.max(state.index.memtable.length / records, heads, state.facts.changedBytes / FACT_BYTES);
  }

  get hasHeadFile(): boolean {
    return this.#headFile !== undefined;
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

  save({ committer, signal, quiet = false }: SaveOptions = {}): Promise<void> {
    return this.#parts.checkpointQueue.run(async (room) => {
      signal?.throwIfAborted();
      this.#parts.state.tallies.close();
      if (this.#changed(quiet)) await this.#write(room, !quiet && this.#prefersHeadFile(), committer);
      for (const segment of [...this.#parts.log.segments]) if (segment.hasUnsavedMap) await segment.saveMap();
    });
  }

  #prefersHeadFile(): boolean {
    const { catalog } = this.#parts.state;
    const { dirtyBytes, pinnedBytes, budgetBytes } = catalog.cache;
    if (this.#scrubWanted || catalog.listsSlowly || dirtyBytes < pinnedBytes * MIN_CHANGED_SHARE) return false;
    return pinnedBytes >= budgetBytes * MIN_HEAD_FILE_SHARE && pinnedBytes < budgetBytes * PINNED_DUE;
  }

  #changed(quiet: boolean): boolean {
    const { state, clock } = this.#parts;
    if (this.#scrubWanted || this.#retired.length > 0 || this.pressure > 0) return true;
    if (state.catalog.cache.dirtyBytes > 0 || (quiet && this.#headFile)) return true;
    const moved = state.sequence > this.sequence || state.garbage.version !== this.#garbageVersion;
    return moved || this.idleDueAt <= clock.now();
  }

  async #write(room: (bytes: number) => Uint8Array, toHeadFile: boolean, committer?: Committer): Promise<void> {
    const { jobs, clock, log, state, databasePath } = this.#parts;
    this.#parts.saved.admitWriter();
    const { index } = state;
    const scrub = this.#scrubWanted;
    const pathOf = (file: HeadFile): string => join(log.place.folder, file.name);
    const retired = this.#retired.length;
    const summary = state.summary();
    // During a replay, a record not yet applied may renew a fact. So facts expire only up to the last applied time.
    const now = Math.min(state.sequence < log.sequence ? state.time : Infinity, clock.now());
    const pinned = state.catalog.freeze(room);
    const headFile = toHeadFile ? newHeadFile(summary.sequence, pinned.length) : undefined;
    const heads = headFile ? new Uint8Array() : pinned;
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
      if (headFile) headFile.checksum = await jobs.run('writeHeadFile', { path: pathOf(headFile), heads: pinned });
      summary.headFile = headFile;
      await jobs.run('writeCheckpoint', { databasePath, heads, facts, removedFacts, now, summary, scrub });
      if (run.rows > 0) index.runs.push(index.open(run));
      this.#garbageVersion = version;
    } catch (error) {
      this.#scrubWanted ||= scrub;
      if (run.rows > 0) this.#retired.push(index.fileOf(run).path);
      if (headFile) this.#retired.push(pathOf(headFile));
      throw error;
    }
    index.memtable.discard(rows);
    if (!headFile) state.catalog.saved();
    saved();
    this.sequence = summary.sequence;
    this.count++;
    const unused = this.#retired.splice(0, retired);
    if (this.#headFile) unused.push(pathOf(this.#headFile));
    this.#headFile = headFile;
    await this.#remove(unused, scrub);
  }

  /** A head file holds names, so a scrub is not done until the removal of all earlier ones is durable. */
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
