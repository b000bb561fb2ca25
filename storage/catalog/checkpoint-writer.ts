/** Writes a checkpoint into SQLite as one transaction. It runs as a job, off the main thread. */
import { crc32 } from 'node:zlib';
import Database from 'better-sqlite3';
import { isOutOfSpace } from '../api/failures.js';
import { FLAGS_AT, HeadFlag, headChecksum, KEY_AT, NAME_AT, NAME_BYTES_AT, STAMP_AT, USED_AT } from './head.js';
import { orderHeads } from './head-order.js';
import { type FactRow, factChecksum } from './schema.js';

export interface CheckpointChanges {
  databasePath: string;
  /** The heads that changed, end to end. The job overwrites their stamps. */
  heads: Uint8Array;
  facts: FactRow[];
  removedFacts: string[];
  /** Derived facts that have expired by this time are deleted. */
  now: number;
  summary: unknown;
  /** Afterwards, leave nothing that was ever deleted in the database's files. */
  scrub: boolean;
}

/** Binding two buffers for each row costs more than storing it, so one statement takes this many from one buffer. */
const ROWS_PER_STATEMENT = 1024;
const MAX_ROW_BYTES = NAME_AT + 255;
const BUSY_TIMEOUT_MS = 10_000;
const MIN_FREE_PAGES = 16;

/** `rows` holds heads, and `places` says where each starts and how long its key is. */
const KEY = `substr(:rows, (value >> 9) + ${KEY_AT + 1}, value & 511)`;
const PUT_HEADS = `INSERT OR REPLACE INTO topics
  SELECT ${KEY}, substr(:rows, (value >> 9) + 1, ${KEY_AT}) FROM json_each(:places)`;
const DELETE_HEADS = `DELETE FROM topics WHERE key IN (SELECT ${KEY} FROM json_each(:places))`;

export function writeCheckpoint(changes: CheckpointChanges): void {
  const database = new Database(changes.databasePath, { fileMustExist: true, timeout: BUSY_TIMEOUT_MS });
  try {
    database.pragma('synchronous = FULL');
    database.pragma('secure_delete = ON');
    database.pragma('cache_size = -2048');
    database.pragma(`journal_size_limit = ${2 ** 20}`);
    database.transaction(() => {
      writeHeads(database, changes.heads);
      const text = JSON.stringify({ facts: writeFacts(database, changes), summary: changes.summary });
      database.prepare('INSERT OR REPLACE INTO summary VALUES (1, ?, ?)').run(text, crc32(text));
    })();
    if (changes.scrub) scrub(database);
    else shrink(database);
  } catch (error) {
    if (isOutOfSpace(error)) releaseLog(database);
    throw error;
  } finally {
    database.close();
  }
}

function writeHeads(database: Database.Database, heads: Uint8Array): void {
  const words = new Int32Array(heads.buffer, heads.byteOffset, heads.length / 4);
  const put = database.prepare(PUT_HEADS);
  const remove = database.prepare(DELETE_HEADS);
  const order = orderHeads(heads);
  const rows = Buffer.allocUnsafeSlow(Math.min(order.length, ROWS_PER_STATEMENT) * (MAX_ROW_BYTES + 4));
  const rowWords = new Int32Array(rows.buffer, 0, rows.length >> 2);
  for (let first = 0; first < order.length; first += ROWS_PER_STATEMENT) {
    const kept: number[] = [];
    const gone: number[] = [];
    let end = 0;
    for (const start of order.subarray(first, first + ROWS_PER_STATEMENT)) {
      const length = NAME_AT + heads[start + NAME_BYTES_AT];
      const count = (length + 3) >> 2;
      for (let word = 0; word < count; word++) rowWords[(end >> 2) + word] = words[(start >> 2) + word];
      rows[end + USED_AT] = 0;
      rowWords[(end + STAMP_AT) >> 2] = headChecksum(rows, rowWords, end);
      (rows[end + FLAGS_AT] & HeadFlag.Gone ? gone : kept).push(end * 512 + length - KEY_AT);
      end += 4 * count;
    }
    if (kept.length > 0) put.run({ rows: rows.subarray(0, end), places: JSON.stringify(kept) });
    if (gone.length > 0) remove.run({ rows: rows.subarray(0, end), places: JSON.stringify(gone) });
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

/** Gives back the space of a file that is mostly empty. That can wait while the disk has no room for the copy. */
function shrink(database: Database.Database): void {
  const count = (pragma: string): number => database.pragma(pragma, { simple: true }) as number;
  if (count('freelist_count') < Math.max(MIN_FREE_PAGES, 0.75 * count('page_count'))) return;
  try {
    database.exec('VACUUM');
    database.pragma('wal_checkpoint(PASSIVE)');
  } catch (error) {
    if (!isOutOfSpace(error)) throw error;
    releaseLog(database);
  }
}

/** `secure_delete` clears a row where it is, but not the copies that splitting pages has left. A vacuum does. */
function scrub(database: Database.Database): void {
  // The file grows to its full size first. If the vacuum took the room for that, its log could never be emptied.
  emptyLog(database);
  database.exec('VACUUM');
  emptyLog(database);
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
