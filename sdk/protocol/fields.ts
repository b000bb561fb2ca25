/**
 * The optional parts of a message, in both directions: a count, then that many pairs of a tag byte and a text.
 * A client skips tags that it does not know. The gateway refuses them, so that no option is silently ignored.
 */
import { malformed, type Reader, type Writer } from './bytes.js';

/** A payload's format byte indexes this. A `contentType` field overrides it. */
export const CONTENT_TYPES = ['application/octet-stream', 'application/json', 'text/plain'] as const;
export const PayloadFormat = { Bytes: 0, Json: 1, Text: 2 } as const;

export interface Fields {
  key?: string;
  id?: string;
  publisher?: string;
  contentType?: string;
  generation?: string;
  expectedOffset?: number;
  final?: boolean;
  dedupe?: boolean;
  headers?: Record<string, string>;
}

/** These have the tags 1 to 5. */
export const TEXT_FIELDS = ['key', 'id', 'publisher', 'contentType', 'generation'] as const;
const Tag = { ExpectedOffset: 6, Final: 7, HeaderName: 8, HeaderValue: 9, NoDedupe: 10 } as const;

export function writeFields(writer: Writer, fields: Readonly<Fields> | undefined): void {
  if (fields === undefined) {
    writer.byte(0);
    return;
  }
  const { expectedOffset, final, dedupe, headers = {} } = fields;
  const names = Object.keys(headers);
  let count = 2 * names.length + (final ? 1 : 0) + (expectedOffset === undefined ? 0 : 1);
  if (dedupe === false) count++;
  for (const name of TEXT_FIELDS) if (fields[name] !== undefined) count++;
  writer.number(count);
  for (let index = 0; index < TEXT_FIELDS.length; index++) {
    const value = fields[TEXT_FIELDS[index]];
    if (value !== undefined) writer.byte(index + 1).text(value);
  }
  if (expectedOffset !== undefined) writer.byte(Tag.ExpectedOffset).text(String(expectedOffset));
  if (final) writer.byte(Tag.Final).text('');
  if (dedupe === false) writer.byte(Tag.NoDedupe).text('');
  for (const name of names) writer.byte(Tag.HeaderName).text(name).byte(Tag.HeaderValue).text(headers[name]);
}

/**
 * The gateway passes `strict`. It then decodes one header more than `maxHeaders` and skips the rest, which is enough
 * for the message to be refused, and bounds the work.
 */
export function readFields(reader: Reader, strict?: { maxHeaders: number }): Fields | undefined {
  let count = reader.number();
  if (count === 0) return undefined;
  const fields: Fields = {};
  let headerCount = 0;
  let seenTags = 0;
  for (; count > 0; count--) {
    const tag = reader.byte();
    if (tag === Tag.HeaderName) {
      const wanted = !strict || headerCount++ <= strict.maxHeaders;
      readHeader(reader, wanted ? fields : undefined);
      if (--count === 0) throw malformed('the count of fields leaves out a header value');
      continue;
    }
    if (strict && (tag < 1 || tag > Tag.NoDedupe || tag === Tag.HeaderValue || seenTags & (1 << tag))) {
      throw malformed(`field tag ${tag} is unknown, misplaced or repeated`);
    }
    seenTags |= 1 << tag;
    if (tag >= 1 && tag <= TEXT_FIELDS.length) fields[TEXT_FIELDS[tag - 1]] = reader.text();
    else if (tag === Tag.ExpectedOffset) fields.expectedOffset = readOffset(reader);
    else {
      reader.skip();
      if (tag === Tag.Final) fields.final = true;
      else if (tag === Tag.NoDedupe) fields.dedupe = false;
    }
  }
  return fields;
}

function readOffset(reader: Reader): number {
  const digits = reader.text();
  if (/^\d{1,16}$/.test(digits) && Number.isSafeInteger(Number(digits))) return Number(digits);
  throw malformed('expectedOffset is not a whole number in decimal digits');
}

function readHeader(reader: Reader, fields: Fields | undefined): void {
  const name = fields ? reader.text() : reader.skip();
  if (reader.byte() !== Tag.HeaderValue) throw malformed('a header name has no value after it');
  const value = fields ? reader.text() : reader.skip();
  if (!fields) return;
  fields.headers ??= {};
  if (Object.hasOwn(fields.headers, name)) throw malformed('a header name is repeated');
  // Assigning to `__proto__` would drop the header.
  if (name !== '__proto__') fields.headers[name] = value as string;
  else Object.defineProperty(fields.headers, name, { value, enumerable: true, writable: true, configurable: true });
}
