/**
 * The heads that differ from SQLite's, written out just as they are in memory. Putting a head in SQLite costs twenty
 * times as much, and rewrites a whole page, so a busy partition's checkpoints name one of these instead.
 */
import { randomInt } from 'node:crypto';
import { dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { codeOf, DamagedCheckpoint } from '../api/failures.js';
import type { Disk } from '../platform/disk.js';
import { writeFully } from '../platform/files.js';

export interface HeadFile {
  name: string;
  bytes: number;
  checksum: number;
}

const SUFFIX = '.heads';
/** Syncing as it goes keeps a large file from stalling the log's own syncs at its end. */
const SYNC_BYTES = 4 * 2 ** 20;

export function newHeadFile(sequence: number, bytes: number): HeadFile {
  return { name: `${sequence}-${randomInt(2 ** 32).toString(16)}${SUFFIX}`, bytes, checksum: 0 };
}

export function strayHeadFiles(disk: Disk, folder: string, current: HeadFile | undefined): string[] {
  const names = disk.list(folder).filter((name) => name.endsWith(SUFFIX) && name !== current?.name);
  return names.map((name) => join(folder, name));
}

/** A job. Resolves with the checksum. */
export async function writeHeadFile(disk: Disk, { path, heads }: { path: string; heads: Uint8Array }): Promise<number> {
  const file = disk.open(path, 'create');
  try {
    for (let at = 0; at < heads.length; at += SYNC_BYTES) {
      await writeFully(file, heads.subarray(at, at + SYNC_BYTES), at);
      await file.sync();
    }
  } finally {
    await file.close();
  }
  await disk.syncFolder(dirname(path));
  return crc32(heads);
}

export function readHeadFile(disk: Disk, folder: string, { name, checksum }: HeadFile, into: Uint8Array): void {
  const path = join(folder, name);
  try {
    const file = disk.open(path, 'read');
    try {
      if (file.read(into, 0) === into.length && crc32(into) === checksum) return;
    } finally {
      void file.close();
    }
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
  }
  throw new DamagedCheckpoint(`${path} is missing or damaged`);
}
