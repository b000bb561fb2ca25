/** Turns the record batch of a Produce request into drafts. Nothing that its header claims is trusted. */
import { fromZigzag, MAX_VARINT64_BYTES, readVarint } from '../../../sdk/protocol/varint.js';
import type { Draft } from '../../../storage/api/message.js';
import { COMPRESSION_COUNT, decompress } from '../../../storage/batch/compression.js';
import { At, Attribute, checksumOf, getInt64, MAGIC } from '../../../storage/batch/layout.js';
import type { Limits } from '../../core/api/config.js';
import { tooLarge } from '../../core/api/errors.js';
import type { ProducedBatch } from '../../core/api/records.js';
import { draftOfRecord } from '../../core/records/mapping.js';
import { Code, KafkaRefusal } from './errors.js';

/** Clients limit a batch by its size, to 1 MB by default. That holds fewer records than this, however small. */
export const MAX_RECORDS = 2 ** 17;
const MAX_HEADERS = 4 * MAX_RECORDS;
/** The last millisecond that a `Date` can hold, halved so that the difference of two times stays exact when doubled. */
const MAX_TIME_MS = 4.32e15;
const NO_TIME = -1;

export interface ParsedBatch extends ProducedBatch {
  /** The size of the records, once they are decompressed. */
  bytes: number;
}

function invalid(reason: string): KafkaRefusal {
  return new KafkaRefusal(Code.INVALID_RECORD, `The record batch is refused: ${reason}.`);
}

export function parseBatch(topic: string, batch: Buffer | null, limits: Limits): ParsedBatch {
  if (!batch || batch.length <= At.Magic) throw invalid('it is empty');
  if (batch[At.Magic] !== MAGIC) throw invalid('it is in a format from before Kafka 0.11');
  const length = At.LeaderEpoch + batch.readInt32BE(At.Length);
  if (length >= At.Records && length < batch.length) throw invalid('a request holds one batch for each topic');
  if (length < At.Records || length > batch.length || checksumOf(batch) !== batch.readUInt32BE(At.Checksum)) {
    throw new KafkaRefusal(Code.CORRUPT_MESSAGE, 'The record batch does not match its length or its checksum.');
  }
  const attributes = batch.readInt16BE(At.Attributes);
  if (attributes & (Attribute.Transactional | Attribute.Control)) throw invalid('transactions are not served');
  const count = batch.readInt32BE(At.Count);
  if (count < 1 || batch.readInt32BE(At.LastOffsetDelta) !== count - 1) throw invalid('its offsets and count disagree');
  if (count > MAX_RECORDS) throw tooMany(MAX_RECORDS, 'records');
  const producer = producerOf(batch);
  if (!producer && getInt64(batch, At.ProducerId) >= 0) throw invalid("its producer's numbers are out of range");
  const records = inflate(attributes & Attribute.Compression, batch.subarray(At.Records), limits.requestBytes);
  const reader = new RecordReader(records, Buffer.from(topic), getInt64(batch, At.FirstTime));
  const drafts: Draft[] = [];
  while (drafts.length < count) drafts.push(reader.next());
  if (!reader.atEnd) throw invalid('it has more records than it claims');
  return { drafts, producer, bytes: records.length };
}

function tooMany(limit: number, what: string): KafkaRefusal {
  return new KafkaRefusal(Code.MESSAGE_TOO_LARGE, `A record batch holds at most ${limit} ${what}. Send smaller ones.`);
}

/** Undefined unless the batch, whatever else is wrong with it, has an idempotent producer's numbers. */
export function producerOf(batch: Buffer | null): ProducedBatch['producer'] {
  if (!batch || batch.length < At.Records) return undefined;
  const id = getInt64(batch, At.ProducerId);
  const [epoch, sequence] = [batch.readInt16BE(At.ProducerEpoch), batch.readInt32BE(At.Sequence)];
  return Number.isSafeInteger(id) && id >= 0 && epoch >= 0 && sequence >= 0 ? { id, epoch, sequence } : undefined;
}

function inflate(codec: number, bytes: Buffer, maxBytes: number): Buffer {
  if (codec >= COMPRESSION_COUNT) throw new KafkaRefusal(Code.UNSUPPORTED_COMPRESSION_TYPE, 'Unknown compression.');
  let records: Buffer | undefined;
  try {
    records = decompress(codec, bytes, maxBytes);
  } catch {
    throw invalid('it cannot be decompressed');
  }
  if (!records) throw tooLarge('The record batch, once decompressed,', maxBytes, '--max-request-size');
  return records;
}

class RecordReader {
  #at = 0;
  /** Where the record that is being read ends. */
  #end = 0;
  #headersLeft = MAX_HEADERS;

  constructor(
    readonly bytes: Buffer,
    readonly topic: Buffer,
    readonly firstTimeMs: number,
  ) {}

  get atEnd(): boolean {
    return this.#at === this.bytes.length;
  }

  next(): Draft {
    this.#end = this.bytes.length;
    const length = this.#number();
    if (length < 0 || length > this.#end - this.#at) throw malformed();
    this.#end = this.#at + length;
    // A record's attributes are unused, and its offset is for the gateway to assign.
    this.#pass(1);
    const timeMs = this.firstTimeMs + this.#number();
    this.#number();
    const key = this.#nullable();
    const valueBytes = this.#number();
    const valueStart = valueBytes === -1 ? -1 : this.#pass(valueBytes);
    const valueEnd = this.#at;
    const headers = this.#headers();
    if (this.#at !== this.#end) throw malformed();
    if (!(timeMs >= NO_TIME && timeMs <= MAX_TIME_MS)) {
      throw new KafkaRefusal(Code.INVALID_TIMESTAMP, "A record's timestamp must be in milliseconds since 1970.");
    }
    return draftOfRecord(this.topic, this.bytes, valueStart, valueEnd, key, headers, timeMs);
  }

  #headers(): [Buffer, Buffer | null][] | undefined {
    const count = this.#number();
    if (count === 0) return undefined;
    if (count < 0 || count > this.#end - this.#at) throw malformed();
    this.#headersLeft -= count;
    if (this.#headersLeft < 0) throw tooMany(MAX_HEADERS, 'headers');
    const headers: [Buffer, Buffer | null][] = [];
    while (headers.length < count) {
      const name = this.#nullable();
      if (!name) throw malformed();
      headers.push([name, this.#nullable()]);
    }
    return headers;
  }

  #nullable(): Buffer | null {
    const length = this.#number();
    return length === -1 ? null : this.bytes.subarray(this.#pass(length), this.#at);
  }

  #pass(length: number): number {
    if (length < 0 || length > this.#end - this.#at) throw malformed();
    this.#at += length;
    return this.#at - length;
  }

  #number(): number {
    const from = { position: this.#at };
    const zigzag = readVarint(this.bytes, from, Math.min(MAX_VARINT64_BYTES, this.#end - this.#at));
    if (zigzag === undefined) throw malformed();
    this.#at = from.position;
    return fromZigzag(zigzag);
  }
}

function malformed(): KafkaRefusal {
  return invalid('a record is malformed or missing');
}
