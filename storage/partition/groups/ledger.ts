/**
 * A group's progress as facts: one for the scan position, and the unfinished topics behind it in chunks.
 *
 * Invariant: `save` stages the position and every change to the topics in one commit, so the log never has a position
 * without the topics that were unfinished at it. Topics that came together share a chunk, and mostly finish together.
 */

import { type GroupSpec, Isolation } from '../../api/groups.js';
import type { Uses } from '../../engine/parts.js';
import { Column } from '../../index/entry.js';
import { epochScope, PROGRESS } from './keys.js';
import { type Mark, Unfinished } from './unfinished.js';

export type LedgerParts = Uses<'log' | 'state' | 'journal' | 'clock'>;

export interface Scan {
  /** The last sequence that the scan has passed. */
  position: number;
  /** The last number given to a dead letter. */
  lastLetter: number;
  /** Whether any dead letter is yet to be copied. */
  hasLetters: boolean;
  /** Absent for a group that has never had a filter. */
  filter?: FilterTally;
}

/** Counts the messages that one revision of the filter could not evaluate. */
export interface FilterTally {
  revision: number;
  /** Where the scan was when this filter came. What was unfinished then meets the filter behind the scan. */
  since: number;
  failures: number;
}

/** Format 1 has only the first five, and its `time` is when the retry is due rather than when the message failed. */
type StoredMark = [
  sequence: number,
  attempts: number,
  cause: Mark['cause'],
  time: number,
  letter: number,
  isolation?: Isolation,
  delayMs?: number,
];
type Row = [topicId: number, from: number, ...marks: StoredMark[]];

/** Topics and marks, counted together. */
const CHUNK_ENTRIES = 64;

export function readScan({ state }: Uses<'state'>, group: GroupSpec): Scan | undefined {
  return state.facts.get<Scan>(`${epochScope(PROGRESS, group)}scan`);
}

export class Ledger {
  readonly topics = new Map<number, Unfinished>();
  saved: Scan;
  readonly #parts: LedgerParts;
  readonly #scope: string;
  readonly #chunks = new Map<number, Unfinished[]>();
  readonly #changedChunks = new Set<number>();
  readonly #freeChunks: number[] = [];
  #nextChunk = 0;
  /** Added since the last save. Some may have finished already. */
  #added: Unfinished[] = [];

  constructor(parts: LedgerParts, group: GroupSpec) {
    this.#parts = parts;
    this.#scope = epochScope(PROGRESS, group);
    const position = group.start[parts.log.place.partition];
    this.saved = readScan(parts, group) ?? { position, lastLetter: 0, hasLetters: false };
    this.#load();
  }

  add(topic: Unfinished): void {
    this.topics.set(topic.topicId, topic);
    this.#added.push(topic);
  }

  changed(topic: Unfinished): void {
    if (topic.chunk >= 0) this.#changedChunks.add(topic.chunk);
  }

  remove(topic: Unfinished): void {
    this.changed(topic);
    this.topics.delete(topic.topicId);
  }

  has(topic: Unfinished): boolean {
    return this.topics.get(topic.topicId) === topic;
  }

  /** The caller flushes, if anyone is to hear that it is durable. */
  save(scan: Scan): void {
    const { journal } = this.#parts;
    journal.atomically(() => {
      this.#saveChunks();
      if (JSON.stringify(scan) !== JSON.stringify(this.saved)) journal.putFact(`${this.#scope}scan`, scan);
      this.saved = scan;
    });
  }

  /** Pools what is left of the changed chunks with the new topics, so that chunks do not thin out. */
  #saveChunks(): void {
    const { journal } = this.#parts;
    const spare = [...this.#changedChunks];
    const pooled = spare.flatMap((chunk) => this.#chunks.get(chunk) ?? []).concat(this.#added);
    const topics = pooled.filter((topic) => this.has(topic));
    this.#changedChunks.clear();
    this.#added = [];
    for (let first = 0, end = 0; first < topics.length; first = end) {
      const chunk = spare.pop() ?? this.#freeChunks.pop() ?? this.#nextChunk++;
      for (let entries = 0; end < topics.length && entries < CHUNK_ENTRIES; end++) {
        topics[end].chunk = chunk;
        entries += 1 + topics[end].marks.length;
      }
      const members = topics.slice(first, end);
      this.#chunks.set(chunk, members);
      journal.putFact(`${this.#scope}topics/${chunk}`, members.map(rowOf));
    }
    for (const chunk of spare) {
      this.#chunks.delete(chunk);
      this.#freeChunks.push(chunk);
      journal.deleteFact(`${this.#scope}topics/${chunk}`);
    }
  }

  #load(): void {
    const { facts, index } = this.#parts.state;
    const { memtable } = index;
    const { position } = this.saved;
    const now = this.#parts.clock.now();
    const lastInRuns = memtable.length > 0 ? Math.min(position, memtable.get(0, Column.Sequence) - 1) : position;
    for (const { key, value } of facts.listAll<Row[]>(`${this.#scope}topics/`)) {
      const chunk = Number(key);
      const members = value.map((row) => topicOf(row, lastInRuns, chunk, now));
      for (const topic of members) this.topics.set(topic.topicId, topic);
      this.#chunks.set(chunk, members);
      this.#nextChunk = Math.max(this.#nextChunk, chunk + 1);
    }
    if (this.topics.size === 0) return;
    for (let row = 0; row < memtable.length && memtable.get(row, Column.Sequence) <= position; row++) {
      const topic = this.topics.get(memtable.get(row, Column.TopicId));
      if (topic) topic.last = memtable.get(row, Column.Sequence);
    }
  }
}

function rowOf({ topicId, from, marks }: Unfinished): Row {
  return marks.length === 0 ? [topicId, from] : [topicId, from, ...marks.map(storedMarkOf)];
}

function storedMarkOf({ sequence, attempts, cause, failedAt, letter, isolation, delayMs }: Mark): StoredMark {
  const stored: StoredMark = [sequence, attempts, cause, failedAt, letter, isolation];
  if (delayMs !== undefined) stored.push(delayMs);
  return stored;
}

function topicOf([topicId, from, ...marks]: Row, last: number, chunk: number, now: number): Unfinished {
  const topic = new Unfinished(topicId, from, last);
  topic.chunk = chunk;
  if (marks.length > 0) topic.marks = marks.map((mark) => markOf(mark, now));
  return topic;
}

function markOf([sequence, attempts, cause, time, letter, isolation, delayMs]: StoredMark, now: number): Mark {
  // A failure that was noted while the clock was ahead must not put its retry off.
  const failedAt = Math.min(time, now);
  return isolation === undefined
    ? { sequence, attempts, cause, failedAt, delayMs: time - failedAt, isolation: Isolation.None, letter }
    : { sequence, attempts, cause, failedAt, delayMs, isolation, letter };
}
