/** The expressions that decide which of their parts run: `&&`, `||`, `? :`, the loops and `cel.bind`. */

import type { Evaluation } from './evaluation.js';
import { asBool, asMap, type Expression } from './expression.js';
import { spend } from './meter.js';
import { BOOL, LIST, type Type, union } from './types.js';
import { EvaluationError, type Value } from './values.js';

const BOOL_TYPE: Type = { kinds: BOOL };
/** The steps charged for each iteration of a loop, on top of one for each node of its body. */
const ROUND_STEPS = 16;
/** The steps charged for an error that the evaluation recovers from. Throwing costs far more than one step. */
const ERROR_STEPS = 400;

/**
 * CEL's rule for `||` and `exists`, where true is decisive, and for `&&` and `all`, where false is: one decisive
 * operand gives the result, even if others fail, and in whatever order they come.
 */
function decide<Item>(
  decisive: boolean,
  items: Iterable<Item>,
  test: (item: Item, evaluation: Evaluation) => Value,
  evaluation: Evaluation,
): boolean {
  let failure: EvaluationError | undefined;
  for (const item of items) {
    try {
      if (asBool(test(item, evaluation)) === decisive) return decisive;
    } catch (error) {
      if (!(error instanceof EvaluationError)) throw error;
      spend(ERROR_STEPS);
      failure ??= error;
    }
  }
  if (failure) throw failure;
  return !decisive;
}

const runOperand = (operand: Expression, evaluation: Evaluation): Value => operand.run(evaluation);

export function logical(operator: '||' | '&&', operands: Expression[]): Expression {
  return { type: BOOL_TYPE, run: (evaluation) => decide(operator === '||', operands, runOperand, evaluation) };
}

export function conditional(condition: Expression, ifTrue: Expression, ifFalse: Expression): Expression {
  return {
    type: union([ifTrue.type, ifFalse.type]),
    run: (evaluation) => (asBool(condition.run(evaluation)) ? ifTrue : ifFalse).run(evaluation),
  };
}

export function bind(slot: number, value: Expression, body: Expression): Expression {
  const run = (evaluation: Evaluation): Value => {
    evaluation.locals[slot] = value.run(evaluation);
    return body.run(evaluation);
  };
  return { type: body.type, run };
}

export interface Loop {
  range: Expression;
  /** Where in `locals` the loop's variable is. */
  slot: number;
  bodyNodes: number;
  predicate: Expression;
}

function items({ range }: Loop, evaluation: Evaluation): Iterable<Value> {
  const value = range.run(evaluation);
  return Array.isArray(value) ? value : asMap(value).keys();
}

/** Pays for a round, sets the loop's variable and runs the predicate. */
function round({ slot, bodyNodes, predicate }: Loop, item: Value, evaluation: Evaluation): Value {
  spend(ROUND_STEPS + bodyNodes);
  evaluation.locals[slot] = item;
  return predicate.run(evaluation);
}

export function quantifier(name: 'all' | 'exists', loop: Loop): Expression {
  const test = (item: Value, evaluation: Evaluation): Value => round(loop, item, evaluation);
  return { type: BOOL_TYPE, run: (evaluation) => decide(name === 'exists', items(loop, evaluation), test, evaluation) };
}

/** The list of `transform` for each item that passes the predicate. */
export function collect(loop: Loop, transform: Expression): Expression {
  const run = (evaluation: Evaluation): Value => {
    const results: Value[] = [];
    for (const item of items(loop, evaluation)) {
      if (asBool(round(loop, item, evaluation))) results.push(transform.run(evaluation));
    }
    return results;
  };
  return { type: { kinds: LIST, members: transform.type }, run };
}

export function existsOne(loop: Loop): Expression {
  const passing = collect(loop, { type: BOOL_TYPE, run: () => true });
  return { type: BOOL_TYPE, run: (evaluation) => (passing.run(evaluation) as Value[]).length === 1 };
}
