/** The names and patterns that a publish may not create for a while, because they were deleted. */
import { LRUCache } from 'lru-cache';
import { hasWildcard } from '../../sdk/protocol/names.js';
import type { Engine } from '../engine/engine.js';
import { PatternTrie } from '../pattern-trie.js';
import { factKey } from '../state/fact-keys.js';

/** Each guard is a fact that holds, and expires at, the time when it ends. */
const NAMES = 'guard';
const PATTERNS = 'guards';
const CACHED_PATTERNS = 2 ** 16;
/** What a tenant weighs in that cache with no pattern at all. Every partition has an entry for it. */
const TENANT_WEIGHT = 16;
const GUARDS_PER_SLICE = 256;

interface TenantGuards {
  /** False spares each new topic a look in SQLite. */
  hasNames: boolean;
  patterns: PatternTrie<number>;
  patternCount: number;
  staleAt: number;
}

/** How long ended guards may go on costing a tenant's new topics a look-up. */
const RELOAD_MS = 60_000;

export class Guards {
  readonly #engine: Engine;
  readonly #tenants = new LRUCache<number, TenantGuards>({
    maxSize: CACHED_PATTERNS,
    sizeCalculation: ({ patternCount }) => Math.min(TENANT_WEIGHT + patternCount, CACHED_PATTERNS),
  });

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  any(tenant: number): boolean {
    const { hasNames, patternCount } = this.#of(tenant);
    return hasNames || patternCount > 0;
  }

  covers(tenant: number, topic: string): boolean {
    const { hasNames, patterns } = this.#of(tenant);
    const now = this.#engine.context.clock.now();
    if (patterns.match(topic).some((untilMs) => untilMs > now)) return true;
    return hasNames && this.#engine.state.facts.get(factKey(NAMES, tenant, topic)) !== undefined;
  }

  /** Replaces any earlier guard of the same name or pattern. A time that has passed lifts it. */
  set(tenant: number, pattern: string, untilMs: number): void {
    const { journal, context } = this.#engine;
    const key = factKey(hasWildcard(pattern) ? PATTERNS : NAMES, tenant, pattern);
    const holds = untilMs > context.clock.now();
    if (holds) journal.putFact(key, untilMs, { expiresAt: untilMs });
    else journal.deleteFact(key);
    const cached = this.#tenants.get(tenant);
    if (!cached) return;
    if (!hasWildcard(pattern)) {
      cached.hasNames ||= holds;
    } else if (holds) {
      cached.patterns.set(pattern, untilMs);
      this.#tenants.set(tenant, { ...cached, patternCount: cached.patternCount + 1 });
    } else {
      cached.patterns.delete(pattern);
    }
  }

  /** Deletes all of a tenant's guards, which hold its names. */
  async clear(tenant: number): Promise<void> {
    const engine = this.#engine;
    for (const space of [NAMES, PATTERNS]) {
      let count = 0;
      for (const { key } of engine.state.facts.listAll(factKey(space, tenant))) {
        engine.journal.deleteFact(factKey(space, tenant, key));
        if (++count % GUARDS_PER_SLICE === 0) await engine.pause();
      }
    }
    this.#tenants.delete(tenant);
  }

  #of(tenant: number): TenantGuards {
    const { state, context } = this.#engine;
    const now = context.clock.now();
    let guards = this.#tenants.get(tenant);
    if (guards && guards.staleAt > now) return guards;
    const hasNames = state.facts.list(factKey(NAMES, tenant), { limit: 1 }).length > 0;
    guards = { hasNames, patterns: new PatternTrie(), patternCount: 0, staleAt: now + RELOAD_MS };
    for (const { key, value } of state.facts.listAll<number>(factKey(PATTERNS, tenant))) {
      guards.patterns.set(key, value);
      guards.patternCount++;
    }
    this.#tenants.set(tenant, guards);
    return guards;
  }
}
