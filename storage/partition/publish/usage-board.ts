/**
 * What tenants with quotas store in each partition, as the partitions have pushed it. A partition reads here what it
 * needs to apply a quota, and never reaches into another. The board holds only the tenants that have written lately.
 *
 * Invariant: a partition pushes each change as it stages it, so quotas are exact among the partitions of one thread.
 * One that has failed counts as it last was, so that the healthy ones go on taking writes.
 */
import { LRUCache } from 'lru-cache';
import type { Usage } from '../../api/partition.js';

const MAX_TENANTS = 16_384;

interface Row {
  byPartition: Usage[];
  /** Whether every partition has answered the first request. */
  complete: boolean;
}

export class UsageBoard {
  readonly #rows = new LRUCache<number, Row>({ maxSize: MAX_TENANTS, sizeCalculation: () => 1 });
  readonly #request: (tenant: number) => Promise<unknown>;

  /** `request` asks every partition to push a tenant's usage, and never rejects. */
  constructor(request: (tenant: number) => Promise<unknown>) {
    this.#request = request;
  }

  tenants(): number[] {
    return [...this.#rows.keys()];
  }

  has(tenant: number): boolean {
    return this.#rows.get(tenant)?.complete === true;
  }

  async add(tenant: number): Promise<void> {
    const row = this.#rows.get(tenant) ?? { byPartition: [], complete: false };
    this.#rows.set(tenant, row);
    await this.#request(tenant);
    row.complete = true;
  }

  push(partition: number, tenant: number, { topics, storedBytes }: Usage): void {
    const row = this.#rows.peek(tenant);
    if (row) row.byPartition[partition] = { topics, storedBytes };
  }

  outside(partition: number, tenant: number): Usage {
    const total = { topics: 0, storedBytes: 0 };
    for (const [index, usage] of this.#rows.peek(tenant)?.byPartition.entries() ?? []) {
      if (index === partition || !usage) continue;
      total.topics += usage.topics;
      total.storedBytes += usage.storedBytes;
    }
    return total;
  }
}
