/** A message as JSON text. A JSON payload is spliced in as it was stored, so its numbers stay intact. */
import { isUtf8 } from 'node:buffer';
import { exportedFields, isRetraction } from '../../../../sdk/protocol/export.js';
import type { ExportedIds } from '../../../../sdk/protocol/exported-ids.js';
import { formatGeneration } from '../../../../sdk/protocol/names.js';
import { Format, type StoredMessage } from '../../../../storage/api/message.js';
import { contentTypeOf } from '../publish/content-type.js';

export type PayloadEncoding = 'base64' | undefined;

/** The members of a message's object, without the braces, so that a caller can add its own, such as `cursor`. */
export function messageMembers(message: StoredMessage, encoding: PayloadEncoding): string {
  const { fields } = message;
  const generation = formatGeneration(message.partition, message.topicId);
  const place = `"generation":"${generation}","offset":${message.offset},"timestamp":${message.timestamp}`;
  const headers = fields?.headers ? JSON.stringify(fields.headers) : '{}';
  const correction =
    fields?.replaces === undefined ? '' : `,"replaces":${fields.replaces},"original":${fields.original}`;
  const data = (encoding === undefined && dataMember(message)) || base64Member(message);
  return `"topic":${JSON.stringify(message.topic)},${place}${correction},"headers":${headers},${optionMembers(message)},${data}`;
}

/** One line that a batch takes back, to store the same bytes with the same fields. It is empty for a retraction. */
export function exportLine(message: StoredMessage, ids: ExportedIds): string {
  if (isRetraction(message.fields?.replaces, message.payload)) return '';
  const { headers: own, dedupe } = exportedFields(message.topic, message.fields ?? {}, ids);
  const headers = Object.keys(own).length > 0 ? `"headers":${JSON.stringify(own)},` : '';
  const readable = dataMember(message);
  // A line cannot hold a line break, and a batch would drop the white space around a value.
  const exact = readable !== undefined && !/[\r\n]|^"data":[ \t]|[ \t]$/.test(readable);
  const data = exact ? readable : base64Member(message);
  const repeat = dedupe === false ? '"dedupe":false,' : '';
  return `{"topic":${JSON.stringify(message.topic)},${headers}${optionMembers(message)},${repeat}${data}}\n`;
}

function optionMembers(message: StoredMessage): string {
  const { fields } = message;
  let members = `"contentType":${JSON.stringify(contentTypeOf(message))}`;
  if (fields?.key !== undefined) members += `,"key":${JSON.stringify(fields.key)}`;
  if (fields?.keyBase64 !== undefined) members += `,"keyBase64":"${fields.keyBase64}"`;
  if (fields?.kafka !== undefined) members += `,"kafka":${JSON.stringify(fields.kafka)}`;
  if (fields?.id !== undefined) members += `,"id":${JSON.stringify(fields.id)}`;
  if (fields?.publisher !== undefined) members += `,"publisher":${JSON.stringify(fields.publisher)}`;
  return fields?.final ? `${members},"final":true` : members;
}

/** Undefined for a payload that only base64 can carry. */
function dataMember(message: StoredMessage): string | undefined {
  if (message.format === Format.Bytes) return undefined;
  const text = message.bytes.toString('utf8', message.payloadStart, message.payloadEnd);
  if (message.format === Format.Json) return `"data":${text}`;
  return text.includes('\ufffd') && !isUtf8(message.payload) ? undefined : `"data":${JSON.stringify(text)}`;
}

function base64Member(message: StoredMessage): string {
  return `"dataBase64":"${message.bytes.toString('base64', message.payloadStart, message.payloadEnd)}"`;
}
