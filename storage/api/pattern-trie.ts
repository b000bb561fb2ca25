import { hasWildcard, isReserved } from '../../sdk/protocol/names.js';

interface TrieNode<T> {
  children: Map<string, TrieNode<T>> | undefined;
  value: T | undefined;
}

/** A map from names and patterns to values, which finds those that match a topic without looking at the rest. */
export class PatternTrie<T> {
  readonly #names = new Map<string, T>();
  readonly #root: TrieNode<T> = { children: undefined, value: undefined };

  static of(patterns: Iterable<string>): PatternTrie<true> {
    const trie = new PatternTrie<true>();
    for (const pattern of patterns) trie.set(pattern, true);
    return trie;
  }

  get empty(): boolean {
    return this.#names.size === 0 && !this.#root.children?.size;
  }

  /** The entries that have no wildcard. */
  names(): Iterable<string> {
    return this.#names.keys();
  }

  get(pattern: string): T | undefined {
    if (!hasWildcard(pattern)) return this.#names.get(pattern);
    let node: TrieNode<T> | undefined = this.#root;
    for (const part of pattern.split('.')) node = node?.children?.get(part);
    return node?.value;
  }

  set(pattern: string, value: T): void {
    if (!hasWildcard(pattern)) {
      this.#names.set(pattern, value);
      return;
    }
    let node = this.#root;
    for (const part of pattern.split('.')) {
      node.children ??= new Map();
      const child = node.children.get(part) ?? { children: undefined, value: undefined };
      node.children.set(part, child);
      node = child;
    }
    node.value = value;
  }

  delete(pattern: string): void {
    if (hasWildcard(pattern)) prune(this.#root, pattern.split('.'), 0);
    else this.#names.delete(pattern);
  }

  /** The value of each matching entry, most specific first: from the left, a literal beats `*`, which beats `**`. */
  match(topic: string): T[] {
    const exact = this.#names.get(topic);
    const found = exact === undefined ? [] : [exact];
    if (this.#root.children?.size && !isReserved(topic)) collect(this.#root, topic, 0, found);
    return found;
  }

  matches(topic: string): boolean {
    return this.match(topic).length > 0;
  }
}

function collect<T>(node: TrieNode<T>, topic: string, start: number, found: T[]): void {
  const { children } = node;
  if (start > topic.length) {
    if (node.value !== undefined) found.push(node.value);
  } else if (children) {
    const dot = topic.indexOf('.', start);
    const end = dot < 0 ? topic.length : dot;
    const literal = children.get(topic.slice(start, end));
    if (literal) collect(literal, topic, end + 1, found);
    const any = children.get('*');
    if (any) collect(any, topic, end + 1, found);
  }
  const rest = children?.get('**')?.value;
  if (rest !== undefined) found.push(rest);
}

/** Removes a pattern, and returns whether `node` is left with nothing. */
function prune<T>(node: TrieNode<T>, parts: string[], depth: number): boolean {
  if (depth === parts.length) {
    node.value = undefined;
  } else {
    const child = node.children?.get(parts[depth]);
    if (child && prune(child, parts, depth + 1)) node.children?.delete(parts[depth]);
  }
  return node.value === undefined && !node.children?.size;
}
