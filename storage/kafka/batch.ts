/**
 * Reads the record batches that a broker sends. topicmux compresses nothing, but other programs do, and so does a
 * broker whose topic has a `compression.type`. Only the records inside can tell the two apart.
 */
import { fromZigzag, readVarint } from '../../sdk/protocol/varint.js';
import { decompress } from '../batch/compression.js';
import { At, Attribute, checksumOf, getInt64, MAGIC } from '../batch/layout.js';
import { viewOf } from '../platform/numbers.js';

/** No batch of topicmux's is this large. */
const MAX_BATCH_BYTES = 100 * 2 ** 20;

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
    this.#baseOffset = getInt64(batch, At.BaseOffset);
    if (batch[At.Magic] !== MAGIC || checksumOf(batch) !== batch.readUInt32BE(At.Checksum)) {
      throw new Error(`The batch at Kafka offset ${this.#baseOffset} is damaged`);
    }
    this.nextOffset = Math.max(this.#from, this.#baseOffset + batch.readInt32BE(At.LastOffsetDelta) + 1);
    const attributes = batch.readInt16BE(At.Attributes);
    const records = decompress(attributes & Attribute.Compression, batch.subarray(At.Records), MAX_BATCH_BYTES);
    this.bytes = records ?? batch;
    this.view = viewOf(this.bytes);
    this.#left = !records || attributes & Attribute.Control ? 0 : batch.readInt32BE(At.Count);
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
    return fromZigzag(readVarint(this.bytes, this) ?? 0);
  }
}
