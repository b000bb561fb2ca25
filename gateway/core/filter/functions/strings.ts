/** Functions of strings. CEL counts code points where JavaScript counts UTF-16 units, so every index is converted. */
import { spend, stepsToRead } from '../meter.js';
import { BOOL, INT, LIST, membersOf, STRING, type Type } from '../types.js';
import { fail, type Value } from '../values.js';
import { type Argument, type Overload, overload } from './overload.js';

const STRINGS: Type = { kinds: LIST, members: { kinds: STRING } };
const WHITE_SPACE = /\p{White_Space}/u;
const NOT_ASCII = /[\x80-\uffff]/;
const NOT_STRINGS = 'only strings can be joined';
const OUT_OF_RANGE = 'the index is outside the string';

function unitsAt(text: string, at: number): number {
  return (text.codePointAt(at) ?? 0) > 0xffff ? 2 : 1;
}

/** The number of code points before a position in UTF-16 units. It passes on -1, which means "not found". */
function indexAt(text: string, position: number): bigint {
  let count = 0;
  for (let at = 0; at < position; at += unitsAt(text, at)) count++;
  return position < 0 ? -1n : BigInt(count);
}

/** The position in UTF-16 units of a code point, or of the end of the text. */
function positionOf(text: string, index: bigint): number {
  let at = 0;
  let left = Number(index);
  for (; left > 0 && at < text.length; left--) at += unitsAt(text, at);
  return left === 0 ? at : fail(OUT_OF_RANGE);
}

function checkIndexes(...args: Argument[]): void {
  if (args.some(({ constant }) => typeof constant === 'bigint' && constant < 0n)) fail(OUT_OF_RANGE);
}

/** Pays for the worst case of a search, and returns the text. */
function searched(text: string, part: string): string {
  spend(stepsToRead(text) * stepsToRead(part));
  return text;
}

function indexOf(text: string, part: string, from = 0n): bigint {
  return indexAt(text, searched(text, part).indexOf(part, positionOf(text, from)));
}

function lastIndexOf(text: string, part: string, from?: bigint): bigint {
  const position = from === undefined ? text.length : positionOf(text, from);
  return indexAt(text, searched(text, part).lastIndexOf(part, position));
}

function checkOrder(start: Value | undefined, end: Value | undefined): void {
  if (typeof start === 'bigint' && typeof end === 'bigint' && end < start) {
    fail('the end of the substring is before its start');
  }
}

function checkRange(_text: Argument, start: Argument, end: Argument): void {
  checkIndexes(start, end);
  checkOrder(start.constant, end.constant);
}

function substring(text: string, start: bigint, end?: bigint): string {
  checkOrder(start, end);
  return text.slice(positionOf(text, start), end === undefined ? text.length : positionOf(text, end));
}

function charAt(text: string, index: bigint): string {
  const at = positionOf(text, index);
  return text.slice(at, at + unitsAt(text, at));
}

/** Makes at most `limit` pieces, unless that is negative. An empty separator splits between code points. */
function split(text: string, separator: string, limit = -1n): string[] {
  if (limit === 0n || (text === '' && separator === '')) return [];
  searched(text, separator);
  const pieces: string[] = [];
  let start = 0;
  for (let cutsLeft = Number(limit) - 1; cutsLeft !== 0; cutsLeft--) {
    const end = separator === '' ? start + unitsAt(text, start) : text.indexOf(separator, start);
    if (end < 0 || end >= text.length) break;
    spend(1);
    pieces.push(text.slice(start, end));
    start = end + separator.length;
  }
  pieces.push(text.slice(start));
  return pieces;
}

function join(pieces: Value[], separator = ''): string {
  for (const piece of pieces) {
    if (typeof piece !== 'string') fail(NOT_STRINGS);
    spend(stepsToRead(piece) + stepsToRead(separator));
  }
  return pieces.join(separator);
}

function checkPieces(list: Argument): void {
  if (!(membersOf(list.type).kinds & STRING)) fail(NOT_STRINGS);
}

function trim(text: string): string {
  let start = 0;
  let end = text.length;
  for (; start < end && WHITE_SPACE.test(text[start]); start++) spend(1);
  for (; end > start && WHITE_SPACE.test(text[end - 1]); end--) spend(1);
  return text.slice(start, end);
}

/** Changes only the ASCII letters. */
function changeCase(letters: RegExp, change: (text: string) => string): (text: string) => string {
  return (text) => {
    if (!NOT_ASCII.test(text)) return change(text);
    return text.replace(letters, (run) => {
      spend(6);
      return change(run);
    });
  };
}

const size = (text: string): bigint => indexAt(text, text.length);
const lowerAscii = changeCase(/[A-Z]+/g, (text) => text.toLowerCase());
const upperAscii = changeCase(/[a-z]+/g, (text) => text.toUpperCase());

export const STRING_FUNCTIONS: Overload[] = [
  overload('size', [STRING], INT, size),
  overload('.size', [STRING], INT, size),
  overload('.startsWith', [STRING, STRING], BOOL, (text: string, part: string) => text.startsWith(part)),
  overload('.endsWith', [STRING, STRING], BOOL, (text: string, part: string) => text.endsWith(part)),
  overload('.contains', [STRING, STRING], BOOL, (text: string, part: string) => searched(text, part).includes(part)),
  overload('.indexOf', [STRING, STRING], INT, indexOf),
  overload('.indexOf', [STRING, STRING, INT], INT, indexOf, checkIndexes),
  overload('.lastIndexOf', [STRING, STRING], INT, lastIndexOf),
  overload('.lastIndexOf', [STRING, STRING, INT], INT, lastIndexOf, checkIndexes),
  overload('.substring', [STRING, INT], STRING, substring, checkIndexes),
  overload('.substring', [STRING, INT, INT], STRING, substring, checkRange),
  overload('.charAt', [STRING, INT], STRING, charAt, checkIndexes),
  overload('.split', [STRING, STRING], () => STRINGS, split),
  overload('.split', [STRING, STRING, INT], () => STRINGS, split),
  overload('.join', [LIST], STRING, join, checkPieces),
  overload('.join', [LIST, STRING], STRING, join, checkPieces),
  overload('.trim', [STRING], STRING, trim),
  overload('.lowerAscii', [STRING], STRING, lowerAscii),
  overload('.upperAscii', [STRING], STRING, upperAscii),
];
