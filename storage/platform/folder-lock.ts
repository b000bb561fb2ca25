import { join } from 'node:path';
import Database from 'better-sqlite3';
import { TopicmuxError } from '../../sdk/protocol/errors.js';

/**
 * Holds a data folder for this process. Node has no file locks, so SQLite takes one on an empty file; the system
 * releases it when the process ends, however it ends.
 */
export function lockFolder(folder: string): () => void {
  const holder = new Database(join(folder, 'lock'), { timeout: 0 });
  try {
    holder.pragma('journal_mode = MEMORY');
    holder.exec('BEGIN EXCLUSIVE');
  } catch (cause) {
    holder.close();
    if ((cause as { code?: string }).code !== 'SQLITE_BUSY') throw cause;
    const remedy = 'Stop it, or choose another folder with --data.';
    throw new TopicmuxError('conflict', `The data folder ${folder} is locked by another topicmux process. ${remedy}`, {
      cause,
    });
  }
  return () => void holder.close();
}
