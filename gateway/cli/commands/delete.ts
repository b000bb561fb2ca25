/** `topicmux delete`, `deletions` and `audit`. Whatever can reach more than one topic, or one person, is confirmed. */
import { type Command, Option } from 'commander';
import type { AuditEntry, Receipt, TopicInfo } from '../../../sdk/protocol/api.js';
import { quote } from '../../../sdk/protocol/errors.js';
import { covers, hasWildcard, literalPrefix, normalizePattern } from '../../../sdk/protocol/names.js';
import * as readable from '../../codec/readable.js';
import { showProgress } from '../client/progress.js';
import { type Query, route } from '../client/remote.js';
import {
  action,
  clientCommand,
  type ListOptions,
  listCommand,
  type Session,
  subcommand,
  withListFlags,
} from '../client/session.js';
import { confirm, UsageError, wholeNumber } from '../client/usage.js';

export interface EraseFlags {
  now?: boolean;
  wait?: boolean;
  yes?: boolean;
}

interface DeleteFlags extends EraseFlags {
  messageKey?: string;
  keyBase64?: string;
  publisher?: string;
  offset?: number;
  before?: number;
  force?: boolean;
  guard?: string;
}

/** The most names that a confirmation looks through, so that the question appears without delay. */
const PREVIEW_TOPICS = 10_000;

export function addDeleteCommands(program: Command): void {
  // Each selector conflicts with those after it in this list, which ends with the two flags for whole topics.
  const names = ['messageKey', 'keyBase64', 'publisher', 'offset', 'before', 'force', 'guard'];
  const selector = (flags: string, help: string): Option => {
    const option = new Option(flags, help);
    return option.conflicts(names.slice(names.indexOf(option.attributeName()) + 1));
  };
  const command = clientCommand(program, 'delete <topic-or-pattern>', 'delete topics, or some of their messages')
    .addOption(selector('-k, --message-key <key>', "only this key's messages"))
    .addOption(selector('--key-base64 <key>', 'the same for a binary key'))
    .addOption(selector('--publisher <name>', "only this publisher's messages"))
    .addOption(selector('--offset <n>', 'only this message').argParser(wholeNumber('--offset')))
    .addOption(selector('--before <n>', 'only the messages below this offset').argParser(wholeNumber('--before')))
    .option('--force', 'delete a topic even if it has a live subscriber')
    .option('--guard <duration>', 'how long a publish cannot bring the name back');
  withEraseFlags(command).action(action(remove));

  const deletions = clientCommand(program, 'deletions', 'show the receipts of deletions');
  listCommand(deletions, 'list receipts, newest first')
    .option('--pending', "only those that are not erased yet; with the admin key, every tenant's")
    .action(action(listReceipts));
  subcommand(deletions, 'get <id>', 'show a receipt')
    .option('--wait', 'wait until the data is erased')
    .action(action(getReceipt));
  subcommand(deletions, 'erase <id>', "erase a waiting receipt's data now, not by the deadline")
    .option('--wait', 'wait until that is done')
    .action(action(eraseNow));

  withListFlags(clientCommand(program, 'audit', 'list who changed what, newest first')).action(action(listAudit));
}

export function withEraseFlags(command: Command): Command {
  return command
    .option('--now', 'erase it from disk now, not by the deadline')
    .option('--wait', 'erase it now, and wait until that is done')
    .option('-y, --yes', 'do not ask first');
}

export async function requestDeletion(session: Session, path: string, query: Query, flags: EraseFlags): Promise<void> {
  const erase = flags.now || flags.wait ? 'now' : undefined;
  await showReceipt(session, await session.remote.call('DELETE', path, { query: { ...query, erase } }), flags);
}

async function remove(session: Session, given: string, flags: DeleteFlags): Promise<void> {
  const { messageKey: key, keyBase64, publisher, offset, before, force, guard } = flags;
  const send = (path: string, query: Query): Promise<void> => requestDeletion(session, path, query, flags);
  if ((key ?? keyBase64 ?? publisher) !== undefined) {
    const whose =
      publisher === undefined ? `with the key ${quote(key ?? keyBase64 ?? '')}` : `published by ${quote(publisher)}`;
    await confirm(flags.yes, () => `This deletes every message ${whose} in ${given}`);
    return send('/v1/messages', { topics: given, key, keyBase64, publisher });
  }
  const name = normalizePattern(given);
  if (hasWildcard(name)) {
    if ((offset ?? before) !== undefined) throw new UsageError('An offset belongs to one topic. Name the topic.');
    await confirm(flags.yes, () => preview(session, name));
    return send('/v1/topics', { match: name, force, guard });
  }
  if (offset !== undefined) return send(route`/v1/topics/${name}/messages/${offset}`, {});
  if (before !== undefined) return send(route`/v1/topics/${name}/messages`, { before });
  return send(route`/v1/topics/${name}`, { force, guard });
}

