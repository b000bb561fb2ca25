/**
 * Where each record of a segment starts: rows of (sequence less the segment's base, position), in order.
 * Indexes hold only sequences, so compaction changes this map and nothing else.
 */

import type { Disk } from '../platform/disk.js';
import { bisect } from '../platform/numbers.js';
import { type Rows, type TableShape, TableWriter } from '../platform/table.js';

export const MAP_SHAPE: TableShape = { cells: Uint32Array, columns: 2 };
/** A segment's sequences must fit the first column. */
export const MAX_SEGMENT_SPAN = 2 ** 32 - 1;
/** Added to the position of damage. Its row stands for every sequence up to the next row's. */
const DAMAGED = 2 ** 31;
/** A segment's positions must stay below that. */
export const MAX_MAPPED_BYTES = DAMAGED - 1;

export class MapBuilder implements Rows {
  length = 0;
  #cells = new Uint32Array(256);

  get(row: number, column: number): number {
    return this.#cells[2 * row + column];
  }

  add(relativeSequence: number, position: number): void {
    if (2 * this.length === this.#cells.length) {
      const larger = new Uint32Array(2 * this.#cells.length);
      larger.set(this.#cells);
      this.#cells = larger;
    }
    this.#cells[2 * this.length] = relativeSequence;
    this.#cells[2 * this.length++ + 1] = position;
  }

  /** Notes damage that lies between the last row and the intact record `relativeBefore`. */
  addDamage(position: number, relativeBefore: number): void {
    const first = this.length > 0 ? this.get(this.length - 1, 0) + 1 : 0;
    if (first < relativeBefore) this.add(first, position + DAMAGED);
  }

  /** Not synced: a map that a crash has torn is noticed, and made again. */
  async save(disk: Disk, path: string, salt: number): Promise<void> {
    const writer = new TableWriter(disk, path, MAP_SHAPE, salt);
    try {
      for (let cell = 0; cell < 2 * this.length; cell++) {
        if (writer.full) await writer.drain();
        writer.push(this.#cells[cell]);
      }
      await writer.finish({ sync: false });
    } finally {
      await writer.close();
    }
  }
}

export function positionAt(map: Rows, row: number): number {
  return map.get(row, 1) % DAMAGED;
}

export function isDamageAt(map: Rows, row: number): boolean {
  return map.get(row, 1) >= DAMAGED;
}

/** The row of that sequence, or of damage that may hide it; otherwise the first row after it, or `map.length`. */
export function seekRow(map: Rows, relativeSequence: number): number {
  if (relativeSequence < map.length && map.get(relativeSequence, 0) === relativeSequence) return relativeSequence;
  const next = bisect(Math.min(map.length, relativeSequence), (row) => map.get(row, 0) > relativeSequence);
  return next > 0 && (map.get(next - 1, 0) === relativeSequence || isDamageAt(map, next - 1)) ? next - 1 : next;
}
