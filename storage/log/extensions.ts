/** A record's optional fields: each a tag byte, a 32-bit length and that many bytes. */
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import type { KafkaFields } from '../../sdk/protocol/fields.js';
import { MAX_VARINT_BYTES, putVarint, readVarint } from '../../sdk/protocol/varint.js';
import { malformedRecord } from '../api/failures.js';
import { shownHeaders, unlistedHeaders } from '../api/kafka-fields.js';
import type { MessageFields, Origin } from '../api/message.js';
import type { RecordView } from './record.js';

/** A reader that does not know a tag with this bit must refuse the record. It keeps and ignores any other. */
const REQUIRED = 128;
export const Tag = {
  Key: 1,
  Id: 2,
  Publisher: 3,
  Headers: 4,
  ContentType: 5,
  Origins: REQUIRED + 1,
  Fact: REQUIRED + 2,
};
/** These hold a number in decimal digits. A timestamp is its record's first extension, so it is found at once. */
const NumberTag = { Replaces: 20, Original: 21, Timestamp: REQUIRED + 20 };
/** It is first too, so an import has none. */
const FLOOR_TAG = REQUIRED + 21;
/** These hold bytes that are not text. */
const BinaryTag = { Key: REQUIRED + 3, Kafka: REQUIRED + 4 };
export const PREFIX_BYTES = 5;
/** A producer's time, then whether the value is null. Any headers follow. */
const KAFKA_BYTES = 9;

const TIME_DIGITS = 15;
/**
 * What a given time takes. Like the log's time it counts toward no limit, so a topic has the same size after a move.
 */
const GIVEN_TIME_BYTES = PREFIX_BYTES + TIME_DIGITS;

/** The longest that `formatGeneration` makes. */
const MAX_GENERATION_BYTES = 15;

export const NO_BYTES: Buffer = Buffer.alloc(0);

function encode(entries: [tag: number, text: string][], encoding: BufferEncoding): Buffer {
  let total = 0;
  for (const [, text] of entries) total += PREFIX_BYTES + Buffer.byteLength(text, encoding);
  const bytes = Buffer.allocUnsafe(total);
  let at = 0;
  for (const [tag, text] of entries) {
    const length = bytes.write(text, at + PREFIX_BYTES, encoding);
    bytes[at] = tag;
    bytes.writeUInt32LE(length, at + 1);
    at += PREFIX_BYTES + length;
  }
  return bytes;
}

/**
 * Another store gives the origins other generations. Spaces pad each to one length, so that a dead letter has the same
 * size after a move. The first counts twice, because it is in a header too.
 */
function encodeOrigins(origins: Origin[]): string {
  let spaces = 0;
  for (const { generation } of [origins[0], ...origins])
    spaces += Math.max(0, MAX_GENERATION_BYTES - generation.length);
  return JSON.stringify(origins) + ' '.repeat(spaces);
}

export function encodeFields(fields: (MessageFields & { timestamp?: number }) | undefined): Buffer {
  if (!fields) return NO_BYTES;
  const entries: [number, string][] = [];
  if (fields.timestamp !== undefined)
    entries.push([NumberTag.Timestamp, String(fields.timestamp).padStart(TIME_DIGITS, '0')]);
  if (fields.key !== undefined) entries.push([Tag.Key, fields.key]);
  if (fields.id !== undefined) entries.push([Tag.Id, fields.id]);
  if (fields.publisher !== undefined) entries.push([Tag.Publisher, fields.publisher]);
  const headers = fields.headers && JSON.stringify(unlistedHeaders(fields));
  if (headers && headers !== '{}') entries.push([Tag.Headers, headers]);
  if (fields.contentType !== undefined) entries.push([Tag.ContentType, fields.contentType]);
  if (fields.origins?.length) entries.push([Tag.Origins, encodeOrigins(fields.origins)]);
  if (fields.replaces !== undefined) entries.push([NumberTag.Replaces, String(fields.replaces)]);
  if (fields.original !== undefined) entries.push([NumberTag.Original, String(fields.original)]);
  const texts = entries.length > 0 ? encode(entries, 'utf8') : NO_BYTES;
  const keyed = fields.keyBase64 === undefined ? texts : withBinaryKey(texts, fields.keyBase64);
  return fields.kafka ? withKafka(keyed, fields.kafka) : keyed;
}

