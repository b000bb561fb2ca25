/** A backup's list of its files. Their checksums show even the damage that would pass for a torn write. */
import { join } from 'node:path';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { codeOf } from '../api/failures.js';
import { BACKUP_FILE } from '../log/markers.js';
import type { Disk } from '../platform/disk.js';
import { readCheckedJson, writeCheckedJson } from '../platform/files.js';
import { type FileSum, meter, sumFile, type ToolOptions, withFile } from './folder.js';

export interface BackupList {
  /** The instant that the backup holds, in ms since 1970. */
  takenAt: number;
  /** By path within the backup. */
  files: Record<string, FileSum>;
}

export function writeBackupList(disk: Disk, folder: string, list: BackupList): Promise<void> {
  return writeCheckedJson(disk, join(folder, BACKUP_FILE), list);
}

/** Undefined if the folder is no backup. */
export function readBackupList(disk: Disk, folder: string): BackupList | undefined {
  if (!disk.list(folder).includes(BACKUP_FILE)) return undefined;
  const path = join(folder, BACKUP_FILE);
  const { fields, intact } = readCheckedJson<BackupList>(disk, path);
  if (intact) return fields as BackupList;
  throw new TopicmuxError('data_corrupt', `The list ${path} is damaged. Use another backup.`);
}

export function totalBytes({ files }: BackupList): number {
  return Object.values(files).reduce((sum, { bytes }) => sum + bytes, 0);
}

/** The listed files that are missing, or differ from what was written. */
export async function findAltered(folder: string, list: BackupList, options: ToolOptions): Promise<string[]> {
  const altered: string[] = [];
  const read = meter(options, 'Comparing', totalBytes(list));
  for (const [name, expected] of Object.entries(list.files)) {
    const found = await withFile(options.disk, join(folder, name), ({ file, bytes }) =>
      sumFile(file, bytes, (chunk) => read(chunk.length)),
    ).catch((error) => {
      if (codeOf(error) !== 'ENOENT') throw error;
    });
    if (found?.bytes !== expected.bytes || found.checksum !== expected.checksum) altered.push(name);
  }
  return altered;
}
