/**
 * Turns a filter's syntax tree into a function, and finds the parts that can be seen to be wrong for every message:
 * those whose types fit no overload, and those whose constants make them fail.
 *
 * Such a part is a *fault*. The compiler notes the first and goes on, and the part fails when it is run. So a new
 * filter can be refused for it, while one that a group has stored still matches by its other parts.
 */

import type { ASTNode } from '@marcbachmann/cel-js';
import { quote } from '../../../sdk/protocol/errors.js';
import { bind, collect, conditional, existsOne, logical, quantifier } from './control-flow.js';
import type { Evaluation } from './evaluation.js';
import { call, constant, type Expression, field, list, map } from './expression.js';
import { CONVERSIONS } from './functions/conversions.js';
import { OPERATORS } from './functions/operators.js';
import type { Overload } from './functions/overload.js';
import { Patterns } from './functions/patterns.js';
import { STRING_FUNCTIONS } from './functions/strings.js';
import { TIME_FUNCTIONS } from './functions/time.js';
import { EXHAUSTED, resetMeter, stepsRemaining } from './meter.js';
import { isChainedComparison, literalValue, MAX_DEPTH, parse, sourceOf } from './syntax.js';
import {
  ANY_TYPE,
  BOOL,
  describe,
  itemsOf,
  KIND_NAMES,
  LIST,
  MAP,
  MAP_KEY,
  TIMESTAMP,
  TYPE,
  type Type,
} from './types.js';
import { EvaluationError, MAX_INT, MIN_INT, Tagged, type Value } from './values.js';
import { VARIABLES } from './variables.js';

export const OVERLOADS: readonly Overload[] = [...OPERATORS, ...CONVERSIONS, ...STRING_FUNCTIONS, ...TIME_FUNCTIONS];
const TYPE_NAMES = new Map([...KIND_NAMES].map(([kind, name]) => [name, constant(new Tagged(TYPE, BigInt(kind)))]));
/** Bounds the time that working out constants takes, and the memory that they keep, by the size of the source. */
const CONSTANT_STEPS_PER_CHARACTER = 16;
/** About the most memory that each part of a program was measured to take. A step is one spent on a constant. */
const BYTES = { program: 2048, character: 4, node: 448, step: 32, instruction: 200 };

export interface Program {
  root: Expression;
  /** The first fault, in words for the filter's author. */
  fault: string | undefined;
  /** An estimate of the memory that it takes, on the high side. */
  bytes: number;
}

/** Throws an `Error` for a source that is not CEL, or is past a limit. */
export function compile(source: string): Program {
  return new Compiler().compile(source);
}

class Compiler {
  readonly #patterns = new Patterns();
  /** The variables of the enclosing loops and bindings, outermost first. */
  readonly #locals: { name: string; value: Expression }[] = [];
  #fault: string | undefined;
  #nodes = 0;
  #depth = 0;

  compile(source: string): Program {
    const steps = CONSTANT_STEPS_PER_CHARACTER * source.length;
    resetMeter(steps, 0);
    const root = this.#condition(parse(source));
    const bytes =
      BYTES.program +
      BYTES.character * source.length +
      BYTES.node * this.#nodes +
      BYTES.step * Math.ceil(steps - stepsRemaining()) +
      BYTES.instruction * this.#patterns.instructions;
    return { root, fault: this.#fault, bytes };
  }

  #note(node: ASTNode, reason: string): void {
    this.#fault ??= `in ${quote(sourceOf(node))}, ${reason}`;
  }

