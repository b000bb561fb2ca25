/** The times that a draft may carry: its own `timestamp`, and `deliverAt` or `delay`. */
import { quote } from '../../../../sdk/protocol/errors.js';
import type { Clock } from '../../../../storage/api/clock.js';
import type { DraftOptions } from '../../../../storage/api/message.js';
import { parseTime } from '../../../codec/time.js';
import { parseDuration } from '../../../codec/units.js';
import { invalidRequest, malformed } from '../../api/errors.js';

/** How far a client's clock may be ahead of the gateway's before its "now" counts as the future. */
export const MAX_TIME_AHEAD_MS = 2000;
const LAST_TIME_MS = Date.UTC(9999, 11, 31, 23, 59, 59, 999);
const NOT_WITH_SCHEDULE = ['expectedOffset', 'final', 'replaces', 'timestamp', 'keyBase64', 'kafka'] as const;

/** Leaves `timestamp` and `deliverAt` in milliseconds since 1970, and turns a `delay` into `deliverAt`. */
export function checkTimes(options: DraftOptions, clock: Pick<Clock, 'now'>): void {
  const { timestamp, deliverAt, delay } = options;
  if (timestamp !== undefined) options.timestamp = pastTime(timestamp, clock.now());
  if (deliverAt === undefined && delay === undefined) return;
  if (deliverAt !== undefined && delay !== undefined) {
    throw invalidRequest('"deliverAt" and "delay" both say when to deliver the message. Give one.');
  }
  const clash = NOT_WITH_SCHEDULE.find((name) => options[name] !== undefined && options[name] !== false);
  if (clash) throw invalidRequest(`A scheduled message cannot have "${clash}". Leave it out, or publish at once.`);
  if (delay === undefined) options.deliverAt = timeOf('deliverAt', deliverAt, Math.ceil);
  else {
    const text = typeof delay === 'string' ? delay : JSON.stringify(delay);
    options.deliverAt = clock.now() + parseDuration(text, '"delay"');
    options.delay = undefined;
  }
}

function pastTime(given: unknown, nowMs: number): number {
  const timeMs = timeOf('timestamp', given, Math.floor);
  if (timeMs - nowMs <= MAX_TIME_AHEAD_MS) return timeMs;
  const times = `${new Date(timeMs).toISOString()} is ahead of the gateway's ${new Date(nowMs).toISOString()}`;
  throw invalidRequest(`"timestamp" is in the future: ${times}. To deliver a message later, use "deliverAt".`);
}

function timeOf(name: string, given: unknown, round: (ms: number) => number): number {
  const text = typeof given === 'string' ? given.trim() : JSON.stringify(given);
  // Read as milliseconds, a present-day count of seconds falls in early 1970: it would expire, or fall due, at once.
  if (/^[1-9]\d{9}(\.\d+)?$/.test(text)) {
    throw invalidRequest(`"${name}" is ${text}, which looks like seconds. Give milliseconds, or an RFC 3339 time.`);
  }
  const timeMs = /^\d+$/.test(text) ? Number(text) : parseTime(text, round);
  if (timeMs >= 0 && timeMs <= LAST_TIME_MS) return timeMs;
  const forms = 'a time from 1970 on, with its zone such as 2030-01-31T12:00:00Z or in whole milliseconds';
  throw malformed(name, `${forms}, not ${quote(text)}`);
}
