/** What a read or a subscription asks for. The gateway checks it, so that each rule is written once. */
import type { Abortable } from '../connection/waiting.js';

/** A name is a one-topic read. A pattern, or a list of names and patterns, is a many-topic read. */
export type Topics = string | readonly string[];

export interface Selection extends Abortable {
  /** `earliest`, `latest`, a time (a `Date` or RFC 3339 text) or, for one topic, an offset. */
  from?: 'earliest' | 'latest' | (string & {}) | number | Date;
  /**
   * Continues from an earlier page or message. It overrides `from` and `last`. Null, as from empty storage, is none.
   */
  cursor?: string | null;
  /** One topic: start with the newest this many matching messages. */
  last?: number;
  /** Many topics: start with each one's newest this many. */
  lastPerTopic?: number;
  /** A CEL expression, such as `headers.type == "paid" && data.amount > 100`. */
  filter?: string;
  /** `fail` gives `topic_not_found` in place of waiting for a topic that does not exist. */
  ifMissing?: 'wait' | 'fail';
}

export interface ReadOptions extends Selection {
  /** With `last`: only offsets below this. */
  before?: number;
  /** The most messages in the page (100). */
  limit?: number;
  /** How long to wait for a message if there is none: a duration such as `30s`, or milliseconds. At most 60 s. */
  wait?: string | number;
}

export interface SubscribeOptions extends Selection {
  /** How far the gateway may send ahead of the consumer (1 MiB). */
  bufferBytes?: number;
  /** Also get the signals that are sent to these topics, through `onSignal`. */
  signals?: boolean;
}

export const SUBSCRIBE_OPTIONS = 'from cursor last lastPerTopic filter ifMissing bufferBytes signals signal'.split(' ');

/** The gateway takes durations only with a unit. */
export function durationOf(duration: string | number | undefined): string | undefined {
  return typeof duration === 'number' ? `${Math.ceil(duration)}ms` : duration;
}
