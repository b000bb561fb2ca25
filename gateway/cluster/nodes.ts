/** The nodes that hold a copy of the data: each registers itself in Kafka, and stays until an admin retires it. */

import type { ClusterNode } from '../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { kafkaUnavailable } from '../../storage/api/kafka-errors.js';
import type { NodeAddress, Replication } from '../../storage/api/replication.js';
import type { Log } from '../core/api/services.js';
import { defineOperation, type Operation } from '../core/operations/operation.js';
import { Count, Strict, Text } from '../core/operations/schemas.js';
import { Type } from '../core/operations/typebox.js';
import type { NodeStatus } from './calls.js';

const NodeSchema = Type.Object({
  id: Text,
  url: Text,
  state: Type.Enum(['up', 'unreachable', 'retired']),
  self: Type.Boolean({ description: 'Whether this is the node that answered.' }),
  partitions: Type.Array(Count, { description: 'The data partitions that it owns.' }),
  control: Type.Boolean({ description: 'Whether it owns the control partition.' }),
  problem: Type.Optional(Type.String({ description: 'Why a node that is up is not ready.' })),
});

interface Parts {
  replication: Replication;
  self: { readonly id: string };
  log: Log;
  /** Undefined if the node does not answer. */
  statusOf(node: NodeAddress): Promise<Partial<NodeStatus> | undefined>;
}

export function nodeOperations({ replication, self, log, statusOf }: Parts): Operation[] {
  const { control, copies } = replication;
  const present = async (node: NodeAddress): Promise<ClusterNode> => {
    const status = await statusOf(node);
    const owned = copies.filter((copy) => copy.position.owner?.id === node.id);
    return {
      id: node.id,
      url: node.url,
      state: status ? 'up' : 'unreachable',
      self: node.id === self.id,
      partitions: owned.filter((copy) => copy !== control).map(({ index }) => index),
      control: owned.includes(control),
      problem: status?.problem,
    };
  };

  return [
    defineOperation({
      name: 'nodes.list',
      method: 'GET',
      path: '/v1/nodes',
      summary: "List the cluster's nodes",
      access: 'admin',
      response: Type.Object({ nodes: Type.Array(NodeSchema), next: Type.Null() }),
      async run() {
        await control.current();
        const nodes = control.position.nodes.toSorted((a, b) => (a.id < b.id ? -1 : 1));
        return { body: { nodes: await Promise.all(nodes.map(present)), next: null } };
      },
    }),
    defineOperation({
      name: 'nodes.retire',
      method: 'DELETE',
      path: '/v1/nodes/:id',
      summary: 'Retire a lost node, so that erasure stops waiting for it',
      access: 'admin',
      params: Strict({ id: Text }),
      response: NodeSchema,
      async run({ params: { id } }) {
        await control.current();
        const found = control.position.nodes.find((node) => node.id === id);
        if (!found) throw new TopicmuxError('not_found', `There is no node ${quote(id)}. GET /v1/nodes lists them.`);
        const node = await present(found);
        if (node.state === 'up') {
          throw new TopicmuxError('conflict', `Node ${id} is running. Stop it first.`);
        }
        await replication.writeNote(id, undefined).catch((error: unknown) => {
          throw kafkaUnavailable(error);
        });
        log.info('Retired a node', { node: id, url: node.url });
        return { body: { ...node, state: 'retired' } };
      },
    }),
  ];
}
