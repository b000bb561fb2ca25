/** The messages that have been removed one by one, and are still in a segment: a bit for each, by sequence. */
import type { Log } from '../log/log.js';
import { fromSortable, sortable } from '../platform/numbers.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';
import type { Garbage } from './garbage.js';

const SCOPE = factKey('hole', 0);
const WORD_BITS = 32;
const WORDS_PER_SLICE = 256;

export class Holes {
  /** How many words have a bit set. */
  words: number;
  readonly #facts: Facts;
  readonly #garbage: Garbage;
  readonly #log: Log;
  /** By the sequence of a replaced message: that of its correction, until that is durable. */
  readonly #replacing = new Map<number, number>();
  /** The word used last, since neighbours are asked about in turn. */
  #index = -1;
  #bits = 0;

  constructor(facts: Facts, garbage: Garbage, log: Log, words: number) {
    this.#facts = facts;
    this.#garbage = garbage;
    this.#log = log;
    this.words = words;
  }

  has(sequence: number): boolean {
    if (this.words === 0) return false;
    if (sequence <= this.#log.sequence && !this.#garbage.isMarked(this.#log.segmentOf(sequence))) return false;
    return (this.#load(Math.floor(sequence / WORD_BITS)) & (1 << (sequence % WORD_BITS))) !== 0;
  }

  /** Whether readers are kept from the message. They get a replaced one until they can get its correction. */
  hides(sequence: number): boolean {
    return this.has(sequence) && (this.#replacing.get(sequence) ?? 0) <= this.#log.sequence;
  }

  /** Keeps a message readable until the record `correction` is durable. Call what it returns when that is so. */
  showUntil(sequence: number, correction: number): () => void {
    this.#replacing.set(sequence, correction);
    return () => void this.#replacing.delete(sequence);
  }

  add(sequence: number, bytes: number): void {
    if (!this.#log.has(sequence)) return;
    this.#store(this.#load(Math.floor(sequence / WORD_BITS)) | (1 << (sequence % WORD_BITS)));
    this.#garbage.mark(sequence, bytes);
  }

  /** Forgets some of those between two sequences that compaction has dropped. Returns where to go on, if anywhere. */
  forgetDropped(from: number, through: number): number | undefined {
    if (this.words === 0) return undefined;
    const first = Math.floor(from / WORD_BITS);
    const range = { after: first > 0 ? sortable(first - 1) : undefined, limit: WORDS_PER_SLICE };
    const words = this.#facts.list<number>(SCOPE, { ...range, before: sortable(Math.floor(through / WORD_BITS) + 1) });
    for (const { key, value } of words) {
      this.#index = fromSortable(key);
      this.#bits = value;
      let kept = 0;
      for (let bit = 0; bit < WORD_BITS; bit++) {
        if (value & (1 << bit) && this.#log.has(this.#index * WORD_BITS + bit)) kept |= 1 << bit;
      }
      this.#store(kept);
    }
    return words.length === WORDS_PER_SLICE ? (this.#index + 1) * WORD_BITS : undefined;
  }

  #load(index: number): number {
    if (index !== this.#index) {
      this.#bits = this.#facts.get<number>(SCOPE + sortable(index)) ?? 0;
      this.#index = index;
    }
    return this.#bits;
  }

  #store(bits: number): void {
    if (bits === this.#bits) return;
    this.words += Number(bits !== 0) - Number(this.#bits !== 0);
    this.#bits = bits;
    if (bits === 0) this.#facts.forget(SCOPE + sortable(this.#index));
    else this.#facts.derive(SCOPE + sortable(this.#index), bits);
  }
}
