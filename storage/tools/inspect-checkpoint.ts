/**
 * Checks one log's checkpoint, and asks it which topics the log's damage has hit.
 *
 * SQLite writes beside any database that it opens, and a reader would hold up an erasure, so this reads a private copy.
 */
import { copyFileSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import Database from 'better-sqlite3';
import { codeOf, DamagedCheckpoint, isCheckpointDamage, reasonOf } from '../api/failures.js';
import { Catalog } from '../catalog/catalog.js';
import { CheckpointReader } from '../catalog/checkpoint-reader.js';
import { type Head, HeadFlag } from '../catalog/head.js';
import { readHeadFile } from '../catalog/head-file.js';
import { CHECKPOINT_FILE } from '../catalog/schema.js';
import { Column } from '../index/entry.js';
import { MessageIndex } from '../index/message-index.js';
import type { LogPlace } from '../log/segment.js';
import type { StateSummary } from '../state/state.js';
import { addOffset, type LostSequences, newHit, type TopicHit } from './hits.js';

export type CheckpointInspection =
  | { state: 'intact'; summary: StateSummary; hits: TopicHit[] }
  | { state: 'damaged'; file: string; reason: string }
  /** `busy` means that a gateway changed it during every attempt. */
  | { state: 'absent' | 'busy' };

const COPIED = [CHECKPOINT_FILE, `${CHECKPOINT_FILE}-wal`];
const ATTEMPTS = 5;
const CACHE_BYTES = 4 * 2 ** 20;

export function inspectCheckpoint(place: LogPlace, lost: LostSequences): CheckpointInspection {
  const paths = COPIED.map((name) => place.disk.nativePath(join(place.folder, name)));
  const stamps = (): (string | undefined)[] =>
    paths.map((path) => {
      const stat = statSync(path, { bigint: true, throwIfNoEntry: false });
      return stat && `${stat.size} ${stat.mtimeNs}`;
    });
  let suspected: string | undefined;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const before = stamps();
    if (!before[0]) return { state: 'absent' };
    const scratch = mkdtempSync(join(tmpdir(), 'topicmux-verify-'));
    try {
      for (const [index, path] of paths.entries()) if (before[index]) copyFileSync(path, join(scratch, COPIED[index]));
      return check(place, join(scratch, CHECKPOINT_FILE), lost);
    } catch (error) {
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
      rmSync(scratch, { recursive: true, force: true });
    }
  }
  return { state: 'busy' };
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
    const catalog = new Catalog(saved, summary.topics, CACHE_BYTES);
    const { headFile } = summary;
    if (headFile) catalog.restore(headFile.bytes, (into) => readHeadFile(place.disk, place.folder, headFile, into));
    const index = new MessageIndex(place, summary.runs, 1);
    for (const { table } of index.runs) for (let row = 0; row < table.length; row++) table.get(row, 0);
    checkPages(path);
    for (const _page of saved.factPages());

    const hits: TopicHit[] = [];
    let topics = 0;
    const visit = (heads: Head[]): void => {
      for (const head of heads) {
        if (head.flags & HeadFlag.Gone) continue;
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
    };
    visit(catalog.unsavedHeads());
    for (const heads of catalog.savedPages()) visit(heads);
    if (topics !== summary.topics) throw new DamagedCheckpoint('It has lost or gained topics');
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
