/**
 * Rewrites a filter so that it pays for its work.
 *
 * Invariant: every operation whose cost depends on its operands, and every loop, spends on the meter before it runs.
 * `matches` is replaced with RE2, whose time is linear, and only takes a literal, so that it is compiled just once.
 */
import { type ASTNode, serialize } from '@marcbachmann/cel-js';
import { RE2JS } from 're2js';
import { quote } from '../../../sdk/protocol/errors.js';
import { Expression, MAX_FILTER_DEPTH } from './environment.js';

const LOOPS = new Set(['all', 'exists', 'exists_one', 'map', 'filter']);
/** Their worst case is the product of the sizes of the receiver and the first argument. */
const PAIRWISE = new Set(['contains', 'indexOf', 'lastIndexOf', 'split', 'join']);
/** Of all the regular expressions of one filter together. */
const MAX_INSTRUCTIONS = 5000;

export interface Metered {
  source: string;
  expressions: Expression[];
}

/** Takes an expression that has passed the type check. Throws an `Error` that says what a filter may not do. */
export function metered(root: ASTNode): Metered {
  const expressions: Expression[] = [];
  let instructions = 0;
  let nodes = 0;
  let depth = 0;

  const emit = (node: ASTNode): string => {
    nodes++;
    if (++depth > MAX_FILTER_DEPTH) throw new Error('it is nested too deeply; test a long list with "in"');
    const source = translate(node);
    depth--;
    return source;
  };

  const weighed = (node: ASTNode): string => {
    if (node.op !== 'value') return `_weighed(${emit(node)})`;
    nodes += String(node.args).length >> 4;
    return emit(node);
  };

  /** A chain of `||` or of `&&` stays flat, however long it is. */
  const chain = (node: ASTNode, op: '||' | '&&'): string =>
    node.op === op ? `${chain(node.args[0], op)} ${op} _tried(${emit(node.args[1])})` : `_tried(${emit(node)})`;

  const matches = (text: ASTNode, pattern: ASTNode): string => {
    if (pattern.op !== 'value' || typeof pattern.args !== 'string') {
      throw new Error('"matches" takes its regular expression as a string in quotes');
    }
    instructions += estimateInstructions(pattern.args);
    if (instructions > MAX_INSTRUCTIONS) throw new Error(`the regular expression ${quote(pattern.args)} is too large`);
    const index = expressions.push(new Expression(RE2JS.compile(pattern.args))) - 1;
    return `_matches(${emit(text)}, _expressions[${index}])`;
  };

  const call = (name: string, args: ASTNode[]): string => {
    if (name === 'matches') return matches(args[0], args[1]);
    if (name === 'has') return `has(${emit(args[0])})`;
    if (name === 'size') return `size(_sized(${emit(args[0])}))`;
    if (name === 'duration') return `duration(_parsed(${emit(args[0])}))`;
    return `${name}(${args.map(weighed).join(', ')})`;
  };

  const method = (name: string, receiver: ASTNode, args: ASTNode[]): string => {
    if (name === 'matches' || name === 'size') return call(name, [receiver, ...args]);
    if (name === 'bind') return `cel.bind(${args.map(emit).join(', ')})`;
    if (LOOPS.has(name)) {
      const before = nodes;
      const body = args.slice(1).map((part) => `_tried(${emit(part)})`);
      const bodySteps = nodes - before;
      return `_ranged(${emit(receiver)}, ${bodySteps}).${name}(${emit(args[0])}, ${body.join(', ')})`;
    }
    if (PAIRWISE.has(name) && args.length > 0) {
      const rest = ['_other', ...args.slice(1).map(weighed)].join(', ');
      return `cel.bind(_other, ${emit(args[0])}, _paired(${emit(receiver)}, _other).${name}(${rest}))`;
    }
    const argument = name.startsWith('get') ? (zone: ASTNode): string => `_parsed(${emit(zone)})` : weighed;
    return `_weighed(${emit(receiver)}).${name}(${args.map(argument).join(', ')})`;
  };

  const translate = (node: ASTNode): string => {
    switch (node.op) {
      case 'value':
        // `serialize` rounds a double, and splits a character that is beyond U+FFFF.
        if (typeof node.args === 'string') return JSON.stringify(node.args);
        return typeof node.args === 'number' ? node.args.toExponential() : serialize(node);
      case 'id':
        if (node.args.startsWith('_') && node.args !== '_') throw new Error('a name cannot begin with "_"');
        return node.args;
      case '.':
        return `${emit(node.args[0])}.${node.args[1]}`;
      case '[]':
        return `${emit(node.args[0])}[${weighed(node.args[1])}]`;
      case '.?':
      case '[?]':
        throw new Error('optional values are not supported; use has()');
      case 'call':
        return call(...node.args);
      case 'rcall':
        return method(...node.args);
      case 'list':
        return `[${node.args.map(emit).join(', ')}]`;
      case 'map':
        return `{${node.args.map(([name, value]) => `${weighed(name)}: ${emit(value)}`).join(', ')}}`;
      case '?:':
        return `(${emit(node.args[0])} ? ${emit(node.args[1])} : ${emit(node.args[2])})`;
      case '||':
      case '&&':
        return `(${chain(node, node.op)})`;
      case '!_':
      case '-_':
        return `(${node.op[0]}${emit(node.args)})`;
      default:
        return `(${weighed(node.args[0])} ${node.op} ${weighed(node.args[1])})`;
    }
  };

  return { source: emit(root), expressions };
}

/** Bounds the size of a program before any time is spent on compiling it. A repeated group is taken to be the whole. */
function estimateInstructions(pattern: string): number {
  let size = pattern.length;
  let copies = 1;
  for (const [, group, least, most] of pattern.matchAll(/(\)|\\E)?\{(\d+)(?:,(\d*))?\}/g)) {
    const count = Math.max(1, Number(least), Number(most ?? 0));
    if (group) copies *= count;
    else size += count;
  }
  return size * copies;
}
