/**
 * An owner counts a tenant's use of other partitions from its copies of them, which run a moment behind. Far from a
 * quota that cannot matter. Near one, a write is acknowledged only once the other nodes have it.
 */
import type { Partition } from '../../storage/api/partition.js';
import { keptForKeys, type TenantRules } from '../../storage/api/rules.js';

/** More than a few requests of the largest default size can add. */
const MARGIN_TOPICS = 50_000;
const MARGIN_BYTES = 64 * 2 ** 20;

export async function isNearQuota(rules: TenantRules, tenant: number, copies: readonly Partition[]): Promise<boolean> {
  // Tokens reach their limit first.
  let topicsLeft = (rules.maxTopics ?? Infinity) - keptForKeys(rules.maxTopics);
  let bytesLeft = (rules.maxStoredBytes ?? Infinity) - keptForKeys(rules.maxStoredBytes);
  for (const usage of await Promise.allSettled(copies.map((copy) => copy.usage(tenant)))) {
    if (usage.status === 'rejected') return true;
    topicsLeft -= usage.value.topics;
    bytesLeft -= usage.value.storedBytes;
  }
  return topicsLeft < MARGIN_TOPICS || bytesLeft < MARGIN_BYTES;
}
