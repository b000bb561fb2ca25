/**
 * Ranges of a topic's messages that are dead, but that `Garbage` has not yet marked. Deleting a range only adds one
 * fact here, however long it is. Background work later walks the index, and marks each message.
 *
 * When many small topics die together, it is cheaper to search their segments whole than to walk the index for each.
 * If all the segments of a range are marked already, a walk would then only improve the estimate of their dead bytes.
 * So only a sample is recorded, each weighted to stand for the ones passed over.
 */
import { Column, type IndexedTopic } from '../index/entry.js';
import type { MessageIndex } from '../index/message-index.js';
import type { Log } from '../log/log.js';
import { sortable } from '../platform/numbers.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';
import type { Garbage } from './garbage.js';
import type { Holes } from './holes.js';

/** The offsets from `start` up to, but not including, `end`. */
export interface DeadRange extends IndexedTopic {
  start: number;
  end: number;
  /** Multiplies its bytes when it is a sample, which also stands for small ranges that were not recorded. */
  weight?: number;
}

/** The name of this space is stored in checkpoints. */
const SCOPE = factKey('grave', 0);
/** Slices are small because each range costs a seek in every run, and a publish may wait behind several slices. */
const RANGES_PER_SLICE = 4;
const ENTRIES_PER_SLICE = 2048;
const SAMPLES_PER_SEGMENT = 64;
const MIN_SAMPLE_BYTES = 1024;
/** Walking one small range costs about as much as searching this much of a segment. */
const BYTES_PER_WALK = 64 * 1024;
const MIN_MANY_RANGES = 2;

export class DeadRanges {
  readonly #facts: Facts;
  readonly #garbage: Garbage;
  readonly #holes: Holes;
  readonly #log: Log;
  readonly #index: MessageIndex;
  readonly #sampleBytes: number;
  readonly #manyRanges: number;
  /** How many have been recorded since none was left to walk. */
  #unwalked = 0;
  /** All up to this key have been walked. Later ranges have later keys. */
  #walked: string | undefined;
  #passedOverBytes = 0;

  constructor(facts: Facts, garbage: Garbage, holes: Holes, log: Log, index: MessageIndex) {
    this.#sampleBytes = Math.max(log.segmentBytes / SAMPLES_PER_SEGMENT, MIN_SAMPLE_BYTES);
    this.#manyRanges = Math.max(log.segmentBytes / BYTES_PER_WALK, MIN_MANY_RANGES);
    this.#facts = facts;
    this.#garbage = garbage;
    this.#holes = holes;
    this.#log = log;
    this.#index = index;
  }

  /** `sequence` is the record that killed the messages, and `bytes` what they take in the log. */
  add(sequence: number, range: DeadRange, bytes: number): void {
    const { topicId, lastSequence } = range;
    if (lastSequence === 0) return;
    const garbage = this.#garbage;
    const isOneOfMany = this.#unwalked >= this.#manyRanges;
    if (isOneOfMany && lastSequence <= this.#log.sequence && this.#log.segmentOf(lastSequence).base <= topicId) {
      garbage.markAnywhere(topicId, lastSequence, bytes);
    } else if (!isOneOfMany || bytes >= this.#sampleBytes || !garbage.isAllMarked(topicId, lastSequence)) {
      this.#facts.add(SCOPE + sortable(sequence), range);
      this.#unwalked++;
    } else {
      garbage.markAnywhere(topicId, lastSequence);
      this.#passedOverBytes += bytes;
      if (this.#passedOverBytes < this.#sampleBytes) return;
      this.#facts.add(SCOPE + sortable(sequence), { ...range, weight: this.#passedOverBytes / bytes });
      this.#passedOverBytes = 0;
    }
  }

  /** Whether `Garbage` knows of every dead message. */
  get allWalked(): boolean {
    return this.#facts.list(SCOPE, { limit: 1 }).length === 0;
  }

  /** Walks some of the ranges added up to `through`, and returns whether none is left. */
  walkSlice(through: number): boolean {
    const bounds = { after: this.#walked, before: sortable(through + 1), limit: RANGES_PER_SLICE };
    const ranges = this.#facts.list<DeadRange>(SCOPE, bounds);
    let budget = ENTRIES_PER_SLICE;
    for (const { key, value: range } of ranges) {
      let resume: number | undefined;
      this.#index.walk({ topic: range, column: Column.Offset, from: range.start }, ({ offset, sequence, bytes }) => {
        if (offset >= range.end) return false;
        if (--budget < 0) resume = offset;
        else if (this.#log.has(sequence))
          this.#garbage.mark(sequence, Math.round(bytes * this.#weightOf(range, sequence)));
        return resume === undefined;
      });
      if (resume !== undefined) {
        this.#facts.derive(SCOPE + key, { ...range, start: resume });
        return false;
      }
      this.#facts.forget(SCOPE + key);
      this.#walked = key;
    }
    if (ranges.length === RANGES_PER_SLICE) return false;
    this.#unwalked = 0;
    return true;
  }

  /** A sample's weight was worked out without the topic's holes, so a hole's bytes are not multiplied. */
  #weightOf({ weight }: DeadRange, sequence: number): number {
    return weight === undefined || this.#holes.has(sequence) ? 1 : weight;
  }
}
