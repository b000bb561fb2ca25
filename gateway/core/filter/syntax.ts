/**
 * Reads CEL's syntax with cel-js. Only its parser is used: its evaluator departs from the specification, reads the
 * machine's time zone, and has no bound on its work.
 */
import { type ASTNode, Environment } from '@marcbachmann/cel-js';
import { uint, type Value } from './values.js';

export const MAX_DEPTH = 100;
const RELATIONS = new Set(['<', '<=', '>', '>=', 'in']);

const parser = new Environment({ limits: { maxDepth: MAX_DEPTH } });

export function parse(source: string): ASTNode {
  return parser.parse(source).ast;
}

export function sourceOf({ input, start, end }: ASTNode): string {
  return input.slice(start, end);
}

export function literalValue(node: ASTNode & { op: 'value' }): Value {
  const { args: value } = node;
  // The parser keeps one byte of each character in a bytes literal, so it is given the UTF-8 bytes as characters.
  if (value instanceof Uint8Array) return parse(Buffer.from(sourceOf(node)).toString('latin1')).args as Uint8Array;
  return typeof value === 'object' && value !== null ? uint(value.value) : value;
}

/** The parser reads `a == b < c` as `a == (b < c)`, where CEL has `(a == b) < c`. */
export function isChainedComparison(node: ASTNode): boolean {
  if (node.op !== '==' && node.op !== '!=') return false;
  const [left, right] = node.args;
  if (!RELATIONS.has(right.op)) return false;
  return !(node.input.slice(left.end, right.start).includes('(') && /^\s*\)/.test(node.input.slice(right.end)));
}
