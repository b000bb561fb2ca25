/**
 * Kafka's record batch (magic 2), written and read in place. The client's own codec makes several objects and a
 * BigInt for every record, which costs more than all the rest of a publish.
 */
import { crc32c, Writer } from '@platformatic/kafka';
import { MAX_VARINT_BYTES, putVarint, readVarint, varintBytes } from '../../sdk/protocol/varint.js';
import { encodeVarints, viewOf } from '../platform/numbers.js';
import { decompress } from './compression.js';
import { copyBytes } from './copy-bytes.js';

/** Where each field of a batch starts. All are big-endian. */
const At = {
  BaseOffset: 0,
  Length: 8,
  LeaderEpoch: 12,
  Magic: 16,
  Checksum: 17,
  Attributes: 21,
  LastOffsetDelta: 23,
  FirstTime: 27,
  MaxTime: 35,
  Producer: 43,
  Count: 57,
  Records: 61,
} as const;
const COMPRESSION_BITS = 7;
const TRANSACTION_MARKER = 32;
const INITIAL_BYTES = 1024;
export const ZERO = 0x30;
/** A record starts with its length, which is known only at its end. This room holds a length of 64 bytes to 8 KiB. */
const USUAL_LENGTH_BYTES = 2;
/** A buffer that is used again and again is let go once it has grown past this. */
export const KEPT_BYTES = 4 * 2 ** 20;

/** The batch is wrapped in a `Writer`, because the client's checksum function would copy a plain buffer first. */
function checksumOf(batch: Buffer): number {
  return crc32c(Writer.create().append(batch.subarray(At.Attributes)).dynamicBuffer) >>> 0;
}

/** Gives a batch the offset at which Kafka has stored it. The checksum does not cover that. */
export function placeBatch(batch: Buffer, offset: number): Buffer {
  batch.writeBigInt64BE(BigInt(offset), At.BaseOffset);
  return batch;
}

/** Texts with their lengths, as they lie in a record, for `BatchWriter.encoded`. */
export function encodeTexts(...texts: string[]): DataView {
  const parts = texts.flatMap((text) => [encodeVarints([2 * Buffer.byteLength(text)]), Buffer.from(text)]);
  return viewOf(Buffer.concat(parts));
}

/** Builds a batch. For each record call `begin`, then `text`, `span` or the like for each part, then `end`. */
export class BatchWriter {
  count = 0;
  #bytes = Buffer.allocUnsafe(INITIAL_BYTES);
  #view = viewOf(this.#bytes);
  #at: number = At.Records;
  #recordStart = 0;
  #firstTime = 0;
  #maxTime = 0;

  get length(): number {
    return this.#at;
  }

  /** Takes back the record that was added last. */
  undo(): void {
    this.count--;
    this.#at = this.#recordStart;
  }

