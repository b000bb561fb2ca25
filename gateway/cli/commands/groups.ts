/** `topicmux groups`: defining and watching consumer groups, and taking their work by hand. */
import type { Command } from 'commander';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type {
  GroupConfig,
  GroupDefinition,
  GroupInfo,
  NackRequest,
  PullRequest,
  SeekPreview,
  SettleResults,
  StuckTopic,
} from '../../../sdk/protocol/groups.js';
import { count, counted, failure, passedOver, retries, time } from '../../codec/readable.js';
import { messagesOf, printMessages } from '../client/message-text.js';
import { printJson, remark } from '../client/output.js';
import { route } from '../client/remote.js';
import {
  action,
  clientCommand,
  type ListOptions,
  listCommand,
  type Session,
  subcommand,
  withListFlags,
} from '../client/session.js';
import { confirm, listed, wholeNumber } from '../client/usage.js';
import { addRecoveryCommands } from './group-recovery.js';

type Confirmed = { yes?: boolean };
type SeekFlags = Confirmed & { dryRun?: boolean };

const VERDICTS = {
  ack: { summary: 'finish messages for good', done: 'Acknowledged' },
  nack: { summary: 'report that messages failed', done: 'Returned' },
  release: { summary: 'hand messages back untried, without counting an attempt', done: 'Released' },
  extend: { summary: 'keep messages for another ack wait', done: 'Extended' },
};

export function addGroupsCommand(program: Command): void {
  const groups = clientCommand(program, 'groups', 'share messages between workers');
  listCommand(groups, 'list groups with their lag').action(action(list));
  subcommand(groups, 'get <group>', "show a group's settings and what it has left").action(action(get));
  subcommand(groups, 'put <group>', 'create a group, or replace all of its settings and keep its progress')
    .alias('create')
    .argument('<topics...>', 'names or patterns', listed)
    .option('--all-tenants', 'a group over every tenant, present and future; for the admin key')
    .option('--filter <expression>', 'only the messages that match')
    .option('--from <place>', 'where a new group starts: earliest (the default), latest or a time')
    .option('--ack-wait <duration>', 'how long a worker has for a message')
    .option(
      '--max-in-flight-per-topic <n>',
      "how many of a topic's messages a pull may take",
      wholeNumber('--max-in-flight-per-topic', 1),
    )
    .option(
      '--max-deliveries <n>',
      'how often a message may fail before it is a dead letter',
      wholeNumber('--max-deliveries', 1),
    )
    .option('--backoff <durations>', 'the pauses after failures, 1s,5s,15s,1m,5m by default', listed)
    .option('--dead-letter <topic>', 'where a message goes that keeps failing')
    .action(action(put));
  withListFlags(subcommand(groups, 'topics <group>', 'list the topics that a failed message holds up'))
    .alias('stuck')
    .action(action(listStuck));
  addRecoveryCommands(groups);
  subcommand(groups, 'seek <group> <from>', 'start again from earliest, latest or a time')
    .option('--dry-run', 'only say how many unfinished messages it would pass over')
    .option('-y, --yes', 'do not ask first')
    .action(action(seek));
  subcommand(groups, 'delete <group>', 'remove a group and its progress, but no message')
    .option('-y, --yes', 'do not ask first')
    .action(action(remove));

  subcommand(groups, 'pull <group>', 'take messages, each with the delivery that settles it')
    .option('--limit <n>', 'the most to take', wholeNumber('--limit', 1), 1)
    .option('--wait <duration>', 'how long to wait if there is none, at most 60s')
    .action(action(pull));
  addVerdict(groups, 'ack');
  addVerdict(groups, 'nack')
    .option('--delay <duration>', 'when to try again, in place of the backoff')
    .option('--reason <text>', 'what went wrong')
    .option('--terminal', 'make them dead letters now');
  addVerdict(groups, 'release');
  addVerdict(groups, 'extend');
}

function describe({ remote }: Session, group: string): Promise<GroupInfo> {
  return remote.call('GET', route`/v1/groups/${group}`);
}

function list(session: Session, flags: ListOptions): Promise<void> {
  return session.list<'groups', GroupInfo>(flags, {
    path: '/v1/groups',
    name: 'groups',
    complete: ({ group }) => describe(session, group),
    empty: "No groups. Make one with: topicmux groups put billing 'orders.*'",
    columns: [
      { title: 'group', value: ({ group }) => group },
      { title: 'lag', value: ({ lag }) => count(lag), figure: true },
      { title: 'in flight', value: ({ inFlight }) => count(inFlight), figure: true },
      { title: 'stuck', value: ({ stuck }) => count(stuck), figure: true },
      { title: 'filter failures', value: ({ filterFailures }) => count(filterFailures), figure: true },
      { title: 'topics', value: ({ topics }) => topics.join(', ') },
    ],
  });
}

