/**
 * Tenants, and how many policies each has: a bounded cache over the control partition.
 *
 * Invariant: an entry's fact changes only when the control partition reports a durable change, whoever wrote it.
 */

import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Control, FactChange } from '../../../storage/api/control.js';
import { invalidRequest } from '../api/errors.js';
import { COUNTERS, NAMES, NO_TENANT, POLICIES, TENANTS, type TenantFact } from '../control/facts.js';
import { PolicyLoad } from './policy-load.js';

export const DEFAULT_TENANT = 'default';
/** Tenants and policies held in memory, counted together. A miss costs two reads of the control partition. */
const MAX_CACHED = 50_000;

export function isTenantName(name: string): boolean {
  return /^[a-z0-9][a-z0-9-]{0,62}$/.test(name);
}

function checkTenantName(name: string): string {
  if (isTenantName(name)) return name;
  throw invalidRequest(
    `${quote(name)} is not a valid tenant name. Use up to 63 lower-case letters, digits and hyphens, not beginning with a hyphen.`,
  );
}

export function missingTenant(name: string): TopicmuxError {
  return new TopicmuxError('not_found', `There is no tenant ${quote(name)}. Check the name, or create it.`);
}

class CachedTenant {
  load: PolicyLoad | undefined;

  constructor(public fact: TenantFact) {}

  /** Counts a policy that is about to be written, so that requests at the same time cannot pass a limit together. */
  admitPolicy(pattern: string): void {
    this.load?.requireRoom(pattern);
    this.countPolicy(pattern, true);
  }

  countPolicy(pattern: string, present: boolean): void {
    this.load ??= new PolicyLoad();
    this.load.set(pattern, present);
  }
}

export class Tenants {
  readonly #control: Control;
  /** `false` remembers that an id has no tenant. */
  readonly #cache = new LRUCache<number, CachedTenant | false>({
    maxSize: MAX_CACHED,
    sizeCalculation: (entry) => (entry ? 1 + (entry.load?.weight ?? 0) : 1),
  });

  /** It watches `control` for as long as that is open. */
  constructor(control: Control) {
    this.#control = control;
    control.watch({ changed: (change) => this.#update(change), reset: () => this.#cache.clear() });
  }

  tenant(id: number): CachedTenant | undefined {
    return (this.#cache.get(id) ?? this.#load(id)) || undefined;
  }

  /** Reads past the cache, so it sees a change that is not durable yet: what a read-then-write needs. */
  find(name: string): { id: number; fact: TenantFact } | undefined {
    const id = NAMES.get(this.#control, NO_TENANT, checkTenantName(name));
    const fact = id === undefined ? undefined : TENANTS.get(this.#control, id, '');
    return id === undefined || !fact ? undefined : { id, fact };
  }

  require(name: string): { id: number; fact: TenantFact } {
    const tenant = this.find(name);
    if (!tenant) throw missingTenant(name);
    return tenant;
  }

  /** The changes that create a tenant or replace its settings. Write them before the next `await`. */
  prepare(
    name: string,
    settings: Pick<TenantFact, 'quotas' | 'suspended'>,
    nowMs: number,
  ): { id: number; fact: TenantFact; created: boolean; changes: FactChange[] } {
    const existing = this.find(name);
    const id = existing?.id ?? (COUNTERS.get(this.#control, NO_TENANT, 'tenant') ?? 0) + 1;
    const fact = { name, life: randomBytes(9).toString('base64url'), createdAt: nowMs, ...existing?.fact, ...settings };
    const changes = [TENANTS.set(id, '', fact)];
    if (!existing) changes.push(NAMES.set(NO_TENANT, name, id), COUNTERS.set(NO_TENANT, 'tenant', id));
    return { id, fact, created: !existing, changes };
  }

  async ensureDefault(nowMs: number): Promise<void> {
    if (this.find(DEFAULT_TENANT)) return;
    await this.#control.write(this.prepare(DEFAULT_TENANT, { quotas: {}, suspended: false }, nowMs).changes);
  }

  #load(id: number): CachedTenant | false {
    const fact = TENANTS.get(this.#control, id, '');
    const entry = fact !== undefined && new CachedTenant(fact);
    if (entry) {
      for (const policies of POLICIES.scan(this.#control, id)) {
        for (const { key } of policies) entry.countPolicy(key, true);
      }
    }
    this.#cache.set(id, entry);
    return entry;
  }

  #update(change: FactChange): void {
    const entry = this.#cache.peek(change.tenant);
    if (TENANTS.has(change)) {
      if (entry && change.value) entry.fact = change.value;
      else this.#cache.delete(change.tenant);
    }
    if (entry && POLICIES.has(change)) {
      entry.countPolicy(change.key, change.value !== undefined);
      // The cache measures an entry only when it is added.
      this.#cache.delete(change.tenant);
      this.#cache.set(change.tenant, entry);
    }
  }
}
