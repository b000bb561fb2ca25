/**
 * Kafka's record batch (magic 2), written and read in place. The client's own codec makes several objects and a
 * BigInt for every record, which costs more than all the rest of a publish.
 */
import { compressionsAlgorithmsByBitmask, crc32c } from '@platformatic/kafka';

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
const MAX_VARINT_BYTES = 8;
/** A record's length comes first and is known last. This much is left for it, which fits 64 bytes to 8 KiB. */
const USUAL_LENGTH_BYTES = 2;

/** Builds one batch. For each record call `begin`, then `text`, `span` or `none` for each part, then `end`. */
export class BatchWriter {
  count = 0;
  #bytes: Buffer;
  #at: number = At.Records;
  #recordStart = 0;
  #firstTime = 0;
  #maxTime = 0;

  constructor(expectedBytes = 256) {
    this.#bytes = Buffer.allocUnsafe(At.Records + expectedBytes);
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
    let rest = value < 0 ? -2 * value - 1 : 2 * value;
    for (; rest >= 128; rest = Math.floor(rest / 128)) this.#bytes[this.#at++] = (rest % 128) | 128;
    this.#bytes[this.#at++] = rest;
  }

  none(): void {
    this.number(-1);
  }

  span(source: Buffer, start = 0, end = source.length): void {
    this.number(end - start);
    this.#reserve(end - start);
    if (end - start > 64) this.#at += source.copy(this.#bytes, this.#at, start, end);
    else for (let from = start; from < end; from++) this.#bytes[this.#at++] = source[from];
  }

  text(text: string): void {
    this.span(Buffer.from(text));
  }

  ascii(text: string): void {
    this.number(text.length);
    this.#reserve(text.length);
    for (let index = 0; index < text.length; index++) this.#bytes[this.#at++] = text.charCodeAt(index);
  }

  end(): void {
    this.#reserve(MAX_VARINT_BYTES);
    const body = this.#recordStart + USUAL_LENGTH_BYTES;
    const length = this.#at - body;
    const width = Math.ceil((32 - Math.clz32(2 * length)) / 7);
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
    bytes.writeUInt32BE(crc32c(bytes.subarray(At.Attributes)) >>> 0, At.Checksum);
    return bytes;
  }

  #reserve(length: number): void {
    if (this.#at + length <= this.#bytes.length) return;
    const larger = Buffer.allocUnsafe(2 * (this.#at + length));
    this.#bytes.copy(larger, 0, 0, this.#at);
    this.#bytes = larger;
  }
}

/** A movable window on the records of one fetch, from the offset that was asked for. */
export class BatchReader {
  /** The buffer that the positions below are in. */
  bytes: Buffer;
  offset = -1;
  keyStart = 0;
  keyEnd = 0;
  /** False for a null, which is not the same as an empty value. */
  hasValue = false;
  valueStart = 0;
  valueEnd = 0;
  /** Where the last header's value lies. Both are 0 for a record without headers. */
  lastHeaderStart = 0;
  lastHeaderEnd = 0;
  /** The offset to fetch from, once `next` has returned false. */
  nextOffset: number;
  readonly #fetched: Buffer;
  readonly #from: number;
  #nextBatch = 0;
  #baseOffset = 0;
  #left = 0;
  #at = 0;

  constructor(fetched: Buffer, from: number) {
    this.bytes = fetched;
    this.#fetched = fetched;
    this.#from = from;
    this.nextOffset = from;
  }

  get key(): string {
    return this.bytes.toString('latin1', this.keyStart, this.keyEnd);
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
    if (batch[At.Magic] !== 2 || crc32c(batch.subarray(At.Attributes)) >>> 0 !== batch.readUInt32BE(At.Checksum)) {
      throw new Error(`The batch at Kafka offset ${this.#baseOffset} is damaged`);
    }
    this.nextOffset = Math.max(this.#from, this.#baseOffset + batch.readInt32BE(At.LastOffsetDelta) + 1);
    const attributes = batch.readInt16BE(At.Attributes);
    const compression = (attributes & COMPRESSION_BITS) as keyof typeof compressionsAlgorithmsByBitmask;
    const records = batch.subarray(At.Records);
    this.bytes = compression ? compressionsAlgorithmsByBitmask[compression].decompressSync(records) : records;
    this.#left = attributes & TRANSACTION_MARKER ? 0 : batch.readInt32BE(At.Count);
    this.#at = 0;
    return true;
  }

  #readRecord(): void {
    this.#left--;
    const end = this.#number() + this.#at;
    this.#at++;
    this.#number();
    this.offset = this.#baseOffset + this.#number();
    this.keyStart = this.#skip(this.#number());
    this.keyEnd = this.#at;
    const valueBytes = this.#number();
    this.hasValue = valueBytes >= 0;
    this.valueStart = this.#skip(valueBytes);
    this.valueEnd = this.#at;
    this.lastHeaderStart = this.lastHeaderEnd = 0;
    for (let headers = this.#number(); headers > 0; headers--) {
      this.#skip(this.#number());
      this.lastHeaderStart = this.#skip(this.#number());
      this.lastHeaderEnd = this.#at;
    }
    this.#at = end;
  }

  /** Passes over a part, and returns where it began. */
  #skip(length: number): number {
    const start = this.#at;
    if (length > 0) this.#at += length;
    return start;
  }

  #number(): number {
    let zigzag = 0;
    for (let scale = 1, byte = 128; byte >= 128; scale *= 128) {
      byte = this.bytes[this.#at++];
      zigzag += (byte & 127) * scale;
    }
    return zigzag % 2 === 1 ? -(zigzag + 1) / 2 : zigzag / 2;
  }
}
