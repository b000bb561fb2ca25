/** The two CEL environments: the one that users write for, and the one that runs what `metered` makes of it. */
import { type ASTNode, Environment } from '@marcbachmann/cel-js';
import type { RE2JS } from 're2js';
import { spend, spendOnSearch, weigh } from './meter.js';

/** Paid in advance for each element, since a loop goes on to its end even when every round fails. */
const ELEMENT_STEPS = 16;
const ERROR_STEPS = 400;
/** For a function that parses a duration or looks up a time zone. */
const PARSING_STEPS = 4000;
const MAX_PARSED_CHARACTERS = 64;

const ARITHMETIC: Record<string, (a: number, b: number) => number> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
};

/** What cel-js hands to a macro's hooks. */
interface Walker {
  check(node: ASTNode, context: unknown): unknown;
  run(node: ASTNode, context: unknown): unknown;
}

/** A compiled regular expression, as a CEL value. */
export class Expression {
  constructor(readonly compiled: RE2JS) {}
}

function createEnvironment(maxDepth: number): Environment {
  const environment = new Environment({ homogeneousAggregateLiterals: false, limits: { maxDepth } })
    .registerVariable('topic', 'string')
    .registerVariable('key', 'dyn')
    .registerVariable('publisher', 'dyn')
    .registerVariable('headers', 'map<string, string>')
    .registerVariable('timestamp', 'int')
    .registerVariable('offset', 'int')
    .registerVariable('data', 'dyn')
    .registerOperator('int == double', (a: bigint, b: number) => a <= b && a >= b);
  for (const [operator, apply] of Object.entries(ARITHMETIC)) {
    environment.registerOperator(`int ${operator} double: double`, (a: bigint, b: number) => apply(Number(a), b));
    environment.registerOperator(`double ${operator} int: double`, (a: number, b: bigint) => apply(a, Number(b)));
  }
  return environment;
}

export const MAX_FILTER_DEPTH = 100;

export const written = createEnvironment(MAX_FILTER_DEPTH).registerFunction('matches(string, string): bool', () => {
  throw new Error('A filter runs only in its metered form.');
});

/** Metering wraps each level of an expression in a few more. */
export const running = createEnvironment(8 * MAX_FILTER_DEPTH)
  .registerType('Expression', Expression)
  .registerVariable('_expressions', 'list<Expression>')
  .registerFunction('_weighed(dyn): dyn', (value: unknown) => {
    weigh(value);
    return value;
  })
  .registerFunction('_sized(dyn): dyn', (value: unknown) => {
    if (!Array.isArray(value) && !(value instanceof Map)) weigh(value);
    return value;
  })
  .registerFunction('_paired(dyn, dyn): dyn', (value: unknown, other: unknown) => {
    spend(weigh(value) * weigh(other));
    return value;
  })
  .registerFunction('_parsed(dyn): dyn', (value: unknown) => {
    spend(PARSING_STEPS);
    if (typeof value === 'string' && value.length > MAX_PARSED_CHARACTERS) throw new Error('The text is too long.');
    return value;
  })
  .registerFunction('_ranged(dyn, int): dyn', (range: unknown, bodySteps: bigint) => {
    const elements = range instanceof Map ? range.size : Array.isArray(range) ? range.length : weigh(range);
    spend(elements * (ELEMENT_STEPS + Number(bodySteps)));
    return range;
  })
  .registerFunction('_matches(string, Expression): bool', (text: string, { compiled }: Expression) => {
    spendOnSearch(((text.length + 1) * (compiled.programSize() + 16)) / 8);
    // Unlike `test`, a matcher builds no automaton that would outlive the call.
    return compiled.matcher(text).find();
  })
  // For a place where CEL may swallow an error and go on: making one costs far more than a step.
  .registerFunction('_tried(ast): dyn', ({ args: [inner] }: { args: ASTNode[] }) => ({
    async: false,
    typeCheck: (checker: Walker, _macro: unknown, context: unknown): unknown => checker.check(inner, context),
    evaluate(evaluator: Walker, _macro: unknown, context: unknown): unknown {
      spend(1);
      try {
        return evaluator.run(inner, context);
      } catch (error) {
        spend(ERROR_STEPS);
        throw error;
      }
    },
  }));
