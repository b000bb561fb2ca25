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
  #watcher: ((tenant: number, usage: Usage) => void) | undefined;

  constructor(facts: Facts) {
    this.#facts = facts;
  }

  /** `watcher` hears each change, and takes the place of any earlier one. */
  watch(watcher: (tenant: number, usage: Usage) => void): void {
    this.#watcher = watcher;
  }

  add(tenant: number, topics: number, storedBytes: number): void {
    const usage: Usage = this.usage(tenant);
    usage.topics += topics;
    usage.storedBytes += storedBytes;
    this.#watcher?.(tenant, usage);
  }

  usage(tenant: number): Readonly<Usage> {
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
