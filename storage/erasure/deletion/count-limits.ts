/**
 * Tells which messages are over a topic's limit of messages or bytes.
 *
 * A head goes on counting what a deletion by key or publisher hides until that is swept. Those messages must not push
 * live ones out, so a reader of a short topic looks for them, and otherwise the limit waits for the sweep. If
 * deletions never let up, `Housekeeping` counts the live messages by reading them.
 */

import { nextTurn } from '../../api/clock.js';
import { unlessDamaged } from '../../api/failures.js';
import type { TopicSettings } from '../../api/rules.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { Column, type Entry } from '../../index/entry.js';
import { countedBytes, isOverLimit } from '../../state/topics.js';
import type { Tombstones } from './tombstones.js';

type Parts = Uses<'log' | 'state'> & { tombstones: Tombstones };

export type Counts = { messages: number; bytes: number };
/** Asked of each entry from the oldest on, with the head's counts of that entry and those after it. */
export type IsExcess = (entry: Entry, left: Counts) => boolean;

/** How much of the log readers may look through in one turn of the event loop, in all topics together. */
const LOOK_PER_TURN = { maxMessages: 512, maxBytes: 2 ** 20 };
const MAX_ENTRIES = 16_384;

export class CountLimits {
  readonly #parts: Parts;
  #looked: Counts | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Whether the head is over a limit by counts that may include deleted messages. */
  mustWait(head: Head, settings: TopicSettings): boolean {
    return isOverLimit(head, settings) && this.#parts.tombstones.coversByContent(head);
  }

  /** Undefined while the limit must wait. */
  excessOf(head: Head, settings: TopicSettings, forReader: boolean): IsExcess | undefined {
    if (!this.mustWait(head, settings)) return (_, left) => isOverLimit(left, settings);
    const hidden = forReader && this.#mayLook(head) ? unlessDamaged(() => this.#hiddenIn(head), undefined) : undefined;
    if (!hidden) return undefined;
    let hiddenBytes = hidden.reduce((sum, { bytes }) => sum + bytes, 0);
    let passed = 0;
    return ({ offset }, left) => {
      while (hidden[passed]?.offset < offset) hiddenBytes -= hidden[passed++].bytes;
      const messages = left.messages - (hidden.length - passed);
      return isOverLimit({ messages, bytes: left.bytes - hiddenBytes }, settings);
    };
  }

  #mayLook(head: Head): boolean {
    const { messages, bytes } = this.#looked ?? { messages: 0, bytes: 0 };
    const total = { messages: messages + head.messages, bytes: bytes + head.bytes };
    if (isOverLimit(total, LOOK_PER_TURN)) return false;
    if (!this.#looked) void nextTurn().then(() => this.#endTurn());
    this.#looked = total;
    return true;
  }

  #endTurn(): void {
    this.#looked = undefined;
  }

  /** Oldest first, with the bytes that each counts for. Undefined if one slice cannot tell. */
  #hiddenIn(head: Head): { offset: number; bytes: number }[] | undefined {
    const { state, log, tombstones } = this.#parts;
    const hidden: { offset: number; bytes: number }[] = [];
    const lastCovered = tombstones.of(head.tenant).findLast(({ target }) => target.kind !== 'review')?.through ?? 0;
    let budget = MAX_ENTRIES;
    state.index.walk({ topic: head, column: Column.Offset, from: head.firstOffset }, (entry) => {
      const { offset, sequence } = entry;
      if (sequence > lastCovered) return false;
      // A deletion may cover a message that is not yet in a segment, where it could be read.
      if (sequence > log.sequence) budget = 0;
      else if (state.holdsEntry(head, entry) && tombstones.coveringRecord(entry)) {
        hidden.push({ offset, bytes: countedBytes(head, entry) });
      }
      return --budget > 0;
    });
    return budget > 0 ? hidden : undefined;
  }
}
