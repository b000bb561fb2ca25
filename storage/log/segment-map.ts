/**
 * Where each record of a segment starts: rows of (sequence less the segment's base, position), in order.
 * Indexes hold only sequences, so compaction changes this map and nothing else.
 *
 * Most maps skip no sequence, so that the first column would only repeat the row's number. Their files leave it out.
 */

import { DamagedCheckpoint } from '../api/failures.js';
import type { Disk } from '../platform/disk.js';
import { bisect } from '../platform/numbers.js';
import { type Rows, TableReader, type TableShape, type TableSource, TableWriter } from '../platform/table.js';

export const MAP_SHAPE: TableShape = { cells: Uint32Array, columns: 2 };
export const GAPLESS_MAP_SHAPE: TableShape = { cells: Uint32Array, columns: 1 };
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
    const isGapless = this.length > 0 && this.get(this.length - 1, 0) === this.length - 1;
    const writer = isGapless
      ? new TableWriter(disk, path, GAPLESS_MAP_SHAPE, gaplessTag(salt))
      : new TableWriter(disk, path, MAP_SHAPE, salt);
    try {
      for (let row = 0; row < this.length; row++) {
        if (writer.full) await writer.drain();
        if (!isGapless) writer.push(this.get(row, 0));
        writer.push(this.get(row, 1));
      }
      await writer.finish({ sync: false });
    } finally {
      await writer.close();
    }
  }
}

/** Opens a map's file of either shape. It throws as `TableReader` does. */
export function openMap(source: TableSource, path: string, salt: number): Rows {
  try {
    return new GaplessMap(new TableReader(source, path, GAPLESS_MAP_SHAPE, gaplessTag(salt)));
  } catch (error) {
    if (!(error instanceof DamagedCheckpoint)) throw error;
    return new TableReader(source, path, MAP_SHAPE, salt);
  }
}

class GaplessMap implements Rows {
  readonly length: number;
  readonly #positions: Rows;

  constructor(positions: Rows) {
    this.length = positions.length;
    this.#positions = positions;
  }

  get(row: number, column: number): number {
    return column === 0 ? row : this.#positions.get(row, 0);
  }
}

/** A file's tag tells its shape. */
function gaplessTag(salt: number): number {
  return ~salt >>> 0;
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