  /** Starts another batch, which overwrites the bytes of the last one. */
  clear(): void {
    this.count = this.#maxTime = 0;
    this.#at = At.Records;
    if (this.#bytes.length > KEPT_BYTES) this.#moveTo(INITIAL_BYTES);
  }

  /** The parts that follow are the key, the value, the number of headers, and each header's name and value. */
  begin(timeMs: number): void {
    if (this.count === 0) this.#firstTime = timeMs;
    this.#maxTime = Math.max(this.#maxTime, timeMs);
    this.#reserve(USUAL_LENGTH_BYTES + 1);
    this.#recordStart = this.#at;
    this.#at += USUAL_LENGTH_BYTES;
    this.#bytes[this.#at++] = 0;
    this.number(timeMs - this.#firstTime);
    this.number(this.count++);
  }

  number(value: number): void {
    this.#reserve(MAX_VARINT_BYTES);
    this.#at = putVarint(this.#bytes, this.#at, value < 0 ? -2 * value - 1 : 2 * value);
  }

  none(): void {
    this.number(-1);
  }

  span(source: DataView, start: number, end: number): void {
    this.number(end - start);
    this.encoded(source, start, end);
  }

  /** Adds parts that have their lengths already. */
  encoded(source: DataView, start = 0, end = source.byteLength): void {
    this.#reserve(end - start);
    this.#at = copyBytes(source, start, end, this.#view, this.#at);
  }

  text(text: string): void {
    const length = Buffer.byteLength(text);
    this.number(length);
    this.#reserve(length);
    this.#at += this.#bytes.write(text, this.#at);
  }

  /** A whole number in decimal, after a short ASCII prefix. */
  decimal(value: number, prefix = ''): void {
    let length = prefix.length + 1;
    for (let limit = 10; limit <= value; limit *= 10) length++;
    this.number(length);
    this.#reserve(length);
    const bytes = this.#bytes;
    const start = this.#at;
    this.#at += length;
    for (let index = 0; index < prefix.length; index++) bytes[start + index] = prefix.charCodeAt(index);
    for (let at = start + length - 1, rest = value; at >= start + prefix.length; at--) {
      const tens = Math.floor(rest / 10);
      bytes[at] = ZERO + (rest - 10 * tens);
      rest = tens;
    }
  }

  end(): void {
    this.#reserve(MAX_VARINT_BYTES);
    const body = this.#recordStart + USUAL_LENGTH_BYTES;
    const length = this.#at - body;
    const width = varintBytes(2 * length);
    if (width !== USUAL_LENGTH_BYTES) this.#bytes.copyWithin(this.#recordStart + width, body, this.#at);
    this.#at = this.#recordStart;
    this.number(length);
    this.#at += length;
  }

  finish(): Buffer {
    const bytes = this.#bytes.subarray(0, this.#at);
    bytes.fill(0, 0, At.Records);
    bytes.writeInt32BE(bytes.length - At.LeaderEpoch, At.Length);
    bytes.writeInt32BE(-1, At.LeaderEpoch);
    bytes[At.Magic] = 2;
    bytes.writeInt32BE(this.count - 1, At.LastOffsetDelta);
    bytes.writeBigInt64BE(BigInt(this.#firstTime), At.FirstTime);
    bytes.writeBigInt64BE(BigInt(this.#maxTime), At.MaxTime);
    // No producer id, epoch or sequence: a batch is never sent twice.
    bytes.fill(255, At.Producer, At.Count);
    bytes.writeInt32BE(this.count, At.Count);
    bytes.writeUInt32BE(checksumOf(bytes), At.Checksum);
    return bytes;
  }

  #reserve(length: number): void {
    if (this.#at + length > this.#bytes.length) this.#moveTo(2 ** Math.ceil(Math.log2(this.#at + length)));
  }

  #moveTo(size: number): void {
    const other = Buffer.allocUnsafe(size);
    this.#bytes.copy(other, 0, 0, this.#at);
    this.#bytes = other;
    this.#view = viewOf(other);
  }
}

/** A movable window on the records of one fetch, from the offset that was asked for. */
export class BatchReader {
  /** The buffer that the positions below are in. */
  bytes: Buffer;
  view: DataView;
  offset = -1;
  keyStart = 0;
  keyEnd = 0;
  /** False for a null, which is not the same as an empty value. */
  hasValue = false;
  valueStart = 0;
  valueEnd = 0;
  /** Where the last header lies, from the length of its name, and where its value does. All are 0 without headers. */
  lastHeaderNameStart = 0;
  lastHeaderStart = 0;
  lastHeaderEnd = 0;
  /** The offset to fetch from, once `next` has returned false. */
  nextOffset: number;
  readonly #fetched: Buffer;
  readonly #from: number;
  #nextBatch = 0;
  #baseOffset = 0;
  #left = 0;
  /** Where in `bytes` the next part starts. */
  position = 0;

  constructor(fetched: Buffer, from: number) {
    this.bytes = fetched;
    this.view = viewOf(fetched);
    this.#fetched = fetched;
    this.#from = from;
    this.nextOffset = from;
  }

  get key(): string {
    return this.bytes.toString('latin1', this.keyStart, this.keyEnd);
  }

  /** `name` is from `encodeTexts`. */
  endsWithHeader(name: DataView): boolean {
    const start = this.lastHeaderNameStart;
    if (this.lastHeaderStart - start <= name.byteLength) return false;
    for (let at = 0; at < name.byteLength; at++) if (this.bytes[start + at] !== name.getUint8(at)) return false;
    return true;
  }

  next(): boolean {
    do {
      while (this.#left === 0) if (!this.#openBatch()) return false;
      this.#readRecord();
    } while (this.offset < this.#from);
    return true;
  }

  /** A fetch may end in part of a batch, which is left for the next. */
  #openBatch(): boolean {
    const rest = this.#fetched.subarray(this.#nextBatch);
    if (rest.length < At.Records || rest.length < At.LeaderEpoch + rest.readInt32BE(At.Length)) return false;
    const batch = rest.subarray(0, At.LeaderEpoch + rest.readInt32BE(At.Length));
    this.#nextBatch += batch.length;
    this.#baseOffset = Number(batch.readBigInt64BE(At.BaseOffset));
    if (batch[At.Magic] !== 2 || checksumOf(batch) !== batch.readUInt32BE(At.Checksum)) {
      throw new Error(`The batch at Kafka offset ${this.#baseOffset} is damaged`);
    }
    this.nextOffset = Math.max(this.#from, this.#baseOffset + batch.readInt32BE(At.LastOffsetDelta) + 1);
    const attributes = batch.readInt16BE(At.Attributes);
    const records = decompress(attributes & COMPRESSION_BITS, batch.subarray(At.Records));
    this.bytes = records ?? batch;
    this.view = viewOf(this.bytes);
    this.#left = !records || attributes & TRANSACTION_MARKER ? 0 : batch.readInt32BE(At.Count);
    this.position = 0;
    return true;
  }

  #readRecord(): void {
    this.#left--;
    const end = this.#number() + this.position;
    this.position++;
    this.#number();
    this.offset = this.#baseOffset + this.#number();
    this.keyStart = this.#skip(this.#number());
    this.keyEnd = this.position;
    const valueBytes = this.#number();
    this.hasValue = valueBytes >= 0;
    this.valueStart = this.#skip(valueBytes);
    this.valueEnd = this.position;
    this.lastHeaderNameStart = this.lastHeaderStart = this.lastHeaderEnd = 0;
    for (let headers = this.#number(); headers > 0; headers--) {
      this.lastHeaderNameStart = this.position;
      this.#skip(this.#number());
      this.lastHeaderStart = this.#skip(this.#number());
      this.lastHeaderEnd = this.position;
    }
    this.position = end;
  }

  /** Passes over a part, and returns where it began. */
  #skip(length: number): number {
    const start = this.position;
    if (length > 0) this.position += length;
    return start;
  }

  #number(): number {
    const zigzag = readVarint(this.bytes, this) ?? 0;
    return zigzag % 2 === 1 ? -(zigzag + 1) / 2 : zigzag / 2;
  }
}
