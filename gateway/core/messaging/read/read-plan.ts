/** Turns a read request, as a client sent it, into a plan in which everything has been validated. */
import { hash } from 'node:crypto';
import { type Cursor, parseCursor } from '../../../../sdk/protocol/cursor.js';
import { quote, TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { normalizePattern, normalizeTopic } from '../../../../sdk/protocol/names.js';
import { type Clock, sleep } from '../../../../storage/api/clock.js';
import { parseTime } from '../../../codec/time.js';
import type { Limits } from '../../api/config.js';
import { invalidRequest, malformed } from '../../api/errors.js';
import type { PageRequest } from '../../api/messaging.js';
import { compileFilter, type Filter } from '../../filter/filter.js';
import { MAX_TIME_AHEAD_MS } from '../publish/draft-times.js';

export const DEFAULT_PAGE_MESSAGES = 100;
export const MAX_PAGE_MESSAGES = 10_000;
export const MAX_WAIT_MS = 60_000;
const MAX_OFFSETS_AHEAD = 1_000_000;

export type From =
  { kind: 'earliest' | 'latest' } | { kind: 'time'; timeMs: number } | { kind: 'offset'; offset: number };

export type Start =
  | From
  | { kind: 'cursor'; cursor: Cursor }
  /** `last` for one topic, and `lastPerTopic` for many. */
  | { kind: 'newest'; count: number; before: number };

export interface ReadPlan {
  tenant: number;
  /** Whether it is a one-topic read, of `topics[0]`. */
  single: boolean;
  topics: string[];
  /** What the read's cursors carry, to tell them from those of another store, tenant or topic. */
  scope: number;
  start: Start;
  filter: Filter | undefined;
  ifMissing: 'wait' | 'fail' | undefined;
  signals: boolean;
  /** Whether its pages count as delivered. */
  counted: boolean;
}

export interface PlanContext {
  storeId: string;
  tenant: number;
  limits: Limits;
  defaultFrom: 'earliest' | 'latest';
}

export function planRead(request: PageRequest, context: PlanContext): ReadPlan {
  const { tenant, limits } = context;
  const single = typeof request.topics === 'string';
  const topics = single ? [normalizeTopic(request.topics as string)] : checkTopicList(request.topics, limits);
  const scope = scopeOf(context.storeId, tenant, single ? topics[0] : '');
  const { ifMissing } = request;
  if (ifMissing !== undefined && ifMissing !== 'wait' && ifMissing !== 'fail') {
    throw malformed('ifMissing', '"wait" or "fail"');
  }
  const asked = startOf(request, single, context.defaultFrom);
  const start: Start =
    request.cursor === undefined ? asked : { kind: 'cursor', cursor: checkCursor(request.cursor, single, scope) };
  const filter = request.filter === undefined ? undefined : compileFilter(request.filter, limits);
  const [signals, counted] = [request.signals === true, !request.uncounted];
  return { tenant, single, topics, scope, start, filter, ifMissing, signals, counted };
}

/** `topic` is empty for a read of many topics. */
export function scopeOf(storeId: string, tenant: number, topic: string): number {
  return Number.parseInt(hash('sha256', `${storeId} ${tenant} ${topic}`).slice(0, 10), 16);
}

/** Returns the names and patterns in NFC, each once. */
export function checkTopicList(topics: unknown, limits: Limits): string[] {
  if (!Array.isArray(topics) || topics.length === 0) throw malformed('topics', 'at least one name or pattern');
  if (topics.length > limits.readTopics) {
    throw new TopicmuxError(
      'too_large',
      `The request lists more than ${limits.readTopics} names or patterns. Use a pattern, or raise --max-read-topics.`,
    );
  }
  return [...new Set(topics.map((topic) => normalizePattern(topic)))];
}

export function checkCount(name: string, value: number | undefined, min: number, max: number): number | undefined {
  if (value === undefined || (Number.isInteger(value) && value >= min && value <= max)) return value;
  throw malformed(name, `a whole number from ${min} to ${max}`);
}

export function parseFrom(from: unknown): From {
  const text = typeof from === 'string' || typeof from === 'number' ? String(from).trim() : '';
  const word = text.toLowerCase();
  if (word === 'earliest' || word === 'latest') return { kind: word };
  if (/^\d+$/.test(text) && Number.isSafeInteger(Number(text))) return { kind: 'offset', offset: Number(text) };
  const timeMs = parseTime(text, Math.ceil);
  if (!Number.isNaN(timeMs)) return { kind: 'time', timeMs };
  const forms = 'earliest, latest, a time with its zone such as 2030-01-31T12:00:00Z or, to read one topic, an offset';
  throw malformed('from', `${forms}, not ${quote(text)}`);
}

/**
 * A position is a place in the log, and a time that has not come has none yet. This waits out the small difference
 * between a client's clock and ours, and refuses a time that is further ahead.
 */
export async function reachTime(clock: Clock, timeMs: number): Promise<void> {
  const nowMs = clock.now();
  if (timeMs - nowMs > MAX_TIME_AHEAD_MS) {
    const times = `${new Date(timeMs).toISOString()} is ahead of the gateway's ${new Date(nowMs).toISOString()}`;
    throw invalidRequest(`"from" is in the future: ${times}. For messages from now on, use "latest".`);
  }
  if (timeMs > nowMs) await sleep(clock, timeMs - nowMs + 1);
}

/** An offset may lie ahead of a topic's end. One far ahead is a mistake, most often a time given as a number. */
export function checkOffset(name: string, offset: number, nextOffset: number): void {
  if (offset <= nextOffset + MAX_OFFSETS_AHEAD) return;
  const advice = name === 'from' ? ' For a time, use RFC 3339 text such as 2030-01-31T12:00:00Z.' : '';
  const message = `"${name}" is an offset, and ${offset} is far past the end of the topic, which is ${nextOffset}.${advice}`;
  throw new TopicmuxError('invalid_request', message, { nextOffset });
}

function startOf(request: PageRequest, single: boolean, defaultFrom: 'earliest' | 'latest'): Start {
  const last = checkCount('last', request.last, 1, MAX_PAGE_MESSAGES);
  const before = checkCount('before', request.before, 0, Number.MAX_SAFE_INTEGER);
  const lastPerTopic = checkCount('lastPerTopic', request.lastPerTopic, 1, MAX_PAGE_MESSAGES);
  const from = request.from === undefined ? undefined : parseFrom(request.from);
  if (single && lastPerTopic !== undefined)
    throw invalidRequest('"lastPerTopic" is for many topics. For one, use "last".');
  if (!single && (last ?? before) !== undefined) {
    throw invalidRequest('"last" and "before" are for one topic. For many, use "lastPerTopic".');
  }
  if (!single && from?.kind === 'offset') {
    throw invalidRequest('An offset belongs to one topic. For many, "from" is earliest, latest or a time.');
  }
  if ((last ?? before ?? lastPerTopic) === undefined) return from ?? { kind: defaultFrom };
  if (from && request.cursor === undefined) {
    throw invalidRequest(
      `"from" and ${single ? '"last" or "before"' : '"lastPerTopic"'} both say where to start. Give one.`,
    );
  }
  const count = Math.min(last ?? request.limit ?? DEFAULT_PAGE_MESSAGES, request.limit ?? MAX_PAGE_MESSAGES);
  return { kind: 'newest', count: lastPerTopic ?? count, before: before ?? Number.POSITIVE_INFINITY };
}

export function checkCursor(text: unknown, single: boolean, scope: number): Cursor {
  const cursor = parseCursor(typeof text === 'string' ? text : '');
  if ((cursor.kind === 'topic') !== single) {
    const [made, used] = single ? ['many topics', 'one'] : ['one topic', 'many'];
    throw new TopicmuxError(
      'invalid_cursor',
      `The cursor is from a read of ${made}, and cannot continue one of ${used}.`,
    );
  }
  if (cursor.scope !== scope) throw foreignCursor();
  return cursor;
}

export function foreignCursor(): TopicmuxError {
  const message = 'The cursor is from another store, tenant or topic. Start again without it.';
  return new TopicmuxError('invalid_cursor', message);
}
