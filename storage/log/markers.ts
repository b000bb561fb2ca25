/** The files by which the tools say that a folder is not a store to serve: it is a backup, or work is unfinished. */
import { join } from 'node:path';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import type { Disk } from '../platform/disk.js';

/** A backup's list of files. */
export const BACKUP_FILE = 'backup.json';

/** Starts the names of the copies that `verify` makes in a log's folder. */
export const CHECKED_COPY_PREFIX = 'verify-';

/** Each is written before its tool changes anything, and removed when all that it has done is durable. */
export const UNFINISHED = {
  backup: 'backup.unfinished',
  restore: 'restore.unfinished',
  recover: 'recover.unfinished',
  repair: 'repair.unfinished',
} as const;

type Tool = keyof typeof UNFINISHED;

/** `resuming` is the tool that asks, and may finish its own work. */
export function refuseUnfinished(disk: Disk, folder: string, resuming?: Tool): void {
  const names = disk.list(folder);
  const tool = (Object.keys(UNFINISHED) as Tool[]).find((each) => names.includes(UNFINISHED[each]));
  if (tool === undefined || tool === resuming) return;
  const message = `The ${tool} in ${quote(folder)} is unfinished. Wait for it, or run "topicmux ${tool}" again.`;
  throw new TopicmuxError('data_corrupt', message);
}

/** Serving a backup as it is would use sequences again, and readers would then skip messages without a word. */
export function refuseBackup(disk: Disk, folder: string): void {
  if (!disk.list(folder).includes(BACKUP_FILE)) return;
  const message = `${quote(folder)} is a backup. Make a data folder from it with "topicmux restore".`;
  throw new TopicmuxError('invalid_request', message);
}

export async function removeMarker(disk: Disk, folder: string, tool: Tool): Promise<void> {
  await disk.syncFolder(folder);
  await disk.remove(join(folder, UNFINISHED[tool]));
  await disk.syncFolder(folder);
}
