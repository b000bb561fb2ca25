/** Reads one message of a batch into a draft. A JSON `data` is never built: the draft points at its bytes. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { Draft, type DraftOptions, Format } from '../../../storage/api/message.js';
import { Byte, hasText, scanColon, scanName, scanValue, skipSpace, unexpected } from '../../codec/json-scan.js';
import type { Limits } from '../../core/api/config.js';
import { invalidRequest, malformed } from '../../core/api/errors.js';
import { formatOf } from '../../core/messaging/publish/content-type.js';
import { isText, payloadTooLarge } from '../../core/messaging/publish/draft-check.js';
import { unknownName } from '../../core/operations/schema-check.js';
import { BatchMessage } from './schemas.js';

const FIELDS = Object.keys(BatchMessage.properties);
const [TOPIC, DATA, DATA_BASE64] = ['topic', 'data', 'dataBase64'].map((name) => FIELDS.indexOf(name));
/** One character of a string can take this many bytes as an escape. */
const ESCAPE_BYTES = 6;
const EMPTY = Buffer.alloc(0);

export class MessageReader {
  /** The position after the last message read. */
  end = 0;
  readonly #body: Buffer;
  readonly #limits: Limits;
  /** The longest that a valid option can be. A longer one is refused without being parsed. */
  readonly #maxOptionBytes: number;

  constructor(body: Buffer, limits: Limits) {
    this.#body = body;
    this.#limits = limits;
    this.#maxOptionBytes = ESCAPE_BYTES * (limits.headerBytes + limits.keyBytes) + 64 * limits.headers + 4096;
  }

  read(start: number): Draft {
    const body = this.#body;
    const { length } = body;
    if (body[start] !== Byte.OpenObject)
      throw unexpected(body, start, length, 'a message such as {"topic":"a","data":1}');
    const draft = new Draft(EMPTY, 0, 0, body, 0, 0, Format.Json, undefined);
    let seen = 0;
    let payloadField = -1;
    let at = skipSpace(body, start + 1, length);
    for (let more = body[at] !== Byte.CloseObject; more; ) {
      const nameEnd = scanName(body, at, length);
      const field = this.#fieldAt(at, nameEnd);
      if (seen & (1 << field)) throw malformed(FIELDS[field], 'given only once');
      seen |= 1 << field;
      const from = skipSpace(body, scanColon(body, nameEnd, length), length);
      const to = scanValue(body, from, length, field === DATA ? this.#limits.jsonDepth : 8);

      if (field === TOPIC) this.#setTopic(draft, from, to);
      else if (field === DATA || (field === DATA_BASE64 && !hasText(body, from, to, 'null'))) {
        if (payloadField >= 0) throw invalidRequest('It has both "data" and "dataBase64". Give one.');
        payloadField = field;
        draft.payloadStart = from;
        draft.payloadEnd = to;
      } else this.#setOption(draft, FIELDS[field], from, to);

      at = skipSpace(body, to, length);
      more = body[at] === Byte.Comma;
      if (more) at = skipSpace(body, at + 1, length);
      else if (body[at] !== Byte.CloseObject) throw unexpected(body, at, length, '"," or "}"');
    }
    this.end = at + 1;
    if (!(seen & (1 << TOPIC))) throw invalidRequest('It has no "topic". Say where it goes.');
    if (payloadField < 0) {
      // Only a retraction needs no payload.
      if (draft.options?.replaces === undefined)
        throw invalidRequest('It has no payload. Give "data" or "dataBase64".');
    } else if (payloadField === DATA_BASE64 || draft.options?.contentType !== undefined) {
      this.#decode(draft, payloadField);
    }
    return draft;
  }

  #fieldAt(start: number, end: number): number {
    for (let field = 0; field < FIELDS.length; field++) {
      if (FIELDS[field].length === end - start - 2 && hasText(this.#body, start + 1, end, FIELDS[field])) return field;
    }
    const name = this.#parse(start, end) as string;
    if (FIELDS.includes(name)) return FIELDS.indexOf(name);
    throw unknownName('field', name, FIELDS);
  }

  #setTopic(draft: Draft, from: number, to: number): void {
    const body = this.#body;
    if (body[from] !== Byte.Quote) throw new TopicmuxError('invalid_topic', '"topic" must be a string.');
    let at = from;
    while (at < to && body[at] !== Byte.Backslash) at++;
    if (at === to) {
      draft.topicBytes = body;
      draft.topicStart = from + 1;
      draft.topicEnd = to - 1;
      return;
    }
    const topic = this.#parse(from, to) as string;
    if (!isText(topic)) throw new TopicmuxError('invalid_topic', `${quote(topic)} is not well-formed Unicode.`);
    draft.topicBytes = Buffer.from(topic);
    draft.topicEnd = draft.topicBytes.length;
  }

  /** The core checks the values. Null counts as absent, since many encoders write it for a field that is not set. */
  #setOption(draft: Draft, name: string, from: number, to: number): void {
    const value = this.#parse(from, to);
    if (value === null) return;
    draft.options ??= {};
    (draft.options as Record<keyof DraftOptions, unknown>)[name as keyof DraftOptions] = value;
  }

  #parse(from: number, to: number): unknown {
    if (to - from <= this.#maxOptionBytes) return JSON.parse(this.#body.toString('utf8', from, to));
    throw new TopicmuxError('too_large', 'One of its fields is far over its limit. Put long content in "data".');
  }

  /** Sets the draft's payload from the bytes of its `data` or `dataBase64` field. */
  #decode(draft: Draft, field: number): void {
    const contentType = draft.options?.contentType;
    if (contentType !== undefined && typeof contentType !== 'string') throw malformed('contentType', 'a string');
    draft.format = contentType === undefined ? Format.Bytes : formatOf(contentType);
    if (field === DATA && draft.format === Format.Json) return;

    const { payloadStart: from, payloadEnd: to } = draft;
    if (this.#body[from] !== Byte.Quote) {
      throw malformed(FIELDS[field], field === DATA ? 'a string, since "contentType" is not JSON' : 'a string');
    }
    if (to - from > ESCAPE_BYTES * (this.#limits.payloadBytes + 4)) throw payloadTooLarge(this.#limits);
    draft.payloadBytes = field === DATA ? this.#text(from, to) : this.#base64(from, to);
    draft.payloadStart = 0;
    draft.payloadEnd = draft.payloadBytes.length;
  }

  #text(from: number, to: number): Buffer {
    const text: string = JSON.parse(this.#body.toString('utf8', from, to));
    if (!isText(text)) throw malformed('data', 'well-formed Unicode');
    return Buffer.from(text);
  }

  #base64(from: number, to: number): Buffer {
    const text = this.#body.toString('latin1', from + 1, to - 1);
    const bytes = Buffer.from(text, 'base64');
    // Each character that is no digit shortens the result. So one of the full length came from nothing but digits.
    const padding = text.endsWith('==') ? 2 : Number(text.endsWith('='));
    if (text.length % 4 === 0 && bytes.length === (text.length / 4) * 3 - padding) return bytes;
    return fromBase64(JSON.parse(this.#body.toString('utf8', from, to)));
  }
}

/** Takes either alphabet, with or without padding and line breaks. `Buffer` alone would skip what it cannot read. */
function fromBase64(text: string): Buffer {
  const digits = text.replace(/[\r\n]+/g, '').replace(/==?$/, '');
  if (digits.length % 4 === 1 || /[^\w+/-]/.test(digits)) throw malformed('dataBase64', 'base64');
  return Buffer.from(digits, 'base64');
}
