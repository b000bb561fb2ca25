/**
 * Copies a data folder as it was at one instant, whether or not a gateway is serving it.
 *
 * Invariant: the backup is what a power cut at that instant could have left. So whatever survives a crash whole, such
 * as a deletion that spans the control log and the partitions, is whole in it. Checkpoints are left out.
 */
import { rmSync } from 'node:fs';
import { basename, join, resolve, sep } from 'node:path';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { nextTurn } from '../api/clock.js';
import { syncParent } from '../log/layout.js';
import { MANIFEST_FILE } from '../log/manifest.js';
import { refuseBackup, refuseUnfinished, removeMarker, UNFINISHED } from '../log/markers.js';
import { HEADER_BYTES } from '../log/record.js';
import { segmentName } from '../log/segment.js';
import type { DiskFile } from '../platform/disk.js';
import { writeFileAtomically } from '../platform/files.js';
import { type BackupList, writeBackupList } from './backup-list.js';
import { copyFile, logPlaces, meter, refuseClusterCopy, requireManifest, withFile } from './folder.js';
import { PinnedLog, tooBusy } from './pinned-log.js';
import { claimFolder, clearFolder } from './target.js';
import { type Findings, type VerifyOptions, verify } from './verify.js';

export interface BackupOptions extends VerifyOptions {
  /** Small files beside the manifest to take along, if they exist. */
  extras: string[];
}

/** Where a log ended. A gateway may undo a failed write and write over it, which the last bytes then show. */
interface LogEnd {
  bytes: number;
  lastBytes: string;
}

const MAX_ATTEMPTS = 20_000;

/** Resolves with what checking the copy found. Damage is copied as it is. */
export async function backUp(folder: string, target: string, options: BackupOptions): Promise<Findings> {
  const { disk } = options;
  refuseUnfinished(disk, folder);
  refuseBackup(disk, folder);
  const manifest = requireManifest(disk, folder);
  refuseClusterCopy(folder, manifest);
  if ((resolve(target) + sep).startsWith(resolve(folder) + sep)) {
    const message = `${quote(target)} is inside the data folder, where no erasure would reach it. Choose another place.`;
    throw new TopicmuxError('invalid_request', message);
  }
  const release = claimFolder(disk, target, 'backup', []);
  const logs: PinnedLog[] = [];
  try {
    await writeFileAtomically(disk, join(target, UNFINISHED.backup), Buffer.alloc(0));
    for (const place of logPlaces(disk, folder, manifest)) logs.push(new PinnedLog(place));
    const ends = await findInstant(logs);
    const list = { takenAt: Date.now(), files: await copyLogs(logs, ends, target, options) };
    for (const name of [MANIFEST_FILE, ...options.extras].filter((each) => disk.list(folder).includes(each))) {
      list.files[name] = await withFile(disk, join(folder, name), (file) => copyFile(disk, file, join(target, name)));
    }
    await writeBackupList(disk, target, list);
    const findings = await verify(target, options);
    await syncParent(disk, target);
    await removeMarker(disk, target, 'backup');
    return findings;
  } catch (error) {
    clearFolder(disk, target, 'backup', options.extras);
    throw error;
  } finally {
    for (const log of logs) log.close();
    release();
    rmSync(join(target, 'lock'), { force: true });
  }
}

/** Logs only grow. So if two rounds find the same sizes, all the logs had those sizes at one instant. */
async function findInstant(logs: PinnedLog[]): Promise<LogEnd[]> {
  const sizes = (): number[] => logs.map(({ active }) => active.file?.size() ?? 0);
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    for (const log of logs) log.catchUp();
    const first = sizes();
    const second = sizes();
    const ends = logs.map(({ active }, index) => endOf(active.file, first[index]));
    if (first.join() === second.join() && logs.every((log) => log.isCurrent)) return ends;
    await nextTurn();
  }
  throw tooBusy();
}

function endOf(file: DiskFile | undefined, bytes: number): LogEnd {
  const last = Buffer.alloc(Math.min(bytes, HEADER_BYTES));
  return { bytes, lastBytes: last.toString('hex', 0, file?.read(last, bytes - last.length)) };
}

async function copyLogs(
  logs: PinnedLog[],
  ends: LogEnd[],
  target: string,
  options: BackupOptions,
): Promise<BackupList['files']> {
  const { disk } = options;
  const files: BackupList['files'] = {};
  const totalBytes = logs.flatMap((log) => log.segments).reduce((sum, { file }) => sum + (file?.size() ?? 0), 0);
  const copied = meter(options, 'Copying', totalBytes);
  for (const [index, log] of logs.entries()) {
    const logName = basename(log.place.folder);
    disk.makeFolder(join(target, logName));
    for (const segment of log.segments) {
      const { file } = segment;
      if (!file) continue;
      const end = segment === log.active ? ends[index] : undefined;
      const name = `${logName}/${segmentName(segment)}`;
      files[name] = await copyFile(disk, { file, bytes: end?.bytes ?? file.size() }, join(target, name), copied);
      if (end && endOf(file, end.bytes).lastBytes !== end.lastBytes) {
        throw new TopicmuxError('unavailable', 'The gateway undid a failed write during the backup. Run it again.');
      }
      // If compaction has removed the file meanwhile, its space is freed only now.
      await file.close();
    }
    log.refuseIfDisturbed();
    // The gateway may overwrite this log's records again.
    log.close();
    await disk.syncFolder(join(target, logName));
  }
  return files;
}
