import { existsSync } from 'node:fs';
import Database from 'better-sqlite3';
import { isCheckpointDamage } from '../api/failures.js';

/** The last sequence that a checkpoint of format 1 covers. It is 0 if there is no usable one. */
export function oldCheckpointSequence(path: string): number {
  if (!existsSync(path)) return 0;
  const database = new Database(path);
  try {
    // An exclusive connection needs no room on the disk.
    database.pragma('locking_mode = EXCLUSIVE');
    if (database.pragma('user_version', { simple: true }) !== 1) return 0;
    return Number(database.prepare("SELECT text ->> '$.summary.sequence' FROM summary").pluck().get() ?? 0);
  } catch (error) {
    if (!isCheckpointDamage(error)) throw error;
    return 0;
  } finally {
    database.close();
  }
}
