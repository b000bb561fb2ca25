/** Asks the partitions what a worker holds, and tells them when that is a single message. */

import type { Alone, GroupSettlement } from '../../../storage/api/groups.js';
import type { StoredMessage } from '../../../storage/api/message.js';
import type { Partition } from '../../../storage/api/partition.js';
import type { Group } from './directory.js';
import type { HandleTarget } from './handles.js';

export interface Held extends HandleTarget {
  group: Group;
}

/** What one attempt at a pull has leased. */
export interface Taken {
  group: Group;
  messages: StoredMessage[];
  /** For each message. */
  handles: string[];
  attempts: number[];
  /** For each message of a group over all tenants, the name of its tenant. */
  tenants?: string[];
  /** Set when there is exactly one message. */
  only?: Held;
  suspect?: boolean;
  /** Whether another try at once may find something. */
  more?: boolean;
  /** Whether there is work that this pull may not have until other deliveries end. Nothing will wake it for that. */
  turnedAway?: boolean;
}

export function nothingTaken(group: Group): Taken {
  return { group, messages: [], handles: [], attempts: [] };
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

/** This is not awaited. If the call is lost, a failure makes the message a suspect again instead of blaming it. */
export function setAlone(
  partitions: readonly Partition[],
  { group, partition, lease, slot }: Held,
  alone: Alone,
): void {
  const request: GroupSettlement = { verdict: { kind: 'alone', alone }, leases: [lease], slots: [slot] };
  partitions[partition].settleGroup(group.spec, request).catch(() => {});
}
