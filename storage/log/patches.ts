/** Overwrites of sealed segments: their form in memory and in their file, and how a read is shown them early. */
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { codeOf } from '../api/failures.js';
import type { Disk } from '../platform/disk.js';
import { readWholeFile } from '../platform/files.js';
import { bisect, getU64, setU64, viewOf } from '../platform/numbers.js';
import { At, RecordType, RecordView } from './record.js';

export const PATCHES_FILE = 'patches';
/** The tools hold a shared lock on this file while they read the segments beside it. */
export const READERS_FILE = 'readers.lock';

/** The `length` bytes at `position` become `start`, and then zeros. */
export interface Patch {
  position: number;
  length: number;
  start: Buffer;
}

/** The patches of one segment, in order of position. Its salt tells it from a rewritten segment with the same base. */
export interface SegmentPatches {
  base: number;
  salt: number;
  patches: Patch[];
}

const CHECKSUM_BYTES = 4;
const SEGMENT_BYTES = 16;
const PATCH_BYTES = 9;

/** The blank record that takes a record's place. It keeps only what the records around it depend on. */
export function blankOf(record: RecordView, position: number, salt: number): Patch {
  const { length } = record;
  const blank = new RecordView(Buffer.alloc(length));
  const keep = (from: number, to: number): void =>
    void record.bytes.copy(blank.bytes, from, record.start + from, record.start + to);
  keep(At.Length, At.Format);
  keep(At.Sequence, At.TopicId);
  blank.bytes[At.Type] = RecordType.Blank;
  blank.seal(salt, record.twinCount);
  return { position, length, start: Buffer.from(blank.bytes.subarray(0, At.TopicId)) };
}

/** Changes bytes that were read at `position` to what they are once the patches are written. */
export function applyPatches(patches: Patch[], bytes: Uint8Array, position: number): void {
  const end = position + bytes.length;
  let index = bisect(patches.length, (at) => patches[at].position + patches[at].length > position);
  for (; index < patches.length && patches[index].position < end; index++) {
    const patch = patches[index];
    const from = Math.max(patch.position, position);
    bytes.fill(0, from - position, Math.min(patch.position + patch.length, end) - position);
    bytes.set(patch.start.subarray(from - patch.position, end - patch.position), from - position);
  }
}

export function encodePatches(segments: SegmentPatches[]): Buffer {
  const parts: Buffer[] = [Buffer.alloc(CHECKSUM_BYTES)];
  for (const { base, salt, patches } of segments) {
    const heading = Buffer.alloc(SEGMENT_BYTES);
    setU64(viewOf(heading), 0, base);
    heading.writeUInt32LE(salt, 8);
    heading.writeUInt32LE(patches.length, 12);
    parts.push(heading);
    for (const { position, length, start } of patches) {
      const place = Buffer.allocUnsafe(PATCH_BYTES);
      place.writeUInt32LE(position, 0);
      place.writeUInt32LE(length, 4);
      place[8] = start.length;
      parts.push(place, start);
    }
  }
  const bytes = Buffer.concat(parts);
  bytes.writeUInt32LE(crc32(bytes.subarray(CHECKSUM_BYTES)), 0);
  return bytes;
}

/** The patches that a log's folder has yet to take in full. Undefined if their file is damaged. */
export function readPatches(disk: Disk, folder: string): SegmentPatches[] | undefined {
  let bytes: Buffer;
  try {
    bytes = readWholeFile(disk, join(folder, PATCHES_FILE));
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return [];
    throw error;
  }
  const isLongEnough = bytes.length >= CHECKSUM_BYTES + SEGMENT_BYTES;
  if (!isLongEnough || bytes.readUInt32LE(0) !== crc32(bytes.subarray(CHECKSUM_BYTES))) return undefined;
  const segments: SegmentPatches[] = [];
  for (let at = CHECKSUM_BYTES; at < bytes.length; ) {
    const patches: Patch[] = [];
    const count = bytes.readUInt32LE(at + 12);
    segments.push({ base: getU64(viewOf(bytes), at), salt: bytes.readUInt32LE(at + 8), patches });
    for (at += SEGMENT_BYTES; patches.length < count; ) {
      const start = bytes.subarray(at + PATCH_BYTES, at + PATCH_BYTES + bytes[at + 8]);
      patches.push({ position: bytes.readUInt32LE(at), length: bytes.readUInt32LE(at + 4), start });
      at += PATCH_BYTES + start.length;
    }
  }
  return segments;
}

export function patchesFor(
  segments: SegmentPatches[],
  { base, salt }: Omit<SegmentPatches, 'patches'>,
): Patch[] | undefined {
  return segments.find((each) => each.base === base && each.salt === salt)?.patches;
}
