/** Writes a record batch, without compression. */
import { MAX_VARINT_BYTES, putVarint, toZigzag, varintBytes } from '../../sdk/protocol/varint.js';
import { encodeVarints, viewOf } from '../platform/numbers.js';
import { copyBytes } from './copy-bytes.js';
import { At, Attribute, checksumOf, MAGIC, placeBatch, setInt64 } from './layout.js';

const INITIAL_BYTES = 1024;
export const ZERO = 0x30;
/** A record starts with its length, which is known only at its end. This room holds a length of 64 bytes to 8 KiB. */
const USUAL_LENGTH_BYTES = 2;
/** A buffer that is used again and again is let go once it has grown past this. */
export const KEPT_BYTES = 4 * 2 ** 20;

/** Texts with their lengths, as they lie in a record, for `BatchWriter.encoded`. */
export function encodeTexts(...texts: string[]): DataView {
  const parts = texts.flatMap((text) => [encodeVarints([toZigzag(Buffer.byteLength(text))]), Buffer.from(text)]);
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
  /** How many offsets between the records have none. */
  #skipped = 0;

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
    this.count = this.#skipped = 0;
    this.#at = At.Records;
    if (this.#bytes.length > KEPT_BYTES) this.#moveTo(INITIAL_BYTES);
  }

  /** The parts that follow are the key, the value, the number of headers, and each header's name and value. */
  begin(timeMs: number, skippedOffsets = 0): void {
    if (this.count === 0) this.#firstTime = this.#maxTime = timeMs;
    this.#skipped += skippedOffsets;
    this.#maxTime = Math.max(this.#maxTime, timeMs);
    this.#reserve(USUAL_LENGTH_BYTES + 1);
    this.#recordStart = this.#at;
    this.#at += USUAL_LENGTH_BYTES;
    this.#bytes[this.#at++] = 0;
    this.number(timeMs - this.#firstTime);
    this.number(this.#skipped + this.count++);
  }

  number(value: number): void {
    this.#reserve(MAX_VARINT_BYTES);
    this.#at = putVarint(this.#bytes, this.#at, toZigzag(value));
  }

  none(): void {
    this.number(-1);
  }

  nullable(bytes: Uint8Array | null): void {
    this.number(bytes?.length ?? -1);
    if (!bytes) return;
    this.#reserve(bytes.length);
    this.#bytes.set(bytes, this.#at);
    this.#at += bytes.length;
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
    const width = varintBytes(toZigzag(length));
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
    bytes[At.Magic] = MAGIC;
    bytes.writeInt32BE(this.#skipped + this.count - 1, At.LastOffsetDelta);
    setInt64(bytes, At.FirstTime, this.#firstTime);
    setInt64(bytes, At.MaxTime, this.#maxTime);
    // No producer id, epoch or sequence: a batch is never sent twice.
    bytes.fill(255, At.ProducerId, At.Count);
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

/** A batch that takes up one offset and gives an application nothing: the marker of a committed, empty transaction. */
export function markerBatch(offset: number): Buffer {
  const writer = new BatchWriter();
  writer.begin(0);
  // The key is a version and the type "commit". The value is a version and the coordinator's epoch.
  writer.nullable(Buffer.from([0, 0, 0, 1]));
  writer.nullable(Buffer.alloc(6));
  writer.number(0);
  writer.end();
  const batch = writer.finish().fill(0, At.ProducerId, At.Sequence);
  batch.writeInt16BE(Attribute.Transactional | Attribute.Control, At.Attributes);
  batch.writeUInt32BE(checksumOf(batch), At.Checksum);
  return placeBatch(batch, offset);
}
