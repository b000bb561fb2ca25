/**
 * The index of the records since the last checkpoint, in log order. Each row links back to its topic's previous one,
 * and to an earlier landmark, so that a walk can skip most of a busy topic. Appending never searches or sorts.
 *
 * Records that are not messages get an empty row, so that a row's number follows from its sequence by subtraction.
 */
import { bisect } from '../platform/numbers.js';
import type { Rows } from '../platform/table.js';
import { COLUMNS, Column, entryAt, type Visitor, type Walk } from './entry.js';

const INITIAL_ROWS = 1024;
const LANDMARK_OFFSETS = 128;

function sharedCells(rows: number): Float64Array {
  return new Float64Array(new SharedArrayBuffer(rows * COLUMNS * 8));
}

export class Memtable implements Rows {
  length = 0;
  /** Shared, so that a checkpoint's job reads its rows in place. They do not change until `discard`. */
  #cells = sharedCells(INITIAL_ROWS);
  /** For each row, how many rows back its topic's previous one and previous landmark are; 0 for none. */
  #links = new Uint32Array(2 * INITIAL_ROWS);
  readonly #expectedRows: number;

  constructor(expectedRows: number) {
    this.#expectedRows = expectedRows;
  }

  get(row: number, column: number): number {
    return this.#cells[row * COLUMNS + column];
  }

  add(topicId: number, offset: number, sequence: number, time: number, bytes: number, previousSequence: number): void {
    const row = this.length;
    if (2 * row === this.#links.length) this.#grow();
    const previous = this.#rowOf(previousSequence);
    const cells = this.#cells;
    const links = this.#links;
    const at = row * COLUMNS;
    cells[at + Column.TopicId] = topicId;
    cells[at + Column.Offset] = offset;
    cells[at + Column.Sequence] = sequence;
    cells[at + Column.Time] = time;
    cells[at + Column.Bytes] = bytes;
    const landmark = previous < 0 || offset % LANDMARK_OFFSETS === 1 ? previous : this.#follow(previous, 1);
    links[2 * row] = previous < 0 ? 0 : row - previous;
    links[2 * row + 1] = landmark < 0 ? 0 : row - landmark;
    this.length++;
  }

  /** Returns false if the visitor stopped it. */
  walk({ topic, column, from, backwards }: Walk, visit: Visitor): boolean {
    const stops: number[] = [];
    let row = this.#rowOf(topic.lastSequence);
    for (; row >= 0 && this.get(row, column) >= from; row = this.#follow(row, 1)) stops.push(row);
    if (backwards) {
      for (row = stops.at(-1) ?? row; row >= 0; row = this.#follow(row, 0)) {
        if (this.get(row, column) < from && !visit(entryAt(this, row))) return false;
      }
      return true;
    }
    for (let stop = stops.length - 1, below = -1; stop >= 0; below = stops[stop--]) {
      const rows: number[] = [];
      for (row = stops[stop]; row > below && this.get(row, column) >= from; row = this.#follow(row, 0)) rows.push(row);
      for (let index = rows.length - 1; index >= 0; index--) if (!visit(entryAt(this, rows[index]))) return false;
    }
    return true;
  }

  /** The rows so far. */
  share(): Float64Array {
    return this.#cells.subarray(0, this.length * COLUMNS);
  }

  /** Forgets the oldest rows, which a run now holds. */
  discard(rows: number): void {
    this.#cells.copyWithin(0, rows * COLUMNS, this.length * COLUMNS);
    this.#links.copyWithin(0, 2 * rows, 2 * this.length);
    this.length -= rows;
  }

  /** Negative if the link leads out of the table. */
  #follow(row: number, link: 0 | 1): number {
    const distance = this.#links[2 * row + link];
    return distance === 0 ? -1 : row - distance;
  }

  #rowOf(sequence: number): number {
    const guess = sequence - this.#cells[Column.Sequence];
    if (guess < 0 || this.length === 0) return -1;
    // The last row tells that there are no gaps, without a cache miss on the one wanted.
    const last = this.length - 1;
    if (this.get(last, Column.Sequence) - this.#cells[Column.Sequence] === last) return guess;
    return bisect(this.length, (row) => this.get(row, Column.Sequence) >= sequence);
  }

  /** A busy table grows to its full size at once: untouched pages cost nothing, but outgrown copies wait for the GC. */
  #grow(): void {
    const rows = this.length < 16 * INITIAL_ROWS ? 4 * this.length : Math.max(2 * this.length, this.#expectedRows);
    const cells = sharedCells(rows);
    const links = new Uint32Array(2 * rows);
    cells.set(this.#cells);
    links.set(this.#links);
    this.#cells = cells;
    this.#links = links;
  }
}
