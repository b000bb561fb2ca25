/**
 * Ranges of a topic's messages that have died but whose segments are not yet marked. Killing a range costs one
 * grave, however long it is; walking the index for it is left to the background.
 *
 * Once all the segments of a range are marked, a walk adds only to the estimate of their dead bytes. So when many topics
 * die together, a sample of them gets graves, and each of those stands for the bytes of the ones passed over.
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
export interface Grave extends IndexedTopic {
  start: number;
  end: number;
  /** How many dead bytes each of its own stands for, if more than one. */
  weight?: number;
}

const SCOPE = factKey('grave', 0);
/** Each costs a seek in every run, and a publish waits for several turns of the event loop. */
const GRAVES_PER_SLICE = 4;
const ENTRIES_PER_SLICE = 2048;
const SAMPLES_PER_SEGMENT = 64;
const MIN_SAMPLE_BYTES = 1024;

export class Graves {
  readonly #facts: Facts;
  readonly #garbage: Garbage;
  readonly #holes: Holes;
  readonly #log: Log;
  readonly #index: MessageIndex;
  readonly #sampleBytes: number;
  /** All up to this key have been walked. Later graves have later keys. */
  #walked: string | undefined;
  #passedOverBytes = 0;

  constructor(facts: Facts, garbage: Garbage, holes: Holes, log: Log, index: MessageIndex) {
    this.#sampleBytes = Math.max(log.segmentBytes / SAMPLES_PER_SEGMENT, MIN_SAMPLE_BYTES);
    this.#facts = facts;
    this.#garbage = garbage;
    this.#holes = holes;
    this.#log = log;
    this.#index = index;
  }

  /** `sequence` is the record that killed the messages, and `bytes` what they take in the log. */
  dig(sequence: number, grave: Grave, bytes: number): void {
    const { topicId, lastSequence } = grave;
    if (lastSequence === 0) return;
    const inOneSegment = lastSequence <= this.#log.sequence && this.#log.segmentOf(lastSequence).base <= topicId;
    if (inOneSegment) {
      this.#garbage.mark(lastSequence, bytes);
    } else if (bytes >= this.#sampleBytes || !this.#garbage.isAllMarked(topicId, lastSequence)) {
      this.#facts.add(SCOPE + sortable(sequence), grave);
    } else {
      this.#passedOverBytes += bytes;
      if (this.#passedOverBytes < this.#sampleBytes) return;
      this.#facts.add(SCOPE + sortable(sequence), { ...grave, weight: this.#passedOverBytes / bytes });
      this.#passedOverBytes = 0;
    }
  }

  /** Walks some of the graves dug up to `through`, and returns whether none is left. */
  walkSlice(through: number): boolean {
    const range = { after: this.#walked, before: sortable(through + 1), limit: GRAVES_PER_SLICE };
    const graves = this.#facts.list<Grave>(SCOPE, range);
    let budget = ENTRIES_PER_SLICE;
    for (const { key, value: grave } of graves) {
      let resume: number | undefined;
      this.#index.walk({ topic: grave, column: Column.Offset, from: grave.start }, ({ offset, sequence, bytes }) => {
        if (offset >= grave.end) return false;
        if (--budget < 0) resume = offset;
        else if (this.#log.has(sequence))
          this.#garbage.mark(sequence, Math.round(bytes * this.#weightOf(grave, sequence)));
        return resume === undefined;
      });
      if (resume !== undefined) {
        this.#facts.derive(SCOPE + key, { ...grave, start: resume });
        return false;
      }
      this.#facts.forget(SCOPE + key);
      this.#walked = key;
    }
    return graves.length < GRAVES_PER_SLICE;
  }

  /** A weight is reckoned from the messages that the topic still held, so it must not multiply its holes. */
  #weightOf({ weight }: Grave, sequence: number): number {
    return weight === undefined || this.#holes.has(sequence) ? 1 : weight;
  }
}