function fieldsOf(definition: GroupDefinition): Record<string, string> {
  return {
    Group: definition.group,
    ...(definition.tenants && { Tenants: 'all' }),
    Topics: definition.topics.join(', '),
    Filter: definition.filter ?? 'none',
    From: definition.from,
    'Ack wait': definition.ackWait,
    'Per topic': `${count(definition.maxInFlightPerTopic)} in flight at most`,
    Failures: retries(definition),
  };
}

async function get(session: Session, group: string): Promise<void> {
  const info = await describe(session, group);
  await session.show(info, {
    ...fieldsOf(info),
    Lag: count(info.lag),
    'In flight': count(info.inFlight),
    'Stuck topics': count(info.stuck),
    'Filter failures': count(info.filterFailures),
  });
}

async function put(
  session: Session,
  group: string,
  topics: string[],
  { allTenants, ...flags }: Omit<GroupConfig, 'topics'> & { allTenants?: boolean },
): Promise<void> {
  const definition = await session.remote.call<GroupDefinition>('PUT', route`/v1/groups/${group}`, {
    body: { ...flags, topics, tenants: allTenants ? '*' : undefined },
  });
  await session.show(definition, fieldsOf(definition));
}

function listStuck(session: Session, group: string, flags: ListOptions): Promise<void> {
  return session.list<'topics', StuckTopic>(flags, {
    path: route`/v1/groups/${group}/topics`,
    name: 'topics',
    empty: 'No topic is stuck.',
    columns: [
      { title: 'topic', value: ({ tenant, topic }) => (tenant ? `${tenant}/${topic}` : topic) },
      { title: 'offset', value: ({ offset }) => String(offset), figure: true },
      { title: 'attempts', value: ({ attempts }) => count(attempts), figure: true },
      { title: 'state', value: ({ state }) => state },
      { title: 'retry at', value: ({ retryAt }) => time(retryAt || null) },
      { title: 'last failure', value: failure },
    ],
  });
}

async function seek(session: Session, group: string, from: string, flags: SeekFlags): Promise<void> {
  const path = route`/v1/groups/${group}/seek`;
  const preview = async (): Promise<[SeekPreview, string]> => {
    const answer = await session.remote.call<SeekPreview>('GET', path, { query: { from } });
    return [answer, passedOver(answer, await describe(session, group))];
  };
  if (flags.dryRun) {
    const [answer, passed] = await preview();
    return session.show(answer, { From: answer.from, 'Passes over': passed });
  }
  await confirm(flags.yes, async () => {
    const [, passed] = await preview();
    return `This forgets what ${group} has finished, and starts it again from ${from}. It passes over ${passed}.`;
  });
  const definition = await session.remote.call<GroupDefinition>('POST', path, { body: { from } });
  await session.done(definition, `The group ${definition.group} starts again from ${definition.from}.`);
}

async function remove(session: Session, group: string, { yes }: Confirmed): Promise<void> {
  await confirm(yes, () => `This removes the group ${group}, and forgets what it has finished.`);
  const definition = await session.remote.call<GroupDefinition>('DELETE', route`/v1/groups/${group}`);
  await session.done(definition, `Removed the group ${definition.group}.`);
}

async function pull(session: Session, group: string, body: PullRequest): Promise<void> {
  const messages = messagesOf(await session.remote.text('POST', route`/v1/groups/${group}/pull`, { body }));
  await printMessages(messages, session.json ? 'json' : 'line');
  if (messages.length === 0 && !session.json) remark('No messages.');
}

function addVerdict(groups: Command, verdict: keyof typeof VERDICTS): Command {
  const settle = async (
    session: Session,
    group: string,
    deliveries: string[],
    flags: Partial<NackRequest>,
  ): Promise<void> => {
    const path = route`/v1/groups/${group}/${verdict}`;
    const { results, failed } = await session.remote.call<SettleResults>('POST', path, {
      body: { ...flags, deliveries },
    });
    if (session.json) await printJson(results.map((result) => JSON.stringify(result)));
    for (const [index, result] of results.entries()) {
      if (!('error' in result)) continue;
      const which = results.length > 1 ? `${failed} of ${results.length} failed, first number ${index + 1}. ` : '';
      throw new TopicmuxError(result.error.code, which + result.error.message, { cause: result.error });
    }
    if (!session.json) remark(`${VERDICTS[verdict].done} ${counted(results.length, 'message')}.`);
  };
  return subcommand(groups, `${verdict} <group> <deliveries...>`, VERDICTS[verdict].summary).action(action(settle));
}
