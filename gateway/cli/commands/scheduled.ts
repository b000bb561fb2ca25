/** `topicmux scheduled`: the messages that `publish --delay` and `publish --deliver-at` have held back. */
import type { Command } from 'commander';
import type { CancelledMessage, ScheduledMessage } from '../../../sdk/protocol/scheduled.js';
import * as readable from '../../codec/readable.js';
import { route } from '../client/remote.js';
import { action, clientCommand, type ListOptions, type Session, subcommand, withListFlags } from '../client/session.js';

export function addScheduledCommand(program: Command): void {
  const scheduled = clientCommand(program, 'scheduled', 'list and cancel the messages that wait for their time');
  const listing = scheduled
    .command('list [topic]', { isDefault: true })
    .description("list a topic's scheduled messages, soonest first, or those of all topics")
    .configureHelp({ showGlobalOptions: true });
  withListFlags(listing).action(action(list));
  subcommand(scheduled, 'cancel <topic> <id>', 'cancel a scheduled message')
    .alias('delete')
    .option('--publisher <name>', 'whose message it is, if several publishers use the id')
    .action(action(cancel));
}

function list(session: Session, topic: string | undefined, flags: ListOptions): Promise<void> {
  return session.list<'scheduled', ScheduledMessage>(flags, {
    path: topic === undefined ? '/v1/scheduled' : route`/v1/topics/${topic}/scheduled`,
    name: 'scheduled',
    columns: [
      ...(topic === undefined ? [{ title: 'topic', value: (row: ScheduledMessage) => row.topic }] : []),
      { title: 'id', value: ({ id }) => id },
      { title: 'due', value: ({ deliverAt }) => readable.time(deliverAt) },
      { title: 'publisher', value: ({ publisher }) => publisher ?? '-' },
      { title: 'state', value: ({ state, error }) => (error ? `${state} (${error.code})` : state) },
    ],
    empty: `${topic ?? 'The tenant'} has no scheduled messages.`,
  });
}

async function cancel(
  session: Session,
  topic: string,
  id: string,
  { publisher }: { publisher?: string },
): Promise<void> {
  const path = route`/v1/topics/${topic}/scheduled/${id}`;
  const cancelled = await session.remote.call<CancelledMessage>('DELETE', path, { query: { publisher } });
  await session.done(cancelled, `Cancelled ${id}, which was due at ${readable.time(cancelled.deliverAt)}.`);
}
