/**
 * How the log's records appear in Kafka. `docs/kafka.md` is the reference. A *null* is a Kafka record with a
 * key and no value, which Kafka calls a tombstone: it lets Kafka's cleaner remove the earlier record with that key.
 *
 * Invariant: a record's key is its writer's epoch and its sequence. No two records share one, so Kafka's cleaner
 * removes nothing until topicmux writes a null, and a key holds no name, because keys outlive values.
 */

import { FORMAT_CONTENT_TYPES, type MessageFields } from '../api/message.js';
import { BatchWriter, encodeTexts, KEPT_BYTES, ZERO } from '../batch/batch-writer.js';
import { copyBytes } from '../batch/copy-bytes.js';
import { fieldsOf } from '../log/extensions.js';
import { At, HEADER_BYTES, RecordType, RecordView } from '../log/record.js';
import type { BatchReader } from './batch.js';

const TENANT = 'topicmux-tenant';
const TOPIC = 'topicmux-topic';
const OFFSET = encodeTexts('topicmux-offset');
const CONTENT_TYPE = 'topicmux-content-type';
const USUAL_CONTENT_TYPES = FORMAT_CONTENT_TYPES.map((type) => encodeTexts(CONTENT_TYPE, type));
/** Always the last header: the record as the log has it, from its type up to its payload. Replay needs no other. */
const RECORD = encodeTexts('topicmux-record');
/**
 * The one header of a null for a record that told of no deletion or expiry, so that Kafka need not clean for its sake.
 */
const BOOKKEEPING = encodeTexts('topicmux-bookkeeping');
const OPTIONAL = ['key', 'keyBase64', 'id', 'publisher', 'replaces', 'original'] as const;
const COLON = 0x3a;

export type TenantNames = (tenant: number) => string | undefined;

interface CommitEncoding {
  epoch: number;
  tenantNames: TenantNames;
  nowMs: number;
  start?: number;
  maxBytes?: number;
}

/** A value is JSON. Without one it is a null, which lets the cleaner remove the key. */
export type Note = [key: string, value?: unknown];

/** Without a sequence, what all keys of the epoch begin with. */
export function recordKey(epoch: number, sequence?: number): string {
  return `${epoch}:${sequence ?? ''}`;
}

/**
 * Fills an empty batch with a commit's records from position `start`, as many as fit `maxBytes` and at least one.
 * Returns the position of the first that is left out. Kafka stores a batch whole or not at all.
 */
export function encodeCommit(
  batch: BatchWriter,
  records: Buffer,
  { epoch, tenantNames, nowMs, start = 0, maxBytes = Infinity }: CommitEncoding,
): number {
  const keyPrefix = recordKey(epoch);
  let tenant = -1;
  let tenantHeader = encodeTexts();
  const record = new RecordView(records);
  for (record.start = start; record.start < records.length; record.start = record.end) {
    const { view, payloadStart } = record;
    // A broker refuses a time far ahead of its own, and a log's time stays ahead once a clock has jumped.
    batch.begin(Math.min(record.time, nowMs));
    batch.decimal(record.sequence, keyPrefix);
    batch.span(view, payloadStart, record.end);
    if (record.type === RecordType.Message) {
      if (record.tenant !== tenant) {
        tenant = record.tenant;
        tenantHeader = encodeTexts(TENANT, tenantNames(tenant) ?? '', TOPIC);
      }
      addMessageHeaders(batch, record, tenantHeader);
    } else {
      batch.number(1);
    }
    batch.encoded(RECORD);
    batch.span(view, record.start + At.Type, payloadStart);
    batch.end();
    if (batch.length <= maxBytes || batch.count === 1) continue;
    batch.undo();
    break;
  }
  return record.start;
}

/** `tenantHeader` ends with the name of the topic's header. */
function addMessageHeaders(batch: BatchWriter, record: RecordView, tenantHeader: DataView): void {
  const fields = fieldsOf(record);
  const more = fields && headersOf(fields);
  batch.number(5 + (more?.length ?? 0));
  batch.encoded(tenantHeader);
  batch.span(record.view, record.nameStart, record.nameEnd);
  batch.encoded(OFFSET);
  batch.decimal(record.offset);
  if (fields?.contentType === undefined) batch.encoded(USUAL_CONTENT_TYPES[record.format]);
  else for (const text of [CONTENT_TYPE, fields.contentType]) batch.text(text);
  if (more) for (const header of more) for (const text of header) batch.text(text);
}

function headersOf(fields: MessageFields): [name: string, value: string][] {
  const headers: [string, string][] = [];
  for (const name of OPTIONAL) if (fields[name] !== undefined) headers.push([`topicmux-${name}`, String(fields[name])]);
  return headers.concat(Object.entries(fields.headers ?? {}));
}

export function encodeNotes(notes: Iterable<Note>, timeMs = Date.now(), isBookkeeping = false): Buffer {
  const batch = new BatchWriter();
  for (const [key, value] of notes) {
    batch.begin(timeMs);
    batch.text(key);
    if (value === undefined) batch.none();
    else batch.text(JSON.stringify(value));
    batch.number(isBookkeeping ? 1 : 0);
    if (isBookkeeping) {
      batch.encoded(BOOKKEEPING);
      batch.none();
    }
    batch.end();
  }
  return batch.finish();
}

export function isBookkeepingNull(reader: BatchReader): boolean {
  return reader.endsWithHeader(BOOKKEEPING);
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

  /** False for any other kind of key, and for a value that another program wrote under such a key. */
  read(reader: BatchReader): boolean {
    const { bytes, keyStart, keyEnd } = reader;
    let colon = -1;
    let number = 0;
    for (let at = keyStart; at < keyEnd; at++) {
      const digit = bytes[at] - ZERO;
      if (digit >= 0 && digit <= 9) number = 10 * number + digit;
      else if (bytes[at] !== COLON || colon >= 0) return false;
      else {
        colon = at;
        this.epoch = number;
        number = 0;
      }
    }
    this.sequence = number;
    return colon > keyStart && colon < keyEnd - 1 && (!reader.hasValue || reader.endsWithHeader(RECORD));
  }
}

/** Puts fetched records back as the log has them, but for their checksums. */
export class RecordAssembler {
  readonly #record = new RecordView(Buffer.alloc(0));
  #length = 0;

  get bytes(): Buffer {
    return this.#record.bytes.subarray(0, this.#length);
  }

  /** Starts again, over the same bytes. */
  clear(): void {
    this.#length = 0;
    if (this.#record.bytes.length > KEPT_BYTES) this.#record.over(Buffer.alloc(0));
  }

  add(reader: BatchReader, sequence: number): void {
    const { view, lastHeaderStart, lastHeaderEnd, valueStart, valueEnd } = reader;
    const record = this.#record;
    const start = this.#length;
    const payloadStart = start + At.Type + lastHeaderEnd - lastHeaderStart;
    const end = payloadStart + valueEnd - valueStart;
    if (end > record.bytes.length) record.over(Buffer.concat([this.bytes], 2 * end));
    record.view.setUint32(start + At.Length, end - start, true);
    copyBytes(view, lastHeaderStart, lastHeaderEnd, record.view, start + At.Type);
    copyBytes(view, valueStart, valueEnd, record.view, payloadStart);
    record.start = start;
    if (payloadStart - start < HEADER_BYTES || record.payloadStart !== payloadStart || record.sequence !== sequence) {
      throw new Error(`The record at Kafka offset ${reader.offset} was not written by topicmux`);
    }
    this.#length = end;
  }
}
