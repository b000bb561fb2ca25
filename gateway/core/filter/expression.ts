/** A compiled expression, and the calls, lists and maps that are built from other expressions. */

import type { Evaluation } from './evaluation.js';
import type { Argument, Overload } from './functions/overload.js';
import { spend, stepsToRead } from './meter.js';
import { LIST, MAP, MAP_KEY, membersOf, type Type, union } from './types.js';
import { EvaluationError, fail, kindOf, lookUp, type Value } from './values.js';

export interface Expression extends Argument {
  /** Throws an `EvaluationError`, or the meter's `EXHAUSTED`. */
  run(evaluation: Evaluation): Value;
}

const WRONG_TYPE = new EvaluationError('a value has the wrong type');
const NO_SUCH_FIELD = new EvaluationError('the map has no such key');

export function constant(value: Value, type: Type = { kinds: kindOf(value) }): Expression {
  return { type, constant: value, run: () => value };
}

/** Takes the overloads that can apply to arguments of these types, and chooses among them by the values. */
export function call(overloads: Overload[], args: Expression[]): Expression {
  const types = args.map(({ type }) => type);
  const type = union(
    overloads.map(({ result }) => (typeof result === 'number' ? { kinds: result } : result(...types))),
  );
  // No function takes more than three arguments. They are kept out of an array because this runs for every message.
  const [first, second, third] = args;
  const run = (evaluation: Evaluation): Value => {
    const a = first.run(evaluation);
    const b = second?.run(evaluation);
    const c = third?.run(evaluation);
    spend(stepsToRead(a) + stepsToRead(b));
    for (const { parameters, run } of overloads) {
      if (!(parameters[0] & kindOf(a))) continue;
      if ((second && !(parameters[1] & kindOf(b))) || (third && !(parameters[2] & kindOf(c)))) continue;
      return run(a as never, b as never, c as never);
    }
    throw WRONG_TYPE;
  };
  return { type, run };
}

export function field(map: Expression, name: string): Expression {
  const run = (evaluation: Evaluation): Value => {
    const value = asMap(map.run(evaluation)).get(name);
    if (value === undefined) throw NO_SUCH_FIELD;
    return value;
  };
  return { type: membersOf(map.type), run };
}

export function asMap(value: Value): Map<Value, Value> {
  if (value instanceof Map) return value;
  throw WRONG_TYPE;
}

export function asBool(value: Value): boolean {
  if (typeof value === 'boolean') return value;
  throw WRONG_TYPE;
}

export function list(elements: Expression[]): Expression {
  return {
    type: { kinds: LIST, members: union(elements.map(({ type }) => type)) },
    run: (evaluation) => elements.map((element) => element.run(evaluation)),
  };
}

export function map(entries: [key: Expression, value: Expression][]): Expression {
  const keys = union(entries.map(([key]) => key.type)).kinds & MAP_KEY;
  const run = (evaluation: Evaluation): Value => {
    const result = new Map<Value, Value>();
    for (const entry of entries) {
      const key = entry[0].run(evaluation);
      spend(stepsToRead(key));
      if (!(kindOf(key) & MAP_KEY)) throw WRONG_TYPE;
      if (lookUp(result, key) !== undefined) fail('the map has the same key twice');
      result.set(key, entry[1].run(evaluation));
    }
    return result;
  };
  return { type: { kinds: MAP, keys, members: union(entries.map(([, value]) => value.type)) }, run };
}
