/** Tells whether a stored name matches any of a read's names and patterns. A few are compared without decoding it. */
import { PatternTrie } from '../../api/pattern-trie.js';

/** With more than this, decoding the name and asking a trie is quicker. */
const FEW_PATTERNS = 4;
const DOT = 0x2e;
const STAR = 0x2a;
const DOLLAR = 0x24;

export type NameMatcher = (bytes: Buffer, start: number, end: number) => boolean;

export function nameMatcher(patterns: readonly string[]): NameMatcher {
  if (patterns.length > FEW_PATTERNS) {
    const trie = PatternTrie.of(patterns);
    return (bytes, start, end) => trie.matches(bytes.toString('utf8', start, end));
  }
  const encoded = patterns.map((pattern) => new TextEncoder().encode(pattern));
  return (bytes, start, end) => {
    for (const pattern of encoded) if (matches(pattern, bytes, start, end)) return true;
    return false;
  };
}

/** In a valid pattern a wildcard is a whole segment, and `**` is the last. Neither matches a reserved name. */
function matches(pattern: Uint8Array, bytes: Buffer, start: number, end: number): boolean {
  const reserved = bytes[start] === DOLLAR;
  let at = start;
  for (let index = 0; index < pattern.length; index++) {
    if (pattern[index] === STAR) {
      if (reserved) return false;
      if (isRest(pattern, index)) return true;
      while (at < end && bytes[at] !== DOT) at++;
    } else if (at === end) return !reserved && isRest(pattern, index + 1);
    else if (bytes[at++] !== pattern[index]) return false;
  }
  return at === end;
}

/** Whether `**` starts there. It matches any number of segments, or none. */
function isRest(pattern: Uint8Array, index: number): boolean {
  return index === pattern.length - 2 && pattern[index] === STAR && pattern[index + 1] === STAR;
}
