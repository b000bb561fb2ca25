/** CEL's values, and their equality and order. An `int` is a `bigint`, and a `double` is a `number`. */
import { spend, stepsToRead } from './meter.js';
import { BOOL, BYTES, DOUBLE, DURATION, INT, LIST, MAP, NULL, NUMBER, STRING, TIMESTAMP, UINT } from './types.js';

export type Value = null | boolean | bigint | number | string | Uint8Array | Tagged | Value[] | Map<Value, Value>;
export type Numeric = bigint | number | Tagged;

/**
 * A value that is an integer inside, but no `int`: a `uint`, a timestamp in nanoseconds since 1970, a duration in
 * nanoseconds, or a type as the bit of its kind.
 */
export class Tagged {
  constructor(
    readonly kind: number,
    readonly value: bigint,
  ) {}
}

/**
 * CEL's error value. It is an everyday result, as for a missing field, so it is no `Error` and takes no stack trace.
 */
export class EvaluationError {
  constructor(readonly message: string) {}
}

export function fail(message: string): never {
  throw new EvaluationError(message);
}

export const MIN_INT = -(2n ** 63n);
export const MAX_INT = 2n ** 63n - 1n;
const MAX_UINT = 2n ** 64n - 1n;
const MIN_TIMESTAMP_NS = BigInt(Date.parse('0001-01-01T00:00:00Z')) * 1_000_000n;
const END_TIMESTAMP_NS = BigInt(Date.parse('+010000-01-01T00:00:00Z')) * 1_000_000n;

export function int(value: bigint): bigint {
  return value >= MIN_INT && value <= MAX_INT ? value : fail('the number is out of range for an int');
}

export function uint(value: bigint): Tagged {
  return value >= 0n && value <= MAX_UINT ? new Tagged(UINT, value) : fail('the number is out of range for a uint');
}

export function timestamp(nanoseconds: bigint): Tagged {
  if (nanoseconds < MIN_TIMESTAMP_NS || nanoseconds >= END_TIMESTAMP_NS)
    fail('the time is outside the years 1 to 9999');
  return new Tagged(TIMESTAMP, nanoseconds);
}

export function duration(nanoseconds: bigint): Tagged {
  if (nanoseconds < MIN_INT || nanoseconds > MAX_INT) fail('the duration is longer than 292 years');
  return new Tagged(DURATION, nanoseconds);
}

export function kindOf(value: Value): number {
  if (typeof value === 'string') return STRING;
  if (typeof value === 'bigint') return INT;
  if (typeof value === 'number') return DOUBLE;
  if (typeof value === 'boolean') return BOOL;
  if (value === null) return NULL;
  if (value instanceof Map) return MAP;
  if (Array.isArray(value)) return LIST;
  return value instanceof Tagged ? value.kind : BYTES;
}

export function untagged(value: Numeric): bigint | number {
  return value instanceof Tagged ? value.value : value;
}

/** Below, at or above zero, or NaN if either is. An integer is rounded to a double to be compared with one. */
export function compareNumbers(left: Numeric, right: Numeric): number {
  let a = untagged(left);
  let b = untagged(right);
  if (typeof a !== typeof b) {
    a = Number(a);
    b = Number(b);
  }
  if (a === b) return 0;
  if (a < b) return -1;
  return a > b ? 1 : Number.NaN;
}

/** Orders by code point. JavaScript orders by UTF-16 unit, which puts an emoji before U+E000. */
export function compareStrings(a: string, b: string): number {
  let at = 0;
  while (at < a.length && at < b.length && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}

/** Numbers of different kinds can be equal. Other values of different kinds are unequal. */
export function equals(a: Value, b: Value): boolean {
  spend(stepsToRead(a));
  const kind = kindOf(a);
  if (kind & NUMBER) return (kindOf(b) & NUMBER) !== 0 && compareNumbers(a as Numeric, b as Numeric) === 0;
  if (typeof a !== 'object' || a === null) return a === b;
  if (a instanceof Tagged) return b instanceof Tagged && a.kind === b.kind && a.value === b.value;
  if (a instanceof Uint8Array) return b instanceof Uint8Array && Buffer.compare(a, b) === 0;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, at) => equals(item, b[at]));
  if (!(b instanceof Map) || a.size !== b.size) return false;
  for (const [key, value] of a) {
    spend(stepsToRead(key));
    const other = lookUp(b, key);
    if (other === undefined || !equals(value, other)) return false;
  }
  return true;
}

/** A number also finds an equal key of another kind. */
export function lookUp(map: Map<Value, Value>, key: Value): Value | undefined {
  const found = map.get(key);
  if (found !== undefined || !(kindOf(key) & NUMBER)) return found;
  for (const other of map.keys()) if (equals(key, other)) return map.get(other);
  return undefined;
}