  #failing(node: ASTNode, reason: string): Expression {
    this.#note(node, reason);
    const error = new EvaluationError(reason);
    const run = (): never => {
      throw error;
    };
    return { type: ANY_TYPE, run };
  }

  #expression(node: ASTNode): Expression {
    this.#nodes++;
    if (++this.#depth > MAX_DEPTH) throw new Error('it is nested too deeply; test a long list with "in"');
    const expression = this.#translate(node);
    this.#depth--;
    return expression;
  }

  #expecting(node: ASTNode, kinds: number, needed: string): Expression {
    const expression = this.#expression(node);
    const { type } = expression;
    return type.kinds & kinds
      ? expression
      : this.#failing(node, `the type is ${describe(type)}, where ${needed} is needed`);
  }

  #condition(node: ASTNode): Expression {
    return this.#expecting(node, BOOL, 'true or false');
  }

  #translate(node: ASTNode): Expression {
    switch (node.op) {
      case 'value':
        return this.#literal(node, literalValue(node));
      case 'id':
        return this.#variable(node.args) ?? this.#failing(node, 'there is no variable of that name');
      case '.': {
        const type = TYPE_NAMES.get(sourceOf(node));
        if (type) return type;
        const owner = this.#expecting(node.args[0], MAP, 'a map');
        return this.#folded(node, field(owner, node.args[1]), [owner]);
      }
      case '.?':
      case '[?]':
        throw new Error('optional values are not supported; use has()');
      case 'list': {
        const elements = node.args.map((element) => this.#expression(element));
        return this.#folded(node, list(elements), elements);
      }
      case 'map': {
        const entries = node.args.map(([key, value]): [Expression, Expression] => [
          this.#expecting(key, MAP_KEY, 'a string, an integer or a bool'),
          this.#expression(value),
        ]);
        return this.#folded(node, map(entries), entries.flat());
      }
      case '?:':
        return conditional(
          this.#condition(node.args[0]),
          this.#expression(node.args[1]),
          this.#expression(node.args[2]),
        );
      case '||':
      case '&&':
        return logical(node.op, this.#chain(node, node.op));
      case '!_':
        return this.#call(node, '!', [node.args]);
      case '-_':
        // The least int has no positive counterpart, so the sign is part of the literal.
        if (typeof node.args.args === 'bigint') return this.#literal(node, -node.args.args);
        return this.#call(node, '-', [node.args]);
      case 'call':
        return node.args[0] === 'has' ? this.#has(node, node.args[1]) : this.#call(node, ...node.args);
      case 'rcall': {
        const [name, receiver, args] = node.args;
        return this.#macro(name, receiver, args) ?? this.#call(node, `.${name}`, [receiver, ...args]);
      }
      default:
        if (isChainedComparison(node)) this.#note(node, 'one of the two comparisons needs parentheses');
        return this.#call(node, node.op, node.args);
    }
  }

  #literal(node: ASTNode, value: Value): Expression {
    if (typeof value === 'bigint' && (value < MIN_INT || value > MAX_INT)) {
      this.#note(node, 'the number is out of range for an int; add "u" for a uint, or compare strings');
    }
    return constant(value);
  }

  #variable(name: string): Expression | undefined {
    return this.#locals.findLast((local) => local.name === name)?.value ?? VARIABLES.get(name) ?? TYPE_NAMES.get(name);
  }

  /** A chain of `||` or of `&&` stays flat, however long it is. */
  #chain(node: ASTNode, operator: '||' | '&&'): Expression[] {
    if (node.op !== operator) return [this.#condition(node)];
    return [...this.#chain(node.args[0], operator), this.#condition(node.args[1])];
  }

  #has(node: ASTNode, args: ASTNode[]): Expression {
    const [selection] = args;
    if (args.length !== 1 || selection.op !== '.') {
      return this.#failing(node, 'has() takes a field, as in has(data.name); for any other key, use "in"');
    }
    const owner = this.#expecting(selection.args[0], MAP, 'a map');
    const name = selection.args[1];
    const run = (evaluation: Evaluation): boolean => {
      const value = owner.run(evaluation);
      return value instanceof Map && value.has(name);
    };
    return { type: { kinds: BOOL }, run };
  }

  /** Undefined if the call is not a loop or `cel.bind`. */
  #macro(name: string, receiver: ASTNode, [variable, ...parts]: ASTNode[]): Expression | undefined {
    if (variable?.op !== 'id') return undefined;
    const slot = this.#locals.length;
    const declare = (type: Type): Expression => {
      const value: Expression = { type, run: ({ locals }) => locals[slot] };
      this.#locals.push({ name: variable.args, value });
      return value;
    };

    if (name === 'bind' && receiver.op === 'id' && receiver.args === 'cel' && parts.length === 2) {
      const value = this.#expression(parts[0]);
      declare(value.type);
      const body = this.#expression(parts[1]);
      this.#locals.pop();
      return bind(slot, value, body);
    }

    const isLoop = ['all', 'exists', 'exists_one', 'filter', 'map'].includes(name) && parts.length === 1;
    if (!isLoop && !(name === 'map' && parts.length === 2)) return undefined;
    const range = this.#expecting(receiver, LIST | MAP, 'a list or a map');
    const nodesBefore = this.#nodes;
    const item = declare(itemsOf(range.type));
    const predicate = name === 'map' && parts.length === 1 ? constant(true) : this.#condition(parts[0]);
    const transform = name === 'map' ? this.#expression(parts[parts.length - 1]) : item;
    this.#locals.pop();
    const loop = { range, slot, predicate, bodyNodes: this.#nodes - nodesBefore };
    if (name === 'all' || name === 'exists') return quantifier(name, loop);
    return name === 'exists_one' ? existsOne(loop) : collect(loop, transform);
  }

  #call(node: ASTNode, name: string, nodes: ASTNode[]): Expression {
    const args = nodes.map((argument) => this.#expression(argument));
    const isMatches = (name === 'matches' || name === '.matches') && args.length === 2;
    const named = isMatches ? [this.#patterns.compile(args[1])] : OVERLOADS.filter((known) => known.name === name);
    if (named.length === 0) return this.#failing(node, `there is no function ${quote(name)}`);
    const fitting = named.filter(
      ({ parameters }) =>
        parameters.length === args.length && parameters.every((kinds, at) => kinds & args[at].type.kinds),
    );
    if (fitting.length === 0) {
      const types = args.map(({ type }) => describe(type)).join(', ');
      const hint = args.some(({ type }) => type.kinds === TIMESTAMP)
        ? '; timestamp() converts a string or seconds'
        : '';
      return this.#failing(node, `there is no such overload of "${name}" for (${types})${hint}`);
    }
    const objections = fitting.map(({ check }) => attempt(() => check?.(...args)));
    if (objections.every((objection) => objection instanceof EvaluationError)) this.#note(node, objections[0].message);
    return this.#folded(node, call(fitting, args), args);
  }

  /** Works out an expression at once if all its parts are constant. One that is too much work is left for later. */
  #folded(node: ASTNode, expression: Expression, parts: Expression[]): Expression {
    if (parts.some((part) => part.constant === undefined)) return expression;
    const result = attempt(() => expression.run(undefined as unknown as Evaluation));
    if (result instanceof EvaluationError) return this.#failing(node, result.message);
    return result === undefined ? expression : constant(result, expression.type);
  }
}

/** Returns an `EvaluationError` instead of throwing it, and nothing once the meter has run out. */
function attempt<Result>(work: () => Result): Result | EvaluationError | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof EvaluationError) return error;
    if (error === EXHAUSTED) return undefined;
    throw error;
  }
}
