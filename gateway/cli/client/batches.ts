/**
 * Publishes a long run of messages in order, one batch at a time.
 *
 * Invariant: the first `passed` messages are stored, except those that an error has named. So a run that stops can be
 * continued from there with no gap and no repeat.
 */

import { type ErrorBody, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Acknowledgement } from '../../../sdk/publish/batch.js';
import { counted } from '../../codec/readable.js';
import type { Remote } from './remote.js';

export interface Entry {
  /** One message of `POST /v1/messages`. */
  json: Buffer;
  line: number;
}

export type Result = Acknowledgement | { error: ErrorBody };

/** The most that any gateway can be set to take in a request. */
export const MAX_MESSAGE_BYTES = 256 * 2 ** 20;
const BATCH_MESSAGES = 5000;
const BATCH_BYTES = 2 * 2 ** 20;
const COMMA = Buffer.from(',');

/** A refusal of the whole batch that one message caused has that message's `index`. */
export async function postBatch(remote: Remote, messages: readonly Buffer[]): Promise<Result[]> {
  const joined = messages.flatMap((json) => [COMMA, json]).slice(1);
  const body = Buffer.concat([Buffer.from('['), ...joined, Buffer.from(']')]);
  try {
    return (await remote.call<{ results: Result[] }>('POST', '/v1/messages', { body })).results;
  } catch (error) {
    if (!(error instanceof TopicmuxError) || error.index === undefined) throw error;
    // The gateway counts from the start of the batch, which means nothing to the user.
    throw new TopicmuxError(error.code, error.message.replace(/^(Message|Line) \d+: /, ''), {
      index: error.index,
      cause: error,
    });
  }
}

export class BatchSender {
  stored = 0;
  duplicates = 0;
  passed = 0;
  readonly #remote: Remote;
  /** Lowered when the gateway's limits turn out to be below ours. */
  #maxMessages = BATCH_MESSAGES;

  constructor(remote: Remote) {
    this.#remote = remote;
  }

  /** Sends what `entries` yields. If it throws, the messages before the bad one are still sent first. */
  async sendAll(entries: Iterable<Entry>): Promise<void> {
    const taken: Entry[] = [];
    try {
      for (const entry of entries) taken.push(entry);
    } finally {
      await this.#send(taken);
    }
  }

  /** What to tell the user when a run that began after `skipped` messages has stopped. */
  howToContinue(skipped: number): string {
    return `${counted(this.stored, 'message')} imported; to continue after them, add --skip ${skipped + this.passed}.`;
  }

  /** Throws at the first refusal; with `line`, if one message caused it. */
  async #send(entries: readonly Entry[]): Promise<void> {
    for (let start = 0; start < entries.length; ) {
      let end = start + 1;
      let bytes = entries[start].json.length;
      while (end < entries.length && end - start < this.#maxMessages && bytes < BATCH_BYTES) {
        bytes += entries[end++].json.length;
      }
      if (await this.#post(entries.slice(start, end))) start = end;
    }
  }

  /** Returns false if the batch was too large, and must be sent again in smaller parts. */
  async #post(batch: Entry[]): Promise<boolean> {
    let results: Result[];
    try {
      results = await postBatch(
        this.#remote,
        batch.map(({ json }) => json),
      );
    } catch (error) {
      if (!(error instanceof TopicmuxError)) throw error;
      if (error.code === 'too_large' && batch.length > 1) {
        this.#maxMessages = batch.length >> 1;
        return false;
      }
      const index = error.code === 'too_large' ? 0 : error.index;
      if (index === undefined) throw error;
      await this.#send(batch.slice(0, index));
      throw new TopicmuxError(error.code, error.message, { line: batch[index].line, cause: error });
    }

    const refused: { line: number; error: ErrorBody }[] = [];
    for (const [index, result] of results.entries()) {
      if ('error' in result) refused.push({ line: batch[index].line, error: result.error });
      else if (result.duplicate) this.duplicates++;
      else this.stored++;
    }
    this.passed += batch.length;
    if (refused.length === 0) return true;
    // A `conflict` only means that another message of the topic failed, so report that other one.
    const { line, error } = refused.find(({ error }) => error.code !== 'conflict') ?? refused[0];
    const all = `${counted(refused.length, 'message')} refused, on ${lineRanges(refused.map(({ line }) => line))}.`;
    throw new TopicmuxError(error.code, `${error.message} ${all}`, { line, cause: error });
  }
}

function lineRanges(lines: number[]): string {
  const ranges: [number, number][] = [];
  for (const line of lines) {
    const last = ranges.at(-1);
    if (last && line <= last[1] + 1) last[1] = line;
    else ranges.push([line, line]);
  }
  const text = ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(', ');
  return `${lines[0] === lines.at(-1) ? 'line' : 'lines'} ${text}`;
}
