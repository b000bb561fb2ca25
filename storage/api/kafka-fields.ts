/** How the fields that only Kafka's records need stand beside a message's ordinary `key`, `headers` and payload. */
import { isUtf8 } from 'node:buffer';
import type { ListedHeader } from '../../sdk/protocol/fields.js';
import type { MessageFields, StoredMessage } from './message.js';

/** A text key as it is, and any other as its bytes. No key has both forms. */
export function keyOf(fields: Pick<MessageFields, 'key' | 'keyBase64'> | undefined): string | Buffer | undefined {
  return fields?.keyBase64 === undefined ? fields?.key : Buffer.from(fields.keyBase64, 'base64');
}

/** Such a message removes its key from a compacted topic. Outside Kafka, an empty payload with a key says that. */
export function hasNullValue({ payloadStart, payloadEnd, fields }: StoredMessage): boolean {
  if (payloadStart < payloadEnd || !fields) return false;
  return fields.kafka ? fields.kafka.nullValue === true : keyOf(fields) !== undefined;
}

/** What `headers` shows of a list: each name's last value, if that is text. */
export function shownHeaders(list: readonly ListedHeader[]): Record<string, string> {
  const headers: Record<string, string> = Object.create(null);
  for (const [name, base64] of list) {
    const value = base64 === null ? undefined : Buffer.from(base64, 'base64');
    if (name !== '' && value && isUtf8(value)) headers[name] = value.toString();
    else delete headers[name];
  }
  return headers;
}

/** The `headers` that do not come from `kafka.headers`. */
export function unlistedHeaders({ headers, kafka }: MessageFields): Record<string, string> | undefined {
  if (!headers || !kafka?.headers) return headers;
  const listed = new Set(kafka.headers.map(([name]) => name));
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !listed.has(name)));
}
