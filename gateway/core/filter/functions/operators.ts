/** CEL's operators, except those that may leave an operand unevaluated. */
import { spend } from '../meter.js';
import {
  ANY,
  BOOL,
  BYTES,
  canBeEqual,
  DOUBLE,
  DURATION,
  describe,
  INT,
  itemsOf,
  LIST,
  MAP,
  MAP_KEY,
  membersOf,
  NUMBER,
  STRING,
  TIMESTAMP,
  type Type,
  UINT,
  union,
} from '../types.js';
import {
  compareNumbers,
  compareStrings,
  equals,
  fail,
  int,
  lookUp,
  type Numeric,
  type Tagged,
  uint,
  untagged,
  type Value,
} from '../values.js';
import { type Argument, type Overload, overload } from './overload.js';

const ORDERS: [kinds: number, compare: (a: never, b: never) => number][] = [
  [NUMBER, compareNumbers],
  [STRING, compareStrings],
  [TIMESTAMP, compareNumbers],
  [DURATION, compareNumbers],
  [BYTES, Buffer.compare],
  [BOOL, (a: boolean, b: boolean) => Number(a) - Number(b)],
];

function relation(name: string, holds: (order: number) => boolean): Overload[] {
  return ORDERS.map(([kinds, compare]) => overload(name, [kinds, kinds], BOOL, (a, b) => holds(compare(a, b))));
}

function integerArithmetic(
  name: string,
  apply: (a: bigint, b: bigint) => bigint,
  check?: Overload['check'],
): Overload[] {
  return [
    overload(name, [INT, INT], INT, (a: bigint, b: bigint) => int(apply(a, b)), check),
    overload(name, [UINT, UINT], UINT, (a: Tagged, b: Tagged) => uint(apply(a.value, b.value)), check),
  ];
}

/** Unlike in CEL, an int mixes with a double, because JSON writes a price as `2` one time and as `2.5` the next. */
function doubleArithmetic(name: string, apply: (a: number, b: number) => number): Overload[] {
  const run = (a: bigint | number, b: bigint | number): number => apply(Number(a), Number(b));
  return [overload(name, [DOUBLE, INT | DOUBLE], DOUBLE, run), overload(name, [INT, DOUBLE], DOUBLE, run)];
}

function divisor(value: bigint): bigint {
  return value === 0n ? fail('it divides by zero') : value;
}

function checkDivisor(_dividend: Argument, { constant }: Argument): void {
  if (constant !== undefined) divisor(untagged(constant as Numeric) as bigint);
}

function checkComparable(a: Type, b: Type): void {
  if (!canBeEqual(a, b)) fail(`the types ${describe(a)} and ${describe(b)} are never equal`);
}

const checkOperands = (a: Argument, b: Argument): void => checkComparable(a.type, b.type);
const checkItem = (item: Argument, among: Argument): void => checkComparable(item.type, itemsOf(among.type));
const checkKey = (map: Argument, key: Argument): void => checkItem(key, { type: { ...map.type, kinds: MAP } });

function listIndex(index: Numeric): number {
  const at = Number(untagged(index));
  return Number.isInteger(at) && at >= 0 ? at : fail('an index must be a whole number from 0');
}

function checkListIndex(_list: Argument, { constant }: Argument): void {
  if (constant !== undefined) listIndex(constant as Numeric);
}

function element(list: Value[], index: Numeric): Value {
  const at = listIndex(index);
  return at < list.length ? list[at] : fail('the index is past the end of the list');
}

function member(map: Map<Value, Value>, key: Value): Value {
  const value = lookUp(map, key);
  return value === undefined ? fail('the map has no such key') : value;
}

function joinLists(a: Value[], b: Value[]): Value[] {
  spend(a.length + b.length);
  return a.concat(b);
}

export const OPERATORS: Overload[] = [
  overload('==', [ANY, ANY], BOOL, equals, checkOperands),
  overload('!=', [ANY, ANY], BOOL, (a, b) => !equals(a, b), checkOperands),
  ...relation('<', (order) => order < 0),
  ...relation('<=', (order) => order <= 0),
  ...relation('>', (order) => order > 0),
  ...relation('>=', (order) => order >= 0),

  overload('!', [BOOL], BOOL, (a: boolean) => !a),
  overload('-', [INT], INT, (a: bigint) => int(-a)),
  overload('-', [DOUBLE], DOUBLE, (a: number) => -a),
  ...integerArithmetic('+', (a, b) => a + b),
  ...integerArithmetic('-', (a, b) => a - b),
  ...integerArithmetic('*', (a, b) => a * b),
  ...integerArithmetic('/', (a, b) => a / divisor(b), checkDivisor),
  ...integerArithmetic('%', (a, b) => a % divisor(b), checkDivisor),
  ...doubleArithmetic('+', (a, b) => a + b),
  ...doubleArithmetic('-', (a, b) => a - b),
  ...doubleArithmetic('*', (a, b) => a * b),
  ...doubleArithmetic('/', (a, b) => a / b),

  overload('+', [STRING, STRING], STRING, (a: string, b: string) => a + b),
  overload('+', [BYTES, BYTES], BYTES, (a: Uint8Array, b: Uint8Array) => Buffer.concat([a, b])),
  overload('+', [LIST, LIST], (a, b) => ({ kinds: LIST, members: union([a, b].map(membersOf)) }), joinLists),
  overload('in', [ANY, LIST], BOOL, (a, list: Value[]) => list.some((item) => equals(a, item)), checkItem),
  overload('in', [ANY, MAP], BOOL, (key, map) => lookUp(map, key) !== undefined, checkItem),
  overload('[]', [LIST, NUMBER], membersOf, element, checkListIndex),
  overload('[]', [MAP, MAP_KEY | DOUBLE], membersOf, member, checkKey),
  ...['size', '.size'].flatMap((name) => [
    overload(name, [LIST | BYTES], INT, (items: Value[] | Uint8Array) => BigInt(items.length)),
    overload(name, [MAP], INT, (map: Map<Value, Value>) => BigInt(map.size)),
  ]),
];
