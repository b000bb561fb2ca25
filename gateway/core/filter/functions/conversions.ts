/** Conversions between numbers, strings, bytes and truth values. JavaScript's own take too much: `Number('')` is 0. */
import { isUtf8 } from 'node:buffer';
import { ANY, ANY_TYPE, BOOL, BYTES, DOUBLE, INT, NUMBER, STRING, TYPE, UINT } from '../types.js';
import { fail, int, kindOf, type Numeric, Tagged, uint, untagged, type Value } from '../values.js';
import { type Overload, overload } from './overload.js';

const INTEGER = /^[+-]?0*\d{1,20}$/;
const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const INFINITY = /^[+-]?inf(inity)?$/i;
/** The longest text that is read as a number. It holds every digit of any double. */
const MAX_NUMBER_CHARACTERS = 1100;

function parseInteger(text: string): bigint {
  return text.length <= MAX_NUMBER_CHARACTERS && INTEGER.test(text) ? BigInt(text) : fail('the text is not an integer');
}

function parseDouble(text: string): number {
  if (INFINITY.test(text)) return text[0] === '-' ? -Infinity : Infinity;
  if (/^nan$/i.test(text)) return Number.NaN;
  const value = text.length <= MAX_NUMBER_CHARACTERS && DECIMAL.test(text) ? Number(text) : Number.NaN;
  return Number.isFinite(value) ? value : fail('the text is not a number that a double can hold');
}

function parseBool(text: string): boolean {
  if (['true', 'True', 'TRUE', 't', 'T', '1'].includes(text)) return true;
  if (['false', 'False', 'FALSE', 'f', 'F', '0'].includes(text)) return false;
  return fail('the text is neither true nor false');
}

function truncate(value: number, inRange: boolean): bigint {
  return inRange ? BigInt(Math.trunc(value)) : fail('the double is out of range for the integer');
}

function formatDouble(value: number): string {
  if (Math.abs(value) === Infinity) return value > 0 ? '+Inf' : '-Inf';
  return Object.is(value, -0) ? '-0' : String(value);
}

function decode(bytes: Uint8Array): string {
  return isUtf8(bytes) ? Buffer.from(bytes).toString() : fail('the bytes are not UTF-8');
}

export const same = (value: Value): Value => value;

export const CONVERSIONS: Overload[] = [
  overload('int', [INT], INT, int),
  overload('int', [UINT], INT, ({ value }: Tagged) => int(value)),
  overload('int', [DOUBLE], INT, (value: number) => truncate(value, Math.abs(value) < 2 ** 63)),
  overload('int', [STRING], INT, (text: string) => int(parseInteger(text))),
  overload('uint', [UINT], UINT, same),
  overload('uint', [INT], UINT, uint),
  overload('uint', [DOUBLE], UINT, (value: number) => uint(truncate(value, value >= 0 && value < 2 ** 64))),
  overload('uint', [STRING], UINT, (text: string) => uint(parseInteger(text))),
  overload('double', [NUMBER], DOUBLE, (value: Numeric) => Number(untagged(value))),
  overload('double', [STRING], DOUBLE, parseDouble),
  overload('string', [STRING | BOOL | INT], STRING, String),
  overload('string', [UINT], STRING, ({ value }: Tagged) => String(value)),
  overload('string', [DOUBLE], STRING, formatDouble),
  overload('string', [BYTES], STRING, decode),
  overload('bytes', [BYTES], BYTES, same),
  overload('bytes', [STRING], BYTES, (text: string) => Buffer.from(text)),
  overload('bool', [BOOL], BOOL, same),
  overload('bool', [STRING], BOOL, parseBool),
  overload('type', [ANY], TYPE, (value: Value) => new Tagged(TYPE, BigInt(kindOf(value)))),
  overload('dyn', [ANY], () => ANY_TYPE, same),
];
