/**
 * Validates JSON on its bytes and finds where a value ends, without building it. So a payload is stored exactly as it
 * was sent, numbers included, and can be spliced into an answer. It accepts what `JSON.parse` accepts, in UTF-8.
 */
import { isUtf8 } from 'node:buffer';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';

export const Byte = {
  Tab: 0x09,
  LineFeed: 0x0a,
  Return: 0x0d,
  Space: 0x20,
  Quote: 0x22,
  Plus: 0x2b,
  Comma: 0x2c,
  Minus: 0x2d,
  Dot: 0x2e,
  Zero: 0x30,
  Nine: 0x39,
  Colon: 0x3a,
  OpenList: 0x5b,
  Backslash: 0x5c,
  CloseList: 0x5d,
  OpenObject: 0x7b,
  CloseObject: 0x7d,
} as const;

const MAX_DEPTH = 1024;
/** The closing byte that each open container waits for. Scans never interleave, so they share it. */
const closers = new Uint8Array(MAX_DEPTH);
/** 1 for each byte that a string can hold with no further check. */
const PLAIN = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(byte >= Byte.Space && byte < 0x80 && byte !== Byte.Quote && byte !== Byte.Backslash),
);
const SHORT_ESCAPES = [...Buffer.from('"\\/bfnrt')];
const WORDS = ['true', 'false', 'null'];
export const MARK_BYTES = 3;

/** `end`, or the start of the UTF-8 character that a cut there would split. */
export function wholeEnd(bytes: Buffer, start: number, end: number): number {
  for (let at = end - 1; at >= start && at > end - 4 && bytes[at] >= 0x80; at--) {
    // A character's first byte begins with as many ones as the character has bytes.
    if (bytes[at] >= 0xc0) return at + Math.clz32(~bytes[at] << 24) > end ? at : end;
  }
  return end;
}

/** The text from `at`, cut between characters if there is more than `maxBytes` of it. */
export function excerpt(bytes: Buffer, at: number, end: number, maxBytes: number): string {
  return bytes.toString('utf8', at, end - at > maxBytes ? wholeEnd(bytes, at, at + maxBytes) : end);
}

export function hasByteOrderMark(bytes: Buffer, at: number): boolean {
  return bytes[at] === 0xef && bytes[at + 1] === 0xbb && bytes[at + 2] === 0xbf;
}

/** The error for finding something else at `at` than what the grammar expects. */
export function unexpected(bytes: Buffer, at: number, end: number, expected: string): TopicmuxError {
  const found = at >= end ? 'it ends' : `it has ${quote(excerpt(bytes, at, end, 16))}`;
  return new TopicmuxError('invalid_request', `The JSON is not valid: ${found} where ${expected} should be.`);
}

export function skipSpace(bytes: Buffer, start: number, end: number): number {
  let at = start;
  for (; at < end; at++) {
    const byte = bytes[at];
    if (byte > Byte.Space) break;
    if (byte !== Byte.Space && byte !== Byte.LineFeed && byte !== Byte.Return && byte !== Byte.Tab) break;
  }
  return at;
}

/** Checks that the range holds one value, and around it only white space. */
export function checkJson(bytes: Buffer, start: number, end: number, maxDepth: number): void {
  const at = skipSpace(bytes, scanValue(bytes, start, end, maxDepth), end);
  if (at < end) throw unexpected(bytes, at, end, 'the end');
}

/** Returns the position after the value at `start`. Throws `invalid_request`, or `too_large` for its nesting. */
export function scanValue(bytes: Buffer, start: number, end: number, maxDepth: number): number {
  let depth = 0;
  let at = start;
  for (;;) {
    at = skipSpace(bytes, at, end);
    const first = at < end ? bytes[at] : 0;
    if (first === Byte.OpenObject || first === Byte.OpenList) {
      if (depth === maxDepth || depth === MAX_DEPTH) {
        throw new TopicmuxError('too_large', `The JSON is nested more than ${depth} deep. Flatten it.`);
      }
      const closer = first === Byte.OpenObject ? Byte.CloseObject : Byte.CloseList;
      at = skipSpace(bytes, at + 1, end);
      if (at >= end || bytes[at] !== closer) {
        closers[depth++] = closer;
        if (closer === Byte.CloseObject) at = scanColon(bytes, scanName(bytes, at, end), end);
        continue;
      }
      at++;
    } else if (first === Byte.Quote) at = scanString(bytes, at, end);
    else if (first === Byte.Minus || isDigit(first)) at = scanNumber(bytes, at, end);
    else at = scanWord(bytes, at, end);

    for (; ; depth--, at++) {
      if (depth === 0) return at;
      at = skipSpace(bytes, at, end);
      if (at >= end || bytes[at] !== closers[depth - 1]) break;
    }
    const inObject = closers[depth - 1] === Byte.CloseObject;
    if (at >= end || bytes[at] !== Byte.Comma) throw unexpected(bytes, at, end, inObject ? '"," or "}"' : '"," or "]"');
    at = inObject ? scanColon(bytes, scanName(bytes, skipSpace(bytes, at + 1, end), end), end) : at + 1;
  }
}

