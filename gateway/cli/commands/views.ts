/** `topicmux views`. */
import type { Command } from 'commander';
import type { View } from '../../../sdk/protocol/api.js';
import * as readable from '../../codec/readable.js';
import { route } from '../client/remote.js';
import { action, clientCommand, type ListOptions, listCommand, type Session, subcommand } from '../client/session.js';

export function addViewsCommand(program: Command): void {
  const views = clientCommand(program, 'views', 'show many topics to Kafka clients as one');
  listCommand(views, 'list views').action(action(listViews));
  subcommand(views, 'get <view>', 'show a view').action(action(getView));
  subcommand(views, 'put <view> <topics>', 'create or replace a view of names and patterns, joined by commas')
    .option('--filter <cel>', 'only the messages that match')
    .action(action(putView));
  subcommand(views, 'delete <view>', 'remove a view; its topics stay').action(action(deleteView));
}

function listViews(session: Session, flags: ListOptions): Promise<void> {
  return session.list<'views', View>(flags, {
    path: '/v1/views',
    name: 'views',
    empty: "No views. Make one with: topicmux views put all-orders 'orders.**'",
    columns: [
      { title: 'view', value: ({ view }) => view },
      { title: 'topics', value: ({ topics }) => topics.join(',') },
      { title: 'filter', value: ({ filter }) => filter ?? '' },
    ],
  });
}

async function getView(session: Session, name: string): Promise<void> {
  await showView(session, await session.remote.call('GET', route`/v1/views/${name}`));
}

async function putView(session: Session, name: string, topics: string, { filter }: { filter?: string }): Promise<void> {
  const body = { topics: topics.split(',').map((topic) => topic.trim()), filter };
  await showView(session, await session.remote.call('PUT', route`/v1/views/${name}`, { body }));
}

async function deleteView(session: Session, name: string): Promise<void> {
  const view = await session.remote.call<View>('DELETE', route`/v1/views/${name}`);
  await session.done(view, `Removed the view ${view.view}`);
}

function showView(session: Session, view: View): Promise<void> {
  const { topics, filter, createdAt } = view;
  return session.show(view, {
    View: view.view,
    Topics: topics.join(','),
    Filter: filter ?? 'none',
    Created: readable.time(createdAt),
  });
}
