/** A Kafka record as a draft. `storage/batch/message-batch.ts` makes the same record of its message again. */
import { isUtf8 } from 'node:buffer';
import type { KafkaFields } from '../../../sdk/protocol/fields.js';
import { Draft, type DraftOptions, Format } from '../../../storage/api/message.js';

type SentHeader = [name: Buffer, value: Buffer | null];

/** An object does not keep names that are numbers in their order, and loses `__proto__`. */
const NEEDS_LIST = /^(\d*|__proto__)$/;
/** Stands for a header's name that is not UTF-8, so that the draft's check refuses it. */
const MALFORMED_NAME = '\ud800';

/** The value is that span of `bytes`, or null if `valueStart` is -1. */
export function draftOfRecord(
  topic: Buffer,
  bytes: Buffer,
  valueStart: number,
  valueEnd: number,
  key: Buffer | null,
  headers: SentHeader[] | undefined,
  timeMs: number,
): Draft {
  const kafka: KafkaFields = { timestamp: timeMs };
  const options: DraftOptions = { kafka };
  if (key) Object.assign(options, keyFields(key));
  if (headers?.length) {
    options.headers = plainHeaders(headers);
    if (!options.headers)
      kafka.headers = headers.map(([name, value]) => [nameOf(name), value?.toString('base64') ?? null]);
  }
  if (valueStart >= 0) return new Draft(topic, 0, topic.length, bytes, valueStart, valueEnd, Format.Bytes, options);
  kafka.nullValue = true;
  return new Draft(topic, 0, topic.length, bytes, 0, 0, Format.Bytes, options);
}

export function keyFields(key: Buffer): { key: string } | { keyBase64: string } {
  return key.length > 0 && isUtf8(key) ? { key: key.toString() } : { keyBase64: key.toString('base64') };
}

function nameOf(name: Buffer): string {
  return isUtf8(name) ? name.toString() : MALFORMED_NAME;
}

/** Undefined if an object of strings would change them. */
function plainHeaders(sent: SentHeader[]): Record<string, string> | undefined {
  const headers: Record<string, string> = {};
  for (const [nameBytes, value] of sent) {
    const name = nameOf(nameBytes);
    if (!value || !isUtf8(value) || NEEDS_LIST.test(name) || Object.hasOwn(headers, name)) return undefined;
    headers[name] = value.toString();
  }
  return headers;
}
