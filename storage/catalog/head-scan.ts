/** Reads several runs as one, in key order. Where they have the same key, the newest run's head counts. */
import { type HeadMemory, newMemory, sizeAt } from './head.js';
import type { HeadRun } from './head-run.js';
import { compareKeys } from './keys.js';

const MAX_BLOCKS_PER_READ = 32;
const NOTHING = newMemory(0);

/** A place in one run. It reads more at a time as it goes on. */
class Cursor {
  memory = NOTHING;
  start = 0;
  /** Greater for a newer run. */
  readonly rank: number;
  readonly #run: HeadRun;
  #next = 0;
  #length = 0;
  #block: number;
  #blocksPerRead = 1;

  constructor(run: HeadRun, rank: number, block: number) {
    this.#run = run;
    this.rank = rank;
    this.#block = block;
  }

  /** Moves to the next head that is not blank, if there is one. */
  advance(): boolean {
    do {
      if (this.#next >= this.#length && !this.#read()) return false;
      this.start = this.#next;
      this.#next += sizeAt(this.memory, this.start);
    } while (!this.#run.holdsHead(this.memory, this.start));
    return true;
  }

  #read(): boolean {
    const run = this.#run;
    if (this.#block === run.blocks) return false;
    const position = run.positionOf(this.#block);
    this.#block = Math.min(this.#block + this.#blocksPerRead, run.blocks);
    this.#blocksPerRead = Math.min(2 * this.#blocksPerRead, MAX_BLOCKS_PER_READ);
    this.#length = run.positionOf(this.#block) - position;
    if (this.#length > this.memory.bytes.length) this.memory = newMemory(1.25 * this.#length);
    run.read(this.memory.bytes.subarray(0, this.#length), position);
    this.#next = 0;
    return true;
  }
}

export class HeadScan {
  /** Where the head is, after `next` has returned true. */
  memory: HeadMemory = NOTHING;
  start = 0;
  /** The cursors that have a head, with the first in order last. */
  readonly #waiting: Cursor[] = [];
  #current: Cursor | undefined;

  /** `runs` are oldest first. The scan begins at the key of the head at the start of `from`. */
  constructor(runs: readonly HeadRun[], from?: Int32Array) {
    for (const [rank, run] of runs.entries()) {
      const cursor = new Cursor(run, rank, from ? run.blockOf(from) : 0);
      let found = cursor.advance();
      while (found && from && compareKeys(cursor.memory.words, cursor.start, from, 0) < 0) found = cursor.advance();
      if (found) this.#insert(cursor);
    }
  }

  next(): boolean {
    if (this.#current?.advance()) this.#insert(this.#current);
    this.#current = this.#waiting.pop();
    if (!this.#current) return false;
    this.memory = this.#current.memory;
    this.start = this.#current.start;
    return true;
  }

  /** No two waiting cursors have the same key: the older one moves on. */
  #insert(inserted: Cursor): void {
    const waiting = this.#waiting;
    let cursor = inserted;
    let place = waiting.length;
    for (; place > 0; place--) {
      const other = waiting[place - 1];
      const order = compareKeys(cursor.memory.words, cursor.start, other.memory.words, other.start);
      if (order < 0) break;
      if (order > 0) continue;
      if (cursor.rank > other.rank) {
        waiting[place - 1] = cursor;
        cursor = other;
      }
      if (!cursor.advance()) return;
    }
    for (let index = waiting.length; index > place; index--) waiting[index] = waiting[index - 1];
    waiting[place] = cursor;
  }
}
