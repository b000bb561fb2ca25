/**
 * Checks the records that lie end to end in a buffer with one call of `crc32`. For a small record, the call costs more
 * than its bytes do.
 *
 * Bytes that are followed by their own CRC-32 always have the CRC-32 `RESIDUE`, and a change of seed has the same
 * effect as an XOR on the next four bytes. So each record's checksum is moved for a moment to the slot after that
 * record, and the next record's length is XORed to make `RESIDUE` act as the salt. The whole then has the last record's
 * checksum.
 */
import { crc32 } from 'node:zlib';
import { At, HEADER_BYTES, type RecordView } from './record.js';

const RESIDUE = 0x2144df1c;

/** The end of the whole records between two positions in `record.bytes` if all are intact, and otherwise undefined. */
export function checkTogether(record: RecordView, start: number, end: number, salt: number): number | undefined {
  const { view } = record;
  const starts: number[] = [];
  let at = start;
  while (at + HEADER_BYTES <= end) {
    const length = view.getUint32(at + At.Length, true);
    if (length < HEADER_BYTES || length > end - at) break;
    starts.push(at);
    at += length;
  }
  if (starts.length === 0) return start;
  const checksums = starts.map((each) => view.getInt32(each + At.Checksum, true));
  const rewrite = (shift: number): void => {
    for (let index = 1; index < starts.length; index++) {
      const lengthAt = starts[index] + At.Length;
      view.setInt32(starts[index] + At.Checksum, checksums[index - shift], true);
      view.setInt32(lengthAt, view.getInt32(lengthAt, true) ^ RESIDUE ^ salt, true);
    }
  };
  rewrite(1);
  const found = crc32(record.part(start + At.Length, at), salt);
  rewrite(0);
  return (found | 0) === checksums.at(-1) ? at : undefined;
}
