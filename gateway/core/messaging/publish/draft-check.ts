/**
 * What makes a draft well formed. Each check throws, or leaves the draft as it will be stored. A draft with an ASCII
 * name and no options is checked on its bytes, and nothing is allocated.
 */
import { isUtf8 } from 'node:buffer';
import { quote, TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { isReservedHeader, MAX_TOPIC_BYTES, normalizeTopic } from '../../../../sdk/protocol/names.js';
import { unlistedHeaders } from '../../../../storage/api/kafka-fields.js';
import { type Draft, type DraftOptions, FORMAT_CONTENT_TYPES, Format } from '../../../../storage/api/message.js';
import { Byte, checkJson, hasByteOrderMark, hasText, MARK_BYTES } from '../../../codec/json-scan.js';
import type { Limits } from '../../api/config.js';
import { invalidRequest, malformed, tooLarge } from '../../api/errors.js';
import { formatOf } from './content-type.js';
import { checkKafkaFields, checkShownHeaders, parseKeyBase64 } from './kafka-check.js';

const DOLLAR = 0x24;
const LONE_SURROGATE = /\p{Cs}/u;
const MAX_GENERATION_BYTES = 64;

/** 1 for each ASCII byte that `normalizeTopic` allows inside a segment. */
const SEGMENT_BYTES = Uint8Array.from({ length: 256 }, (_, byte) => {
  try {
    return Number(byte < 0x80 && normalizeTopic(String.fromCharCode(byte)) !== '');
  } catch {
    return 0;
  }
});

export function payloadTooLarge(limits: Limits): TopicmuxError {
  return tooLarge('The payload', limits.payloadBytes, '--max-payload-size');
}

export function checkBatchCount(messages: number, limits: Limits): void {
  if (messages <= limits.batchMessages) return;
  const message = `A batch holds at most ${limits.batchMessages} messages. Split it, or raise --max-batch-messages.`;
  throw new TopicmuxError('too_large', message);
}

/** Leaves the name in NFC. */
export function checkTopic(draft: Draft): void {
  if (!isPlainName(draft.topicBytes, draft.topicStart, draft.topicEnd)) {
    if (!isUtf8(draft.topicBytes.subarray(draft.topicStart, draft.topicEnd))) {
      throw new TopicmuxError('invalid_topic', 'The topic name is not UTF-8. Send it as UTF-8.');
    }
    draft.topicBytes = Buffer.from(normalizeTopic(draft.topic));
    draft.topicStart = 0;
    draft.topicEnd = draft.topicBytes.length;
  }
  if (draft.topicBytes[draft.topicStart] === DOLLAR) {
    const message = `${quote(draft.topic)} is reserved: only the gateway writes to names that begin with "$".`;
    throw new TopicmuxError('invalid_topic', message);
  }
}

function isPlainName(bytes: Buffer, start: number, end: number): boolean {
  if (end - start > MAX_TOPIC_BYTES) return false;
  let segmentStart = start;
  for (let at = start; at < end; at++) {
    if (SEGMENT_BYTES[bytes[at]] === 1) continue;
    if (bytes[at] !== Byte.Dot || at === segmentStart) return false;
    segmentStart = at + 1;
  }
  return segmentStart < end;
}

/** Checks the options and the payload. A content type decides the format, and is kept only if it says more. */
export function checkContent(draft: Draft, limits: Limits, scanned: Buffer | undefined): void {
  if (draft.payloadEnd - draft.payloadStart > limits.payloadBytes) throw payloadTooLarge(limits);
  const { options } = draft;
  if (options !== undefined) {
    if (options.kafka !== undefined) checkKafkaFields(options.kafka, draft.payloadStart === draft.payloadEnd);
    checkOptions(options, limits);
    if (options.contentType !== undefined) {
      draft.format = formatOf(options.contentType);
      if (options.contentType === FORMAT_CONTENT_TYPES[draft.format]) options.contentType = undefined;
    }
    if (options.replaces !== undefined && isEmpty(draft)) {
      // However a retraction was sent, readers get it in one form: as empty text.
      draft.payloadEnd = draft.payloadStart;
      draft.format = Format.Text;
      options.contentType = undefined;
    }
  }
  if (draft.format === Format.Json && draft.payloadBytes !== scanned) {
    const canBeMarked = draft.payloadEnd - draft.payloadStart >= MARK_BYTES;
    if (canBeMarked && hasByteOrderMark(draft.payloadBytes, draft.payloadStart)) draft.payloadStart += MARK_BYTES;
    checkJson(draft.payloadBytes, draft.payloadStart, draft.payloadEnd, limits.jsonDepth);
  }
}

/** A batch's `"data": ""` counts, because a reader of JSON could not tell it from no payload. */
function isEmpty({ payloadBytes: bytes, payloadStart: start, payloadEnd: end, format }: Draft): boolean {
  return start === end || (format === Format.Json && end - start === 2 && hasText(bytes, start, end, '""'));
}

function checkOptions(options: DraftOptions, limits: Limits): void {
  if (options.keyBase64 !== undefined) checkBinaryKey(options, limits);
  checkText('key', options.key, limits.keyBytes);
  checkText('id', options.id, limits.keyBytes);
  checkText('publisher', options.publisher, limits.keyBytes);
  const { generation, contentType, final, dedupe, headers } = options;
  if (generation !== undefined && !(isText(generation) && generation && generation.length <= MAX_GENERATION_BYTES)) {
    throw malformed('generation', 'a string that an earlier answer gave');
  }
  if (contentType !== undefined && typeof contentType !== 'string') throw malformed('contentType', 'a string');
  if (final !== undefined && typeof final !== 'boolean') throw malformed('final', 'true or false');
  if (dedupe !== undefined && typeof dedupe !== 'boolean') throw malformed('dedupe', 'true or false');
  checkOffset('expectedOffset', options.expectedOffset);
  checkOffset('replaces', options.replaces);
  if (options.original !== undefined) throw malformed('original', 'left to the gateway');
  if (options.origins !== undefined) throw malformed('origins', 'left to the gateway');
  if (headers !== undefined || options.kafka?.headers) checkHeaders(options, limits);
}

function checkBinaryKey(options: DraftOptions, limits: Limits): void {
  if (options.key !== undefined) throw invalidRequest('It has both "key" and "keyBase64". Give one.');
  Object.assign(options, parseKeyBase64(options.keyBase64));
  if (base64Bytes(options.keyBase64) > limits.keyBytes) throw tooLarge('The key', limits.keyBytes, '--max-key-size');
}

function checkOffset(name: string, value: number | undefined): void {
  if (value !== undefined && !(Number.isSafeInteger(value) && value >= 0)) {
    throw malformed(name, 'a whole number, 0 or more');
  }
}

function checkText(name: string, value: unknown, maxBytes: number): void {
  if (value === undefined) return;
  if (!isText(value) || value === '') throw malformed(name, 'a non-empty string of well-formed Unicode');
  if (value.length * 3 > maxBytes && Buffer.byteLength(value) > maxBytes) {
    throw tooLarge(`The ${name}`, maxBytes, '--max-key-size');
  }
}

function checkHeaders(options: DraftOptions, limits: Limits): void {
  const { headers = {}, kafka } = options;
  if (typeof headers !== 'object' || headers === null || Array.isArray(headers)) {
    throw malformed('headers', 'an object whose values are strings');
  }
  const entries = Object.entries(unlistedHeaders(options) ?? headers);
  const listed = kafka?.headers ?? [];
  if (entries.length + listed.length > limits.headers) {
    const message = `The message has more than ${limits.headers} headers. Send fewer, or raise --max-headers.`;
    throw new TopicmuxError('too_large', message);
  }
  let bytes = 0;
  for (const [name, value] of entries) {
    if (name === '' || !isText(name)) throw malformed('headers', 'named by non-empty, well-formed Unicode');
    if (!isText(value)) {
      throw invalidRequest(`The header ${quote(name)} must be a string of well-formed Unicode.`);
    }
    refuseReserved(name);
    bytes += Buffer.byteLength(name) + Buffer.byteLength(value);
  }
  for (const [name, value] of listed) {
    if (!isText(name)) throw malformed('headers', 'named in well-formed Unicode');
    refuseReserved(name);
    bytes += Buffer.byteLength(name) + base64Bytes(value);
  }
  if (bytes > limits.headerBytes) throw tooLarge('The size of the headers', limits.headerBytes, '--max-headers-size');
  if (listed.length > 0 && options.headers) checkShownHeaders(options, listed);
}

function refuseReserved(header: string): void {
  if (!isReservedHeader(header)) return;
  throw invalidRequest(`The header ${quote(header)} is reserved. Choose a name that does not begin with "topicmux-".`);
}

/** The size of what a client has added to a payload. */
export function fieldBytes(options: DraftOptions): number {
  const { key, keyBase64, id, publisher, kafka } = options;
  const headers = unlistedHeaders(options);
  let bytes = textBytes(key) + base64Bytes(keyBase64) + textBytes(id) + textBytes(publisher);
  for (const name in headers) bytes += textBytes(name) + textBytes(headers[name]);
  if (kafka?.headers) for (const [name, value] of kafka.headers) bytes += textBytes(name) + base64Bytes(value);
  return bytes;
}

function textBytes(text: string | undefined): number {
  return text === undefined ? 0 : Buffer.byteLength(text);
}

function base64Bytes(base64: string | null | undefined): number {
  return base64 ? Buffer.byteLength(base64, 'base64') : 0;
}

export function isText(value: unknown): value is string {
  return typeof value === 'string' && !LONE_SURROGATE.test(value);
}
