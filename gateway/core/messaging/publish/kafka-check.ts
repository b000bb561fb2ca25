/** Checks the fields that hold what only Kafka's records have. An import brings them as JSON, in any shape. */
import { quote } from '../../../../sdk/protocol/errors.js';
import type { KafkaFields, ListedHeader } from '../../../../sdk/protocol/fields.js';
import { shownHeaders } from '../../../../storage/api/kafka-fields.js';
import type { DraftOptions } from '../../../../storage/api/message.js';
import { invalidRequest, malformed } from '../../api/errors.js';
import { keyFields } from '../../records/mapping.js';

function isBase64(value: unknown): value is string {
  return typeof value === 'string' && Buffer.from(value, 'base64').toString('base64') === value;
}

/** A key that is text is the same key in either form, so this gives it as `key`. */
export function parseKeyBase64(keyBase64: unknown): { key?: string; keyBase64?: string } {
  if (!isBase64(keyBase64)) throw malformed('keyBase64', 'base64, with "+", "/" and padding');
  return { keyBase64: undefined, ...keyFields(Buffer.from(keyBase64, 'base64')) };
}

export function checkKafkaFields(kafka: KafkaFields, isEmpty: boolean): void {
  if (typeof kafka !== 'object' || kafka === null) throw malformed('kafka', 'an object');
  for (const name in kafka) {
    if (name === 'timestamp' || name === 'nullValue' || name === 'headers') continue;
    throw invalidRequest(`"kafka" has the unknown field ${quote(name)}. It takes timestamp, nullValue and headers.`);
  }
  const { timestamp, nullValue, headers } = kafka;
  if (!Number.isSafeInteger(timestamp)) throw malformed('kafka.timestamp', 'a whole number of milliseconds below 2^53');
  if (nullValue !== undefined && !(nullValue === true && isEmpty)) {
    throw malformed('kafka.nullValue', 'true with an empty payload, or left out');
  }
  if (headers !== undefined && !(Array.isArray(headers) && headers.every(isListedHeader))) {
    throw malformed('kafka.headers', 'a list of pairs: a name, and a value in base64 or null');
  }
}

function isListedHeader(header: unknown): header is ListedHeader {
  return Array.isArray(header) && header.length === 2 && (header[1] === null || isBase64(header[1]));
}

/** Only the list is stored for its names, so a different value in `headers` would be lost. */
export function checkShownHeaders({ headers = {} }: DraftOptions, list: ListedHeader[]): void {
  const shown = shownHeaders(list);
  const differing = list.find(([name]) => Object.hasOwn(headers, name) && headers[name] !== shown[name]);
  if (!differing) return;
  throw invalidRequest(`The header ${quote(differing[0])} differs in "headers" and "kafka.headers". Leave one out.`);
}
