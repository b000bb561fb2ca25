/**
 * Keeps one partition's publishes in order while its owner changes.
 *
 * Invariant: a lane is one ordered path to one owner, and once it has refused a call it refuses every later one. So
 * calls that it turned away untouched can go down the next lane in their order. After any other failure, every call
 * made so far fails with it, as `Partition.publish` promises.
 */

import type { PublishBatch, PublishResults } from '../../../storage/api/partition.js';
import type { Lane } from '../links/calls.js';
import { Moved } from '../links/link-protocol.js';

interface Call {
  batch: PublishBatch;
  resolve(results: PublishResults): void;
  reject(error: unknown): void;
}

export class PublishQueue {
  readonly #openLane: () => Promise<Lane>;
  /** Every call that has no answer yet, in order. */
  readonly #calls = new Set<Call>();
  #lane: Lane | undefined;
  /** Calls on the latest lane that it has not answered. */
  #inFlight = new Set<Call>();
  #opening = false;

  /** `openLane` waits for the partition to have an owner, and rejects if that takes too long. */
  constructor(openLane: () => Promise<Lane>) {
    this.#openLane = openLane;
  }

  publish(batch: PublishBatch): Promise<PublishResults> {
    return new Promise((resolve, reject) => {
      const call = { batch, resolve, reject };
      this.#calls.add(call);
      if (this.#lane) this.#send(this.#lane, call);
      else this.#reopen();
    });
  }

  #send(lane: Lane, call: Call): void {
    const inFlight = this.#inFlight.add(call);
    const settle = (outcome: () => void): void => {
      if (inFlight !== this.#inFlight) return;
      inFlight.delete(call);
      outcome();
      if (!this.#lane) this.#reopen();
    };
    lane(call.batch).then(
      (results) =>
        settle(() => {
          this.#calls.delete(call);
          call.resolve(results);
        }),
      (error: unknown) =>
        settle(() => {
          this.#lane = undefined;
          if (!(error instanceof Moved)) this.#failAll(error);
        }),
    );
  }

  #reopen(): void {
    if (this.#opening || this.#inFlight.size > 0 || this.#calls.size === 0) return;
    this.#opening = true;
    this.#openLane().then(
      (lane) => {
        this.#opening = false;
        this.#lane = lane;
        for (const call of this.#calls) this.#send(lane, call);
      },
      (error: unknown) => {
        this.#opening = false;
        this.#failAll(error);
      },
    );
  }

  #failAll(error: unknown): void {
    this.#inFlight = new Set();
    for (const call of this.#calls) call.reject(error);
    this.#calls.clear();
  }
}

/** The owner's end of a lane. `publish` must throw `Moved` at once, not through its promise. */
export function guardLane(publish: Lane): Lane {
  let refusal: unknown;
  return async (batch) => {
    if (refusal) throw refusal;
    try {
      return await publish(batch);
    } catch (error) {
      refusal ??= error;
      throw error;
    }
  };
}
