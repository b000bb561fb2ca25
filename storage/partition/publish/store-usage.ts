/** What a tenant stores in the other partitions, which a partition needs in order to apply the tenant's quotas. */
import { LRUCache } from 'lru-cache';
import type { Usage } from '../../api/partition.js';

interface Counted {
  /** Throws while the partition has failed. */
  usageNow(tenant: number): Usage;
}

const REMEMBERED_TENANTS = 16_384;

export class StoreUsage {
  readonly #partitions: readonly Counted[];
  /** For each tenant, its usage by partition as it was last read. */
  readonly #lastSeen = new LRUCache<number, Usage[]>({ maxSize: REMEMBERED_TENANTS, sizeCalculation: () => 1 });

  constructor(partitions: readonly Counted[]) {
    this.#partitions = partitions;
  }

  /** A partition that has failed counts as it was last seen, so that the healthy ones go on taking writes. */
  outside(partition: number, tenant: number): Usage {
    let seen = this.#lastSeen.get(tenant);
    if (!seen) {
      seen = [];
      this.#lastSeen.set(tenant, seen);
    }
    const total = { topics: 0, storedBytes: 0 };
    for (const [index, other] of this.#partitions.entries()) {
      try {
        seen[index] = other.usageNow(tenant);
      } catch {
        // The partition has reported its own failure.
      }
      if (index === partition || !seen[index]) continue;
      total.topics += seen[index].topics;
      total.storedBytes += seen[index].storedBytes;
    }
    return total;
  }
}
