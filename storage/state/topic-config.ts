/** A topic's details, and the settings that follow from those and from its tenant's policies. */
import { LRUCache } from 'lru-cache';
import { isReserved } from '../../sdk/protocol/names.js';
import { type Rules, resolveSettings, type TenantRules, type TopicSettings } from '../api/rules.js';
import { type Head, HeadFlag } from '../catalog/head.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';
import type { TopicDetails } from './topic-snapshot.js';

interface NamedDetails {
  name: string;
  details: TopicDetails;
}

const CACHED_DETAILS = 8192;

export class TopicConfig {
  readonly rules: Rules;
  readonly #facts: Facts;
  readonly #cache = new LRUCache<number, TopicDetails>({ maxSize: CACHED_DETAILS, sizeCalculation: () => 1 });

  constructor(facts: Facts, rules: Rules) {
    this.#facts = facts;
    this.rules = rules;
  }

  detailsOf(head: Head): TopicDetails | undefined {
    if (!(head.flags & HeadFlag.Detailed)) return undefined;
    let details = this.#cache.get(head.topicId);
    if (!details) {
      details = this.#facts.get<NamedDetails>(keyOf(head.tenant, head.topicId))?.details;
      this.#cache.set(head.topicId, details);
    }
    return details;
  }

  setDetails(head: Head, details: TopicDetails | undefined): void {
    if (!details && !(head.flags & HeadFlag.Detailed)) return;
    const key = keyOf(head.tenant, head.topicId);
    this.#cache.delete(head.topicId);
    if (details) this.#facts.derive(key, { name: head.name, details });
    else this.#facts.forget(key);
    head.flags = details ? head.flags | HeadFlag.Detailed : head.flags & ~HeadFlag.Detailed;
  }

  /** Known only for a topic that has details. */
  nameOf(tenant: number, topicId: number): string | undefined {
    return this.#facts.get<NamedDetails>(keyOf(tenant, topicId))?.name;
  }

  /** Undefined when nothing applies, as for most topics. */
  settingsOf(head: Head, tenant: TenantRules | undefined): TopicSettings | undefined {
    if (head.reserved) return this.rules.reserved;
    const own = this.detailsOf(head)?.settings;
    const inherited = tenant?.policy?.(head.name);
    return own && inherited ? resolveSettings([own, inherited]) : (own ?? inherited);
  }

  /** The settings that a topic of this name would start with. */
  settingsFor(topic: string, tenant: TenantRules): TopicSettings | undefined {
    return isReserved(topic) ? this.rules.reserved : tenant.policy?.(topic);
  }
}

function keyOf(tenant: number, topicId: number): string {
  return factKey('details', tenant, String(topicId));
}
