/** `topicmux export` and `topicmux import`. Neither parses a payload, so what one writes the other stores unchanged. */
import { createWriteStream } from 'node:fs';
import { rename, rm, stat } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import type { Command } from 'commander';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { bytes, counted } from '../../codec/readable.js';
import { BatchSender, type Entry } from '../client/batches.js';
import { Input } from '../client/input.js';
import { printStored, remark } from '../client/output.js';
import { showProgress } from '../client/progress.js';
import { RecordSplitter } from '../client/records.js';
import { action, clientCommand, type Session } from '../client/session.js';
import { listed, UsageError, wholeNumber } from '../client/usage.js';

const LINE_FEED = 0x0a;

export function addTransferCommands(program: Command): void {
  clientCommand(program, 'export', 'write messages as NDJSON that import takes back')
    .argument('[topics...]', 'names or patterns (default: every topic)', listed)
    .option('-o, --output <file>', 'write to this file, gzipped if its name ends in .gz')
    .action(action(exportMessages));
  clientCommand(program, 'import [file]', 'publish the messages in a file or standard input')
    .option('--skip <n>', 'leave out the first n messages, to continue an import that stopped', wholeNumber('--skip'))
    .action(action(importMessages));
}

async function exportMessages(session: Session, topics: string[] = [], { output }: { output?: string }): Promise<void> {
  let messages = 0;
  async function* wholeLines(): AsyncGenerator<Buffer> {
    let pieces: Buffer[] = [];
    let total = 0;
    for await (const chunk of session.remote.stream('/v1/export', {
      topics: topics.length > 0 ? topics.join(',') : '**',
    })) {
      const end = chunk.lastIndexOf(LINE_FEED) + 1;
      for (let at = chunk.indexOf(LINE_FEED); at >= 0; at = chunk.indexOf(LINE_FEED, at + 1)) messages++;
      if (end > 0) {
        yield Buffer.concat([...pieces, chunk.subarray(0, end)]);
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

async function importMessages(session: Session, file: string | undefined, { skip = 0 }): Promise<void> {
  if (file === undefined && process.stdin.isTTY) throw new UsageError('Name the file to import, or pipe it in.');
  const input = new Input(file);
  if (input.sizeBytes !== undefined) await check(input);

  const sender = new BatchSender(session.remote);
  const splitter = new RecordSplitter();
  let seen = 0;
  function* unskipped(entries: Iterable<Entry>): Generator<Entry> {
    for (const entry of entries) if (++seen > skip) yield entry;
  }
  try {
    for await (const chunk of input.text()) {
      await sender.sendAll(unskipped(splitter.push(chunk)));
      showProgress(input.share, `${counted(sender.passed, 'message')} imported`);
    }
    splitter.end();
  } catch (error) {
    const resume = `${counted(sender.stored, 'message')} imported; to continue after them, add --skip ${skip + sender.passed}.`;
    throw input.locate(error, sender.stored > 0 ? resume : undefined);
  }
  const { stored, duplicates } = sender;
  const repeats = duplicates > 0 ? `, and left out ${counted(duplicates, 'duplicate')}` : '';
  await session.done({ stored, duplicates }, `Imported ${counted(stored, 'message')}${repeats}.`);
}

/** A file is read through first, so that a mistake in it is found before any of it is stored. */
async function check(input: Input): Promise<void> {
  const splitter = new RecordSplitter();
  let messages = 0;
  try {
    for await (const chunk of input.text()) {
      for (const _ of splitter.push(chunk)) messages++;
      showProgress(input.share, `${counted(messages, 'message')} checked`);
    }
    splitter.end();
  } catch (error) {
    throw input.locate(error, 'Nothing was imported.');
  }
}
