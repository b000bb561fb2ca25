/**
 * The three things that frames are made of: bytes, unsigned LEB128 numbers below 2^53, and runs of bytes (or of
 * UTF-8) that follow their length. A `Reader` never reads past its frame, and fails only with `invalid_request`.
 */
import { TopicmuxError } from './errors.js';
import { MAX_VARINT_BYTES, putVarint, readVarint, varintBytes } from './varint.js';

const encoder = new TextEncoder();
// A leading U+FEFF is part of a key or a name, so the decoder must not strip it.
const strictDecoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/** Up to this many characters, a loop beats a call into the runtime's encoder. */
const SHORT_TEXT = 48;

export function malformed(reason: string): TopicmuxError {
  return new TopicmuxError('invalid_request', `The frame is malformed: ${reason}. See docs/protocol.md.`);
}

/** A buffer that grows. Setting `length` back discards what was written since. */
export class Writer {
  buffer: Uint8Array;
  length = 0;

  constructor(capacityBytes = 64) {
    this.buffer = new Uint8Array(capacityBytes);
  }

  byte(value: number): this {
    this.#reserve(1);
    this.buffer[this.length++] = value;
    return this;
  }

  number(value: number): this {
    this.#reserve(MAX_VARINT_BYTES);
    this.length = putVarint(this.buffer, this.length, value);
    return this;
  }

  /** Bytes with no length before them. */
  raw(bytes: Uint8Array): this {
    this.#reserve(bytes.length);
    this.buffer.set(bytes, this.length);
    this.length += bytes.length;
    return this;
  }

  bytes(bytes: Uint8Array): this {
    return this.number(bytes.length).raw(bytes);
  }

  text(text: string): this {
    this.#reserve(MAX_VARINT_BYTES + 3 * text.length);
    if (text.length <= SHORT_TEXT && this.#ascii(text)) return this;
    // Leave room for the length as if the text were ASCII, and move the text if that was too little.
    const start = this.length + varintBytes(text.length);
    const { written } = encoder.encodeInto(text, this.buffer.subarray(start));
    const rightStart = this.length + varintBytes(written);
    if (rightStart !== start) this.buffer.copyWithin(rightStart, start, start + written);
    this.number(written);
    this.length += written;
    return this;
  }

  /** What has been written. It shares the buffer. */
  view(): Uint8Array {
    return this.buffer.subarray(0, this.length);
  }

  #ascii(text: string): boolean {
    const { buffer } = this;
    let at = this.length;
    buffer[at++] = text.length;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (code > 127) return false;
      buffer[at++] = code;
    }
    this.length = at;
    return true;
  }

  #reserve(count: number): void {
    if (this.length + count <= this.buffer.length) return;
    const larger = new Uint8Array(Math.max(this.length + count + MAX_VARINT_BYTES, 2 * this.buffer.length));
    larger.set(this.view());
    this.buffer = larger;
  }
}

export class Reader {
  position = 0;

  constructor(readonly buffer: Uint8Array) {}

  byte(): number {
    if (this.position >= this.buffer.length) throw malformed('it ends too soon');
    return this.buffer[this.position++];
  }

  number(): number {
    const start = this.position;
    const value = readVarint(this.buffer, this);
    const length = this.position - start;
    if (value !== undefined && value <= Number.MAX_SAFE_INTEGER && length <= MAX_VARINT_BYTES) return value;
    throw malformed(length < MAX_VARINT_BYTES ? 'it ends too soon' : 'a number is not below 2^53');
  }

  /** Passes a run of bytes, and returns where it started. It ends at `position`. */
  skip(): number {
    const length = this.number();
    const start = this.position;
    if (length > this.buffer.length - start) throw malformed('a length runs past its end');
    this.position += length;
    return start;
  }

  bytes(): Uint8Array {
    return this.buffer.subarray(this.skip(), this.position);
  }

  text(): string {
    return decode(this.bytes());
  }

  /** The rest of the frame, as JSON. */
  json(): unknown {
    const text = decode(this.buffer.subarray(this.position));
    this.position = this.buffer.length;
    try {
      return JSON.parse(text);
    } catch {
      // The parser's own message quotes the text, which may hold a credential.
      throw malformed('its body is not JSON');
    }
  }

  end(): void {
    if (this.position < this.buffer.length) throw malformed('bytes follow its last field');
  }
}

function decode(bytes: Uint8Array): string {
  try {
    return strictDecoder.decode(bytes);
  } catch {
    throw malformed('some text is not UTF-8');
  }
}