/** Returns the position after the quoted name at `at`. */
export function scanName(bytes: Buffer, at: number, end: number): number {
  if (at >= end || bytes[at] !== Byte.Quote) throw unexpected(bytes, at, end, 'a name in double quotes');
  return scanString(bytes, at, end);
}

/** Returns the position after the colon that follows a name. */
export function scanColon(bytes: Buffer, start: number, end: number): number {
  const at = skipSpace(bytes, start, end);
  if (at >= end || bytes[at] !== Byte.Colon) throw unexpected(bytes, at, end, '":"');
  return at + 1;
}

function scanString(bytes: Buffer, start: number, end: number): number {
  let ascii = true;
  for (let at = start + 1; ; at++) {
    while (at + 4 <= end && PLAIN[bytes[at]] & PLAIN[bytes[at + 1]] & PLAIN[bytes[at + 2]] & PLAIN[bytes[at + 3]])
      at += 4;
    while (at < end && PLAIN[bytes[at]] === 1) at++;
    const byte = at < end ? bytes[at] : 0;
    if (byte === Byte.Quote) {
      if (ascii || isUtf8(bytes.subarray(start, at))) return at + 1;
      throw new TopicmuxError('invalid_request', 'The JSON holds text that is not UTF-8. Save it as UTF-8.');
    }
    if (byte === Byte.Backslash) at = scanEscape(bytes, at, end) - 1;
    else if (byte >= 0x80) ascii = false;
    else throw unexpected(bytes, at, end, 'a closing quote or an escape');
  }
}

function scanEscape(bytes: Buffer, at: number, end: number): number {
  if (at + 1 < end && SHORT_ESCAPES.includes(bytes[at + 1])) return at + 2;
  let valid = at + 6 <= end && bytes[at + 1] === 0x75;
  for (let digit = at + 2; valid && digit < at + 6; digit++) {
    const lower = bytes[digit] | 0x20;
    valid = isDigit(bytes[digit]) || (lower >= 0x61 && lower <= 0x66);
  }
  if (valid) return at + 6;
  throw unexpected(bytes, at, end, 'an escape such as \\n or \\u00e9');
}

function scanNumber(bytes: Buffer, start: number, end: number): number {
  let at = bytes[start] === Byte.Minus ? start + 1 : start;
  at = at < end && bytes[at] === Byte.Zero ? at + 1 : scanDigits(bytes, at, end);
  if (at < end && bytes[at] === Byte.Dot) at = scanDigits(bytes, at + 1, end);
  if (at >= end || (bytes[at] | 0x20) !== 0x65) return at;
  const signed = at + 1 < end && (bytes[at + 1] === Byte.Plus || bytes[at + 1] === Byte.Minus);
  return scanDigits(bytes, at + (signed ? 2 : 1), end);
}

function scanDigits(bytes: Buffer, start: number, end: number): number {
  let at = start;
  while (at < end && isDigit(bytes[at])) at++;
  if (at === start) throw unexpected(bytes, at, end, 'a digit');
  return at;
}

function scanWord(bytes: Buffer, at: number, end: number): number {
  for (const word of WORDS) if (hasText(bytes, at, end, word)) return at + word.length;
  throw unexpected(bytes, at, end, 'a value');
}

/** Whether the bytes from `at` begin with this ASCII text. */
export function hasText(bytes: Buffer, at: number, end: number, text: string): boolean {
  if (at + text.length > end) return false;
  for (let index = 0; index < text.length; index++) if (bytes[at + index] !== text.charCodeAt(index)) return false;
  return true;
}

function isDigit(byte: number): boolean {
  return byte >= Byte.Zero && byte <= Byte.Nine;
}
