/** The start of a segment file. It is stored twice, because every record's checksum depends on its salt. */
import { randomInt } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { getU64, setU64, viewOf } from '../platform/numbers.js';
import { newerFormat } from './extensions.js';

export const FORMAT_VERSION = 2;

const MAGIC = 'TOPICMUX';
const COPY_BYTES = 48;
const COMPACTED = 1;
export const SEGMENT_HEADER_BYTES = 2 * COPY_BYTES;

/** Which log a segment belongs to. */
export interface LogIdentity {
  /** 32 hexadecimal digits. */
  storeId: string;
  partition: number;
}

export interface SegmentHeader extends LogIdentity {
  base: number;
  /** Starts every checksum in the file, so that a record inside a payload cannot pass for one of the segment's. */
  salt: number;
  /** The format of the release that made the file. Later records in it may be of a later one. */
  format: number;
  /** Whether records have been left out. */
  compacted: boolean;
}

export function newSegmentHeader(identity: LogIdentity, base: number, compacted: boolean): SegmentHeader {
  const { storeId, partition } = identity;
  return { format: FORMAT_VERSION, storeId, partition, base, salt: randomInt(1, 2 ** 32), compacted };
}

export function encodeSegmentHeader(header: SegmentHeader): Buffer {
  const copy = Buffer.alloc(COPY_BYTES);
  copy.write(MAGIC, 0, 'latin1');
  copy.writeUInt16LE(header.format, 8);
  copy.writeUInt16LE(header.partition, 10);
  copy.writeUInt32LE(header.compacted ? COMPACTED : 0, 12);
  copy.write(header.storeId, 16, 'hex');
  setU64(viewOf(copy), 32, header.base);
  copy.writeUInt32LE(header.salt, 40);
  copy.writeUInt32LE(crc32(copy.subarray(0, 44)), 44);
  return Buffer.concat([copy, copy]);
}

/** Undefined if neither copy is intact. */
export function decodeSegmentHeader(bytes: Buffer, file: string): SegmentHeader | undefined {
  for (let start = 0; start + COPY_BYTES <= Math.min(bytes.length, SEGMENT_HEADER_BYTES); start += COPY_BYTES) {
    const copy = bytes.subarray(start, start + COPY_BYTES);
    if (copy.toString('latin1', 0, 8) !== MAGIC || copy.readUInt32LE(44) !== crc32(copy.subarray(0, 44))) continue;
    const version = copy.readUInt16LE(8);
    if (version > FORMAT_VERSION) throw newerFormat(`the segment ${file} in format ${version}`);
    return {
      format: version,
      partition: copy.readUInt16LE(10),
      compacted: (copy.readUInt32LE(12) & COMPACTED) !== 0,
      storeId: copy.toString('hex', 16, 32),
      base: getU64(viewOf(copy), 32),
      salt: copy.readUInt32LE(40),
    };
  }
  return undefined;
}
