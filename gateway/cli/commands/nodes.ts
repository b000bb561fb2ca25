/** `topicmux nodes`, for the admin key of a cluster. */
import type { Command } from 'commander';
import type { ClusterNode, NodeCopy } from '../../../sdk/protocol/api.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { printJson, printLines, TablePrinter } from '../client/output.js';
import { route } from '../client/remote.js';
import { action, clientCommand, defaultCommand, type Session, subcommand } from '../client/session.js';
import { confirm } from '../client/usage.js';

export function addNodesCommand(program: Command): void {
  const nodes = clientCommand(program, 'nodes', "list a cluster's nodes, and drain or retire one");
  defaultCommand(nodes, 'list nodes, with their partitions, lag and progress').action(action(list));
  subcommand(nodes, 'drain <id>', "hand a running node's partitions to the others").action(action(drain));
  subcommand(nodes, 'retire <id>', 'forget a node whose folder is destroyed, so that erasure stops waiting for it')
    .option('-y, --yes', 'do not ask first')
    .action(action(retire));
}

function explainSingleGateway(cause: unknown): never {
  if (!(cause instanceof TopicmuxError && cause.message.startsWith('There is no route'))) throw cause;
  const message = 'This gateway runs alone, and has no nodes. Give --url a gateway that was started with --kafka.';
  throw new TopicmuxError('not_found', message, { cause });
}

function withRole({ copies = [] }: ClusterNode, wanted: NodeCopy['role']): NodeCopy[] {
  return copies.filter(({ role }) => role === wanted);
}

function moves(node: ClusterNode): string[] {
  const building = withRole(node, 'building').map((copy) => `${copy.partition} (${Math.floor(100 * copy.progress)}%)`);
  const leaving = withRole(node, 'leaving').map(({ partition }) => partition);
  const isDrained = node.draining && node.copies?.length === 0;
  return [
    ...(isDrained ? ['Drained. Stop it, destroy its folder, and retire it.'] : []),
    ...(building.length > 0 ? [`Building ${building.join(', ')}.`] : []),
    ...(leaving.length > 0 ? [`Keeping ${leaving.join(', ')} until the new copies have caught up.`] : []),
  ];
}

async function list({ remote, json }: Session): Promise<void> {
  const { nodes } = await remote.call<{ nodes: ClusterNode[] }>('GET', '/v1/nodes').catch(explainSingleGateway);
  if (json) return printJson(nodes.map((node) => JSON.stringify(node)));
  await new TablePrinter<ClusterNode>([
    { title: 'node', value: ({ id }) => id },
    { title: 'address', value: ({ url }) => url },
    {
      title: 'state',
      value: ({ state, draining, self }) => `${draining ? 'draining' : state}${self ? ' (this one)' : ''}`,
    },
    {
      title: 'partitions',
      value: ({ partitions, control }) => [...partitions, ...(control ? ['control'] : [])].join(', ') || '-',
    },
    {
      title: 'standby for',
      value: (node) =>
        withRole(node, 'standby')
          .map(({ partition }) => partition)
          .join(', ') || '-',
    },
    {
      title: 'lag',
      value: ({ lagMs }) => (typeof lagMs === 'number' ? `${(lagMs / 1000).toFixed(1)} s` : '-'),
      figure: true,
    },
  ]).print(nodes);
  const notes = nodes.flatMap((node) =>
    [...(node.problem ? [node.problem] : []), ...moves(node)].map((note) => `${node.id}: ${note}`),
  );
  await printLines(notes.length > 0 ? ['', ...notes] : []);
}

async function drain(session: Session, id: string): Promise<void> {
  const node = await session.remote.call<ClusterNode>('POST', route`/v1/nodes/${id}/drain`).catch(explainSingleGateway);
  await session.done(node, `Draining the node ${node.id}. "topicmux nodes" tells when it can be stopped.`);
}

async function retire(session: Session, id: string, { yes }: { yes?: boolean }): Promise<void> {
  const path = route`/v1/nodes/${id}`;
  await confirm(yes, () => `Receipts will say "erased" without waiting for ${id}, whatever its data folder holds.`);
  const node = await session.remote.call<ClusterNode>('DELETE', path).catch(explainSingleGateway);
  await session.done(node, `Retired the node ${node.id}, which was at ${node.url}.`);
}
