/**
 * Checks one log's checkpoint, and asks it which topics the log's damage has hit.
 *
 * SQLite writes beside any database that it opens, and a reader would hold up an erasure, so this reads a private copy.
 * The copy lies in a log's folder, where an erasure finds it if this process is killed.
 */
import { randomUUID } from 'node:crypto';
import { accessSync, constants, copyFileSync, rmSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import Database from 'better-sqlite3';
import { codeOf, DamagedCheckpoint, isCheckpointDamage, isOutOfSpace, reasonOf } from '../api/failures.js';
import { Catalog } from '../catalog/catalog.js';
import { CheckpointReader, OutdatedCheckpoint } from '../catalog/checkpoint-reader.js';
import { CHECKPOINT_FILE, CHECKPOINT_FILE_SUFFIXES } from '../catalog/schema.js';
import { Column } from '../index/entry.js';
import { MessageIndex } from '../index/message-index.js';
import { CHECKED_COPY_PREFIX } from '../log/markers.js';
import type { LogPlace } from '../log/segment.js';
import type { StateSummary } from '../state/state.js';
import { addOffset, type LostSequences, newHit, type TopicHit } from './hits.js';
import { oldCheckpointSequence } from './old-checkpoint.js';

export type CheckpointInspection =
  | { state: 'intact'; summary: StateSummary; hits: TopicHit[] }
  | { state: 'damaged'; file: string; reason: string }
  /** `busy` means that a gateway changed it during every attempt, and the others that no copy could be made. */
  | { state: 'busy' | 'readOnly' | 'diskFull' }
  /** One of format 1 counts as absent, but still tells how far its log `reached`. */
  | { state: 'absent'; reached?: number };

const COPIED_SUFFIXES = ['', '-wal'];
const ATTEMPTS = 5;
const CACHE_BYTES = 4 * 2 ** 20;

export function inspectCheckpoint(place: LogPlace, lost: LostSequences, scratch = place.folder): CheckpointInspection {
  const paths = COPIED_SUFFIXES.map((suffix) => place.disk.nativePath(join(place.folder, CHECKPOINT_FILE)) + suffix);
  const stamps = (): (string | undefined)[] =>
    paths.map((path) => {
      const stat = statSync(path, { bigint: true, throwIfNoEntry: false });
      return stat && `${stat.size} ${stat.mtimeNs}`;
    });
  let suspected: string | undefined;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const before = stamps();
    if (!before[0]) return { state: 'absent' };
    const copy = place.disk.nativePath(join(scratch, CHECKED_COPY_PREFIX + randomUUID()));
    if (!canWriteIn(dirname(copy))) return { state: 'readOnly' };
    try {
      for (const [index, path] of paths.entries()) if (before[index]) copyFileSync(path, copy + COPIED_SUFFIXES[index]);
      return check(place, copy, lost);
    } catch (error) {
      if (error instanceof OutdatedCheckpoint) return { state: 'absent', reached: oldCheckpointSequence(copy) };
      // A caller that gives a folder for the copy cannot do without the checkpoint.
      if (isOutOfSpace(error) && scratch === place.folder) return { state: 'diskFull' };
      if (!isCheckpointDamage(error) && codeOf(error) !== 'ENOENT') throw error;
      // A write during the copy may not change the file's coarse time. So only damage that two copies show is believed.
      const confirmed = suspected === before.join() && suspected === stamps().join();
      suspected = before.join();
      if (!confirmed) continue;
      const named = /[\w-]+\.(run|heads)\b/.exec(reasonOf(error))?.[0];
      const reason = named ? 'It is missing, or fails a checksum' : reasonOf(error);
      return { state: 'damaged', file: `${basename(place.folder)}/${named ?? CHECKPOINT_FILE}`, reason };
    } finally {
      place.files.close();
      for (const suffix of CHECKPOINT_FILE_SUFFIXES) rmSync(copy + suffix, { force: true });
    }
  }
  return { state: 'busy' };
}

function canWriteIn(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

function check(place: LogPlace, path: string, lost: LostSequences): CheckpointInspection {
  const saved = new CheckpointReader(path);
  try {
    const summary = saved.summary<StateSummary>();
    if (!summary) return { state: 'absent' };
    if (summary.storeId !== place.storeId || summary.partition !== place.partition) {
      throw new DamagedCheckpoint('It belongs to another log');
    }
    // The files that it names come first, because a gateway may soon replace them.
    const catalog = new Catalog(place, summary.catalog, CACHE_BYTES);
    const index = new MessageIndex(place, summary.runs, 1);
    for (const { table } of index.runs) for (let row = 0; row < table.length; row++) table.get(row, 0);
    checkPages(path);
    for (const _page of saved.factPages());

    const hits: TopicHit[] = [];
    let topics = 0;
    for (const heads of catalog.savedPages()) {
      for (const head of heads) {
        topics++;
        if (lost.empty) continue;
        const hit = newHit(head.tenant, head.name);
        index.walk({ topic: head, column: Column.Offset, from: head.firstOffset }, ({ sequence, offset }) => {
          if (lost.has(sequence)) addOffset(hit, offset);
          return true;
        });
        if (hit.messages > 0) hits.push(hit);
      }
      catalog.trim();
    }
    if (topics !== catalog.count) throw new DamagedCheckpoint('It has lost or gained topics');
    return { state: 'intact', summary, hits };
  } finally {
    saved.close();
  }
}

function checkPages(path: string): void {
  const database = new Database(path);
  try {
    if (database.pragma('integrity_check(1)', { simple: true }) === 'ok') return;
    throw new DamagedCheckpoint("It fails SQLite's integrity check");
  } finally {
    database.close();
  }
}
