/**
 * The last five batches that each idempotent producer has stored in each topic. One producers record, in the commit
 * of the messages, lists the batches of all topics of a publish.
 *
 * A producer and its topic are known only by one keyed hash. So this outlives the topic without holding its name: a
 * producer goes on counting when the topic is created again, and a late retry cannot bring deleted messages back.
 */
import { decodeVarints, MAX_VARINT_BYTES, putVarint } from '../../sdk/protocol/varint.js';
import { Outcome } from '../api/partition.js';
import type { ProducerMark } from '../api/producers.js';
import type { RecordView } from '../log/record.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';

export interface StoredBatch extends Pick<ProducerMark, 'hash' | 'epoch' | 'number' | 'count'> {
  offset: number;
}

/** `sequence` is that of the producers record. */
type Remembered = [number: number, count: number, offset: number, sequence: number];

interface Producer {
  epoch: number;
  /** Oldest first, with no gap in their numbers. */
  batches: Remembered[];
}

/** As many as a client may have in flight. */
const REMEMBERED_BATCHES = 5;
/** A producer's numbers start again from 0 here. */
const NUMBERS = 2 ** 31;

export class Producers {
  readonly #facts: Facts;

  constructor(facts: Facts) {
    this.#facts = facts;
  }

  /** Undefined if the batch is the producer's next. The offset is that of a duplicate's first time. */
  refusalOf(tenant: number, mark: ProducerMark): { outcome: Outcome; offset: number } | undefined {
    const producer = this.#facts.get<Producer>(keyOf(tenant, mark.hash));
    if (producer && mark.epoch < producer.epoch) return { outcome: Outcome.StaleEpoch, offset: 0 };
    if (producer?.epoch !== mark.epoch) {
      return mark.number === 0 || (!producer && mark.mayResume)
        ? undefined
        : { outcome: Outcome.OutOfOrder, offset: 0 };
    }
    if (mark.number === nextNumber(producer)) return undefined;
    const first = producer.batches.find(([number, count]) => number === mark.number && count === mark.count);
    return first ? { outcome: Outcome.Duplicate, offset: first[2] } : { outcome: Outcome.OutOfOrder, offset: 0 };
  }

  /** The record's offset field is when its batches are forgotten. */
  apply(record: RecordView): void {
    const { tenant, sequence, offset: expiresAt } = record;
    for (const { hash, epoch, number, count, offset } of decodeBatches(record.payload)) {
      const key = keyOf(tenant, hash);
      // A replay may meet the producer after a time at which it would have expired, but for this record.
      const old = this.#facts.getEvenIfExpired<Producer>(key);
      const batches =
        old?.epoch === epoch && nextNumber(old) === number ? old.batches.slice(1 - REMEMBERED_BATCHES) : [];
      batches.push([number, count, offset, sequence]);
      this.#facts.derive(key, { epoch, batches } satisfies Producer, expiresAt);
    }
  }

  needs(record: RecordView): boolean {
    const { tenant, sequence } = record;
    for (const { hash } of decodeBatches(record.payload)) {
      if (this.#facts.get<Producer>(keyOf(tenant, hash))?.batches.some((batch) => batch[3] === sequence)) return true;
    }
    return false;
  }
}

function keyOf(tenant: number, hash: string): string {
  return factKey('producer', tenant, hash);
}

function nextNumber({ batches }: Producer): number {
  const [number, count] = batches[batches.length - 1];
  return (number + count) % NUMBERS;
}

export function encodeBatches(batches: StoredBatch[]): Buffer {
  const bytes = Buffer.allocUnsafe(batches.reduce((sum, { hash }) => sum + 1 + hash.length + 4 * MAX_VARINT_BYTES, 0));
  let end = 0;
  for (const { hash, epoch, number, count, offset } of batches) {
    bytes[end++] = hash.length;
    end += bytes.write(hash, end, 'latin1');
    for (const value of [epoch, number, count, offset]) end = putVarint(bytes, end, value);
  }
  return bytes.subarray(0, end);
}

function* decodeBatches(payload: Buffer): Generator<StoredBatch> {
  for (let at = 0; at < payload.length; ) {
    const hashEnd = at + 1 + payload[at];
    const { values, end } = decodeVarints(payload.subarray(hashEnd), 4);
    const [epoch, number, count, offset] = values;
    yield { hash: payload.toString('latin1', at + 1, hashEnd), epoch, number, count, offset };
    at = hashEnd + end;
  }
}
