/** The JSON of consumer groups, the same over HTTP and the WebSocket. Durations are text such as `30s`. */
import type { ErrorBody } from './errors.js';

/** A nack's reason is cut to this length. */
export const MAX_REASON_CHARACTERS = 1024;

export interface GroupConfig {
  /** For the admin key: a group over every tenant, present and future. */
  tenants?: '*';
  /** Names and patterns. */
  topics: readonly string[];
  /** A CEL expression. A message that it refuses, or cannot evaluate, counts as finished. */
  filter?: string | null;
  /**
   * Where a new group starts: `earliest` (the default), `latest` or an RFC 3339 time. An existing one keeps its place,
   * and refuses any other start than its own.
   */
  from?: string;
  /** How long a worker has to settle a delivery (30s). */
  ackWait?: string;
  /** How many of one topic's messages a pull may take (1). */
  maxInFlightPerTopic?: number;
  /** How often a message may fail before it moves to `deadLetter` (5). */
  maxDeliveries?: number;
  /** The pause after each failure (1s, 5s, 15s, 1m, 5m). The last one repeats. An empty list means no pause. */
  backoff?: readonly string[];
  /** A topic that the group does not match. Without one, a message is retried for ever. */
  deadLetter?: string | null;
}

export interface GroupDefinition extends Required<Omit<GroupConfig, 'tenants'>>, Pick<GroupConfig, 'tenants'> {
  group: string;
  createdAt: number;
}

export interface GroupInfo extends GroupDefinition {
  /** Unfinished messages, those in flight included: an estimate, before filtering. */
  lag: number;
  /** Messages that workers hold. */
  inFlight: number;
  /** Topics with a message that has failed and is not finished. */
  stuck: number;
  /** Messages that the group skipped because its filter could not evaluate them. A seek or a new filter resets it. */
  filterFailures: number;
}

export interface StuckTopic {
  /** Only in a group over all tenants. */
  tenant?: string;
  topic: string;
  generation: string;
  /** The message that holds the topic up. */
  offset: number;
  /** How many of its deliveries have failed. One that was lost together with other messages is not counted. */
  attempts: number;
  /** How the last delivery failed. */
  cause: 'nack' | 'timeout' | 'disconnect';
  /** The reason that the nack gave, if the cause was one. */
  reason: string | null;
  state: 'waiting' | 'inFlight' | 'deadLettering';
  /** While it is waiting: when it may be delivered again. */
  retryAt: number | null;
}

export interface RetryOptions {
  /** In a group over all tenants: whose topic it is. */
  tenant?: string;
  /** Acts only if the message at this offset holds the topic up, so that a repeated request does no harm. */
  offset?: number;
}

export interface RedriveRequest {
  /** Names and patterns of the originals' topics. */
  topics?: readonly string[];
  /** A CEL expression. It sees the original's topic, and the dead letter's headers. */
  filter?: string;
}

/** The message that was retried or skipped. */
export interface FreedTopic {
  topic: string;
  offset: number;
}

/** What a seek would do, if it were made now. */
export interface SeekPreview {
  from: string;
  /** The part of the group's `lag` that it would never deliver. Like the lag, it is an estimate before filtering. */
  passesOver: number;
}

export interface PullRequest {
  /** 100 unless given; at most 10,000. */
  limit?: number;
  /** How long to wait if there is nothing; at most `60s`. */
  wait?: string;
}

export interface SettleRequest {
  deliveries: string[];
}

export interface NackRequest extends SettleRequest {
  /** In place of the group's backoff. */
  delay?: string;
  /** Only the first 1,024 characters are kept. */
  reason?: string;
  /** Moves the messages to the dead-letter topic without further attempts. */
  terminal?: boolean;
}

export interface SettleResults {
  /** One for each delivery, in order. */
  results: ({ delivery: string } | { error: ErrorBody })[];
  failed: number;
}
