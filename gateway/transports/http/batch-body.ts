/**
 * Splits a batch into its messages. The shape is told from the bytes, never from the declared type, so a file works
 * however it is sent. Parsing takes turns with other work.
 */

import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Draft } from '../../../storage/api/message.js';
import {
  Byte,
  hasByteOrderMark,
  hasText,
  MARK_BYTES,
  scanColon,
  scanName,
  skipSpace,
  unexpected,
} from '../../codec/json-scan.js';
import { toUtf8 } from '../../codec/text.js';
import type { Limits } from '../../core/api/config.js';
import { locateError, malformed } from '../../core/api/errors.js';
import { checkBatchCount } from '../../core/messaging/publish/draft-check.js';
import { unknownName } from '../../core/operations/schema-check.js';
import type { Party } from '../../scheduling/party.js';
import type { Scheduler } from '../../scheduling/scheduler.js';
import { MessageReader } from './batch-message.js';

const ENVELOPE_NAME = '"messages"';
const BYTES_BETWEEN_CHECKS = 16 * 1024;

export interface Batch {
  drafts: Draft[];
  /** The buffer in which JSON payloads have been validated. */
  scanned: Buffer;
  /** Adds to an error which message caused it: its index and, in NDJSON, its line. */
  locate(error: TopicmuxError, index: number): TopicmuxError;
}

export async function parseBatch(raw: Buffer, party: Party, limits: Limits, scheduler: Scheduler): Promise<Batch> {
  const body = toUtf8(raw);
  const { length } = body;
  let at = skipGap(body, 0);
  if (at === length) {
    throw new TopicmuxError('invalid_request', 'The body is empty. Send {"messages": […]}, an array or NDJSON.');
  }
  const listStart = body[at] === Byte.OpenList ? at : envelopedList(body, at);
  const enveloped = listStart !== undefined && listStart !== at;
  const inList = listStart !== undefined;
  if (inList) at = skipSpace(body, listStart + 1, length);

  const reader = new MessageReader(body, limits);
  const drafts: Draft[] = [];
  const starts: number[] = [];
  const locate = (error: TopicmuxError, index: number): TopicmuxError =>
    locateError(error, inList ? { index } : { index, line: lineOf(body, starts[index]) });

  let checkAt = BYTES_BETWEEN_CHECKS;
  for (let more = !inList || body[at] !== Byte.CloseList; more; ) {
    checkBatchCount(drafts.length + 1, limits);
    if (at >= checkAt) {
      checkAt = at + BYTES_BETWEEN_CHECKS;
      if (scheduler.turnIsOver()) await scheduler.takeTurn(party);
    }
    try {
      starts.push(at);
      drafts.push(reader.read(at));
      at = skipGap(body, reader.end);
      more = inList ? body[at] === Byte.Comma : at < length;
      if (inList && more) at = skipSpace(body, at + 1, length);
      else if (inList && body[at] !== Byte.CloseList) throw unexpected(body, at, length, '"," or "]"');
    } catch (error) {
      throw error instanceof TopicmuxError ? locate(error, starts.length - 1) : error;
    }
  }
  if (inList) checkEnding(body, at + 1, enveloped);
  return { drafts, scanned: body, locate };
}

/** Skips white space, and the byte order marks that joining files leaves between messages. */
function skipGap(body: Buffer, start: number): number {
  let at = skipSpace(body, start, body.length);
  while (hasByteOrderMark(body, at)) at = skipSpace(body, at + MARK_BYTES, body.length);
  return at;
}

/** Where the list of a `{"messages": […]}` begins, or undefined if the body is something else. */
function envelopedList(body: Buffer, start: number): number | undefined {
  const { length } = body;
  const name = skipSpace(body, start + 1, length);
  if (body[start] !== Byte.OpenObject || !hasText(body, name, length, ENVELOPE_NAME)) return undefined;
  const list = skipSpace(body, scanColon(body, name + ENVELOPE_NAME.length, length), length);
  if (body[list] !== Byte.OpenList) throw malformed('messages', 'an array');
  return list;
}

function checkEnding(body: Buffer, start: number, enveloped: boolean): void {
  const { length } = body;
  let at = skipSpace(body, start, length);
  if (enveloped) {
    if (body[at] === Byte.Comma) {
      const name = skipSpace(body, at + 1, length);
      throw unknownName('field', body.toString('utf8', name + 1, scanName(body, name, length) - 1), ['messages']);
    }
    if (body[at] !== Byte.CloseObject) throw unexpected(body, at, length, '"}"');
    at = skipSpace(body, at + 1, length);
  }
  if (at < length) throw unexpected(body, at, length, 'the end');
}

/** A line ends in LF, CRLF or a lone CR. */
function lineOf(body: Buffer, position: number): number {
  let line = 1;
  for (let at = 0; at < position; at++) {
    if (body[at] === Byte.LineFeed || (body[at] === Byte.Return && body[at + 1] !== Byte.LineFeed)) line++;
  }
  return line;
}
