/** Loads a partition's state from its checkpoint and the log after it, or from the log alone if it must. */
import { rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { nextTurn } from '../api/clock.js';
import { DamagedCheckpoint, isCheckpointDamage, LostEnd, reasonOf } from '../api/failures.js';
import type { Rules } from '../api/rules.js';
import { CheckpointReader } from '../catalog/checkpoint-reader.js';
import { CHECKPOINT_FILE, CHECKPOINT_FILE_SUFFIXES } from '../catalog/schema.js';
import type { Log } from '../log/log.js';
import { State, type StateSummary } from '../state/state.js';
import { Checkpointer } from './checkpointer.js';
import type { StoreContext } from './context.js';
import { replay } from './replay.js';
import type { Upstream } from './upstream.js';

export interface RecoveryOptions {
  rules: Rules;
  cacheBytes: number;
  /** Distrust the checkpoint. */
  rebuild?: boolean;
  /** A repair has just rewritten segments. They look compacted, but have kept every intact tombstone. */
  mended?: boolean;
  /** Absent when the local log is the truth. */
  upstream?: Upstream;
}

export interface Recovered {
  state: State;
  saved: CheckpointReader;
  checkpointer: Checkpointer;
}

export async function recover(context: StoreContext, log: Log, options: RecoveryOptions): Promise<Recovered> {
  try {
    return await load(context, log, options);
  } catch (error) {
    if (options.rebuild || !isCheckpointDamage(error)) throw error;
    context.report('warn', 'Rebuilding from the log', { folder: log.place.folder, reason: reasonOf(error) });
    return load(context, log, { ...options, rebuild: true });
  }
}

async function load(context: StoreContext, log: Log, options: RecoveryOptions): Promise<Recovered> {
  const { disk, clock, keyedHash, settings, report } = context;
  const { rules, cacheBytes } = options;
  const databasePath = disk.nativePath(join(log.place.folder, CHECKPOINT_FILE));
  if (options.rebuild) for (const suffix of CHECKPOINT_FILE_SUFFIXES) rmSync(databasePath + suffix, { force: true });
  const saved = new CheckpointReader(databasePath);
  try {
    const summary = saved.summary<StateSummary>();
    if (summary) checkAgainstLog(summary, log, options);
    const records = Math.ceil(settings.checkpointRecords / context.partitions);
    const { eraseWithinMs } = settings;
    const dedupeWindowMs = (): number => settings.dedupeWindowMs;
    const memtableRows = Math.min(3 * records, 2 ** 22);
    const stateOptions = { clock, rules, keyedHash, cacheBytes, memtableRows, dedupeWindowMs, eraseWithinMs };
    const state = new State(log, saved, summary, stateOptions);
    const { folder } = log.place;
    const strays = [...state.index.strayFiles(), ...state.catalog.runs.strayFiles()];
    for (const path of strays) {
      context.files.forget(path);
      await disk.remove(path);
    }
    // The removed files may hold deleted names, and no later erasure would look for them, so they must stay gone.
    if (strays.length > 0 || options.rebuild) await disk.syncFolder(folder);
    const checkpointer = new Checkpointer({ ...context, log, state, saved, databasePath, records });
    await state.catalog.preload(log.sequence - state.sequence);
    let canSave = true;
    await replay(log, state, report, async () => {
      await nextTurn();
      state.catalog.trim();
      if (!canSave || checkpointer.pressure < 2) return;
      try {
        await checkpointer.save();
      } catch (error) {
        if (isCheckpointDamage(error)) throw error;
        // On a full disk it is better to serve from more memory than not at all.
        report('error', 'A checkpoint failed during recovery', { reason: reasonOf(error) });
        canSave = false;
      }
    });
    return { state, saved, checkpointer };
  } catch (error) {
    saved.close();
    throw error;
  }
}

function checkAgainstLog(summary: StateSummary, log: Log, { mended, upstream }: RecoveryOptions): void {
  if (summary.storeId !== log.place.storeId || summary.partition !== log.place.partition) {
    throw new DamagedCheckpoint('The checkpoint belongs to another log');
  }
  if (summary.sequence > log.sequence) {
    // A copy of an upstream can rebuild its state, and then fetch the missing records again.
    if (upstream) throw new DamagedCheckpoint('The checkpoint is ahead of the log');
    throw new LostEnd(basename(log.place.folder), log.sequence, summary.sequence);
  }
  // Compaction may have dropped tombstones that this checkpoint has not seen.
  if (!mended && log.segments.some((segment) => segment.compacted && segment.end > summary.sequence)) {
    throw new DamagedCheckpoint('The checkpoint is older than the last compaction');
  }
}
