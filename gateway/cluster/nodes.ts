/** The nodes that hold a copy of the data: each registers itself in Kafka, and stays until an admin retires it. */

import type { ClusterNode, NodeCopy } from '../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { kafkaUnavailable } from '../../storage/api/kafka-errors.js';
import type { GroupTable, NodeAddress, PartitionCopy, Replication } from '../../storage/api/replication.js';
import type { Caller } from '../core/api/caller.js';
import type { Log } from '../core/api/services.js';
import type { AuditAhead } from '../core/audit/audit.js';
import { NO_TENANT } from '../core/control/facts.js';
import { defineOperation, type Operation } from '../core/operations/operation.js';
import { Count, Strict, Text } from '../core/operations/schemas.js';
import { Type } from '../core/operations/typebox.js';
import type { NodeStatus } from './links/calls.js';

const SILENT_MEMBER =
  'It is in the Kafka group but does not answer. If that lasts, check its --advertise, its admin key and the network.';
const ABSENT = 'Erasure waits for it. Start it, or destroy its folder and retire it. If it is running, see its log.';

const Lag = Type.Union([Count, Type.Null()], { description: 'The time since it was last caught up with Kafka.' });

const CopySchema = Type.Object({
  partition: Count,
  role: Type.Enum(['owner', 'standby', 'building', 'leaving']),
  lagMs: Lag,
  progress: Type.Number({ description: 'From 0 to 1: how much of the partition it has read.' }),
});

const NodeSchema = Type.Object({
  id: Text,
  url: Text,
  state: Type.Enum(['up', 'unreachable', 'retired']),
  self: Type.Boolean({ description: 'Whether this is the node that answered.' }),
  partitions: Type.Array(Count, { description: 'The data partitions that it owns.' }),
  control: Type.Boolean({ description: 'Whether it owns the control partition.' }),
  draining: Type.Optional(Type.Boolean({ description: 'Whether it is handing its share to the others.' })),
  copies: Type.Optional(Type.Array(CopySchema, { description: 'The data partitions that it holds, if it is up.' })),
  lagMs: Type.Optional(Lag),
  problem: Type.Optional(Type.String({ description: 'Why it is not ready, or what to do if it does not answer.' })),
});

interface Parts {
  replication: Replication;
  membership: Pick<GroupTable, 'members'>;
  self: { readonly id: string };
  log: Log;
  /** Undefined if the node does not answer. */
  statusOf(node: NodeAddress): Promise<NodeStatus | undefined>;
  drain(node: NodeAddress): Promise<void>;
  auditAhead: AuditAhead;
}

/** What a node owns, as far as this node has heard. */
export function holdingsOf({ control, copies }: Replication, id: string): Pick<ClusterNode, 'partitions' | 'control'> {
  const owned = copies.filter((copy) => copy.owner?.id === id);
  return {
    partitions: owned.filter((copy) => copy !== control).map(({ index }) => index),
    control: owned.includes(control),
  };
}

/** JSON has no Infinity. */
export function presentLag(lagMs: number): number | null {
  return lagMs === Infinity ? null : Math.round(lagMs);
}

/** What this node holds. A copy that it is yet to begin is listed as being built. */
export function ownCopies({ control, copies }: Replication, { holders }: GroupTable, id: string): NodeCopy[] {
  const roleOf = ({ index, state, leading }: PartitionCopy): NodeCopy['role'] => {
    if (leading) return 'owner';
    if (state !== 'ready') return 'building';
    return holders[index]?.includes(id) === false ? 'leaving' : 'standby';
  };
  return copies
    .filter((copy) => copy !== control && (copy.state !== 'absent' || holders[copy.index]?.includes(id)))
    .map((copy) => ({
      partition: copy.index,
      role: roleOf(copy),
      lagMs: presentLag(copy.lagMs),
      progress: Math.floor(copy.progress * 1000) / 1000,
    }));
}

export function nodeOperations(parts: Parts): Operation[] {
  const { replication, membership, self, log, statusOf, drain, auditAhead } = parts;
  const { control } = replication;
  const audit = (caller: Caller, action: string, id: string): Promise<void> =>
    auditAhead(caller, { tenant: NO_TENANT, action, target: { kind: 'node', id } });
  const present = async (node: NodeAddress): Promise<ClusterNode> => {
    const status = await statusOf(node);
    const silence = membership.members.includes(node.id) ? SILENT_MEMBER : ABSENT;
    return {
      id: node.id,
      url: node.url,
      state: status ? 'up' : 'unreachable',
      self: node.id === self.id,
      ...holdingsOf(replication, node.id),
      draining: status?.draining,
      copies: status?.copies,
      lagMs: status?.lagMs,
      problem: status ? status.problem : silence,
    };
  };
  const find = async (id: string): Promise<NodeAddress> => {
    await control.current();
    const found = control.position.nodes.find((node) => node.id === id);
    if (!found) throw new TopicmuxError('not_found', `There is no node ${quote(id)}. Check the list of nodes.`);
    return found;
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
      name: 'nodes.drain',
      method: 'POST',
      path: '/v1/nodes/:id/drain',
      summary: "Hand a running node's partitions to the others, so that it can be removed",
      access: 'admin',
      params: Strict({ id: Text }),
      response: NodeSchema,
      async run({ caller, params: { id } }) {
        const found = await find(id);
        const all = await Promise.all(control.position.nodes.map(present));
        if (!all.some((node) => node.id === id && node.state === 'up')) {
          throw new TopicmuxError('conflict', `Node ${id} does not answer. A stopped node needs no drain.`);
        }
        if (!all.some((node) => node.id !== id && node.state === 'up' && !node.draining)) {
          throw new TopicmuxError('conflict', `No other node could take the share of ${id}. Start one first.`);
        }
        if (!all.some((node) => node.id === id && node.draining)) await audit(caller, 'nodes.drain', id);
        await drain(found);
        return { body: await present(found) };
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
      async run({ caller, params: { id } }) {
        const node = await present(await find(id));
        if (node.state === 'up') {
          throw new TopicmuxError('conflict', `Node ${id} is running. Stop it first.`);
        }
        await audit(caller, 'nodes.retire', id);
        await replication.writeNote(id, undefined).catch((error: unknown) => {
          throw kafkaUnavailable(error);
        });
        log.info('Retired a node', { node: id, url: node.url });
        return { body: { ...node, state: 'retired', problem: undefined } };
      },
    }),
  ];
}
