/**
 * Reads the messages that a group has left behind its scan, by topic id and sequence. The name that a topic's head
 * is found by comes from a message's own record, so it is gone from here when it is gone from the log.
 *
 * It shows what any reader would be shown. Make one for each slice.
 */

import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { Column, type Entry, type Walk } from '../../index/entry.js';
import { RecordType, type RecordView } from '../../log/record.js';
import { RecordFetcher } from '../read/record-fetcher.js';
import type { TopicView } from '../read/topic-view.js';
import { Redriven } from './redriven.js';
import type { Unfinished } from './unfinished.js';

export interface BacklogParts extends Uses<'log' | 'state'> {
  view: TopicView;
}

/** `record` is undefined for a message that has been removed. Returns whether to go on. */
export type BacklogVisitor = (entry: Pick<Entry, 'sequence' | 'offset'>, record: RecordView | undefined) => boolean;

export class Backlog {
  readonly #parts: BacklogParts;
  readonly #fetcher: RecordFetcher;

  constructor(parts: BacklogParts) {
    this.#parts = parts;
    this.#fetcher = new RecordFetcher(parts.log);
  }

  /** The record, valid until the next call, unless the message was deleted or has expired. */
  message(sequence: number): RecordView | undefined | typeof BEHIND {
    const record = this.#fetcher.fetch(sequence);
    if (record?.type !== RecordType.Message) return undefined;
    const head = this.#headOf(record);
    if (head === BEHIND) return BEHIND;
    return head && this.#parts.view.shows(head, record) ? record : undefined;
  }

  /** Visits the topic's entries from `from` to `last`, and returns whether it got to the end of them. */
  walk(unfinished: Unfinished, visit: BacklogVisitor): boolean {
    if (unfinished instanceof Redriven) return this.#walkQueue(unfinished, visit);
    const { topicId, from, last } = unfinished;
    const { view, state } = this.#parts;
    const topic = { topicId, lastSequence: last };
    let head: Head | undefined;
    let whole = true;
    let next: Walk | undefined = { topic, column: Column.Sequence, from };
    const step = (entry: Entry): boolean => {
      if (entry.sequence > last) return false;
      const record = !head || view.holds(head, entry) ? this.#fetcher.fetch(entry.sequence, entry.bytes) : undefined;
      if (record && !head) {
        const found = this.#headOf(record);
        whole = found !== BEHIND;
        if (!found || found === BEHIND) return false;
        head = found;
        const floor = view.floors.durableFloorOf(head);
        if (entry.offset < floor) {
          next = { topic, column: Column.Offset, from: floor };
          return false;
        }
      }
      whole = visit(entry, record && head && view.shows(head, record) ? record : undefined);
      return whole;
    };
    for (let walk: Walk | undefined = next; walk; walk = next) {
      next = undefined;
      state.index.walk(walk, step);
    }
    return whole;
  }

  /** The offset of the topic's last message that the scan has passed, up to the sequence `through`. */
  lastOffset(unfinished: Unfinished, through = Infinity): number {
    if (unfinished instanceof Redriven) return unfinished.size - 1;
    const { topicId, last } = unfinished;
    const from = Math.min(last, through) + 1;
    const walk = { topic: { topicId, lastSequence: last }, column: Column.Sequence, from, backwards: true };
    let offset = -1;
    this.#parts.state.index.walk(walk, (entry) => {
      offset = entry.offset;
      return false;
    });
    return offset;
  }

  /** A letter's place in the queue stands for its offset. */
  #walkQueue(queue: Redriven, visit: BacklogVisitor): boolean {
    let offset = 0;
    for (const sequence of queue.sequences()) {
      const record = this.message(sequence);
      if (record === BEHIND || !visit({ sequence, offset: offset++ }, record)) return false;
    }
    return true;
  }

  #headOf(record: RecordView): Head | undefined | typeof BEHIND {
    return this.#parts.view.visible(this.#parts.state.topics.find(record));
  }
}
