/**
 * Cuts an import into its messages, as the text arrives. It may be NDJSON, indented objects one after another, a
 * JSON list, or `{"messages": [...]}`. A message on one line keeps its bytes, and one on several loses its layout.
 */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { normalizeTopic } from '../../../sdk/protocol/names.js';
import { Byte, checkJson, excerpt, hasByteOrderMark, MARK_BYTES, wholeEnd } from '../../codec/json-scan.js';
import { type Entry, MAX_MESSAGE_BYTES } from './batches.js';
import { ANY_DEPTH, memberOf, withoutLayout } from './json-spans.js';

const WRAPPER = /^\{\s*"messages"\s*:\s*$/;
const BEFORE_A_VALUE: number[] = [Byte.Colon, Byte.Comma, Byte.OpenList];
const EXAMPLE =
  'Each must be a JSON object such as {"topic": "a", "data": 1}; for bare payloads use "topicmux publish --lines".';

export class RecordSplitter {
  #line = 1;
  #afterReturn = false;
  /** The closing brackets that the list around the records, and its wrapper, still lack. */
  readonly #missingBrackets: number[] = [];
  /** These describe the unfinished record: its first line, its pieces from earlier chunks, and the scanner's state. */
  #firstLine = 1;
  #pieces: Buffer[] = [];
  #heldBytes = 0;
  #depth = 0;
  #inString = false;
  #escaped = false;
  #lastByte = 0;
  /** The start of a character whose rest is in the next chunk. */
  #cut: Buffer = Buffer.alloc(0);

  /** Yields the records that this chunk completes, and throws, with `line`, at the first that cannot be read. */
  *push(arrived: Buffer): Generator<Entry> {
    const joined = this.#cut.length > 0 ? Buffer.concat([this.#cut, arrived]) : arrived;
    const chunk = joined.subarray(0, wholeEnd(joined, 0, joined.length));
    this.#cut = joined.subarray(chunk.length);
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.#inString) {
        if (byte < Byte.Space) this.#refuseOpen(chunk.subarray(start, at + 1));
        this.#inString = this.#escaped || byte !== Byte.Quote;
        this.#escaped = !this.#escaped && byte === Byte.Backslash;
        continue;
      }
      if (byte === Byte.Return || (byte === Byte.LineFeed && !this.#afterReturn)) this.#line++;
      this.#afterReturn = byte === Byte.Return;
      if (byte === Byte.Space || byte === Byte.Tab || byte === Byte.Return || byte === Byte.LineFeed) continue;

      if (this.#depth === 0) {
        start = at;
        // Joining files leaves their byte order marks between records.
        if (hasByteOrderMark(chunk, at)) at += MARK_BYTES - 1;
        else this.#between(chunk, at);
      } else if (byte === Byte.Quote) this.#inString = true;
      else if (byte === Byte.OpenObject || byte === Byte.OpenList) this.#open(byte, chunk.subarray(start, at));
      else if ((byte === Byte.CloseObject || byte === Byte.CloseList) && --this.#depth === 0) {
        const json = checked(this.#take(chunk.subarray(start, at + 1)), this.#firstLine);
        yield { json: this.#line > this.#firstLine ? withoutLayout(json) : json, line: this.#firstLine };
      }
      this.#lastByte = byte;
    }
    if (this.#depth === 0) return;
    this.#pieces.push(chunk.subarray(start));
    this.#heldBytes += chunk.length - start;
    if (this.#heldBytes > MAX_MESSAGE_BYTES) throw unreadable(this.#firstLine, 'The message is larger than 256 MiB.');
  }

  end(): void {
    if (this.#depth > 0) this.#refuseOpen(this.#cut);
    if (this.#cut.length > 0) throw unreadable(this.#line, 'The text ends inside a character, so it may be cut short.');
    if (this.#missingBrackets.length > 0)
      throw unreadable(this.#line, 'The list is not closed, so the text may be cut short.');
  }

  #between(chunk: Buffer, at: number): void {
    const byte = chunk[at];
    if (byte === Byte.OpenObject) {
      this.#depth = 1;
      this.#firstLine = this.#line;
    } else if (byte === Byte.OpenList && this.#missingBrackets.length === 0) this.#missingBrackets.push(Byte.CloseList);
    else if (byte === this.#missingBrackets.at(-1)) this.#missingBrackets.pop();
    else if (byte !== Byte.Comma) {
      const [found] = excerpt(chunk, at, chunk.length, 40).split(/[\r\n]/);
      throw unreadable(this.#line, `${quote(found)} is not a message. ${EXAMPLE}`);
    }
  }

  #open(byte: number, before: Buffer): void {
    // No value can begin here, so the record was cut short and this is the next one.
    if (!BEFORE_A_VALUE.includes(this.#lastByte)) this.#refuseOpen(before);
    const mayWrap = byte === Byte.OpenList && this.#depth === 1 && this.#missingBrackets.length === 0;
    if (mayWrap && this.#heldBytes + before.length < 256 && WRAPPER.test([...this.#pieces, before].join(''))) {
      this.#take(before);
      this.#missingBrackets.push(Byte.CloseObject, Byte.CloseList);
      this.#depth = 0;
    } else this.#depth++;
  }

  #take(last: Buffer): Buffer {
    const record = this.#pieces.length === 0 ? last : Buffer.concat([...this.#pieces, last]);
    this.#pieces = [];
    this.#heldBytes = 0;
    return record;
  }

  /** An unfinished record is never valid JSON, so this always throws, with the JSON checker's precise message. */
  #refuseOpen(last: Buffer): void {
    checked(this.#take(last), this.#firstLine);
  }
}

function unreadable(line: number, problem: string): TopicmuxError {
  return new TopicmuxError('invalid_request', problem, { line });
}

function checked(json: Buffer, line: number): Buffer {
  try {
    checkJson(json, 0, json.length, ANY_DEPTH);
    const topic = memberOf(json, 'topic');
    if (!topic) throw unreadable(line, `The message has no "topic". ${EXAMPLE}`);
    normalizeTopic(JSON.parse(topic.toString()));
    return json;
  } catch (error) {
    throw error instanceof TopicmuxError ? new TopicmuxError(error.code, error.message, { line }) : error;
  }
}
