/** `topicmux nodes`, for the admin key of a cluster. */
import type { Command } from 'commander';
import type { ClusterNode } from '../../../sdk/protocol/api.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { printJson, printLines, TablePrinter } from '../client/output.js';
import { route } from '../client/remote.js';
import { action, clientCommand, defaultCommand, type Session, subcommand } from '../client/session.js';
import { confirm } from '../client/usage.js';

export function addNodesCommand(program: Command): void {
  const nodes = clientCommand(program, 'nodes', "list a cluster's nodes, and retire a lost one");
  defaultCommand(nodes, 'list nodes, with the partitions that each owns').action(action(list));
  subcommand(nodes, 'retire <id>', 'forget a lost node, so that erasure stops waiting for it')
    .option('-y, --yes', 'do not ask first')
    .action(action(retire));
}

function explainSingleGateway(cause: unknown): never {
  if (!(cause instanceof TopicmuxError && cause.message.startsWith('There is no route'))) throw cause;
  const message = 'This gateway runs alone, and has no nodes. Give --url a gateway that was started with --kafka.';
  throw new TopicmuxError('not_found', message, { cause });
}

async function list({ remote, json }: Session): Promise<void> {
  const { nodes } = await remote.call<{ nodes: ClusterNode[] }>('GET', '/v1/nodes').catch(explainSingleGateway);
  if (json) return printJson(nodes.map((node) => JSON.stringify(node)));
  await new TablePrinter<ClusterNode>([
    { title: 'node', value: ({ id }) => id },
    { title: 'address', value: ({ url }) => url },
    { title: 'state', value: ({ state, self }) => (self ? `${state} (this one)` : state) },
    {
      title: 'partitions',
      value: ({ partitions, control }) => [...partitions, ...(control ? ['control'] : [])].join(', ') || '-',
    },
  ]).print(nodes);
  await printLines(nodes.flatMap(({ id, problem }) => (problem ? ['', `${id}: ${problem}`] : [])));
}

async function retire(session: Session, id: string, { yes }: { yes?: boolean }): Promise<void> {
  const path = route`/v1/nodes/${id}`;
  await confirm(yes, () => `Receipts will say "erased" without waiting for ${id}, whatever its data folder holds.`);
  const node = await session.remote.call<ClusterNode>('DELETE', path).catch(explainSingleGateway);
  await session.done(node, `Retired the node ${node.id}, which was at ${node.url}.`);
}
