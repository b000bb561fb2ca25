/** The folder that a backup or a restore fills. Neither ever overwrites what it did not itself leave there. */
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { LOG_FOLDER } from '../log/layout.js';
import { MANIFEST_FILE } from '../log/manifest.js';
import { BACKUP_FILE, UNFINISHED } from '../log/markers.js';
import type { Disk } from '../platform/disk.js';
import { TEMPORARY_SUFFIX } from '../platform/files.js';
import { RESERVE_FILE } from '../platform/space.js';

type Filler = 'backup' | 'restore' | 'recover';

/** What a fresh volume, or a start that was refused, leaves in a folder. */
const HARMLESS = ['lost+found', 'lock', RESERVE_FILE];

/** Locks a folder that is new, holds only `tolerated` files, or that `tool` left unfinished. The result unlocks it. */
export function claimFolder(disk: Disk, folder: string, tool: Filler, tolerated: string[]): () => void {
  const check = (): void => {
    const names = disk.list(folder);
    const allowed = [...HARMLESS, ...tolerated, UNFINISHED[tool] + TEMPORARY_SUFFIX];
    const other = names.sort().find((name) => !allowed.includes(name));
    if (other === undefined || names.includes(UNFINISHED[tool])) return;
    const message = `${quote(folder)} is not empty: it holds ${quote(other)}. Choose a new or empty folder.`;
    throw new TopicmuxError('conflict', message);
  };
  // Check before locking too, so that a refusal does not leave a lock file in the folder.
  check();
  disk.makeFolder(folder);
  const release = disk.lock(folder);
  try {
    check();
    removeContents(disk, folder, []);
  } catch (error) {
    release();
    throw error;
  }
  return release;
}

/** Undoes a failed attempt. The marker goes last, in case this is cut short too. */
export function clearFolder(disk: Disk, folder: string, tool: Filler, extras: string[]): void {
  removeContents(disk, folder, extras);
  rmSync(join(folder, UNFINISHED[tool]), { force: true });
}

function removeContents(disk: Disk, folder: string, extras: string[]): void {
  const ours = [MANIFEST_FILE, BACKUP_FILE, UNFINISHED.repair, ...extras];
  for (const name of disk.list(folder)) {
    const own = ours.some((each) => name === each || name === each + TEMPORARY_SUFFIX) || LOG_FOLDER.test(name);
    if (own) rmSync(join(folder, name), { recursive: true, force: true });
  }
}
