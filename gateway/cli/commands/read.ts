/** `topicmux read` and `topicmux tail`. Both follow a cursor, so `tail` crosses a restart with no gap or repeat. */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { backoffMs } from '../../../sdk/connection/waiting.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { normalizePattern, standsForMany } from '../../../sdk/protocol/names.js';
import { parseDuration } from '../../codec/units.js';
import { messagesOf, printMessages } from '../client/message-text.js';
import { remark } from '../client/output.js';
import { type Query, type Remote, route } from '../client/remote.js';
import { action, clientCommand, type Session } from '../client/session.js';
import { listed, wholeNumber } from '../client/usage.js';

interface Flags {
  from?: string;
  since?: string;
  last?: number;
  cursor?: string;
  filter?: string;
  limit?: number;
  raw?: boolean;
}

interface Page {
  messages: { offset: number }[];
  cursor: string;
  upToDate: boolean;
  ended?: boolean;
  before?: number | null;
}

interface Source {
  single: boolean;
  path: string;
  query: Query;
}

const PAGE_MESSAGES = 2000;
const LONG_POLL = '30s';

export function addReadCommands(program: Command): void {
  add(program, 'read', 'print the messages of topics or patterns', false);
  add(program, 'tail', 'print messages as they are published', true);
}

function add(program: Command, name: string, summary: string, follow: boolean): void {
  const from = `earliest, latest, an offset or a time such as 2030-01-31T12:00:00Z (default: ${follow ? 'latest' : 'earliest'})`;
  clientCommand(program, name, summary)
    .argument('<topics...>', "names, or patterns in quotes such as 'chat.*'", listed)
    .addOption(new Option('--from <place>', from).conflicts(['since', 'last']))
    .addOption(new Option('--since <duration>', 'start this long ago, such as 10m').conflicts('last'))
    .option('-n, --last <n>', "start with each topic's newest messages", wholeNumber('--last', 1))
    .option('--cursor <cursor>', 'continue after a message that --json printed')
    .option('--filter <expression>', "only what matches, such as 'data.amount > 100'")
    .option('--limit <n>', 'stop after this many', wholeNumber('--limit', 1))
    .addOption(new Option('--raw', 'print only the payloads').conflicts('json'))
    .action(action((session, topics: string[], flags: Flags) => read(session, topics, flags, follow)));
}

async function read(session: Session, given: string[], flags: Flags, follow: boolean): Promise<void> {
  const { remote } = session;
  const topics = given.map((topic) => normalizePattern(topic));
  const single = topics.length === 1 && !standsForMany(topics[0]);
  const source: Source = {
    single,
    path: single ? route`/v1/topics/${topics[0]}/messages` : '/v1/messages',
    query: {
      topics: single ? undefined : topics.join(','),
      filter: flags.filter,
      encoding: flags.raw ? 'base64' : undefined,
      ifMissing: follow && single ? 'wait' : undefined,
    },
  };
  const most = flags.limit ?? Number.POSITIVE_INFINITY;
  let place = await startOf(remote, source, flags, follow);
  let printed = 0;
  for (let first = true; printed < most; first = false) {
    const query = { ...source.query, ...place, limit: Math.min(PAGE_MESSAGES, most - printed) };
    const answer =
      follow && !first ? await poll(remote, source.path, query) : await remote.text('GET', source.path, { query });
    const page: Page = JSON.parse(answer.toString());
    if (follow && first && !page.ended && !session.json)
      remark(`Following ${topics.join(', ')}. Press Ctrl-C to stop.`);
    await printMessages(messagesOf(answer), session.json ? 'json' : flags.raw ? 'raw' : 'line');
    printed += page.messages.length;
    place = { cursor: page.cursor };
    if (page.ended && follow && !session.json) return remark(`${topics[0]} is sealed: no more can be published to it.`);
    if (page.ended || (page.upToDate && !follow)) break;
  }
  if (printed === 0 && !session.json) remark('No messages.');
}

async function startOf(remote: Remote, source: Source, flags: Flags, follow: boolean): Promise<Query> {
  const { cursor, since, last } = flags;
  if (cursor !== undefined) return { cursor };
  if (since !== undefined) {
    return { from: new Date(Math.max(0, Date.now() - parseDuration(since, '--since'))).toISOString() };
  }
  if (last === undefined) return { from: flags.from ?? (follow ? 'latest' : 'earliest') };
  return source.single ? findNewest(remote, source, last) : { lastPerTopic: last };
}

/** A page is bounded in bytes, so the newest may take several. This only finds where they begin, and keeps none. */
async function findNewest(remote: Remote, source: Source, count: number): Promise<Query> {
  let start: Query | undefined;
  let before: number | null | undefined;
  for (let missing = count; missing > 0 && before !== null; ) {
    const last = Math.min(missing, PAGE_MESSAGES);
    const page: Page = await remote.call('GET', source.path, { query: { ...source.query, last, limit: last, before } });
    start = page.messages.length > 0 ? { from: page.messages[0].offset } : (start ?? { cursor: page.cursor });
    missing -= page.messages.length;
    before = page.before ?? null;
  }
  return start ?? {};
}

async function poll(remote: Remote, path: string, query: Query): Promise<Buffer> {
  for (let failures = 0; ; failures++) {
    try {
      const answer = await remote.text('GET', path, {
        query: { ...query, wait: failures > 0 ? undefined : LONG_POLL },
      });
      if (failures > 0) remark('Connected again.');
      return answer;
    } catch (error) {
      if (!(error instanceof TopicmuxError && error.retryable)) throw error;
      if (failures === 0) remark('The gateway is not answering. Trying again until it does; nothing will be missed.');
      await sleep(backoffMs(failures));
    }
  }
}
