/** `topicmux publish`. A payload travels as bytes, so it is stored as it was given. */
import { isUtf8 } from 'node:buffer';
import { type Command, Option } from 'commander';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { normalizeTopic } from '../../../sdk/protocol/names.js';
import type { ScheduledAcknowledgement } from '../../../sdk/protocol/scheduled.js';
import { FORMAT_CONTENT_TYPES, Format } from '../../../storage/api/message.js';
import { checkJson } from '../../codec/json-scan.js';
import { counted, time } from '../../codec/readable.js';
import { toUtf8 } from '../../codec/text.js';
import { parseDuration } from '../../codec/units.js';
import { formatOf } from '../../core/messaging/publish/content-type.js';
import { BatchSender, type Entry, MAX_MESSAGE_BYTES, postBatch, type Result } from '../client/batches.js';
import { Input } from '../client/input.js';
import { ANY_DEPTH } from '../client/json-spans.js';
import { printJson, printLines, remark } from '../client/output.js';
import { showProgress } from '../client/progress.js';
import { action, clientCommand, type Session } from '../client/session.js';
import { checked, parseHeaders, repeated, UsageError, wholeNumber } from '../client/usage.js';

interface Flags {
  file?: string[];
  lines?: boolean;
  contentType?: string;
  messageKey?: string;
  header?: string[];
  id?: string;
  publisher?: string;
  expectedOffset?: number;
  generation?: string;
  final?: boolean;
  replaces?: number;
  timestamp?: string;
  deliverAt?: string;
  delay?: string;
}

type Encode = (payload: Buffer) => Buffer;

export function addPublishCommand(program: Command): void {
  const lines = new Option('--lines', 'make each line a message, and skip blank ones');
  clientCommand(program, 'publish <topic> [data]', 'publish the data, files or standard input')
    .option('-f, --file <file>', 'publish this file; may be repeated', repeated)
    .addOption(lines.conflicts(['id', 'expectedOffset', 'final', 'replaces']))
    .option('--content-type <type>', 'default: JSON if it is JSON, else text if it is UTF-8, else bytes')
    .option('-k, --message-key <key>', "the message's key")
    .option('-H, --header <name=value>', 'a header; may be repeated', repeated)
    .option('--id <id>', 'store nothing if this id was published a short while ago')
    .option('--publisher <name>', 'who it is from')
    .option('--expected-offset <n>', 'store only at this offset', wholeNumber('--expected-offset'))
    .option('--generation <generation>', 'store only in this generation of the topic')
    .option('--final', 'seal the topic with this message')
    .option(
      '--replaces <offset>',
      'correct the message at this offset; empty data retracts it',
      wholeNumber('--replaces'),
    )
    .option('--timestamp <time>', "the message's own time, as RFC 3339 or milliseconds")
    .option('--deliver-at <time>', 'hold it back until this RFC 3339 time')
    .option('--delay <duration>', 'hold it back for this long, such as 10m', checked(parseDuration, '--delay'))
    .action(action(publish));
}

async function publish(session: Session, topic: string, data: string | undefined, flags: Flags): Promise<void> {
  const encode = encoder(normalizeTopic(topic), flags);
  const inline = data !== undefined && data !== '-';
  if (data !== undefined && flags.file) throw new UsageError('Give the data or --file, not both.');
  if (inline && flags.lines) throw new UsageError('--lines reads a file or standard input. Leave the data out.');
  if (inline) return publishOne(session, encode(Buffer.from(data)));
  if (data === undefined && !flags.file && !flags.lines && process.stdin.isTTY) {
    throw new UsageError('There is nothing to publish. Give the data after the topic, use --file, or pipe it in.');
  }
  const inputs = (flags.file ?? ['-']).map((file) => new Input(file));
  if (inputs.length > 1 && (flags.final || (flags.id ?? flags.expectedOffset ?? flags.replaces) !== undefined)) {
    throw new UsageError('--id, --expected-offset, --replaces and --final are for one message. Give one --file.');
  }
  for (const input of inputs) {
    await (flags.lines ? publishLines(session, input, encode) : publishOne(session, encode(await whole(input))));
  }
}

