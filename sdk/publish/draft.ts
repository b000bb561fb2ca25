/** Checks and encodes one publish. A publish that passes cannot make its frame invalid for the others in it. */
import { checkOptionNames, invalid, kindOf } from '../connection/options.js';
import type { Abortable } from '../connection/waiting.js';
import type { Writer } from '../protocol/bytes.js';
import { quote, TopicmuxError } from '../protocol/errors.js';
import { type KafkaFields, PayloadFormat, TEXT_FIELDS, writeFields } from '../protocol/fields.js';
import type { SocketLimits } from '../protocol/frames.js';

export interface MessageOptions {
  key?: string;
  /** In place of `key`, for a key that is binary or empty. */
  keyBase64?: string;
  /** For an import: what a message from a Kafka client has. */
  kafka?: KafkaFields;
  /** A repeat of this id within the gateway's window stores nothing. The client's own retries need none. */
  id?: string;
  /** `false` stores the message even if its `id` is a repeat. An export sets it where two messages share an id. */
  dedupe?: boolean;
  headers?: Record<string, string>;
  /** In place of the type that the payload implies. */
  contentType?: string;
  /** Keys only: a token always publishes as its subject. */
  publisher?: string;
  /** Store only at this offset. */
  expectedOffset?: number;
  /** Store only if the topic is still in this generation, and has not been deleted and created again. */
  generation?: string;
  /** Seals the topic. */
  final?: boolean;
  /** Deletes the message at this offset in the same commit. With an empty payload it is a retraction. */
  replaces?: number;
  /** Keys only: the message's own time, for an import. Milliseconds since 1970, RFC 3339 text or a `Date`. */
  timestamp?: number | string | Date;
  /** Holds the message back until this time. */
  deliverAt?: number | string | Date;
  /** Holds the message back for this long: a duration such as `30s`, or milliseconds. */
  delay?: number | string;
}

/** Aborting stops the wait, not the publish: the message may still be stored. */
export interface PublishOptions extends MessageOptions, Abortable {}

/** The options of a publish that is held back. */
export type ScheduleOptions = PublishOptions & ({ deliverAt: number | string | Date } | { delay: number | string });

const OFFSETS = ['expectedOffset', 'replaces'] as const;
const TIMES = ['timestamp', 'deliverAt', 'delay'] as const;
const TEXTS = [...TEXT_FIELDS, 'keyBase64'] as const;
const OPTIONS = [...TEXTS, ...OFFSETS, ...TIMES, 'headers', 'kafka', 'final', 'dedupe', 'signal'];
const LONE_SURROGATE = /\p{Cs}/u;

/** The method is several times faster on long text, but older browsers lack it. */
function isWellFormed(text: string & { isWellFormed?(): boolean }): boolean {
  return text.isWellFormed?.() ?? !LONE_SURROGATE.test(text);
}

function checkText(what: string, value: unknown): void {
  if (typeof value !== 'string') throw invalid(`${what} must be a string.`);
  // UTF-8 cannot encode a lone surrogate, and replacing it would make different keys equal.
  if (!isWellFormed(value)) throw invalid(`${what} holds half of a surrogate pair. Send well-formed text.`);
}

function checkMessageOptions(options: PublishOptions): void {
  checkOptionNames(options, OPTIONS);
  for (const name of TEXTS) if (options[name] !== undefined) checkText(name, options[name]);
  const { headers, kafka, final, dedupe, signal } = options;
  signal?.throwIfAborted();
  for (const name of OFFSETS) {
    const offset = options[name];
    if (offset !== undefined && !(Number.isSafeInteger(offset) && offset >= 0)) {
      throw invalid(`${name} must be a whole number, 0 or more.`);
    }
  }
  for (const name of TIMES) {
    const time = options[name];
    if (time !== undefined && typeof time !== 'number' && !(time instanceof Date)) checkText(name, time);
  }
  if (final !== undefined && typeof final !== 'boolean') throw invalid('final must be true or false.');
  if (dedupe !== undefined && typeof dedupe !== 'boolean') throw invalid('dedupe must be true or false.');
  if (kafka !== undefined) jsonOf(kafka);
  if (headers === undefined) return;
  if (typeof headers !== 'object' || headers === null || Symbol.iterator in headers) {
    throw invalid('headers must be a plain object of strings.');
  }
  for (const name of Object.keys(headers)) {
    checkText("A header's name", name);
    const value = headers[name];
    if (typeof value !== 'string' || !isWellFormed(value)) checkText(`The header ${quote(name)}`, value);
  }
}

export function jsonOf(data: unknown): string {
  let json: string | undefined;
  try {
    json = JSON.stringify(data);
  } catch (cause) {
    const remedy = "For exact large integers, pass the JSON as a string with contentType 'application/json'.";
    throw new TopicmuxError('invalid_request', `The payload has no JSON form (${cause}). ${remedy}`, { cause });
  }
  if (json === undefined) throw invalid('The payload is missing. Pass bytes, a string or a JSON value.');
  // JSON writes a Map, a Promise or an Error as `{}`, and NaN or an invalid Date as `null`.
  if ((json === '{}' && kindOf(data) !== 'Object') || (json === 'null' && data !== null)) {
    throw invalid(`This ${kindOf(data)} would be stored as ${json}. Pass bytes, a string or a JSON value.`);
  }
  return json;
}

function bytesOf(data: unknown): Uint8Array | undefined {
  if (data instanceof Uint8Array) return data;
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return data instanceof ArrayBuffer ? new Uint8Array(data) : undefined;
}

export interface Payload {
  format: number;
  content: Uint8Array | string;
}

/** Runs all of the caller's code that a payload holds (`toJSON`, getters), so that none runs while a frame is open. */
export function payloadOf(data: unknown, options: PublishOptions | undefined, limits: SocketLimits): Payload {
  if (options !== undefined) checkMessageOptions(options);
  const isText = typeof data === 'string';
  if (isText) checkText('The payload', data);
  const bytes = isText ? undefined : bytesOf(data);
  const content = isText ? data : (bytes ?? jsonOf(data));
  // A text has at least as many bytes as characters, so this refuses no valid payload. The gateway counts exactly.
  if (content.length > limits.payloadBytes) {
    const message = `The payload is over the gateway's limit of ${limits.payloadBytes} bytes. Split it up.`;
    throw new TopicmuxError('too_large', message);
  }
  return { format: isText ? PayloadFormat.Text : bytes ? PayloadFormat.Bytes : PayloadFormat.Json, content };
}

export function writeDraft(writer: Writer, topic: string, payload: Payload, options?: MessageOptions): void {
  writer.text(topic).byte(payload.format);
  writeFields(writer, options);
  if (typeof payload.content === 'string') writer.text(payload.content);
  else writer.bytes(payload.content);
}
