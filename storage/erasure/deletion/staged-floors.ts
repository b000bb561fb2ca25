/**
 * The floors that staged records have raised. Readers do not get a staged message, so they must still get the ones
 * that it pushes out. Otherwise a topic that keeps one message would look empty during each of its commits.
 */
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { Column } from '../../index/entry.js';
import { countedBytes, isOverLimit } from '../../state/topics.js';

type Parts = Uses<'log' | 'state' | 'clock'>;

interface Rise {
  /** Of the record that raised the floor. */
  sequence: number;
  topicId: number;
  /** The floor before that record. */
  from: number;
  /** What lies below this offset has gone for another reason than a staged message, such as a deletion. */
  goneBelow: number;
}

interface RisenTopic {
  /** The lowest offset that readers may still get. */
  lowest: number;
  /** Its durable floor while the log ends at `sequence`, until the message there is too old. */
  known?: { floor: number; sequence: number; untilMs: number };
}

export class StagedFloors {
  readonly #parts: Parts;
  /** In log order. */
  readonly #rises: Rise[] = [];
  /** The topics of the first `#indexed` rises. Only a read fills it, so that publishing stays cheap. */
  readonly #topics = new Map<number, RisenTopic>();
  #indexed = 0;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Call it just after staging a record that has raised the topic's floor. */
  add({ topicId }: Head, from: number, goneBelow = 0): void {
    this.#forgetDurable();
    this.#rises.push({ sequence: this.#parts.state.sequence, topicId, from, goneBelow });
  }

  /** The floor that retention would give the topic without its staged messages. */
  durableFloorOf(head: Head): number {
    const { log, clock } = this.#parts;
    if (head.lastSequence <= log.sequence) return head.firstOffset;
    this.#forgetDurable();
    while (this.#indexed < this.#rises.length) {
      const { topicId, from, goneBelow } = this.#rises[this.#indexed++];
      this.#topics.set(topicId, { lowest: Math.max(this.#topics.get(topicId)?.lowest ?? from, goneBelow) });
    }
    const topic = this.#topics.get(head.topicId);
    if (!topic) return head.firstOffset;
    if (topic.known?.sequence !== log.sequence || topic.known.untilMs <= clock.now()) {
      topic.known = this.#find(head, topic.lowest);
    }
    return topic.known.floor;
  }

  /** Takes the staged messages out of the head's counts, and then goes back from its floor while there is room. */
  #find(head: Head, lowest: number): NonNullable<RisenTopic['known']> {
    const { log, state, clock } = this.#parts;
    const settings = state.config.settingsOf(head, state.config.rules.tenant(head.tenant)) ?? {};
    const counts = { messages: head.messages, bytes: head.bytes };
    state.index.walk({ topic: head, column: Column.Sequence, from: log.sequence + 1 }, (entry) => {
      if (!state.holds(head, entry)) return true;
      counts.messages--;
      counts.bytes -= countedBytes(head, entry);
      return true;
    });
    const known = { floor: head.firstOffset, sequence: log.sequence, untilMs: Infinity };
    state.index.walk({ topic: head, column: Column.Offset, from: head.firstOffset, backwards: true }, (entry) => {
      if (entry.offset < lowest) return false;
      if (entry.sequence > log.sequence || !log.has(entry.sequence) || state.holes.hides(entry.sequence)) return true;
      counts.messages++;
      counts.bytes += countedBytes(head, entry);
      const untilMs = entry.time + (settings.maxAgeMs ?? Infinity);
      if (isOverLimit(counts, settings) || untilMs <= clock.now()) return false;
      known.floor = entry.offset;
      known.untilMs = untilMs;
      return true;
    });
    return known;
  }

  #forgetDurable(): void {
    const rises = this.#rises;
    let count = 0;
    while (count < rises.length && rises[count].sequence <= this.#parts.log.sequence) count++;
    if (count === 0) return;
    rises.splice(0, count);
    this.#topics.clear();
    this.#indexed = 0;
  }
}
