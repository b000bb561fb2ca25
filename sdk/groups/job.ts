/** One delivery of one message, as a worker gets it. */

import { checkNoMoreArguments, checkOptionNames } from '../connection/options.js';
import { type Message, MessageContent } from '../messages/message.js';
import { durationOf } from '../messages/selection.js';
import type { Reader } from '../protocol/bytes.js';
import { shorten } from '../protocol/errors.js';
import { MAX_REASON_CHARACTERS, type NackRequest } from '../protocol/groups.js';

export interface NackOptions {
  /** How long until the next attempt, in place of the group's backoff: a duration such as `30s`, or milliseconds. */
  delay?: string | number;
  /** Shown in the list of stuck topics and on a dead letter. Only the first 1,024 characters are kept. */
  reason?: string;
  /** Moves the message to the group's dead-letter topic without further attempts. */
  terminal?: boolean;
}

/**
 * Each method resolves once the gateway has made it durable. It rejects with `delivery_expired` if the lease had
 * ended, and `outcome_unknown` if the connection was lost first. A promise that nobody awaits fails quietly.
 */
export interface Job extends Omit<Message, 'cursor'> {
  /** Whose message it is. Only the jobs of a group over all tenants have it. */
  readonly tenant?: string;
  /** The opaque handle, which the HTTP routes take too. */
  readonly delivery: string;
  /** Which attempt at the message this is, counting from 1. */
  readonly attempt: number;
  /** Finishes the message for good. */
  ack(): Promise<void>;
  /** Reports a failure. The message comes again, and its topic's later ones behind it. */
  nack(options?: NackOptions): Promise<void>;
  /** Hands the message back untried, with its topic's later ones. It counts no attempt, and there is no pause. */
  release(): Promise<void>;
  /** Gives the job a whole `ackWait` from now. */
  extend(): Promise<void>;
}

export type Verb = 'ack' | 'nack' | 'extend' | 'release';
export type NackDetails = Omit<NackRequest, 'deliveries'>;

export interface JobOwner {
  settle(job: ReceivedJob, verb: Verb, details?: NackDetails): Promise<void>;
}

/** What the jobs of one pull share. */
export interface Arrival {
  owner: JobOwner;
  /** When the buffered jobs need extending, and when they are handed back instead, by `performance.now()`. */
  extendAtMs: number;
  staleAtMs: number;
}

export class ReceivedJob extends MessageContent implements Job {
  readonly delivery: string;
  readonly attempt: number;
  declare tenant?: string;
  readonly #arrival: Arrival;

  constructor(reader: Reader, arrival: Arrival) {
    super(reader);
    this.delivery = reader.text();
    this.attempt = reader.number();
    this.#arrival = arrival;
  }

  static arrivalOf(job: ReceivedJob): Arrival {
    return job.#arrival;
  }

  ack(...extra: []): Promise<void> {
    return this.#settle('ack', extra);
  }

  nack(options: NackOptions = {}, ...extra: []): Promise<void> {
    return this.#settle('nack', extra, options);
  }

  release(...extra: []): Promise<void> {
    return this.#settle('release', extra);
  }

  extend(...extra: []): Promise<void> {
    return this.#settle('extend', extra);
  }

  /** It is not `async`: that would wrap the promise in a new one, whose rejection would count as unhandled. */
  #settle(verb: Verb, extra: [], options?: NackOptions): Promise<void> {
    try {
      checkNoMoreArguments(extra);
      return this.#arrival.owner.settle(this, verb, options === undefined ? undefined : detailsOf(options));
    } catch (error) {
      return Promise.reject(error);
    }
  }
}

function detailsOf(options: NackOptions): NackDetails {
  checkOptionNames(options, ['delay', 'reason', 'terminal']);
  const { delay, reason, terminal } = options;
  // The gateway shortens the reason too, but a very long one would first put the request over the size limit.
  const text = reason === undefined ? undefined : shorten(String(reason), MAX_REASON_CHARACTERS);
  return { delay: durationOf(delay), reason: text, terminal };
}
