/**
 * Reads a compressed batch. topicmux compresses nothing, but other programs do, and so does a broker whose topic has a
 * `compression.type`. Only the records inside can tell the two apart.
 */
import { gunzipSync } from 'node:zlib';
import { compressionsAlgorithms } from '@platformatic/kafka';
import { Decompress } from 'fzstd';
import { codeOf } from '../api/failures.js';

/** No batch of topicmux's is this large. */
const MAX_BYTES = 100 * 2 ** 20;
const TOO_LARGE = 'ERR_BUFFER_TOO_LARGE';

/** Node 20 has no zstd of its own. */
function unzstd(bytes: Buffer): Buffer {
  const blocks: Uint8Array[] = [];
  let length = 0;
  new Decompress((block) => {
    length += block.length;
    if (length > MAX_BYTES) throw Object.assign(new RangeError('The batch is too large'), { code: TOO_LARGE });
    blocks.push(block);
  }).push(bytes, true);
  return Buffer.concat(blocks);
}

/** By the number that a batch's attributes give each. */
const DECOMPRESSORS: ((bytes: Buffer) => Buffer)[] = [
  (bytes) => bytes,
  (bytes) => gunzipSync(bytes, { maxOutputLength: MAX_BYTES }),
  compressionsAlgorithms.snappy.decompressSync,
  compressionsAlgorithms.lz4.decompressSync,
  unzstd,
];

/** Undefined for a batch that is too large to be topicmux's. */
export function decompress(codec: number, bytes: Buffer): Buffer | undefined {
  try {
    return DECOMPRESSORS[codec](bytes);
  } catch (error) {
    if (codeOf(error) === TOO_LARGE) return undefined;
    throw error;
  }
}
