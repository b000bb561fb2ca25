/** The rules that the gateway has pushed. One copy serves all the partitions of a thread, which read it at once. */
import { LRUCache } from 'lru-cache';
import { hasWildcard } from '../../sdk/protocol/names.js';
import { PatternTrie } from '../api/pattern-trie.js';
import {
  type RuleChange,
  resolveSettings,
  type TenantLimits,
  type TenantRules,
  type TopicSettings,
} from '../api/rules.js';

/** How many segments of patterns are kept in tries, over all tenants. Any other trie is built again when needed. */
const MAX_INDEXED_SEGMENTS = 400_000;

interface Policies {
  byPattern: Map<string, TopicSettings>;
  segments: number;
}

export class RuleBook {
  readonly #tenants = new Map<number, TenantLimits>();
  /** These are kept apart from the tenants, since a copy of a compacted log may learn of a policy first. */
  readonly #policies = new Map<number, Policies>();
  readonly #views = new Map<number, Set<string>>();
  readonly #tries = new LRUCache<number, PatternTrie<TopicSettings>>({ maxSize: MAX_INDEXED_SEGMENTS });
  readonly #followers = new Set<(change: RuleChange) => void>();

  apply(change: RuleChange): void {
    for (const follower of this.#followers) follower(change);
    if (change.kind === 'clear')
      for (const table of [this.#tenants, this.#policies, this.#views, this.#tries]) table.clear();
    else if (change.kind === 'policy') this.#setPolicy(change.tenant, change.pattern, change.settings);
    else if (change.kind === 'view') this.#setView(change.tenant, change.name, change.exists);
    else if (change.limits) this.#tenants.set(change.tenant, change.limits);
    else this.#tenants.delete(change.tenant);
  }

  /** The changes that make an empty book the same as this one. */
  *all(): Generator<RuleChange> {
    for (const [tenant, limits] of this.#tenants) yield { kind: 'tenant', tenant, limits };
    for (const [tenant, { byPattern }] of this.#policies) {
      for (const [pattern, settings] of byPattern) yield { kind: 'policy', tenant, pattern, settings };
    }
    for (const [tenant, names] of this.#views)
      for (const name of names) yield { kind: 'view', tenant, name, exists: true };
  }

  /** Passes on each later change, until the returned function is called. */
  follow(follower: (change: RuleChange) => void): () => void {
    this.#followers.add(follower);
    return () => void this.#followers.delete(follower);
  }

  tenant(id: number): (TenantLimits & TenantRules) | undefined {
    const limits = this.#tenants.get(id);
    const policies = this.#policies.get(id);
    const views = this.#views.get(id);
    if (!limits || !policies) return limits && views ? { ...limits, views } : limits;
    const policy = (topic: string): TopicSettings => {
      const layers = (this.#tries.get(id) ?? this.#buildTrie(id, policies)).match(topic);
      return layers.length === 1 ? layers[0] : resolveSettings(layers);
    };
    const { name, maxTopics, maxStoredBytes, importing } = limits;
    return { name, maxTopics, maxStoredBytes, importing, policy, views };
  }

  #setView(tenant: number, name: string, exists: boolean): void {
    const names = this.#views.get(tenant) ?? new Set();
    if (exists) names.add(name);
    else names.delete(name);
    if (names.size > 0) this.#views.set(tenant, names);
    else this.#views.delete(tenant);
  }

  #setPolicy(tenant: number, pattern: string, settings: TopicSettings | undefined): void {
    const policies = this.#policies.get(tenant) ?? { byPattern: new Map(), segments: 0 };
    const trie = this.#tries.get(tenant);
    const segments = hasWildcard(pattern) ? pattern.split('.').length : 1;
    if (policies.byPattern.delete(pattern)) policies.segments -= segments;
    trie?.delete(pattern);
    if (settings) {
      policies.byPattern.set(pattern, settings);
      policies.segments += segments;
      trie?.set(pattern, settings);
    }
    // The cache measures an entry only when it is added.
    this.#tries.delete(tenant);
    if (policies.segments === 0) return void this.#policies.delete(tenant);
    this.#policies.set(tenant, policies);
    if (trie) this.#tries.set(tenant, trie, { size: policies.segments });
  }

  #buildTrie(tenant: number, { byPattern, segments }: Policies): PatternTrie<TopicSettings> {
    const trie = new PatternTrie<TopicSettings>();
    for (const [pattern, settings] of byPattern) trie.set(pattern, settings);
    this.#tries.set(tenant, trie, { size: segments });
    return trie;
  }
}
