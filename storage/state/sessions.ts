/**
 * What makes a producer's batch safe to send again: each session's highest number, and where the log holds the
 * results that it has not confirmed.
 * That is a few bytes for a session, where an id for each message would be gigabytes.
 */

import { decodeVarints, MAX_VARINT_BYTES, putVarint } from '../../sdk/protocol/varint.js';
import type { PublishResults } from '../api/partition.js';
import type { RecordView } from '../log/record.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';

export interface Session {
  highest: number;
  /** The sequence of the session's last record. */
  latest: number;
  keepUntilMs: number;
  /** The number and the record's sequence of each unconfirmed batch. */
  unconfirmed: [number, number][];
}

/** Past this many, the oldest results are forgotten as if confirmed. */
const MAX_UNCONFIRMED = 4096;

export class Sessions {
  readonly #facts: Facts;

  constructor(facts: Facts) {
    this.#facts = facts;
  }

  get(tenant: number, id: string): Session | undefined {
    return this.#facts.get<Session>(factKey('session', tenant, id));
  }

  /**
   * A session record has the id as its name, the batch's number as its topic id, and the expiry as its offset.
   * One without results only keeps the session for longer.
   */
  apply(record: RecordView): void {
    const { tenant, name, topicId: highest, sequence: latest, payload } = record;
    const key = factKey('session', tenant, name);
    // A replay may meet the session after a time at which it would have expired, but for this record.
    const old = this.#facts.getEvenIfExpired<Session>(key);
    const { values, end } = decodeVarints(payload, 1);
    const unconfirmed = old?.unconfirmed.filter(([number]) => number > values[0]) ?? [];
    if (end < payload.length && unconfirmed.push([highest, latest]) > MAX_UNCONFIRMED) unconfirmed.shift();
    // A replay expires facts by the log's time. If that is ahead of the clock, it must not pass the session's expiry.
    const keepUntilMs = Math.max(record.offset, old?.keepUntilMs ?? 0, record.time + 1);
    this.#facts.derive(key, { highest, latest, keepUntilMs, unconfirmed } satisfies Session, keepUntilMs);
  }

  needs(record: RecordView): boolean {
    const { sequence } = record;
    const session = this.get(record.tenant, record.name);
    return (
      session !== undefined && (session.latest === sequence || session.unconfirmed.some(([, at]) => at === sequence))
    );
  }
}

export function newResults(count: number): PublishResults {
  // Short arrays of their own stay on the heap. Views of one buffer would cost a lone publish a native allocation.
  return { offsets: new Float64Array(count), topicIds: new Float64Array(count), outcomes: new Uint8Array(count) };
}

export function encodeResults(confirmed: number, { outcomes, offsets, topicIds }: PublishResults): Buffer {
  const bytes = Buffer.allocUnsafe(MAX_VARINT_BYTES + outcomes.length * (1 + 2 * MAX_VARINT_BYTES));
  let end = putVarint(bytes, 0, confirmed);
  for (let index = 0; index < outcomes.length; index++) {
    bytes[end++] = outcomes[index];
    end = putVarint(bytes, putVarint(bytes, end, offsets[index]), topicIds[index]);
  }
  return bytes.subarray(0, end);
}

export function decodeResults(payload: Buffer): PublishResults {
  const { values } = decodeVarints(payload);
  const results = newResults((values.length - 1) / 3);
  for (let index = 0; index < results.outcomes.length; index++) {
    results.outcomes[index] = values[3 * index + 1];
    results.offsets[index] = values[3 * index + 2];
    results.topicIds[index] = values[3 * index + 3];
  }
  return results;
}
