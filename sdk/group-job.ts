/** One delivery of one message, as a worker gets it. */
import { type Message, MessageContent } from './message.js';
import { checkOptionNames } from './options.js';
import type { Reader } from './protocol/bytes.js';
import { shorten } from './protocol/errors.js';
import type { NackRequest } from './protocol/groups.js';
import { durationOf } from './selection.js';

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
  /** The opaque handle, which the HTTP routes take too. */
  readonly delivery: string;
  /** From 1. */
  readonly attempt: number;
  /** Finishes the message for good. */
  ack(): Promise<void>;
  /** Reports a failure. The message comes again, and its topic's later ones behind it. */
  nack(options?: NackOptions): Promise<void>;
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
  /** By `performance.now()`: from when a job is extended as it is handed out, and when it is handed back instead. */
  extendAt: number;
  staleAt: number;
}

const MAX_REASON_CHARACTERS = 1024;

export class ReceivedJob extends MessageContent implements Job {
  readonly delivery: string;
  readonly attempt: number;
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

  ack(): Promise<void> {
    return this.#arrival.owner.settle(this, 'ack');
  }

  nack(options: NackOptions = {}): Promise<void> {
    try {
      checkOptionNames(options, ['delay', 'reason', 'terminal']);
    } catch (error) {
      return Promise.reject(error);
    }
    const { delay, reason, terminal } = options;
    const text = reason === undefined ? undefined : shorten(String(reason), MAX_REASON_CHARACTERS);
    return this.#arrival.owner.settle(this, 'nack', { delay: durationOf(delay), reason: text, terminal });
  }

  extend(): Promise<void> {
    return this.#arrival.owner.settle(this, 'extend');
  }
}
