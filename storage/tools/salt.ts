/** Works a segment's salt out from its records, when both copies of its header are damaged. */
import { crc32 } from 'node:zlib';
import { At, HEADER_BYTES, RecordType, RecordView } from '../log/record.js';
import { Scanner, Step } from '../log/scanner.js';
import { SEGMENT_HEADER_BYTES } from '../log/segment-header.js';
import type { DiskFile } from '../platform/disk.js';

/** Only the closing mark and the first record are used, since a record found elsewhere could be a user's payload. */
export function recoverSalt(file: DiskFile): number | undefined {
  const bytes = file.size();
  for (const position of [bytes - HEADER_BYTES, SEGMENT_HEADER_BYTES]) {
    if (position < SEGMENT_HEADER_BYTES) continue;
    const record = new RecordView(Buffer.alloc(HEADER_BYTES));
    file.read(record.bytes, position);
    const expected = position === SEGMENT_HEADER_BYTES || record.type === RecordType.Mark;
    if (!expected || !record.fits(bytes - position)) continue;
    record.over(Buffer.alloc(record.length));
    file.read(record.bytes, position);
    const salt = solve(record.bytes.subarray(At.Length), record.bytes.readUInt32LE(At.Checksum));
    // Some salt fits any one record, even a damaged one, so a second record must agree.
    const scanner = new Scanner({ salt, bytes, read: (into, at) => file.read(into, at) }, SEGMENT_HEADER_BYTES);
    for (let step = scanner.next(); step !== Step.End; step = scanner.next()) {
      if (step === Step.Record && scanner.position !== position) return salt;
    }
  }
  return undefined;
}

/** A CRC is linear in the bits of its starting value, so this is Gaussian elimination over those 32 bits. */
function solve(data: Buffer, checksum: number): number {
  const unsalted = crc32(data, 0);
  const pivots: { effect: number; salt: number }[] = [];
  const reduce = (row: { effect: number; salt: number }): { effect: number; salt: number } => {
    for (const pivot of pivots) {
      if ((row.effect & pivot.effect & -pivot.effect) === 0) continue;
      row.effect ^= pivot.effect;
      row.salt ^= pivot.salt;
    }
    return row;
  };
  for (let bit = 0; bit < 32; bit++) pivots.push(reduce({ effect: crc32(data, 2 ** bit) ^ unsalted, salt: 1 << bit }));
  return reduce({ effect: checksum ^ unsalted, salt: 0 }).salt >>> 0;
}