function encoder(topic: string, flags: Flags): Encode {
  const { messageKey: key, id, publisher, expectedOffset, generation, final, replaces } = flags;
  const times = { timestamp: flags.timestamp, deliverAt: flags.deliverAt, delay: flags.delay };
  const headers = flags.header && parseHeaders(flags.header);
  const fields = { topic, key, id, publisher, expectedOffset, generation, final, replaces, headers, ...times };
  const declared = flags.contentType === undefined ? undefined : formatOf(flags.contentType);
  let warned = false;
  return (given) => {
    const json = (declared ?? Format.Json) === Format.Json ? jsonIn(given) : undefined;
    const format = json ? Format.Json : isUtf8(given) && !given.includes(0) ? Format.Text : Format.Bytes;
    if (declared === undefined && !json && !warned && given.toString('latin1', 0, 1) === '{') {
      remark('warning: this is not valid JSON, so it is not stored as JSON. Check its quotes, or give --content-type.');
      warned = true;
    }
    const contentType = flags.contentType ?? FORMAT_CONTENT_TYPES[format];
    return Buffer.from(JSON.stringify({ ...fields, contentType, dataBase64: (json ?? given).toString('base64') }));
  };
}

/** The JSON value that the bytes hold, in UTF-8 and without the mark and the white space that an editor adds. */
export function jsonIn(given: Buffer): Buffer | undefined {
  // Binary data such as the bytes 31 00 would read as JSON in UTF-16, but must be stored unchanged.
  if (given.subarray(0, 2).includes(0)) return undefined;
  try {
    const text = toUtf8(given);
    if (!isUtf8(text)) return undefined;
    const json = Buffer.from(text.toString().trim());
    checkJson(json, 0, json.length, ANY_DEPTH);
    return json;
  } catch {
    return undefined;
  }
}

function tooLarge(input: Input): TopicmuxError {
  return new TopicmuxError('too_large', `A message in ${input.name} is larger than any gateway takes. Split it up.`);
}

async function whole(input: Input): Promise<Buffer> {
  if ((input.sizeBytes ?? 0) > MAX_MESSAGE_BYTES) throw tooLarge(input);
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of input.bytes()) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_MESSAGE_BYTES) throw tooLarge(input);
  }
  return Buffer.concat(chunks);
}

async function publishOne(session: Session, message: Buffer): Promise<void> {
  const [result] = (await postBatch(session.remote, [message])) as (Result | ScheduledAcknowledgement)[];
  if ('error' in result) throw TopicmuxError.fromJSON(result.error);
  if (session.json) return printJson([JSON.stringify(result)]);
  if ('deliverAt' in result && !result.duplicate) {
    const { id, deliverAt } = result;
    return printLines([`Scheduled for ${result.topic} at ${time(deliverAt)}, with the id ${id}.`]);
  }
  if ('deliverAt' in result) return printLines([`Already published to ${result.topic}.`]);
  const verb = result.duplicate ? 'Already published' : 'Published';
  return printLines([`${verb} to ${result.topic} at offset ${result.offset}.`]);
}

/** Sends what has arrived at once, so that it can follow a log that is being written. */
async function publishLines(session: Session, input: Input, encode: Encode): Promise<void> {
  const sender = new BatchSender(session.remote);
  let line = 0;
  // Latin-1 has a character for each byte, so it can hold a line that ends in half of a UTF-8 one.
  let rest = '';
  let afterReturn = false;
  function* entriesOf(lines: string[]): Generator<Entry> {
    for (const text of lines) {
      line++;
      if (/[^ \t]/.test(text)) yield { json: encode(Buffer.from(text, 'latin1')), line };
    }
  }
  try {
    for await (const chunk of input.text()) {
      if (chunk.length === 0) continue;
      const text = chunk.toString('latin1');
      // A CRLF that two chunks share ends one line.
      const lines = (afterReturn ? text.replace(/^\n/, '') : text).split(/\r\n?|\n/);
      afterReturn = text.endsWith('\r');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      if (rest.length > MAX_MESSAGE_BYTES) throw tooLarge(input);
      await sender.sendAll(entriesOf(lines));
      showProgress(input.share, `${counted(sender.stored, 'message')} published`);
    }
    await sender.sendAll(entriesOf([rest]));
  } catch (error) {
    throw input.locate(error, `${counted(sender.stored, 'message')} stored before it stopped.`);
  }
  await session.done({ stored: sender.stored }, `Published ${counted(sender.stored, 'message')}.`);
}
