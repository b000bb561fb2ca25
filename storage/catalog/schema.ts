/**
 * The checkpoint's tables. They are a cache of the log, so a file of another version is rebuilt, not migrated.
 * SQLite has no checksums of its own: every row carries one.
 */
import { crc32 } from 'node:zlib';

export const CHECKPOINT_FILE = 'catalog.sqlite';
export const CHECKPOINT_FILE_SUFFIXES = ['-wal', '-shm', '-journal', ''];
export const SCHEMA_VERSION = 4;
/** Four times SQLite's default: a large checkpoint takes a third less, and the tree's upper levels stay cached. */
export const PAGE_BYTES = 16_384;

export const SCHEMA = `
  CREATE TABLE facts (
    key TEXT PRIMARY KEY, text TEXT NOT NULL, sequence INTEGER NOT NULL, bytes INTEGER NOT NULL,
    expiresAt INTEGER NOT NULL, checksum INTEGER NOT NULL
  ) WITHOUT ROWID;
  CREATE INDEX logged_expiry ON facts (expiresAt) WHERE expiresAt > 0 AND sequence > 0;
  CREATE INDEX derived_expiry ON facts (expiresAt) WHERE expiresAt > 0 AND sequence = 0;
  CREATE TABLE summary (id INTEGER PRIMARY KEY, text TEXT NOT NULL, checksum INTEGER NOT NULL);
  PRAGMA user_version = ${SCHEMA_VERSION};
`;

export interface FactRow {
  key: string;
  /** The value as JSON. */
  text: string;
  /** The record that holds the fact and what that takes in the log, or 0 for a fact derived from other records. */
  sequence: number;
  bytes: number;
  /** 0 for never. */
  expiresAt: number;
}

export function factChecksum({ key, text, sequence, bytes, expiresAt }: FactRow): number {
  return crc32(`${key} ${sequence} ${bytes} ${expiresAt} ${text}`);
}