/** A copy of `before` with one more extension, whose `length` bytes the caller fills in. */
function extended(before: Buffer, tag: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(before.length + PREFIX_BYTES + length);
  if (before.length > 0) bytes.set(before);
  bytes[before.length] = tag;
  bytes.writeUInt32LE(length, before.length + 1);
  return bytes;
}

function withBinaryKey(before: Buffer, base64: string): Buffer {
  const bytes = extended(before, BinaryTag.Key, Buffer.byteLength(base64, 'base64'));
  bytes.write(base64, before.length + PREFIX_BYTES, 'base64');
  return bytes;
}

function withKafka(before: Buffer, { timestamp, nullValue, headers }: KafkaFields): Buffer {
  const list = headers && JSON.stringify(headers);
  const bytes = extended(before, BinaryTag.Kafka, KAFKA_BYTES + (list ? Buffer.byteLength(list) : 0));
  const at = bytes.writeDoubleLE(timestamp, before.length + PREFIX_BYTES);
  bytes[at] = nullValue ? 1 : 0;
  if (list) bytes.write(list, at + 1);
  return bytes;
}

/** It is the record's last extension, so `fields` has the other headers already. */
function decodeKafka(fields: MessageFields, bytes: Buffer, start: number, end: number): void {
  if (end - start < KAFKA_BYTES) throw malformedRecord("its producer's time is cut short");
  const kafka: KafkaFields = { timestamp: bytes.readDoubleLE(start) };
  fields.kafka = kafka;
  if (bytes[start + KAFKA_BYTES - 1] === 1) kafka.nullValue = true;
  if (end === start + KAFKA_BYTES) return;
  kafka.headers = parseStored<Required<KafkaFields>['headers']>(bytes.toString('utf8', start + KAFKA_BYTES, end));
  fields.headers = Object.assign(shownHeaders(kafka.headers), fields.headers);
}

/** What a message's extensions count for in its topic's size and its tenant's quota. */
export function countedLength(extensions: Buffer): number {
  const hasTime = extensions.length > 0 && extensions[0] === NumberTag.Timestamp;
  return extensions.length - (hasTime ? GIVEN_TIME_BYTES : 0);
}

/** Where the extension at `at` ends, which must be by `end`. */
export function endOf(bytes: Buffer, at: number, end: number): number {
  const next = at + PREFIX_BYTES <= end ? at + PREFIX_BYTES + bytes.readUInt32LE(at + 1) : Infinity;
  if (next > end) throw malformedRecord('an extension runs past its end');
  return next;
}

/** For JSON inside a record. */
export function parseStored<T>(text: string): T {
  try {
    return JSON.parse(text);
  } catch {
    throw malformedRecord('its JSON cannot be read');
  }
}

export function decodeFields(bytes: Buffer, start: number, end: number): MessageFields {
  const fields: MessageFields = {};
  for (let at = start; at < end; ) {
    const tag = bytes[at];
    const next = endOf(bytes, at, end);
    const text =
      tag === BinaryTag.Kafka ? '' : bytes.toString(tag === BinaryTag.Key ? 'base64' : 'utf8', at + PREFIX_BYTES, next);
    if (tag === Tag.Key) fields.key = text;
    else if (tag === BinaryTag.Kafka) decodeKafka(fields, bytes, at + PREFIX_BYTES, next);
    else if (tag === BinaryTag.Key) fields.keyBase64 = text;
    else if (tag === Tag.Id) fields.id = text;
    else if (tag === Tag.Publisher) fields.publisher = text;
    else if (tag === Tag.Headers) fields.headers = Object.assign(Object.create(null), parseStored(text));
    else if (tag === Tag.ContentType) fields.contentType = text;
    else if (tag === Tag.Origins) fields.origins = parseStored(text);
    else if (tag === NumberTag.Replaces) fields.replaces = Number(text);
    else if (tag === NumberTag.Original) fields.original = Number(text);
    else if (tag & REQUIRED && tag !== NumberTag.Timestamp && tag !== FLOOR_TAG)
      throw newerFormat(`a message with the required extension ${tag}`);
    at = next;
  }
  return fields;
}

