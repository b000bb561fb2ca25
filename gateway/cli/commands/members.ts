/** `topicmux members`, `inbox`, `mark-read` and `forget`. */
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import type { Command } from 'commander';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { InboxTopic, Member, MemberOptions, MembershipResults } from '../../../sdk/protocol/members.js';
import { MAX_UNREAD } from '../../../storage/api/members.js';
import * as readable from '../../codec/readable.js';
import { Input } from '../client/input.js';
import { printJson, remark } from '../client/output.js';
import { route } from '../client/remote.js';
import { action, clientCommand, type ListOptions, type Session, subcommand, withListFlags } from '../client/session.js';
import { confirm, UsageError, wholeNumber } from '../client/usage.js';
import { type EraseFlags, requestDeletion, withEraseFlags } from './delete.js';

const CHANGES_PER_REQUEST = 1000;

export function addMemberCommands(program: Command): void {
  const members = clientCommand(program, 'members', "list, add and remove a topic's members");
  withListFlags(subcommand(members, 'list <topic>', 'list its members')).action(action(listMembers));
  subcommand(members, 'get <topic> <subject>', 'show a membership, or fail if there is none').action(action(get));
  subcommand(members, 'add <topic> [subjects...]', 'add members, or with none named, one for each line of the input')
    .option('--no-publish', 'they may only read')
    .option('--no-history', 'they see only the messages that come later')
    .action(action(add));
  subcommand(members, 'remove <topic> [subjects...]', 'remove members, named in the same way').action(action(remove));

  withListFlags(clientCommand(program, 'inbox <subject>', "list a subject's topics and unread counts")).action(
    action(listInbox),
  );
  clientCommand(program, 'mark-read <subject> <topic> <offset>', "move a subject's read mark forward").action(
    action(markRead),
  );
  withEraseFlags(
    clientCommand(program, 'forget <subject>', "delete a person's tokens, memberships and messages"),
  ).action(action(forget));
}

function listMembers(session: Session, topic: string, flags: ListOptions): Promise<void> {
  return session.list<'members', Member>(flags, {
    path: route`/v1/topics/${topic}/members`,
    query: { withHistory: !session.json },
    name: 'members',
    empty: 'No members. Add one with: topicmux members add <topic> <subject>',
    columns: [
      { title: 'subject', value: ({ subject }) => subject },
      { title: 'may', value: readable.memberRights },
    ],
  });
}

async function get(session: Session, topic: string, subject: string): Promise<void> {
  const entry = await session.remote.call<InboxTopic>('GET', route`/v1/subjects/${subject}/topics/${topic}`);
  await session.done(
    entry,
    `${subject} is a member of ${topic} (${readable.memberRights(entry)}), with ${unreadOf(entry)} unread.`,
  );
}

function unreadOf({ unread }: InboxTopic): string {
  return `${unread}${unread === MAX_UNREAD ? '+' : ''}`;
}

async function add(
  session: Session,
  topic: string,
  named: string[],
  { publish, history }: MemberOptions,
): Promise<void> {
  await change(session, named, `Added to ${topic}`, (subjects) => ({
    add: subjects.map((subject) => ({ subject, topic, publish, history })),
  }));
}

async function remove(session: Session, topic: string, named: string[]): Promise<void> {
  await change(session, named, `Removed from ${topic}`, (subjects) => ({
    remove: subjects.map((subject) => ({ subject, topic })),
  }));
}

async function change(
  session: Session,
  named: string[],
  done: string,
  bodyOf: (subjects: string[]) => object,
): Promise<void> {
  let count = 0;
  for await (const subjects of batchesOf(named)) {
    const body = bodyOf(subjects);
    const { results } = await session.remote.call<MembershipResults>('POST', '/v1/memberships', { body });
    if (session.json) await printJson(results.map((result) => JSON.stringify(result)));
    for (const [index, result] of results.entries()) {
      if ('error' in result) {
        throw new TopicmuxError(result.error.code, `${quote(subjects[index])}: ${result.error.message}`, {
          cause: result.error,
        });
      }
      if (!('removed' in result) || result.removed) count++;
      else if (!session.json) remark(`${quote(result.subject)} was not a member.`);
    }
  }
  if (!session.json) remark(`${done}: ${readable.counted(count, 'member')}.`);
}

async function* batchesOf(named: string[]): AsyncGenerator<string[]> {
  if (named.length === 0 && process.stdin.isTTY) {
    throw new UsageError('Name the subjects, or pipe them in, one on each line.');
  }
  const batch: string[] = [];
  for await (const subject of named.length > 0 ? named : pipedSubjects()) {
    if (batch.push(subject) === CHANGES_PER_REQUEST) yield batch.splice(0);
  }
  if (batch.length > 0) yield batch;
}

/** A space or a byte order mark that stayed in a name would silently make it another subject. */
async function* pipedSubjects(): AsyncGenerator<string> {
  for await (const line of createInterface({ input: Readable.from(new Input(undefined).text()) })) {
    const subject = line.trim();
    if (subject.includes('\ufffd')) throw new UsageError(`The line ${quote(subject)} is not UTF-8. Save it as UTF-8.`);
    if (subject !== '') yield subject;
  }
}

function listInbox(session: Session, subject: string, flags: ListOptions): Promise<void> {
  return session.list<'topics', InboxTopic>(flags, {
    path: route`/v1/subjects/${subject}/topics`,
    name: 'topics',
    empty: 'This subject is a member of no topic.',
    columns: [
      { title: 'topic', value: ({ topic }) => topic },
      { title: 'may', value: readable.memberRights },
      { title: 'read through', value: ({ readThrough }) => String(readThrough ?? '-'), figure: true },
      { title: 'unread', value: unreadOf, figure: true },
      { title: 'last message', value: ({ lastMessage }) => readable.time(lastMessage?.timestamp ?? null) },
    ],
  });
}

async function markRead(session: Session, subject: string, topic: string, offset: string): Promise<void> {
  const body = { offset: wholeNumber('<offset>')(offset) };
  const path = route`/v1/subjects/${subject}/topics/${topic}/read`;
  const mark = await session.remote.call<{ readThrough: number }>('PUT', path, { body });
  await session.done(mark, `${subject} has read ${topic} through offset ${mark.readThrough}.`);
}

async function forget(session: Session, subject: string, flags: EraseFlags): Promise<void> {
  await confirm(flags.yes, () => `This deletes the tokens, the memberships and every message of ${quote(subject)}`);
  await requestDeletion(session, route`/v1/subjects/${subject}`, {}, flags);
}
