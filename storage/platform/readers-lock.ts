/**
 * Keeps a file from being overwritten while another process reads it. As for the folder's lock, SQLite takes the locks
 * on an empty file, and the system releases them when their process ends.
 */
import { closeSync, existsSync, openSync } from 'node:fs';
import Database from 'better-sqlite3';

/** Only `unlessRead` can make a reader wait, and only for one system call. */
const READER_WAIT_MS = 30_000;

export function lockForReading(path: string): (() => void) | undefined {
  if (!existsSync(path)) return undefined;
  const holder = new Database(path, { readonly: true, timeout: READER_WAIT_MS });
  try {
    holder.exec('BEGIN; SELECT * FROM sqlite_schema');
  } catch (error) {
    holder.close();
    throw error;
  }
  return () => void holder.close();
}

export function unlessRead(path: string, change: () => void): boolean {
  // Closing any descriptor of a file ends the process's locks on it, so one that exists is left to SQLite.
  if (!existsSync(path)) closeSync(openSync(path, 'a', 0o600));
  const holder = new Database(path, { timeout: 0 });
  try {
    holder.pragma('journal_mode = MEMORY');
    holder.exec('BEGIN EXCLUSIVE');
    change();
    return true;
  } catch (error) {
    if ((error as { code?: string }).code === 'SQLITE_BUSY') return false;
    throw error;
  } finally {
    holder.close();
  }
}
