/**
 * Decoders for LZ4 and Snappy, which both alternate literal bytes with copies of earlier output. They are written here
 * because they read what clients send: the WebAssembly libraries take no limit on their output, and `snappyjs` and
 * `lz4js` trust the lengths in their input. A read past the input's end throws.
 */
import { MAX_VARINT32_BYTES, readVarint } from '../../sdk/protocol/varint.js';

const LZ4_MAGIC = 0x184d2204;
const Lz4Flag = { Dictionary: 1, ContentSize: 8, BlockChecksum: 16 } as const;
const LZ4_STORED_BLOCK = 2 ** 31;
const LZ4_MIN_COPY = 4;
const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;
/** Up to this many, a loop is quicker than `Buffer.copy`. */
const MAX_LOOPED_BYTES = 64;

class Decoding {
  at = 0;
  length = 0;
  #output: Buffer;

  constructor(
    readonly input: Buffer,
    readonly maxBytes: number,
  ) {
    this.#output = Buffer.allocUnsafe(Math.min(4 * input.length, maxBytes));
  }

  get result(): Buffer {
    return this.#output.subarray(0, this.length);
  }

  /** A little-endian number. */
  number(bytes: number): number {
    this.at += bytes;
    return this.input.readUIntLE(this.at - bytes, bytes);
  }

  varint(): number {
    const from = { position: this.at };
    const value = readVarint(this.input, from, MAX_VARINT32_BYTES);
    this.expect(value !== undefined);
    this.at = from.position;
    return value;
  }

  literal(length: number): void {
    const { input, at } = this;
    this.expect(length <= input.length - at);
    const start = this.#extend(length);
    if (length > MAX_LOOPED_BYTES) input.copy(this.#output, start, at, at + length);
    else for (let done = 0; done < length; done++) this.#output[start + done] = input[at + done];
    this.at += length;
  }

  /** The copy may overlap its source, which repeats that. */
  copy(distance: number, length: number): void {
    this.expect(distance > 0 && distance <= this.length);
    const start = this.#extend(length);
    const output = this.#output;
    for (let at = start; at < start + length; at++) output[at] = output[at - distance];
  }

  expect(condition: boolean): asserts condition {
    if (!condition) throw new Error('The compressed bytes are malformed');
  }

  #extend(length: number): number {
    const start = this.length;
    this.length += length;
    if (this.length <= this.#output.length) return start;
    // The code is the one that zlib gives.
    if (this.length > this.maxBytes) throw Object.assign(new RangeError('Too large'), { code: 'ERR_BUFFER_TOO_LARGE' });
    const larger = Buffer.allocUnsafe(Math.min(2 * this.length, this.maxBytes));
    this.#output.copy(larger, 0, 0, start);
    this.#output = larger;
    return start;
  }
}

/** Reads one frame. Its checksums are passed over, since the batch has its own. */
export function unlz4(bytes: Buffer, maxBytes: number): Buffer {
  const decoding: Decoding = new Decoding(bytes, maxBytes);
  decoding.expect(decoding.number(4) === LZ4_MAGIC);
  const flags = decoding.number(1);
  decoding.expect((flags & Lz4Flag.Dictionary) === 0);
  decoding.at += flags & Lz4Flag.ContentSize ? 10 : 2;
  for (let size = decoding.number(4); size !== 0; size = decoding.number(4)) {
    if (size >= LZ4_STORED_BLOCK) decoding.literal(size - LZ4_STORED_BLOCK);
    else lz4Block(decoding, decoding.at + size);
    if (flags & Lz4Flag.BlockChecksum) decoding.at += 4;
  }
  return decoding.result;
}

function lz4Block(decoding: Decoding, end: number): void {
  for (;;) {
    const token = decoding.number(1);
    decoding.literal(lz4Length(decoding, token >> 4));
    if (decoding.at >= end) break;
    decoding.copy(decoding.number(2), lz4Length(decoding, token & 15) + LZ4_MIN_COPY);
  }
  decoding.expect(decoding.at === end);
}

/** A length of 15 goes on in the following bytes, up to the first that is not 255. */
function lz4Length(decoding: Decoding, start: number): number {
  let length = start;
  for (let more = start === 15; more; ) {
    const byte = decoding.number(1);
    length += byte;
    more = byte === 255;
  }
  return length;
}

/** Java's client sends blocks in the frames of the xerial library, and librdkafka sends one bare block. */
export function unsnappy(bytes: Buffer, maxBytes: number): Buffer {
  const decoding: Decoding = new Decoding(bytes, maxBytes);
  if (bytes.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) {
    for (decoding.at = XERIAL_HEADER_BYTES; decoding.at < bytes.length; ) {
      const size = bytes.readUInt32BE(decoding.at);
      decoding.at += 4;
      snappyBlock(decoding, decoding.at + size);
    }
  } else snappyBlock(decoding, bytes.length);
  return decoding.result;
}

function snappyBlock(decoding: Decoding, end: number): void {
  const expected = decoding.length + decoding.varint();
  while (decoding.at < end) {
    const tag = decoding.number(1);
    const kind = tag & 3;
    const rest = tag >> 2;
    if (kind === 0) decoding.literal(1 + (rest < 60 ? rest : decoding.number(rest - 59)));
    else if (kind === 1) decoding.copy(((rest >> 3) << 8) | decoding.number(1), 4 + (rest & 7));
    else decoding.copy(decoding.number(kind === 2 ? 2 : 4), 1 + rest);
  }
  decoding.expect(decoding.at === end && decoding.length === expected);
}
