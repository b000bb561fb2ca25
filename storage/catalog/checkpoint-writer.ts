/** Writes a checkpoint into SQLite as one transaction. It runs as a job, off the main thread. */
import { crc32 } from 'node:zlib';
import Database from 'better-sqlite3';
import { isOutOfSpace } from '../api/failures.js';
import { type FactRow, factChecksum } from './schema.js';
import { loggedPages, type Scrub, scrubPages } from './scrub.js';

export interface CheckpointChanges {
  databasePath: string;
  facts: FactRow[];
  removedFacts: string[];
  /** Derived facts that have expired by this time are deleted. */
  now: number;
  summary: unknown;
  /** Afterwards, leave nothing that was ever deleted in the database's files. */
  scrub: Scrub | undefined;
}

const BUSY_TIMEOUT_MS = 10_000;

/** Returns the pages that it has written and not scrubbed. */
export function writeCheckpoint(changes: CheckpointChanges): number[] {
  const database = new Database(changes.databasePath, { fileMustExist: true, timeout: BUSY_TIMEOUT_MS });
  try {
    // A temporary file would hold names, outside the data folder.
    database.pragma('temp_store = MEMORY');
    database.pragma('synchronous = FULL');
    database.pragma('secure_delete = ON');
    database.pragma('cache_size = -2048');
    database.pragma(`journal_size_limit = ${2 ** 20}`);
    database.transaction(() => {
      const text = JSON.stringify({ facts: writeFacts(database, changes), summary: changes.summary });
      database.prepare('INSERT OR REPLACE INTO summary VALUES (1, ?, ?)').run(text, crc32(text));
    })();
    const { scrub } = changes;
    const written = loggedPages(changes.databasePath);
    if (!scrub) return written;
    emptyLog(database);
    scrubPages({ ...scrub, pages: scrub.pages && new Set([...scrub.pages, ...written]) });
    return [];
  } catch (error) {
    if (isOutOfSpace(error)) releaseLog(database);
    throw error;
  } finally {
    database.close();
  }
}

/** Returns how many facts there now are. */
function writeFacts(database: Database.Database, changes: CheckpointChanges): number {
  const put = database.prepare('INSERT OR IGNORE INTO facts VALUES (?, ?, ?, ?, ?, ?)');
  const remove = database.prepare('DELETE FROM facts WHERE key = ?');
  const expire = database.prepare('DELETE FROM facts WHERE expiresAt > 0 AND sequence = 0 AND expiresAt <= ?');
  let count = (database.prepare("SELECT text ->> 'facts' FROM summary").pluck().get() as number | undefined) ?? 0;
  for (const key of changes.removedFacts) count -= remove.run(key).changes;
  for (const fact of changes.facts) {
    const values = [fact.key, fact.text, fact.sequence, fact.bytes, fact.expiresAt, factChecksum(fact)];
    if (put.run(values).changes > 0) {
      count++;
    } else {
      remove.run(fact.key);
      put.run(values);
    }
  }
  return count - expire.run(changes.now).changes;
}

function emptyLog(database: Database.Database): void {
  const [{ busy }] = database.pragma('wal_checkpoint(TRUNCATE)') as { busy: number }[];
  if (busy) throw new Error('Another program is reading the catalog, so its write-ahead log cannot be emptied');
}

/** A write that ran out of room leaves the write-ahead log holding the disk's last byte, which a deletion needs. */
function releaseLog(database: Database.Database): void {
  try {
    database.pragma('wal_checkpoint(TRUNCATE)');
  } catch (error) {
    if (!isOutOfSpace(error)) throw error;
  }
}
