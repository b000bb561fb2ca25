/** `topicmux export` and `topicmux import`. Neither parses a payload, so what one writes the other stores unchanged. */
import { createWriteStream } from 'node:fs';
import { rename, rm, stat } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import type { Command } from 'commander';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { hasText } from '../../codec/json-scan.js';
import { bytes, counted } from '../../codec/readable.js';
import { BatchSender, type Entry } from '../client/batches.js';
import { Input, peek } from '../client/input.js';
import { printStored, remark } from '../client/output.js';
import { showProgress } from '../client/progress.js';
import { RecordSplitter } from '../client/records.js';
import { action, clientCommand, type Session } from '../client/session.js';
import { listed, UsageError, wholeNumber } from '../client/usage.js';
import { type CsvOptions, csvOptionsOf, withCsvFlags } from '../csv/options.js';
import { abandonImport, importExact } from './import-exact.js';

const LINE_FEED = 0x0a;
const EXACT_HEADER = '{"type":"export"';
const EXACT_MESSAGE = '{"type":"message"';

export function addTransferCommands(program: Command): void {
  clientCommand(program, 'export', 'write messages as NDJSON that import takes back')
    .argument('[topics...]', 'names or patterns (default: every topic)', listed)
    .option('-o, --output <file>', 'write to this file, gzipped if its name ends in .gz')
    .option('--filter <expression>', 'only the messages that match')
    .option('--exact', 'also write offsets, times, settings, groups, members and scheduled messages, to move a tenant')
    .action(action(exportMessages));
  withCsvFlags(
    clientCommand(
      program,
      'import [file]',
      'publish the messages in a file or standard input: JSON, or CSV with --topic',
    )
      .option('--skip <n>', 'leave out the first n messages, to continue an import that stopped', wholeNumber('--skip'))
      .option('--abandon', 'give up the import of an exact export that was cut short'),
  ).action(action(importFile));
}

async function exportMessages(
  session: Session,
  topics: string[] = [],
  { output, filter, exact }: { output?: string; filter?: string; exact?: boolean },
): Promise<void> {
  let messages = 0;
  async function* wholeLines(): AsyncGenerator<Buffer> {
    let pieces: Buffer[] = [];
    let total = 0;
    for await (const chunk of session.remote.stream('/v1/export', {
      topics: topics.length > 0 ? topics.join(',') : '**',
      filter,
      exact,
    })) {
      const end = chunk.lastIndexOf(LINE_FEED) + 1;
      if (end > 0) {
        const lines = Buffer.concat([...pieces, chunk.subarray(0, end)]);
        messages += countMessages(lines, exact ? EXACT_MESSAGE : '');
        yield lines;
        pieces = [];
      }
      pieces.push(chunk.subarray(end));
      total += chunk.length;
      showProgress(undefined, `${counted(messages, 'message')}, ${bytes(total)} exported`);
    }
  }
  if (output === undefined || output === '-') {
    for await (const lines of wholeLines()) await printStored(lines);
    if (messages === 0 && !session.json) remark('No messages.');
    return;
  }
  await saveWhole(output, wholeLines());
  await session.done({ messages }, `Exported ${counted(messages, 'message')} to ${output}.`);
}

/** Counts the lines that begin with `start`. */
function countMessages(lines: Buffer, start: string): number {
  let count = 0;
  for (let at = 0; at < lines.length; at = lines.indexOf(LINE_FEED, at) + 1) {
    if (hasText(lines, at, lines.length, start)) count++;
  }
  return count;
}

/** The file gets its name only when it is complete, so a failed export cannot pass for one, or replace one. */
async function saveWhole(file: string, chunks: AsyncIterable<Buffer>): Promise<void> {
  // A device or a pipe must be written to, not replaced.
  const direct = (await stat(file).catch(() => undefined))?.isFile() === false;
  const written = direct ? file : `${file}.partial`;
  try {
    const sink = createWriteStream(written, { flush: !direct });
    await (/\.gz$/i.test(file) ? pipeline(chunks, createGzip(), sink) : pipeline(chunks, sink));
    if (!direct) await rename(written, file);
  } catch (error) {
    if (!direct) await rm(written, { force: true }).catch(() => {});
    if (error instanceof TopicmuxError) throw error;
    const { code } = error as NodeJS.ErrnoException;
    throw new UsageError(`Cannot write ${quote(file)} (${code}). Name a file in a folder that exists and has room.`);
  }
}

async function importFile(
  session: Session,
  file: string | undefined,
  { skip = 0, abandon, ...options }: { skip?: number; abandon?: boolean } & Partial<CsvOptions>,
): Promise<void> {
  if (abandon && file !== undefined) throw new UsageError('--abandon takes no file. Give up first, and then import.');
  if (abandon) return abandonImport(session);
  if (file === undefined && process.stdin.isTTY) throw new UsageError('Name the file to import, or pipe it in.');
  const csv = csvOptionsOf(file, options);
  const input = new Input(file);
  if (csv) return (await import('../csv/import-csv.js')).importCsv(session, input, csv, skip);
  const [head, text] = await peek(input.text(), EXACT_HEADER.length);
  if (!hasText(head, 0, head.length, EXACT_HEADER)) return importMessages(session, input, text, skip);
  if (skip > 0) throw new UsageError('An exact export goes on by itself from where it stopped. Leave --skip out.');
  return importExact(session, input, text);
}

async function importMessages(
  session: Session,
  input: Input,
  text: AsyncIterable<Buffer>,
  skip: number,
): Promise<void> {
  const isFile = input.sizeBytes !== undefined;
  if (isFile) await check(input, text);

  const sender = new BatchSender(session.remote);
  const splitter = new RecordSplitter();
  let seen = 0;
  function* unskipped(entries: Iterable<Entry>): Generator<Entry> {
    for (const entry of entries) if (++seen > skip) yield entry;
  }
  try {
    for await (const chunk of isFile ? input.text() : text) {
      await sender.sendAll(unskipped(splitter.push(chunk)));
      showProgress(input.share, `${counted(sender.passed, 'message')} imported`);
    }
    splitter.end();
  } catch (error) {
    throw input.locate(error, sender.stored > 0 ? sender.howToContinue(skip) : undefined);
  }
  const { stored, duplicates } = sender;
  const repeats = duplicates > 0 ? `, and left out ${counted(duplicates, 'duplicate')}` : '';
  await session.done({ stored, duplicates }, `Imported ${counted(stored, 'message')}${repeats}.`);
}

/** A file is read through first, so that a mistake in it is found before any of it is stored. */
async function check(input: Input, text: AsyncIterable<Buffer>): Promise<void> {
  const splitter = new RecordSplitter();
  let messages = 0;
  try {
    for await (const chunk of text) {
      for (const _ of splitter.push(chunk)) messages++;
      showProgress(input.share, `${counted(messages, 'message')} checked`);
    }
    splitter.end();
  } catch (error) {
    throw input.locate(error, 'Nothing was imported.');
  }
}
