/** Asks the partitions what a worker holds, and tells them when that is a single message. */
import type { Alone, GroupSettlement } from '../../../storage/api/groups.js';
import type { Partition } from '../../../storage/api/partition.js';
import type { Group } from './directory.js';

export interface Held {
  group: Group;
  partition: number;
  lease: number;
  slot: number;
}

/** At most two deliveries from each partition. One that does not answer has lost its leases, or soon will. */
export async function findHeld(
  partitions: readonly Partition[],
  group: Group,
  holder: string | undefined,
): Promise<Held[]> {
  const shares = await Promise.all(
    partitions.map(async (each) => {
      const holdings = await each.groupHoldings(group.spec, holder).catch(() => ({ held: [], suspectsDue: [] }));
      group.suspects.note(each.index, holdings);
      return holdings.held.map((delivery) => ({ group, partition: each.index, ...delivery }));
    }),
  );
  return shares.flat();
}

/** Nobody waits for it. If a partition never hears that a delivery is alone, its message is only a suspect again. */
export function setAlone(
  partitions: readonly Partition[],
  { group, partition, lease, slot }: Held,
  alone: Alone,
): void {
  const request: GroupSettlement = { verdict: { kind: 'alone', alone }, leases: [lease], slots: [slot] };
  partitions[partition].settleGroup(group.spec, request).catch(() => {});
}
