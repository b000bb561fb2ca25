/** `topicmux signal`, `signals` and `presence`. `signals` uses a socket, which the SDK reopens when it is lost. */
import { isUtf8 } from 'node:buffer';
import type { Command } from 'commander';
import type { Signal } from '../../../sdk/index.js';
import type { Present } from '../../../sdk/protocol/presence.js';
import { FORMAT_CONTENT_TYPES, Format } from '../../../storage/api/message.js';
import { counted, oneLine } from '../../codec/readable.js';
import { formatOf } from '../../core/messaging/publish/content-type.js';
import { printJson, printLines, remark } from '../client/output.js';
import { route } from '../client/remote.js';
import { action, clientCommand, type ListOptions, type Session, withListFlags } from '../client/session.js';
import { listed, wholeNumber } from '../client/usage.js';
import { jsonIn } from './publish.js';

/** Signals are dropped while this many wait for a slow reader of the output. */
const MAX_UNPRINTED = 1000;

export function addPresenceCommands(program: Command): void {
  clientCommand(program, 'signal <topic> <data>', "send up to 4KiB to a topic's readers without storing it")
    .option('--content-type <type>', 'default: JSON if it is JSON, else text')
    .option('--publisher <name>', 'who it is from')
    .action(action(send));
  clientCommand(program, 'signals', 'print signals as they are sent')
    .argument('<topics...>', "names, or patterns in quotes such as 'chat.*'", listed)
    .option('--limit <n>', 'stop after this many', wholeNumber('--limit', 1))
    .action(action(follow));
  withListFlags(clientCommand(program, 'presence <topic>', 'list who is present in a topic')).action(action(list));
}

async function send(
  session: Session,
  topic: string,
  data: string,
  flags: { contentType?: string; publisher?: string },
): Promise<void> {
  const body = Buffer.from(data);
  const contentType = flags.contentType ?? FORMAT_CONTENT_TYPES[jsonIn(body) ? Format.Json : Format.Text];
  // Refuses a malformed type, which could not travel as a header.
  formatOf(contentType);
  const request = { query: { publisher: flags.publisher }, body, contentType };
  const answer = await session.remote.call<{ topic: string }>('POST', route`/v1/topics/${topic}/signals`, request);
  await session.done(answer, `Sent a signal to ${answer.topic}.`);
}

async function follow(session: Session, topics: string[], { limit = Infinity }: { limit?: number }): Promise<void> {
  const client = await session.remote.connect();
  try {
    await new Promise<unknown>((resolve, reject) => {
      // The filter leaves out every message, so `next` settles only when the subscription ends.
      const subscription = client.subscribe(topics, { signals: true, filter: 'false' });
      subscription.next().then(resolve, reject);
      subscription.ready.then(
        () => remark(`Following the signals of ${topics.join(', ')}. Press Ctrl-C to stop.`),
        reject,
      );
      let taken = 0;
      let printed = 0;
      subscription.onSignal((signal) => {
        if (taken === limit || taken - printed >= MAX_UNPRINTED) return;
        taken++;
        print(signal, session.json).then(() => ++printed === limit && resolve(undefined), reject);
      });
    });
  } finally {
    await client.close();
  }
}

/** A JSON payload is printed as it was sent, so its numbers stay intact. */
function print(signal: Signal, json: boolean): Promise<void> {
  const { type, topic, publisher, contentType, data } = signal;
  if (type !== 'signal')
    return json ? printJson([JSON.stringify({ type, topic })]) : printLines([`${topic}  (${type})`]);
  const format = isUtf8(data) ? formatOf(contentType) : Format.Bytes;
  const text = format === Format.Json ? oneLine(signal.text()) : signal.text();
  if (!json) {
    const payload = format === Format.Bytes ? `(${counted(data.length, 'byte')} of ${contentType})` : text;
    return printLines([`${topic}  ${publisher === undefined ? '' : `[publisher=${publisher}]  `}${payload}`]);
  }
  const payload =
    format === Format.Bytes
      ? `"dataBase64":"${Buffer.from(data).toString('base64')}"`
      : `"data":${format === Format.Json ? text : JSON.stringify(text)}`;
  return printJson([`${JSON.stringify({ type, topic, publisher, contentType }).slice(0, -1)},${payload}}`]);
}

function list(session: Session, topic: string, flags: ListOptions): Promise<void> {
  return session.list<'present', Present>(flags, {
    path: route`/v1/topics/${topic}/presence`,
    name: 'present',
    columns: [
      { title: 'subject', value: ({ subject }) => subject },
      { title: 'data', value: ({ data }) => JSON.stringify(data) ?? '-' },
    ],
    empty: 'Nobody is present.',
  });
}
