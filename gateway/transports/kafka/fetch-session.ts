/**
 * A connection's fetch session (KIP-227). In a session, a request lists only the partitions that the client has
 * changed, and an answer only those that have news. The client falls back to full requests whenever it is ended,
 * so a party that is short of memory gets none.
 */
import { randomInt } from 'node:crypto';
import { Code, KafkaRefusal } from './errors.js';
import { bytesOfTopic, type MemoryAccount } from './topic-memory.js';
import type { FETCH } from './wire/data-apis.js';
import type { RequestOf } from './wire/schema.js';

const OPENING_EPOCH = 0;
const NO_SESSION_EPOCH = -1;
const MAX_EPOCH = 2 ** 31 - 1;
const MAX_PARTITIONS = 125_000;

/** A partition that the client fetches. */
export interface Wanted {
  readonly topic: string;
  readonly index: number;
  offset: number;
  maxBytes: number;
  /** The offsets that the client was last told, or -1. */
  highWatermark: number;
  logStartOffset: number;
}

function keyOf(topic: string, index: number): string {
  return index === 0 ? topic : `${topic}/${index}`;
}

export class FetchSession {
  /** 0 while there is none. */
  id = 0;
  #epoch = 0;
  #wanted = new Map<string, Wanted>();
  #bytes = 0;
  readonly #account: MemoryAccount;

  constructor(account: MemoryAccount) {
    this.#account = account;
  }

  /** Gives all the partitions to fetch, each once. `incremental` says that those without news can be left out. */
  update(request: RequestOf<typeof FETCH>): { wanted: Wanted[]; incremental: boolean } {
    const { sessionId, sessionEpoch } = request;
    const incremental = sessionEpoch !== OPENING_EPOCH && sessionEpoch !== NO_SESSION_EPOCH;
    if (!incremental) this.end();
    else if (this.id === 0 || sessionId !== this.id) throw sessionError(Code.FETCH_SESSION_ID_NOT_FOUND);
    else if (sessionEpoch !== this.#epoch) throw sessionError(Code.INVALID_FETCH_SESSION_EPOCH);
    if (sessionEpoch === OPENING_EPOCH) this.id = randomInt(1, 2 ** 31);
    this.#epoch = (sessionEpoch % MAX_EPOCH) + 1;

    let growth = 0;
    for (const { name: topic, partitions } of request.topics) {
      for (const { index, fetchOffset: offset, maxBytes } of partitions) {
        const key = keyOf(topic, index);
        const known = this.#wanted.get(key);
        if (!known) growth += bytesOfTopic(topic);
        if (known) Object.assign(known, { offset, maxBytes });
        else this.#wanted.set(key, { topic, index, offset, maxBytes, highWatermark: -1, logStartOffset: -1 });
      }
    }
    for (const { name, partitions } of incremental ? request.forgottenTopics : []) {
      for (const index of partitions) if (this.#wanted.delete(keyOf(name, index))) growth -= bytesOfTopic(name);
    }
    this.#bytes += growth;
    this.#account.count(growth);
    const wanted = [...this.#wanted.values()];
    if (this.id === 0 || wanted.length > MAX_PARTITIONS || this.#account.isShort) this.end();
    return { wanted, incremental };
  }

  /** A partition that has had records goes last, so that each gets its turn when they do not all fit in an answer. */
  served(wanted: Wanted): void {
    const key = keyOf(wanted.topic, wanted.index);
    if (this.#wanted.delete(key)) this.#wanted.set(key, wanted);
  }

  end(): void {
    this.id = 0;
    this.#wanted = new Map();
    this.#account.count(-this.#bytes);
    this.#bytes = 0;
  }
}

function sessionError(code: number): KafkaRefusal {
  return new KafkaRefusal(code, 'The fetch session has ended.');
}
