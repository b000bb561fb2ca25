/**
 * The three things that frames are made of: bytes, unsigned LEB128 numbers below 2^53, and runs of bytes (or of
 * UTF-8) that follow their length. A `Reader` never reads past its frame, and fails only with `invalid_request`.
 */
import { TopicmuxError } from './errors.js';
import { MAX_VARINT_BYTES, putVarint, readVarint, varintBytes } from './varint.js';

const encoder = new TextEncoder();
// A leading U+FEFF is part of a key or a name, so the decoder must not strip it.
const strictDecoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/** Up to this many characters, a loop beats a call into the runtime's encoder or decoder. */
const SHORT_TEXT = 48;
/** V8 keeps an array this small on its heap. A view of it would cost a native allocation, and a copy does not. */
const ON_HEAP_BYTES = 64;
/** For each length of a short text, room for its characters. */
const CODES = Array.from({ length: SHORT_TEXT + 1 }, (_, length) => Array.from({ length }, () => 0));

export function malformed(reason: string): TopicmuxError {
  return new TopicmuxError('invalid_request', `The frame is malformed: ${reason}. See docs/protocol.md.`);
}

/** A buffer that grows. Setting `length` back discards what was written since. */
export class Writer {
  buffer: Uint8Array;
  length = 0;
  /** The last source of `part`, with its memory: asking a view for that is a call into the runtime. */
  #source: { bytes: Uint8Array; memory: ArrayBufferLike } | undefined;

  /** It starts with room for that many bytes, or with that buffer. */
  constructor(room: number | Uint8Array = ON_HEAP_BYTES) {
    this.buffer = typeof room === 'number' ? new Uint8Array(room) : room;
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

  /** The same for a part of `bytes`. */
  part(bytes: Uint8Array, start: number, end: number): this {
    if (end - start > SHORT_TEXT) {
      if (this.#source?.bytes !== bytes) this.#source = { bytes, memory: bytes.buffer };
      return this.bytes(new Uint8Array(this.#source.memory, bytes.byteOffset + start, end - start));
    }
    this.number(end - start).#reserve(end - start);
    const { buffer } = this;
    let at = this.length;
    for (let from = start; from < end; from++) buffer[at++] = bytes[from];
    this.length = at;
    return this;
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

  /** What has been written. It may share the buffer. */
  view(): Uint8Array {
    if (this.buffer.length <= ON_HEAP_BYTES) return this.buffer.slice(0, this.length);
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

  /** Asking a view for this is a call into the runtime, which `bytes` would make for every payload. */
  #memory: ArrayBufferLike | undefined;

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
    const start = this.skip();
    this.#memory ??= this.buffer.buffer;
    return new Uint8Array(this.#memory, this.buffer.byteOffset + start, this.position - start);
  }

  text(): string {
    const start = this.skip();
    return shortAscii(this.buffer, start, this.position) ?? decode(this.buffer.subarray(start, this.position));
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

function shortAscii(bytes: Uint8Array, start: number, end: number): string | undefined {
  if (end - start > SHORT_TEXT) return undefined;
  const codes = CODES[end - start];
  for (let at = start; at < end; at++) {
    if (bytes[at] > 127) return undefined;
    codes[at - start] = bytes[at];
  }
  return String.fromCharCode.apply(null, codes);
}

function decode(bytes: Uint8Array): string {
  try {
    return strictDecoder.decode(bytes);
  } catch {
    throw malformed('some text is not UTF-8');
  }
}
