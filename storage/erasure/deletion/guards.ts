/** The names and patterns that a publish may not create for a while, because they were deleted. */
import { LRUCache } from 'lru-cache';
import { hasWildcard } from '../../../sdk/protocol/names.js';
import { PatternTrie } from '../../api/pattern-trie.js';
import type { Uses } from '../../engine/parts.js';
import { factKey } from '../../state/fact-keys.js';

type Parts = Uses<'state' | 'journal' | 'flow' | 'clock'>;

/** Each guard is a fact that holds, and expires at, the time when it ends. */
const NAMES = 'guard';
const PATTERNS = 'guards';
/** Patterns cost memory by the segment. A tenant with more than its share has its patterns looked up on disk. */
const CACHED_SEGMENTS = 2 ** 16;
const SEGMENTS_PER_TENANT = 1024;
const CACHED_PREFIXES = 4096;
/** What a tenant weighs in that cache with no pattern at all. Every partition has an entry for it. */
const TENANT_WEIGHT = 16;
const GUARDS_PER_SLICE = 256;

interface TenantGuards {
  /** Whether any single name is guarded. If none is, a new topic needs no look-up in SQLite. */
  hasNames: boolean;
  /** Undefined when they are too many to hold. */
  patterns: PatternTrie<number> | undefined;
  segments: number;
  staleAt: number;
}

/** How long ended guards may go on costing a tenant's new topics a look-up. */
const RELOAD_MS = 60_000;

export class Guards {
  readonly #parts: Parts;
  readonly #tenants = new LRUCache<number, TenantGuards>({
    maxSize: CACHED_SEGMENTS,
    sizeCalculation: ({ patterns, segments }) => TENANT_WEIGHT + (patterns ? segments : 0),
  });
  /** Whether any pattern on disk begins with these segments. A true that is out of date only costs a look-up. */
  readonly #prefixes = new LRUCache<string, boolean>({ maxSize: CACHED_PREFIXES, sizeCalculation: () => 1 });

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  any(tenant: number): boolean {
    const { hasNames, segments } = this.#of(tenant);
    return hasNames || segments > 0;
  }

  covers(tenant: number, topic: string): boolean {
    const { hasNames, patterns } = this.#of(tenant);
    const now = this.#parts.clock.now();
    const matched = patterns
      ? patterns.match(topic).some((untilMs) => untilMs > now)
      : this.#matchesOnDisk(tenant, '', topic.split('.'));
    return matched || (hasNames && this.#holds(NAMES, tenant, topic));
  }

  /** Replaces any earlier guard of the same name or pattern. A time that has passed lifts it. */
  set(tenant: number, pattern: string, untilMs: number): void {
    const { journal, clock } = this.#parts;
    const key = factKey(hasWildcard(pattern) ? PATTERNS : NAMES, tenant, pattern);
    const holds = untilMs > clock.now();
    if (holds) journal.putFact(key, untilMs, { expiresAt: untilMs });
    else journal.deleteFact(key);
    for (let dot = key.indexOf('.'); holds && dot >= 0; dot = key.indexOf('.', dot + 1)) {
      const prefix = key.slice(0, dot + 1);
      if (this.#prefixes.has(prefix)) this.#prefixes.set(prefix, true);
    }
    const cached = this.#tenants.get(tenant);
    if (!cached) return;
    if (!hasWildcard(pattern)) {
      cached.hasNames ||= holds;
    } else if (holds) {
      addPattern(cached, pattern, untilMs);
      // The cache measures only an entry that is new to it.
      this.#tenants.set(tenant, { ...cached });
    } else {
      cached.patterns?.delete(pattern);
    }
  }

  /** Deletes all of a tenant's guards, which hold its names. */
  async clear(tenant: number): Promise<void> {
    const { state, journal, flow } = this.#parts;
    for (const space of [NAMES, PATTERNS]) {
      let count = 0;
      for (const { key } of state.facts.listAll(factKey(space, tenant))) {
        journal.deleteFact(factKey(space, tenant, key));
        if (++count % GUARDS_PER_SLICE === 0) await flow.pause();
      }
    }
    this.#tenants.delete(tenant);
  }

  #holds(space: string, tenant: number, pattern: string): boolean {
    return this.#parts.state.facts.get(factKey(space, tenant, pattern)) !== undefined;
  }

  /** Walks the sorted facts as a trie: whether a pattern that begins with `prefix` goes on to match these segments. */
  #matchesOnDisk(tenant: number, prefix: string, [next, ...rest]: string[]): boolean {
    if (this.#holds(PATTERNS, tenant, `${prefix}**`)) return true;
    if (next === undefined) return false;
    return [prefix + next, `${prefix}*`].some(
      (start) =>
        (rest.length === 0 && this.#holds(PATTERNS, tenant, start)) ||
        (this.#hasPrefix(tenant, `${start}.`) && this.#matchesOnDisk(tenant, `${start}.`, rest)),
    );
  }

  #hasPrefix(tenant: number, prefix: string): boolean {
    const key = factKey(PATTERNS, tenant, prefix);
    const found = this.#prefixes.get(key) ?? this.#parts.state.facts.list(key, { limit: 1 }).length > 0;
    this.#prefixes.set(key, found);
    return found;
  }

  #of(tenant: number): TenantGuards {
    const { state, clock } = this.#parts;
    const now = clock.now();
    let guards = this.#tenants.get(tenant);
    if (guards && guards.staleAt > now) return guards;
    const hasNames = state.facts.list(factKey(NAMES, tenant), { limit: 1 }).length > 0;
    guards = { hasNames, patterns: new PatternTrie(), segments: 0, staleAt: now + RELOAD_MS };
    for (const { key, value } of state.facts.listAll<number>(factKey(PATTERNS, tenant))) {
      addPattern(guards, key, value);
      if (!guards.patterns) break;
    }
    this.#tenants.set(tenant, guards);
    return guards;
  }
}

function addPattern(guards: TenantGuards, pattern: string, untilMs: number): void {
  guards.segments += pattern.split('.').length;
  if (guards.segments > SEGMENTS_PER_TENANT) guards.patterns = undefined;
  guards.patterns?.set(pattern, untilMs);
}
