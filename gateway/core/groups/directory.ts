/**
 * Finds groups by name.
 *
 * Invariant: it gives out only definitions that are durable. A partition that had followed a seek which the control
 * partition then lost would refuse the group's true epoch.
 */
import { LRUCache } from 'lru-cache';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { GroupSpec } from '../../../storage/api/groups.js';
import type { Caller } from '../api/caller.js';
import type { Services } from '../api/services.js';
import { GROUPS, type GroupFact } from '../control/facts.js';
import { addressOf } from './across-tenants.js';
import { sinceOf } from './definition.js';
import { Handles } from './handles.js';
import { Suspects } from './suspects.js';

export interface Group {
  name: string;
  spec: GroupSpec & GroupFact;
  handles: Handles;
  /** The partition that the next pull tries first. */
  turn: number;
  suspects: Suspects;
}

/** The size of the cache, which counts both groups and their patterns. */
const MAX_CACHED = 20_000;

export function missingGroup(name: string): TopicmuxError {
  return new TopicmuxError('not_found', `There is no group ${quote(name)}. Check the name, or create it.`);
}

export class GroupDirectory {
  readonly #store: Services['store'];
  readonly #cache = new LRUCache<number, Group>({
    maxSize: MAX_CACHED,
    sizeCalculation: ({ spec }) => Math.min(4 + spec.topics.length, MAX_CACHED),
  });

  constructor(store: Services['store']) {
    this.#store = store;
  }

  async find(tenant: number, name: string): Promise<Group | undefined> {
    const store = this.#store;
    const fact = GROUPS.get(store.control, tenant, name);
    if (!fact) return undefined;
    const cached = this.#cache.get(fact.id);
    if (cached?.spec.revision === fact.revision) return cached;
    // An empty write waits until the fact is durable. It fails on a node that does not own the control partition, but
    // such a node sees only durable facts anyway.
    await store.control.write([]).catch(() => {});
    if (GROUPS.get(store.control, tenant, name)?.revision !== fact.revision) return this.find(tenant, name);
    const handles = new Handles(store.deriveSecret(`deliveries ${tenant} ${fact.id}`));
    const group = { name, spec: { ...fact, tenant, since: sinceOf(fact) }, handles, turn: 0, suspects: new Suspects() };
    this.#cache.set(fact.id, group);
    return group;
  }

  async require(caller: Caller, text: string): Promise<Group> {
    const { tenant, name } = addressOf(this.#store.control, caller, text);
    const group = await this.find(tenant, name);
    if (!group) throw missingGroup(name);
    return group;
  }
}