async function preview(session: Session, pattern: string): Promise<string> {
  const matches: string[] = [];
  let seen = 0;
  const query = { prefix: literalPrefix(pattern) || undefined };
  for await (const page of session.pages<'topics', TopicInfo>('/v1/topics', 'topics', query)) {
    matches.push(...page.map(({ topic }) => topic).filter((topic) => covers(pattern, topic)));
    seen += page.length;
    if (seen >= PREVIEW_TOPICS) break;
  }
  const total = `${seen >= PREVIEW_TOPICS ? 'at least ' : ''}${readable.counted(matches.length, 'topic')}`;
  const examples = matches.length > 0 ? `, such as ${matches.slice(0, 3).join(', ')}` : '';
  return `This deletes every topic that matches ${pattern}: ${total}${examples}`;
}

async function getReceipt(session: Session, id: string, flags: EraseFlags): Promise<void> {
  await showReceipt(session, await session.remote.call('GET', route`/v1/deletions/${id}`), flags);
}

async function eraseNow(session: Session, id: string, flags: EraseFlags): Promise<void> {
  await showReceipt(session, await session.remote.call('POST', route`/v1/deletions/${id}/erase`), flags);
}

async function showReceipt(session: Session, first: Receipt, { wait }: EraseFlags): Promise<void> {
  let receipt = first;
  while (wait && receipt.state !== 'erased') {
    const { waitingFor = [] } = receipt;
    showProgress(
      receipt.progress,
      waitingFor.length > 0
        ? `waiting for ${readable.counted(waitingFor.length, 'node')}: see topicmux nodes`
        : 'erasing',
    );
    const query = { wait: process.stderr.isTTY ? '250ms' : '30s' };
    receipt = await session.remote.call('GET', route`/v1/deletions/${receipt.id}`, { query });
  }
  await session.show(receipt, {
    Receipt: receipt.id,
    Tenant: receipt.tenant,
    Deleted: readable.target(receipt.target),
    State: stateOf(receipt),
    Covered: coverageOf(receipt),
    ...(receipt.waitingFor?.length && { 'Waiting for': receipt.waitingFor.join(', ') }),
    Requested: `${readable.time(receipt.requestedAt)} by ${receipt.requestedBy}`,
    'Erase by': readable.time(receipt.eraseBy),
    Erased: readable.time(receipt.erasedAt),
    Reclaimed: readable.bytes(receipt.bytesReclaimed),
  });
}

function stateOf({ state, progress, overdue }: Receipt): string {
  return `${state}${state === 'erasing' ? ` ${readable.percent(progress)}` : ''}${overdue ? ' (overdue)' : ''}`;
}

function coverageOf({ state, target, topics, messages }: Receipt): string {
  if (topics === null || messages === null) return state === 'erased' ? 'not counted' : 'known once erased';
  // A subject without messages may still have had memberships and tokens.
  return topics === 0 && target.kind !== 'subject'
    ? 'NOTHING MATCHED'
    : `${readable.counted(messages, 'message')} in ${readable.counted(topics, 'topic')}`;
}

function listReceipts(session: Session, { pending, ...flags }: ListOptions & { pending?: boolean }): Promise<void> {
  return session.list<'deletions', Receipt>(flags, {
    path: '/v1/deletions',
    query: { order: 'newest', pending },
    name: 'deletions',
    empty: pending ? 'Nothing waits for erasure.' : 'Nothing has been deleted.',
    columns: [
      { title: 'receipt', value: ({ id }) => id },
      { title: 'tenant', value: ({ tenant }) => tenant },
      { title: 'state', value: stateOf },
      { title: 'covered', value: coverageOf },
      { title: 'requested', value: ({ requestedAt }) => readable.time(requestedAt) },
      { title: 'reclaimed', value: ({ bytesReclaimed }) => readable.bytes(bytesReclaimed), figure: true },
      { title: 'deleted', value: ({ target }) => readable.target(target) },
    ],
  });
}

function listAudit(session: Session, flags: ListOptions): Promise<void> {
  return session.list<'entries', AuditEntry>(flags, {
    path: '/v1/audit',
    query: { order: 'newest' },
    name: 'entries',
    empty: 'Nothing has been changed.',
    columns: [
      { title: 'time', value: ({ at }) => readable.time(at) },
      { title: 'actor', value: ({ actor }) => actor },
      { title: 'action', value: ({ action }) => action },
      {
        title: 'target',
        value: ({ target: { kind: _, ...named } }) =>
          Object.entries(named)
            .map((pair) => pair.join('='))
            .join(' '),
      },
    ],
  });
}
