/**
 * Ranges of a topic's messages that have died but whose segments are not yet marked. Killing a range costs one
 * grave, however long it is; walking the index for it is left to the background.
 */
import { Column, type IndexedTopic } from '../index/entry.js';
import type { MessageIndex } from '../index/message-index.js';
import type { Log } from '../log/log.js';
import { sortable } from '../numbers.js';
import { factKey } from './fact-keys.js';
import type { Facts } from './facts.js';
import type { Garbage } from './garbage.js';

/** The offsets from `start` up to, but not including, `end`. */
export interface Grave extends IndexedTopic {
  start: number;
  end: number;
}

const SCOPE = factKey('grave', 0);
/** Each costs a seek in every run, and a publish waits for several turns of the event loop. */
const GRAVES_PER_SLICE = 4;
const ENTRIES_PER_SLICE = 2048;

export class Graves {
  readonly #facts: Facts;
  readonly #garbage: Garbage;
  readonly #log: Log;
  readonly #index: MessageIndex;
  /** All up to this key have been walked. Later graves have later keys. */
  #walked: string | undefined;

  constructor(facts: Facts, garbage: Garbage, log: Log, index: MessageIndex) {
    this.#facts = facts;
    this.#garbage = garbage;
    this.#log = log;
    this.#index = index;
  }

  /** `sequence` is the record that killed the messages, and `bytes` what they take in the log. */
  dig(sequence: number, grave: Grave, bytes: number): void {
    const { topicId, lastSequence } = grave;
    if (lastSequence === 0) return;
    const inOneSegment = lastSequence <= this.#log.sequence && this.#log.segmentOf(lastSequence).base <= topicId;
    if (inOneSegment) this.#garbage.mark(lastSequence, bytes);
    else this.#facts.add(SCOPE + sortable(sequence), grave);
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
        else if (this.#log.has(sequence)) this.#garbage.mark(sequence, bytes);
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
}
