/**
 * The optional parts of a message, in both directions: a count, then that many pairs of a tag byte and a text.
 * A client skips tags that it does not know. The gateway refuses them, so that no option is silently ignored.
 */
import { malformed, type Reader, type Writer } from './bytes.js';

/** A payload's format byte indexes this. A `contentType` field overrides it. */
export const CONTENT_TYPES = ['application/octet-stream', 'application/json', 'text/plain'] as const;
export const PayloadFormat = { Bytes: 0, Json: 1, Text: 2 } as const;

/** A header as Kafka has it. The value is in base64. */
export type ListedHeader = [name: string, value: string | null];

/** What a message from a Kafka client has besides, so that Kafka's consumers get it back as it was sent. */
export interface KafkaFields {
  /** The producer's time, in milliseconds since 1970. */
  timestamp: number;
  /** The value is null, and not only empty. */
  nullValue?: true;
  /** All headers in order, if one is repeated, null or binary, or has a name that an object would not keep in place. */
  headers?: ListedHeader[];
}

export interface Fields {
  key?: string;
  keyBase64?: string;
  kafka?: KafkaFields;
  id?: string;
  publisher?: string;
  contentType?: string;
  generation?: string;
  expectedOffset?: number;
  replaces?: number;
  original?: number;
  timestamp?: number | string | Date;
  deliverAt?: number | string | Date;
  delay?: number | string;
  final?: boolean;
  dedupe?: boolean;
  headers?: Record<string, string>;
}

/** These have the tags 1 to 5. */
export const TEXT_FIELDS = ['key', 'id', 'publisher', 'contentType', 'generation'] as const;
export const FieldTag = {
  Key: 1,
  Id: 2,
  Publisher: 3,
  ContentType: 4,
  Generation: 5,
  Final: 7,
  HeaderName: 8,
  HeaderValue: 9,
  NoDedupe: 10,
  KeyBase64: 16,
  Kafka: 17,
  Last: 17,
} as const;
/** Offsets travel as decimal digits. */
const OFFSET_TAGS = { expectedOffset: 6, replaces: 11, original: 12 } as const;
/** Times and durations travel as the text that HTTP takes. */
const TIME_TAGS = { timestamp: 13, deliverAt: 14, delay: 15 } as const;
const VALUE_FIELDS = Object.entries({ ...OFFSET_TAGS, ...TIME_TAGS }) as [keyof Fields, number][];

/** Tags and their texts in turn. */
type Tagged = (number | string)[];

/** Each field is spelled out, because a loop over their names is several times slower. */
export function writeFields(writer: Writer, fields: Readonly<Fields> | undefined): void {
  if (fields === undefined) {
    writer.byte(0);
    return;
  }
  const { headers, delay } = fields;
  const tagged: Tagged = [];
  add(tagged, FieldTag.Key, fields.key);
  add(tagged, FieldTag.Id, fields.id);
  add(tagged, FieldTag.Publisher, fields.publisher);
  add(tagged, FieldTag.ContentType, fields.contentType);
  add(tagged, FieldTag.Generation, fields.generation);
  addValue(tagged, OFFSET_TAGS.expectedOffset, fields.expectedOffset);
  addValue(tagged, OFFSET_TAGS.replaces, fields.replaces);
  addValue(tagged, OFFSET_TAGS.original, fields.original);
  addValue(tagged, TIME_TAGS.timestamp, fields.timestamp);
  addValue(tagged, TIME_TAGS.deliverAt, fields.deliverAt);
  addValue(tagged, TIME_TAGS.delay, typeof delay === 'number' ? `${Math.ceil(delay)}ms` : delay);
  if (fields.final) add(tagged, FieldTag.Final, '');
  if (fields.dedupe === false) add(tagged, FieldTag.NoDedupe, '');
  add(tagged, FieldTag.KeyBase64, fields.keyBase64);
  if (fields.kafka !== undefined) add(tagged, FieldTag.Kafka, JSON.stringify(fields.kafka));
  if (headers !== undefined) {
    for (const name of Object.keys(headers))
      tagged.push(FieldTag.HeaderName, name, FieldTag.HeaderValue, headers[name]);
  }
  writer.number(tagged.length / 2);
  for (let at = 0; at < tagged.length; at += 2) writer.byte(tagged[at] as number).text(tagged[at + 1] as string);
}

function add(tagged: Tagged, tag: number, text: string | undefined): void {
  if (text !== undefined) tagged.push(tag, text);
}

function addValue(tagged: Tagged, tag: number, value: number | string | Date | undefined): void {
  if (value !== undefined) tagged.push(tag, typeof value === 'string' ? value : String(Math.ceil(+value)));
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
    if (tag === FieldTag.HeaderName) {
      const wanted = !strict || headerCount++ <= strict.maxHeaders;
      readHeader(reader, wanted ? fields : undefined);
      if (--count === 0) throw malformed('the count of fields leaves out a header value');
      continue;
    }
    if (strict && (tag < 1 || tag > FieldTag.Last || tag === FieldTag.HeaderValue || seenTags & (1 << tag))) {
      throw malformed(`field tag ${tag} is unknown, misplaced or repeated`);
    }
    seenTags |= 1 << tag;
    if (tag >= 1 && tag <= TEXT_FIELDS.length) fields[TEXT_FIELDS[tag - 1]] = reader.text();
    else if (tag === FieldTag.KeyBase64) fields.keyBase64 = reader.text();
    else if (tag === FieldTag.Kafka) fields.kafka = readKafka(reader);
    else {
      const name = VALUE_FIELDS.find(([, own]) => own === tag)?.[0];
      if (name) Object.assign(fields, { [name]: name in TIME_TAGS ? reader.text() : readOffset(reader, name) });
      else reader.skip();
      if (tag === FieldTag.Final) fields.final = true;
      else if (tag === FieldTag.NoDedupe) fields.dedupe = false;
    }
  }
  return fields;
}

function readOffset(reader: Reader, name: string): number {
  const digits = reader.text();
  if (/^\d{1,16}$/.test(digits) && Number.isSafeInteger(Number(digits))) return Number(digits);
  throw malformed(`${name} is not a whole number in decimal digits`);
}

function readKafka(reader: Reader): KafkaFields {
  const text = reader.text();
  try {
    return JSON.parse(text);
  } catch {
    throw malformed('the kafka field is not JSON');
  }
}

function readHeader(reader: Reader, fields: Fields | undefined): void {
  const name = fields ? reader.text() : reader.skip();
  if (reader.byte() !== FieldTag.HeaderValue) throw malformed('a header name has no value after it');
  const value = fields ? reader.text() : reader.skip();
  if (!fields) return;
  fields.headers ??= {};
  if (Object.hasOwn(fields.headers, name)) throw malformed('a header name is repeated');
  // Assigning to `__proto__` would drop the header.
  if (name !== '__proto__') fields.headers[name] = value as string;
  else Object.defineProperty(fields.headers, name, { value, enumerable: true, writable: true, configurable: true });
}
