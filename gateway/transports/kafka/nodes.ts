/** The gateway, or the nodes of its cluster, as Kafka's brokers. */
import { createHash } from 'node:crypto';
import type { Cluster } from '../../cluster/cluster.js';
import type { Broker, BrokerNode } from './handler.js';

/** Clients tell brokers apart by a number, so a node's must be the same on every node. */
function numberOf(id: string): number {
  return createHash('sha256').update(id).digest().readUInt32BE() >>> 2;
}

export function brokerNodes(
  address: { host: string; port: number },
  cluster: Pick<Cluster, 'members'> | undefined,
): Pick<Broker, 'address' | 'nodes'> {
  const alone: BrokerNode = { nodeId: 0, ...address, control: true, partitions: [], self: true };
  const nodes = (): BrokerNode[] =>
    cluster?.members().flatMap(({ id, self, kafkaApi, control, partitions }) => {
      const reachedAt = self ? address : kafkaApi;
      return reachedAt ? [{ nodeId: numberOf(id), ...reachedAt, control, partitions, self }] : [];
    }) ?? [alone];
  return { nodes, address: () => nodes().find(({ self }) => self) as BrokerNode };
}