/** The fields of a message, or undefined if it has none. */
export function fieldsOf(record: RecordView): MessageFields | undefined {
  const start = record.nameEnd + uncountedBytesOf(record);
  return start >= record.payloadStart ? undefined : decodeFields(record.bytes, start, record.payloadStart);
}

/** The time that a message was given, if any. One from a client whose clock was ahead is cut back to the log's. */
export function givenTimeOf(record: RecordView): number | undefined {
  const { bytes, nameEnd, payloadStart } = record;
  if (nameEnd === payloadStart || bytes[nameEnd] !== NumberTag.Timestamp) return undefined;
  const timeMs = Number(bytes.toString('latin1', nameEnd + PREFIX_BYTES, endOf(bytes, nameEnd, payloadStart)));
  if (!(timeMs >= 0)) throw malformedRecord('its timestamp cannot be read');
  return Math.min(timeMs, record.time);
}

/** What a topic's head is with the message that carries this, whose publish has expired earlier ones. */
export interface Floor {
  firstOffset: number;
  messages: number;
  bytes: number;
  createdAt: number;
}

/** Views of one buffer by their length, because making a view would cost more than the rest of `withFloor`. */
const floorBytes = Buffer.alloc(PREFIX_BYTES + 4 * MAX_VARINT_BYTES);
const floorViews = Array.from({ length: floorBytes.length + 1 }, (_, length) => floorBytes.subarray(0, length));

/** The result is valid until the next call. */
export function withFloor(extensions: Buffer, floor: Floor): Buffer {
  let end = putVarint(floorBytes, PREFIX_BYTES, floor.firstOffset);
  end = putVarint(floorBytes, end, floor.messages);
  end = putVarint(floorBytes, end, floor.bytes);
  end = putVarint(floorBytes, end, floor.createdAt);
  floorBytes[0] = FLOOR_TAG;
  floorBytes[1] = end - PREFIX_BYTES;
  return extensions.length === 0 ? floorViews[end] : Buffer.concat([floorViews[end], extensions]);
}

export function floorOf({ bytes, nameEnd, payloadStart }: RecordView): Floor | undefined {
  if (nameEnd === payloadStart || bytes[nameEnd] !== FLOOR_TAG) return undefined;
  const end = endOf(bytes, nameEnd, payloadStart);
  const from = { position: nameEnd + PREFIX_BYTES };
  const next = (): number => {
    const value = readVarint(bytes, from);
    if (value === undefined || from.position > end) throw malformedRecord('its floor is cut short');
    return value;
  };
  return { firstOffset: next(), messages: next(), bytes: next(), createdAt: next() };
}

/** What a message's given time or floor takes. Neither counts in its topic's size or its tenant's quota. */
export function uncountedBytesOf({ bytes, nameEnd, payloadStart }: RecordView): number {
  if (nameEnd === payloadStart) return 0;
  if (bytes[nameEnd] === FLOOR_TAG) return PREFIX_BYTES + bytes[nameEnd + 1];
  return bytes[nameEnd] === NumberTag.Timestamp ? GIVEN_TIME_BYTES : 0;
}

/** A fact's key has one character for each byte. */
export function encodeFactKey(key: string): Buffer {
  return encode([[Tag.Fact, key]], 'latin1');
}

export function factKeyOf(record: RecordView): string {
  const { bytes, payloadStart } = record;
  let key = '';
  for (let at = record.nameEnd; at < payloadStart; ) {
    const tag = bytes[at];
    const next = endOf(bytes, at, payloadStart);
    if (tag === Tag.Fact) key = bytes.toString('latin1', at + PREFIX_BYTES, next);
    else if (tag & REQUIRED) throw newerFormat(`a fact with the required extension ${tag}`);
    at = next;
  }
  return key;
}

/** For a record of a type that has no extensions in this version. */
export function refuseRequiredExtensions({ bytes, nameEnd, payloadStart }: RecordView): void {
  for (let at = nameEnd; at < payloadStart; at = endOf(bytes, at, payloadStart)) {
    if (bytes[at] & REQUIRED) throw newerFormat(`a record with the required extension ${bytes[at]}`);
  }
}

export function newerFormat(what: string): TopicmuxError {
  const message = `The data holds ${what}, which a newer topicmux wrote. Upgrade topicmux to open it.`;
  return new TopicmuxError('unavailable', message, { retryable: false });
}
