/** `topicmux topics` and `topicmux policies`, which take the same settings. */
import type { Command } from 'commander';
import type { Policy, PolicyConfig, TopicInfo } from '../../../sdk/protocol/api.js';
import * as readable from '../../codec/readable.js';
import { parseDuration, parseSize } from '../../codec/units.js';
import { confirmPolicy, confirmTopic } from '../client/data-at-risk.js';
import { type Column, printJson, remark, TablePrinter } from '../client/output.js';
import { route } from '../client/remote.js';
import { action, clientCommand, type ListOptions, listCommand, type Session, subcommand } from '../client/session.js';
import { checked, orUnlimited, wholeNumber } from '../client/usage.js';

interface SettingFlags {
  maxAge?: string;
  maxMessages?: string;
  maxBytes?: string;
  idleTtl?: string;
  compact?: boolean;
  autoCreate?: boolean;
  yes?: boolean;
}

const YES = ['-y, --yes', 'do not ask, even on a terminal, before a change that removes data'] as const;

const POLICY_COLUMNS: Column<Policy>[] = [
  { title: 'pattern', value: ({ pattern }) => pattern },
  { title: 'settings', value: readable.settings },
];

export function addTopicCommands(program: Command): void {
  const topics = clientCommand(program, 'topics', 'list, describe and configure topics');
  listCommand(topics, 'list topics in name order')
    .option('--prefix <text>', 'only names that begin with this')
    .action(action(listTopics));
  subcommand(topics, 'get <topic>', 'describe a topic')
    .alias('describe')
    .action(
      action(async (session, topic: string) =>
        showTopic(session, await session.remote.call('GET', route`/v1/topics/${topic}`)),
      ),
    );
  withSettings(subcommand(topics, 'put <topic>', 'create a topic, or replace all of its own settings'))
    .alias('create')
    .action(action(putTopic));
  subcommand(topics, 'policies <topic>', 'list the policies that match a topic, most specific first').action(
    action(listMatching),
  );

  const policies = clientCommand(program, 'policies', 'give settings to every topic that matches a pattern');
  listCommand(policies, 'list policies').action(action(listPolicies));
  subcommand(policies, 'get <pattern>', 'show a policy').action(action(getPolicy));
  withSettings(subcommand(policies, 'put <pattern>', 'create a policy, or replace all of its settings'))
    .option('--auto-create', 'let a publish create a matching topic')
    .option('--no-auto-create', 'refuse a publish to a matching topic that does not exist')
    .action(action(putPolicy));
  subcommand(policies, 'delete <pattern>', 'remove a policy; its topics stay')
    .option(...YES)
    .action(action(deletePolicy));
}

function withSettings(command: Command): Command {
  return command
    .option('--max-age <duration>', 'remove messages older than this, such as 7d')
    .option('--max-messages <n>', 'keep only this many of the newest')
    .option('--max-bytes <size>', 'keep only this much of the newest, such as 10MB')
    .option('--idle-ttl <duration>', 'delete a topic that has had no publish for this long')
    .option('--compact', "keep only each key's newest message")
    .option('--no-compact', 'keep every message, whatever a policy says')
    .option(...YES)
    .addHelpText('after', '\nA setting that is left out is inherited. The value "unlimited" lifts an inherited limit.');
}

function configOf(flags: SettingFlags): PolicyConfig<string> {
  const retention = {
    maxAge: orUnlimited(flags.maxAge, checked(parseDuration, '--max-age')),
    maxMessages: orUnlimited(flags.maxMessages, wholeNumber('--max-messages', 1)),
    maxBytes: orUnlimited(flags.maxBytes, checked(parseSize, '--max-bytes')),
  };
  return {
    retention: Object.values(retention).some((value) => value !== undefined) ? retention : undefined,
    idleTtl: orUnlimited(flags.idleTtl, checked(parseDuration, '--idle-ttl')),
    compact: flags.compact,
    autoCreate: flags.autoCreate,
  };
}

function listTopics(session: Session, { prefix, ...flags }: ListOptions & { prefix?: string }): Promise<void> {
  return session.list<'topics', TopicInfo>(flags, {
    path: '/v1/topics',
    query: { prefix: prefix || undefined },
    name: 'topics',
    empty: prefix ? `No topic's name begins with ${prefix}` : 'No topics. Make one with: topicmux publish hello world',
    columns: [
      { title: 'topic', value: ({ topic }) => topic },
      { title: 'messages', value: ({ messages }) => readable.count(messages), figure: true },
      { title: 'size', value: ({ bytes }) => readable.bytes(bytes), figure: true },
      { title: 'last publish', value: ({ lastPublishAt }) => readable.time(lastPublishAt) },
      { title: 'state', value: ({ sealed }) => (sealed ? 'sealed' : 'open') },
    ],
  });
}

async function putTopic(session: Session, topic: string, flags: SettingFlags): Promise<void> {
  const body = configOf(flags);
  if (!flags.yes) await confirmTopic(session.remote, topic, body);
  await showTopic(session, await session.remote.call('PUT', route`/v1/topics/${topic}`, { body }));
}

function showTopic(session: Session, info: TopicInfo): Promise<void> {
  return session.show(info, {
    Topic: info.topic + (info.sealed ? ' (sealed)' : ''),
    Generation: info.generation,
    Partition: String(info.partition),
    Messages: readable.count(info.messages),
    Size: readable.bytes(info.bytes),
    'First offset': String(info.firstOffset),
    'Next offset': String(info.nextOffset),
    Created: readable.time(info.createdAt),
    'Last publish': readable.time(info.lastPublishAt),
    'Own settings': readable.settings(info.config),
    'In effect': readable.settings(info.effectiveConfig),
  });
}

function listPolicies(session: Session, flags: ListOptions): Promise<void> {
  return session.list<'policies', Policy>(flags, {
    path: '/v1/policies',
    name: 'policies',
    empty: "No policies. Make one with: topicmux policies put 'logs.**' --max-age 7d",
    columns: POLICY_COLUMNS,
  });
}

async function listMatching(session: Session, topic: string): Promise<void> {
  const { policies } = await session.remote.call<{ policies: Policy[] }>('GET', route`/v1/topics/${topic}/policies`);
  if (session.json) await printJson(policies.map((policy) => JSON.stringify(policy)));
  else if (policies.length === 0) remark('No policy matches this topic.');
  else await new TablePrinter(POLICY_COLUMNS).print(policies);
}

async function getPolicy(session: Session, pattern: string): Promise<void> {
  await showPolicy(session, await session.remote.call('GET', route`/v1/policies/${pattern}`));
}

async function putPolicy(session: Session, pattern: string, flags: SettingFlags): Promise<void> {
  const body = configOf(flags);
  if (!flags.yes) await confirmPolicy(session.remote, pattern, body);
  await showPolicy(session, await session.remote.call('PUT', route`/v1/policies/${pattern}`, { body }));
}

async function deletePolicy(session: Session, pattern: string, { yes }: { yes?: boolean }): Promise<void> {
  if (!yes) await confirmPolicy(session.remote, pattern);
  const policy = await session.remote.call<Policy>('DELETE', route`/v1/policies/${pattern}`);
  await session.done(policy, `Removed the policy for ${policy.pattern}`);
}

function showPolicy(session: Session, policy: Policy): Promise<void> {
  return session.show(policy, { Pattern: policy.pattern, Settings: readable.settings(policy) });
}
