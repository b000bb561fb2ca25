/**
 * Where a node resumes reading a Kafka partition after a restart: a file beside the partition's segments.
 *
 * Invariant: the local log holds every record before the saved position, and none that has a null before it. A folder
 * without a bookmark is no copy, and the next start removes it.
 */
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { nodeDisk } from '../platform/disk.js';
import { readCheckedJson, writeFileAtomically } from '../platform/files.js';
import type { Position } from './replay.js';

const BOOKMARK_FILE = 'kafka.json';
/** An empty file, in a copy that has never caught up. */
const PARTIAL_FILE = 'partial';

/**
 * A reader that the cleaner has overtaken has `gaps`. If it then meets a null for a record that it holds, it may have
 * missed the tombstone that killed that record, so its state is `suspect` until it is rebuilt without the record.
 */
export type Soundness = 'sound' | 'gaps' | 'suspect';

export interface Bookmark {
  /** Its `epochs` cover the whole local log, which may go further. */
  position: Position;
  soundness: Soundness;
  /** The copy had seen every null written before this time. Kafka keeps nulls only so long. */
  syncedAtMs: number;
}

/** Undefined if it is missing or damaged. */
export function readBookmark(folder: string): Bookmark | undefined {
  const path = join(folder, BOOKMARK_FILE);
  if (!existsSync(path)) return undefined;
  const { fields, intact } = readCheckedJson<Bookmark>(nodeDisk, path);
  return intact ? (fields as Bookmark) : undefined;
}

export function writeBookmark(folder: string, bookmark: Bookmark): Promise<void> {
  const text = JSON.stringify({ ...bookmark, checksum: crc32(JSON.stringify(bookmark)) });
  return writeFileAtomically(nodeDisk, join(folder, BOOKMARK_FILE), Buffer.from(`${text}\n`));
}

export function isPartial(folder: string): boolean {
  return existsSync(join(folder, PARTIAL_FILE));
}

/** The next bookmark syncs the folder, and so makes this durable. */
export function setPartial(folder: string, partial: boolean): void {
  if (partial) writeFileSync(join(folder, PARTIAL_FILE), '');
  else rmSync(join(folder, PARTIAL_FILE), { force: true });
}

/** Removes a copy's folder for good. The bookmark goes first, so that a crash leaves nothing that seems whole. */
export async function removeCopyFolder(folder: string): Promise<void> {
  if (existsSync(folder)) {
    await nodeDisk.remove(join(folder, BOOKMARK_FILE));
    await nodeDisk.syncFolder(folder);
    await rm(folder, { recursive: true, force: true });
  }
  await nodeDisk.syncFolder(dirname(folder));
}

/** Leaves a quarter of the time for clocks that disagree. */
export function hasMissedNulls(syncedAtMs: number, nowMs: number, nullsKeptMs: number): boolean {
  return nowMs - syncedAtMs > 0.75 * nullsKeptMs;
}

/** A bookmark from the future was stamped by a wrong clock, and says nothing about how old the copy is. */
export function isFit({ syncedAtMs }: Bookmark, nowMs: number, nullsKeptMs: number): boolean {
  return syncedAtMs < nowMs + 60_000 && !hasMissedNulls(syncedAtMs, nowMs, nullsKeptMs);
}
