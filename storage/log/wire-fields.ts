/** Puts a record's usual fields into a frame as they are stored, without making a string or an object of them. */
import type { Writer } from '../../sdk/protocol/bytes.js';
import { FieldTag } from '../../sdk/protocol/fields.js';
import { endOf, PREFIX_BYTES, Tag } from './extensions.js';

/** The extensions whose bytes are the text of one field. */
const TEXT_TAGS = new Map<number, number>([
  [Tag.Key, FieldTag.Key],
  [Tag.Id, FieldTag.Id],
  [Tag.Publisher, FieldTag.Publisher],
  [Tag.ContentType, FieldTag.ContentType],
]);
/** A greater count would take a second byte. */
const MAX_FIELDS = 127;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;

/** Returns false, with nothing written, if the extensions between `start` and `end` have to be decoded. */
export function copyFields(writer: Writer, bytes: Buffer, start: number, end: number): boolean {
  const countAt = writer.length;
  writer.byte(0);
  let count = 0;
  for (let at = start; at < end && count <= MAX_FIELDS; ) {
    const next = endOf(bytes, at, end);
    const tag = TEXT_TAGS.get(bytes[at]);
    if (tag) writer.byte(tag).part(bytes, at + PREFIX_BYTES, next);
    count += tag ? 1 : bytes[at] === Tag.Headers ? copyHeaders(writer, bytes, at + PREFIX_BYTES, next) : Infinity;
    at = next;
  }
  if (count <= MAX_FIELDS) writer.buffer[countAt] = count;
  else writer.length = countAt;
  return count <= MAX_FIELDS;
}

/** Headers are a JSON object of strings. Returns how many strings it has copied, or Infinity if one has an escape. */
function copyHeaders(writer: Writer, bytes: Buffer, start: number, end: number): number {
  let count = 0;
  let textStart = 0;
  for (let at = start; at < end; at++) {
    if (bytes[at] === BACKSLASH) return Infinity;
    if (bytes[at] !== QUOTE) continue;
    if (textStart > 0) writer.byte(count++ % 2 ? FieldTag.HeaderValue : FieldTag.HeaderName).part(bytes, textStart, at);
    textStart = textStart > 0 ? 0 : at + 1;
  }
  return count % 2 === 0 ? count : Infinity;
}
