/**
 * Gives out producer ids, and decides when a partition that does not know a producer may take it at its word.
 *
 * A first batch that is not numbered 0 either follows a batch that failed, and must fail too, or comes from a producer
 * that has been forgotten, and should be stored. An id tells roughly when it was made, so a young one is never taken
 * for forgotten. For an old one, this node remembers its batches that have failed or have no answer yet.
 */
import { randomInt } from 'node:crypto';
import type { Clock } from '../../../storage/api/clock.js';
import { PRODUCER_MEMORY_MS, type ProducerMark } from '../../../storage/api/producers.js';

/** An id is a period's number in 12 bits, then 41 bits that count on from a random start. */
const PERIODS = 2 ** 12;
const SERIALS = 2 ** 41;
const PERIOD_MS = PRODUCER_MEMORY_MS / 2;
const MAX_UNSTORED = 100_000;

type Batch = Pick<ProducerMark, 'hash' | 'epoch' | 'number'>;

export class ProducerIds {
  readonly #clock: Pick<Clock, 'now'>;
  #serial = randomInt(SERIALS);
  /** By hash: an old producer's earliest batch that is not known to be stored. When it is full, half are forgotten. */
  readonly #unstored = new Map<string, Batch>();

  constructor(clock: Pick<Clock, 'now'>) {
    this.#clock = clock;
  }

  next(): number {
    this.#serial = (this.#serial + 1) % SERIALS;
    return this.#period() * SERIALS + this.#serial;
  }

  /** Call it for each batch in order, before anything can refuse it. Returns the mark's `mayResume`. */
  begin(id: number, batch: Batch): boolean {
    const age = (this.#period() - Math.floor(id / SERIALS) + PERIODS) % PERIODS;
    // The node that made the id may have a clock that is a little ahead.
    if (age <= 1 || age === PERIODS - 1) return false;
    const unstored = this.#unstored;
    const earlier = unstored.get(batch.hash);
    if (earlier?.epoch === batch.epoch && earlier.number < batch.number) return false;
    if (unstored.size >= MAX_UNSTORED)
      for (const hash of [...unstored.keys()].slice(0, MAX_UNSTORED / 2)) unstored.delete(hash);
    unstored.set(batch.hash, batch);
    return true;
  }

  /** The partition knows the producer now. */
  stored(hash: string): void {
    this.#unstored.delete(hash);
  }

  #period(): number {
    return Math.floor(this.#clock.now() / PERIOD_MS) % PERIODS;
  }
}
