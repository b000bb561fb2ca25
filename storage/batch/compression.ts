/** Kafka's four compressions. None spends more memory or time than the limit on its output allows. */
import { gunzipSync } from 'node:zlib';
import { ZSTDDecoder } from 'zstddec';
import { codeOf } from '../api/failures.js';
import { unlz4, unsnappy } from './lz77.js';

/** Node 20 has no zstd of its own. */
const zstd = new ZSTDDecoder();
await zstd.init();

/** The library gives nothing for any failure, so a malformed frame counts as one that is too large. */
function unzstd(bytes: Buffer, maxBytes: number): Buffer | undefined {
  const { buffer, length } = zstd.decode(bytes, maxBytes);
  return length > 0 ? Buffer.from(buffer) : undefined;
}

/** By the number that a batch's attributes give each. */
const DECOMPRESSORS: ((bytes: Buffer, maxBytes: number) => Buffer | undefined)[] = [
  (bytes) => bytes,
  (bytes, maxOutputLength) => gunzipSync(bytes, { maxOutputLength }),
  unsnappy,
  unlz4,
  unzstd,
];

export const COMPRESSION_COUNT = DECOMPRESSORS.length;

/** Undefined if the result would be over `maxBytes`. It throws if the bytes are malformed. */
export function decompress(codec: number, bytes: Buffer, maxBytes: number): Buffer | undefined {
  try {
    return DECOMPRESSORS[codec](bytes, maxBytes);
  } catch (error) {
    if (codeOf(error) === 'ERR_BUFFER_TOO_LARGE') return undefined;
    throw error;
  }
}
