/** `topicmux connections`, for a key without grants. */
import type { Command } from 'commander';
import type { ConnectionInfo } from '../../../sdk/protocol/connections.js';
import { bytes, count, counted, span, time } from '../../codec/readable.js';
import { route } from '../client/remote.js';
import { action, clientCommand, type ListOptions, listCommand, type Session, subcommand } from '../client/session.js';

export function addConnectionsCommand(program: Command): void {
  const connections = clientCommand(program, 'connections', 'list who is connected, and end a connection');
  listCommand(connections, "list the tenant's connections, oldest first")
    .option('--subject <subject>', "only those of this subject's tokens")
    .action(action(list));
  subcommand(connections, 'end <id>', 'end a connection; its client may connect again').action(action(end));
}

function readsOf({ subscriptions: [first], subscriptionCount }: ConnectionInfo): string {
  if (!first) return '-';
  const topics = first.topics[0] + (first.topicCount > 1 ? ` and ${count(first.topicCount - 1)} more` : '');
  return subscriptionCount > 1 ? `${topics}; ${counted(subscriptionCount - 1, 'other')}` : topics;
}

/** The first subscription is the one that is furthest behind. */
function behindOf({ subscriptions: [first] }: ConnectionInfo): string {
  if (!first?.behindMs) return '-';
  return first.lag === null ? span(first.behindMs) : `${counted(first.lag, 'message')}, ${span(first.behindMs)}`;
}

function list(session: Session, { subject, ...flags }: ListOptions & { subject?: string }): Promise<void> {
  return session.list<'connections', ConnectionInfo>(flags, {
    path: '/v1/connections',
    query: { subject },
    name: 'connections',
    empty: 'No connections.',
    columns: [
      { title: 'id', value: ({ id }) => id },
      { title: 'by', value: ({ transport }) => transport },
      { title: 'who', value: (connection) => connection.subject ?? connection.actor },
      { title: 'from', value: ({ address }) => address ?? '-' },
      { title: 'since', value: ({ connectedAt }) => time(connectedAt) },
      { title: 'queued', value: ({ queuedBytes }) => bytes(queuedBytes), figure: true },
      { title: 'behind', value: behindOf },
      { title: 'reads', value: readsOf },
    ],
  });
}

async function end(session: Session, id: string): Promise<void> {
  const answer = await session.remote.call<object>('DELETE', route`/v1/connections/${id}`);
  await session.done(answer, `Ended the connection ${id}. To keep its client out, revoke its credential.`);
}
