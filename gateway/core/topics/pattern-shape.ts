import { hasWildcard } from '../../../sdk/protocol/names.js';

/**
 * What a pattern costs in a trie. It takes memory for each of its `segments`. Its `shape` has the literal segments
 * blanked out: a topic matches at most one pattern of each shape, so counting shapes bounds the work for a message.
 * All plain names have the same shape, and no segments to count.
 */
export function measurePattern(pattern: string): { shape: string; segments: number } {
  const parts = hasWildcard(pattern) ? pattern.split('.') : [];
  return { shape: parts.map((part) => (hasWildcard(part) ? part : '')).join('.'), segments: parts.length };
}
