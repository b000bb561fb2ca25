/** Finds a cached head by its key's hash: open addressing, with the hash in each slot so that few heads are visited. */
import { compareKeys } from './keys.js';

const MIN_SLOTS = 256;
const MAX_LOAD = 3 / 4;

export class HeadTable {
  entries = 0;
  /** Each slot is a hash, and then a head's start plus 1. */
  #cells = new Int32Array(2 * MIN_SLOTS);

  /** The start in `heads` of the head that has the key of the one at `start` in `key`, or -1. */
  find(heads: Int32Array, key: Int32Array, start: number, hash: number): number {
    const cells = this.#cells;
    const mask = cells.length - 1;
    for (let cell = (hash << 1) & mask; cells[cell + 1] !== 0; cell = (cell + 2) & mask) {
      if (cells[cell] === hash && compareKeys(heads, cells[cell + 1] - 1, key, start) === 0) return cells[cell + 1] - 1;
    }
    return -1;
  }

  add(hash: number, start: number): void {
    if (++this.entries > (MAX_LOAD * this.#cells.length) / 2) this.#grow();
    this.#link(hash, start + 1);
  }

  move(hash: number, from: number, to: number): void {
    this.#cells[this.#cellOf(hash, from) + 1] = to + 1;
  }

  /** Later entries move back into the gap, so that searches stay short. */
  remove(hash: number, start: number): void {
    const cells = this.#cells;
    const mask = cells.length - 1;
    let gap = this.#cellOf(hash, start);
    for (let cell = (gap + 2) & mask; cells[cell + 1] !== 0; cell = (cell + 2) & mask) {
      if (((cell - (cells[cell] << 1)) & mask) < ((cell - gap) & mask)) continue;
      cells[gap] = cells[cell];
      cells[gap + 1] = cells[cell + 1];
      gap = cell;
    }
    cells[gap + 1] = 0;
    this.entries--;
  }

  #cellOf(hash: number, start: number): number {
    const cells = this.#cells;
    const mask = cells.length - 1;
    let cell = (hash << 1) & mask;
    while (cells[cell + 1] !== start + 1) cell = (cell + 2) & mask;
    return cell;
  }

  #link(hash: number, value: number): void {
    const cells = this.#cells;
    const mask = cells.length - 1;
    let cell = (hash << 1) & mask;
    while (cells[cell + 1] !== 0) cell = (cell + 2) & mask;
    cells[cell] = hash;
    cells[cell + 1] = value;
  }

  #grow(): void {
    const old = this.#cells;
    this.#cells = new Int32Array(2 * old.length);
    for (let cell = 0; cell < old.length; cell += 2) if (old[cell + 1] !== 0) this.#link(old[cell], old[cell + 1]);
  }
}
