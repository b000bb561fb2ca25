/**
 * How the log's records appear in Kafka. `docs/kafka.md` is the reference.
 *
 * Invariant: a record's key is its writer's epoch and its sequence. No two records share one, so Kafka's cleaner
 * removes nothing until topicmux writes a null, and a key holds no name, because keys outlive values.
 */
import { fieldsOf } from '../log/extensions.js';
import { At, HEADER_BYTES, RecordType, RecordView } from '../log/record.js';
import { FORMAT_CONTENT_TYPES } from '../message.js';
import { type BatchReader, BatchWriter } from './batch.js';

const name = (suffix: string): Buffer => Buffer.from(`topicmux-${suffix}`);
const TENANT = name('tenant');
const TOPIC = name('topic');
const OFFSET = name('offset');
const CONTENT_TYPE = name('content-type');
/** Always the last header: the record as the log has it, from its type up to its payload. Replay needs no other. */
const RECORD = name('record');
const OPTIONAL = [
  ['key', name('key')],
  ['id', name('id')],
  ['publisher', name('publisher')],
] as const;
const COLON = 0x3a;
const ZERO = 0x30;

export type TenantNames = (tenant: number) => string | undefined;

export function recordKey(epoch: number, sequence: number): string {
  return `${epoch}:${sequence}`;
}

/** One commit as one batch, which Kafka stores whole or not at all. */
export function encodeCommit(records: Buffer, epoch: number, tenantNames: TenantNames): BatchWriter {
  const batch = new BatchWriter(2 * records.length);
  const nowMs = Date.now();
  let tenant = -1;
  let tenantName = '';
  for (const record = new RecordView(records); record.start < records.length; record.start = record.end) {
    // A broker refuses a time far ahead of its own, and a log's time stays ahead once a clock has jumped.
    batch.begin(Math.min(record.time, nowMs));
    batch.ascii(recordKey(epoch, record.sequence));
    batch.span(records, record.payloadStart, record.end);
    if (record.type === RecordType.Message) {
      if (record.tenant !== tenant) {
        tenant = record.tenant;
        tenantName = tenantNames(tenant) ?? '';
      }
      addMessageHeaders(batch, record, tenantName);
    } else {
      batch.number(1);
    }
    batch.span(RECORD);
    batch.span(records, record.start + At.Type, record.payloadStart);
    batch.end();
  }
  return batch;
}

function addMessageHeaders(batch: BatchWriter, record: RecordView, tenantName: string): void {
  const fields = fieldsOf(record);
  const more: [Buffer, string][] = [];
  if (fields) {
    for (const [field, header] of OPTIONAL) if (fields[field] !== undefined) more.push([header, fields[field]]);
    for (const [header, value] of Object.entries(fields.headers ?? {})) more.push([Buffer.from(header), value]);
  }
  batch.number(5 + more.length);
  batch.span(TENANT);
  batch.ascii(tenantName);
  batch.span(TOPIC);
  batch.span(record.bytes, record.nameStart, record.nameEnd);
  batch.span(OFFSET);
  batch.ascii(String(record.offset));
  batch.span(CONTENT_TYPE);
  if (fields?.contentType === undefined) batch.ascii(FORMAT_CONTENT_TYPES[record.format]);
  else batch.text(fields.contentType);
  for (const [header, value] of more) {
    batch.span(header);
    batch.text(value);
  }
}

/** Records without headers. A value is JSON; `undefined` makes a null, which lets the cleaner remove the key. */
export function encodeNotes(notes: Iterable<[key: string, value?: unknown]>): Buffer {
  const batch = new BatchWriter();
  const timeMs = Date.now();
  for (const [key, value] of notes) {
    batch.begin(timeMs);
    batch.ascii(key);
    if (value === undefined) batch.none();
    else batch.text(JSON.stringify(value));
    batch.number(0);
    batch.end();
  }
  return batch.finish();
}

/** The value of a note, or undefined if it is a null or not a JSON object. */
export function noteIn<T>(reader: BatchReader): T | undefined {
  try {
    const value: unknown = JSON.parse(reader.bytes.toString('utf8', reader.valueStart, reader.valueEnd));
    return typeof value === 'object' && value !== null ? (value as T) : undefined;
  } catch {
    return undefined;
  }
}

/** A record's key as numbers. One object serves a whole fetch. */
export class RecordKey {
  epoch = 0;
  sequence = 0;

  /** False for any other kind of key. */
  read({ bytes, keyStart, keyEnd }: BatchReader): boolean {
    let colon = -1;
    let number = 0;
    for (let at = keyStart; at < keyEnd; at++) {
      const digit = bytes[at] - ZERO;
      if (digit >= 0 && digit <= 9) number = 10 * number + digit;
      else if (bytes[at] !== COLON || colon >= 0) return false;
      else [colon, this.epoch, number] = [at, number, 0];
    }
    this.sequence = number;
    return colon > keyStart && colon < keyEnd - 1;
  }
}

/** Puts fetched records back as the log has them, but for their checksums. */
export class RecordAssembler {
  #bytes = Buffer.alloc(0);
  #length = 0;
  readonly #record = new RecordView(this.#bytes);

  get bytes(): Buffer {
    return this.#bytes.subarray(0, this.#length);
  }

  add(reader: BatchReader, sequence: number): void {
    const { bytes, lastHeaderStart, lastHeaderEnd, valueStart, valueEnd } = reader;
    const start = this.#length;
    const payloadStart = start + At.Type + lastHeaderEnd - lastHeaderStart;
    const end = payloadStart + valueEnd - valueStart;
    if (end > this.#bytes.length) this.#bytes = Buffer.concat([this.bytes], Math.max(2 * end, bytes.length));
    this.#bytes.writeUInt32LE(end - start, start + At.Length);
    bytes.copy(this.#bytes, start + At.Type, lastHeaderStart, lastHeaderEnd);
    bytes.copy(this.#bytes, payloadStart, valueStart, valueEnd);
    if (this.#record.bytes !== this.#bytes) this.#record.over(this.#bytes);
    const record = this.#record;
    record.start = start;
    if (payloadStart - start < HEADER_BYTES || record.payloadStart !== payloadStart || record.sequence !== sequence) {
      throw new Error(`The record at Kafka offset ${reader.offset} was not written by topicmux`);
    }
    this.#length = end;
  }
}
