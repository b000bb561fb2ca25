/**
 * An owner counts a tenant's use of other partitions from its copies of them, which run a moment behind. Far from a
 * quota that cannot matter. Near one, a write is acknowledged only once the other nodes have it.
 */

import type { Partition } from '../../storage/api/partition.js';
import { keptForKeys } from '../../storage/api/rules.js';
import type { TenantFact } from '../core/control/facts.js';

/** More than a few requests of the largest default size can add. */
const MARGIN_TOPICS = 50_000;
const MARGIN_BYTES = 64 * 2 ** 20;

export async function isNearQuota(
  quotas: TenantFact['quotas'],
  tenant: number,
  copies: readonly Partition[],
): Promise<boolean> {
  // Tokens reach their limit first.
  let topicsLeft = (quotas.topics ?? Infinity) - keptForKeys(quotas.topics ?? undefined);
  let bytesLeft = (quotas.storedBytes ?? Infinity) - keptForKeys(quotas.storedBytes ?? undefined);
  for (const usage of await Promise.allSettled(copies.map((copy) => copy.usage(tenant)))) {
    if (usage.status === 'rejected') return true;
    topicsLeft -= usage.value.topics;
    bytesLeft -= usage.value.storedBytes;
  }
  return topicsLeft < MARGIN_TOPICS || bytesLeft < MARGIN_BYTES;
}
