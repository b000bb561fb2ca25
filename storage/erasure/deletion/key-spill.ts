/**
 * Holds the keys that compaction has no room for in memory. It sorts them into buckets in a scratch file, so that
 * each bucket can be compacted alone and the topic is read only once.
 *
 * Invariant: the file holds nothing that must be erased. It has only fingerprints of keys, under a secret that is
 * never stored, and it loses its name as soon as it is made.
 */
import { createHash, randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { Entry } from '../../index/entry.js';
import type { LogPlace } from '../../log/segment.js';
import type { DiskFile } from '../../platform/disk.js';
import { TEMPORARY_SUFFIX, writeFully } from '../../platform/files.js';

/** What compaction needs of a message. Its `time` is when it was logged. */
export interface KeyedEntry extends Entry {
  /** Equal for two messages only if their keys are. */
  key: string;
  isMarker: boolean;
}

interface Bucket {
  /** The rows that are not written yet. */
  pending: Buffer;
  pendingBytes: number;
  blocks: { position: number; checksum: number }[];
}

/** Where each field of a row starts. The fingerprint comes first, and nobody can aim at its 96 bits. */
const At = { Offset: 12, Sequence: 20, Time: 28, Bytes: 36, Uncounted: 40, IsMarker: 41 } as const;
const ROW_BYTES = 42;
const BLOCK_BYTES = 512 * ROW_BYTES;

export class KeySpill {
  readonly #file: DiskFile;
  readonly #secret = randomBytes(16);
  readonly #buckets: Bucket[];
  #fileBytes = 0;

  private constructor(file: DiskFile, buckets: number) {
    this.#file = file;
    this.#buckets = Array.from({ length: buckets }, () => ({
      pending: Buffer.allocUnsafeSlow(BLOCK_BYTES),
      pendingBytes: 0,
      blocks: [],
    }));
  }

  /** A partition compacts one topic at a time, so one name serves. The caller must `close` the result. */
  static async create({ disk, folder }: LogPlace, buckets: number): Promise<KeySpill> {
    const path = join(folder, `keys${TEMPORARY_SUFFIX}`);
    const file = disk.open(path, 'create');
    try {
      await disk.remove(path);
    } catch (error) {
      await file.close();
      throw error;
    }
    return new KeySpill(file, buckets);
  }

  async add(entries: KeyedEntry[]): Promise<void> {
    for (const entry of entries) {
      const digest = createHash('sha256').update(this.#secret).update(entry.key).digest();
      const bucket = this.#buckets[digest.readUInt32LE(At.Offset) % this.#buckets.length];
      const { pending, pendingBytes: row } = bucket;
      digest.copy(pending, row, 0, At.Offset);
      pending.writeDoubleLE(entry.offset, row + At.Offset);
      pending.writeDoubleLE(entry.sequence, row + At.Sequence);
      pending.writeDoubleLE(entry.time, row + At.Time);
      pending.writeUInt32LE(entry.bytes, row + At.Bytes);
      pending[row + At.Uncounted] = entry.uncountedBytes;
      pending[row + At.IsMarker] = Number(entry.isMarker);
      bucket.pendingBytes += ROW_BYTES;
      if (bucket.pendingBytes < BLOCK_BYTES) continue;
      await writeFully(this.#file, pending, this.#fileBytes);
      bucket.blocks.push({ position: this.#fileBytes, checksum: crc32(pending) });
      bucket.pendingBytes = 0;
      this.#fileBytes += BLOCK_BYTES;
    }
  }

  /** Each bucket gives its entries in the order in which they were added, a block at a time. */
  buckets(): Iterable<KeyedEntry[]>[] {
    return this.#buckets.map((bucket) => this.#blocksOf(bucket));
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  *#blocksOf({ blocks, pending, pendingBytes }: Bucket): Generator<KeyedEntry[]> {
    const block = Buffer.alloc(BLOCK_BYTES);
    for (const { position, checksum } of blocks) {
      this.#file.read(block, position);
      if (crc32(block) !== checksum) throw new Error('The disk has changed the scratch file of compaction by key.');
      yield entriesIn(block);
    }
    yield entriesIn(pending.subarray(0, pendingBytes));
  }
}

function entriesIn(rows: Buffer): KeyedEntry[] {
  const entries: KeyedEntry[] = [];
  for (let row = 0; row < rows.length; row += ROW_BYTES) {
    entries.push({
      key: rows.toString('latin1', row, row + At.Offset),
      offset: rows.readDoubleLE(row + At.Offset),
      sequence: rows.readDoubleLE(row + At.Sequence),
      time: rows.readDoubleLE(row + At.Time),
      bytes: rows.readUInt32LE(row + At.Bytes),
      uncountedBytes: rows[row + At.Uncounted],
      isMarker: rows[row + At.IsMarker] === 1,
    });
  }
  return entries;
}
