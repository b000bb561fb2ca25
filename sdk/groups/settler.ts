/**
 * Gathers a consumer's acks, nacks, extensions and releases into batches.
 *
 * Invariant: one round of batches is on its way at a time, so whatever is asked for during a commit shares the next.
 * Only `flush` starts one early. Within a round acks go first, since returning an earlier message would supersede them.
 */

import { errorFrom } from '../connection/link.js';
import { type Deferred, deferred } from '../connection/waiting.js';
import { ClientFrame } from '../protocol/frames.js';
import type { SettleResults } from '../protocol/groups.js';
import type { Requests } from '../requests/requests.js';
import type { NackDetails, Verb } from './job.js';

interface Batch {
  verb: Verb;
  details: NackDetails | undefined;
  deliveries: string[];
  outcomes: Deferred<void>[];
}

const ORDER: Verb[] = ['ack', 'extend', 'nack', 'release'];
const MAX_BATCH_DELIVERIES = 4096;
/** The size of one delivery handle in a JSON list, and the most that the rest of a request takes. */
const DELIVERY_BYTES = 40;
const REQUEST_BYTES = 8192;

export class Settler {
  readonly #requests: Requests;
  readonly #group: string;
  readonly #batchSize: number;
  #waiting: Batch[] = [];
  /** The newest waiting batch of each verb and details. */
  readonly #open = new Map<string, Batch>();
  readonly #sent: Promise<void>[] = [];
  #sending: Promise<void> | undefined;

  constructor(requests: Requests, group: string, jsonBytes: number) {
    this.#requests = requests;
    this.#group = group;
    const fitting = Math.floor((jsonBytes - REQUEST_BYTES) / DELIVERY_BYTES);
    this.#batchSize = Math.max(1, Math.min(MAX_BATCH_DELIVERIES, fitting));
  }

  add(delivery: string, verb: Verb, details?: NackDetails): Promise<void> {
    const key = details ? JSON.stringify(details) : verb;
    let batch = this.#open.get(key);
    if (!batch || batch.deliveries.length === this.#batchSize) {
      batch = { verb, details, deliveries: [], outcomes: [] };
      this.#open.set(key, batch);
      this.#waiting.push(batch);
    }
    const outcome = deferred();
    batch.deliveries.push(delivery);
    batch.outcomes.push(outcome);
    this.#sending ??= this.#sendAll();
    return outcome.promise;
  }

  /** Sends what is waiting before it returns, for when the process may be too busy to do so later. */
  flush(): void {
    const round = this.#waiting.sort((one, other) => ORDER.indexOf(one.verb) - ORDER.indexOf(other.verb));
    this.#waiting = [];
    this.#open.clear();
    for (const batch of round) this.#sent.push(this.#send(batch));
  }

  /** Resolves when all that has been added has its answer. */
  async idle(): Promise<void> {
    await this.#sending;
  }

  async #sendAll(): Promise<void> {
    await undefined;
    while (this.#waiting.length > 0 || this.#sent.length > 0) {
      this.flush();
      await Promise.all(this.#sent.splice(0));
    }
    this.#sending = undefined;
  }

  async #send({ verb, details, deliveries, outcomes }: Batch): Promise<void> {
    const call = { operation: `groups.${verb}`, params: { group: this.#group }, body: { ...details, deliveries } };
    try {
      const { results } = await this.#requests.send<SettleResults>(ClientFrame.Request, call, { repeatable: false });
      for (const [index, result] of results.entries()) {
        if ('error' in result) outcomes[index].reject(errorFrom(result.error));
        else outcomes[index].resolve();
      }
    } catch (error) {
      for (const outcome of outcomes) outcome.reject(error);
    }
  }
}
