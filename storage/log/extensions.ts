/** A record's optional fields: each a tag byte, a 32-bit length and that many bytes. */
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { malformedRecord } from '../api/failures.js';
import type { MessageFields } from '../api/message.js';
import type { RecordView } from './record.js';

/** A reader that does not know a tag with this bit must refuse the record. It keeps and ignores any other. */
const REQUIRED = 128;
const Tag = { Key: 1, Id: 2, Publisher: 3, Headers: 4, ContentType: 5, Origins: REQUIRED + 1, Fact: REQUIRED + 2 };
const PREFIX_BYTES = 5;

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

export function encodeFields(fields: MessageFields | undefined): Buffer {
  if (!fields) return NO_BYTES;
  const entries: [number, string][] = [];
  if (fields.key !== undefined) entries.push([Tag.Key, fields.key]);
  if (fields.id !== undefined) entries.push([Tag.Id, fields.id]);
  if (fields.publisher !== undefined) entries.push([Tag.Publisher, fields.publisher]);
  const headers = fields.headers && JSON.stringify(fields.headers);
  if (headers && headers !== '{}') entries.push([Tag.Headers, headers]);
  if (fields.contentType !== undefined) entries.push([Tag.ContentType, fields.contentType]);
  if (fields.origins?.length) entries.push([Tag.Origins, JSON.stringify(fields.origins)]);
  return entries.length > 0 ? encode(entries, 'utf8') : NO_BYTES;
}

/** Where the extension at `at` ends, which must be by `end`. */
function endOf(bytes: Buffer, at: number, end: number): number {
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
    const text = bytes.toString('utf8', at + PREFIX_BYTES, next);
    if (tag === Tag.Key) fields.key = text;
    else if (tag === Tag.Id) fields.id = text;
    else if (tag === Tag.Publisher) fields.publisher = text;
    else if (tag === Tag.Headers) fields.headers = Object.assign(Object.create(null), parseStored(text));
    else if (tag === Tag.ContentType) fields.contentType = text;
    else if (tag === Tag.Origins) fields.origins = parseStored(text);
    else if (tag & REQUIRED) throw newerFormat(`a message with the required extension ${tag}`);
    at = next;
  }
  return fields;
}

/** The fields of a message, or undefined if it has none. */
export function fieldsOf(record: RecordView): MessageFields | undefined {
  const { nameEnd, payloadStart } = record;
  return nameEnd === payloadStart ? undefined : decodeFields(record.bytes, nameEnd, payloadStart);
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
