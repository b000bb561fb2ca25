/** Totals that follow from the heads: what each tenant stores. */
import type { Usage } from '../api/partition.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';

const MAX_OPEN_TENANTS = 4096;

interface OpenUsage extends Usage {
  saved: Usage;
}

export class Tallies {
  readonly #facts: Facts;
  /** Changed in place by every publish, and written to the facts before a checkpoint. */
  readonly #open = new Map<number, OpenUsage>();

  constructor(facts: Facts) {
    this.#facts = facts;
  }

  /** The tenant's totals, to change in place. Do not keep the object: a later call may save and replace it. */
  usage(tenant: number): Usage {
    let usage = this.#open.get(tenant);
    if (!usage) {
      if (this.#open.size >= MAX_OPEN_TENANTS) this.close();
      const saved = this.#facts.get<Usage>(factKey('usage', tenant)) ?? { topics: 0, storedBytes: 0 };
      usage = { topics: saved.topics, storedBytes: saved.storedBytes, saved };
      this.#open.set(tenant, usage);
    }
    return usage;
  }

  /** The tenants that have a topic in this partition. */
  tenants(): number[] {
    this.close();
    return Array.from(this.#facts.listAll('usage/'), ({ key }) => Number.parseInt(key, 10));
  }

  close(): void {
    for (const [tenant, { topics, storedBytes, saved }] of this.#open) {
      if (topics === saved.topics && storedBytes === saved.storedBytes) continue;
      if (topics === 0) this.#facts.forget(factKey('usage', tenant));
      else this.#facts.derive(factKey('usage', tenant), { topics, storedBytes });
    }
    this.#open.clear();
  }
}
