/** The numbers, strings and lengths of Kafka's protocol. A reader checks each length before it spends memory on it. */
import { isUtf8 } from 'node:buffer';
import { MAX_VARINT_BYTES, MAX_VARINT32_BYTES, putVarint, readVarint } from '../../../../sdk/protocol/varint.js';
import { invalidRequest } from '../../../core/api/errors.js';

const TWO_32 = 2 ** 32;
const INITIAL_BYTES = 256;
/** Longer bytes go to the socket as they are. */
const MAX_COPIED_BYTES = 4096;
/** A list's item can take one byte to send and a hundred to hold, so a request's size alone is no bound. */
export const MAX_ITEMS = 250_000;

export function malformedRequest(reason: string): Error {
  return invalidRequest(`The Kafka request is malformed: ${reason}.`);
}

export class WireReader {
  position = 0;
  readonly #bytes: Buffer;
  #itemsLeft: number;

  constructor(bytes: Buffer, maxItems = MAX_ITEMS) {
    this.#bytes = bytes;
    this.#itemsLeft = maxItems;
  }

  int8(): number {
    return this.#bytes.readInt8(this.#pass(1));
  }

  int16(): number {
    return this.#bytes.readInt16BE(this.#pass(2));
  }

  int32(): number {
    return this.#bytes.readInt32BE(this.#pass(4));
  }

  /** Exact up to 2^53. */
  int64(): number {
    return this.int32() * TWO_32 + (this.int32() >>> 0);
  }

  varint(): number {
    const from = { position: this.position };
    const value = readVarint(this.#bytes, from, MAX_VARINT32_BYTES);
    if (value === undefined) throw malformedRequest('a length is cut short, or has more than 32 bits');
    this.position = from.position;
    return value;
  }

  /** The result shares the request's memory. */
  bytes(length: number): Buffer {
    return this.#bytes.subarray(this.#pass(length), this.position);
  }

  text(length: number): string {
    const start = this.#pass(length);
    const text = this.#bytes.toString('utf8', start, this.position);
    if (text.includes('\ufffd') && !isUtf8(this.#bytes.subarray(start, this.position))) {
      throw malformedRequest('a string is not UTF-8');
    }
    return text;
  }

  /** Call it before reading a list. */
  countItems(count: number): void {
    if (count < 0 || count > this.#bytes.length - this.position) throw malformedRequest('a list has a wrong length');
    this.#itemsLeft -= count;
    if (this.#itemsLeft < 0) throw malformedRequest(`its lists have more than ${MAX_ITEMS} items in all`);
  }

  /** Tagged fields are optional by definition, and none is needed here. */
  skipTags(): void {
    const count = this.varint();
    this.countItems(count);
    for (let tag = 0; tag < count; tag++) {
      this.varint();
      this.#pass(this.varint());
    }
  }

  #pass(length: number): number {
    const start = this.position;
    if (length < 0 || length > this.#bytes.length - start) throw malformedRequest('a field has a wrong length');
    this.position += length;
    return start;
  }
}

export type FrameParts = Uint8Array[];

export function lengthOf(parts: FrameParts): number {
  return parts.reduce((sum, { length }) => sum + length, 0);
}

export class WireWriter {
  #bytes = Buffer.allocUnsafe(INITIAL_BYTES);
  /** The frame's length comes first. */
  #at = 4;
  /** What is not copied, each with the position that it belongs at. */
  readonly #inserts: [at: number, bytes: Uint8Array][] = [];

  int8(value: number): void {
    this.#reserve(1);
    this.#at = this.#bytes.writeInt8(value, this.#at);
  }

  int16(value: number): void {
    this.#reserve(2);
    this.#at = this.#bytes.writeInt16BE(value, this.#at);
  }

  int32(value: number): void {
    this.#reserve(4);
    this.#at = this.#bytes.writeInt32BE(value, this.#at);
  }

  int64(value: number): void {
    // The largest int64 was rounded up when it was read.
    const high = Math.floor(value / TWO_32);
    this.int32(Math.min(high, 2 ** 31 - 1));
    this.int32(high < 2 ** 31 ? value | 0 : -1);
  }

  varint(value: number): void {
    this.#reserve(MAX_VARINT_BYTES);
    this.#at = putVarint(this.#bytes, this.#at, value);
  }

  /** They must not change until the frame has been sent. */
  bytes(bytes: Uint8Array): void {
    if (bytes.length > MAX_COPIED_BYTES) this.#inserts.push([this.#at, bytes]);
    else if (bytes.length > 0) {
      this.#reserve(bytes.length);
      this.#bytes.set(bytes, this.#at);
      this.#at += bytes.length;
    }
  }

  /** `length` is the text's in UTF-8. */
  text(text: string, length: number): void {
    this.#reserve(length);
    this.#at += this.#bytes.write(text, this.#at);
  }

  /** All that was written, after its length. */
  parts(): FrameParts {
    const parts: FrameParts = [];
    let from = 0;
    for (const [at, bytes] of this.#inserts) {
      parts.push(this.#bytes.subarray(from, at), bytes);
      from = at;
    }
    parts.push(this.#bytes.subarray(from, this.#at));
    this.#bytes.writeInt32BE(lengthOf(parts) - 4);
    return parts;
  }

  frame(): Buffer {
    return Buffer.concat(this.parts());
  }

  #reserve(length: number): void {
    if (this.#at + length <= this.#bytes.length) return;
    const larger = Buffer.allocUnsafe(2 * (this.#at + length));
    this.#bytes.copy(larger, 0, 0, this.#at);
    this.#bytes = larger;
  }
}
