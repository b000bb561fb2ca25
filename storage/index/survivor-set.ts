import { DamagedCheckpoint } from '../api/failures.js';
import { isDamageAt, openMap } from '../log/segment-map.js';
import type { FilePool } from '../platform/files.js';
import { bisect } from '../platform/numbers.js';
import type { Rows } from '../platform/table.js';

export interface CompactedRange {
  base: number;
  end: number;
  mapPath: string;
  salt: number;
}

interface Survivors {
  base: number;
  end: number;
  has(relativeSequence: number): boolean;
}

/** Which sequences compaction has left in the log, read from the segments' maps. If it cannot tell, it says yes. */
export class SurvivorSet {
  readonly #ranges: Survivors[] = [];

  /** `ranges` are in order. */
  constructor(files: FilePool, ranges: CompactedRange[]) {
    for (const range of ranges) {
      try {
        const survivors = load(openMap({ files }, range.mapPath, range.salt), range);
        if (survivors) this.#ranges.push(survivors);
      } catch (error) {
        // The segment may have been rewritten since.
        if (!(error instanceof DamagedCheckpoint)) throw error;
      }
    }
  }

  has(sequence: number): boolean {
    if (this.#ranges.length === 0) return true;
    const range = this.#ranges[bisect(this.#ranges.length, (index) => this.#ranges[index].end >= sequence)];
    return !range || sequence < range.base || range.has(sequence - range.base);
  }
}

/** Keeps a sorted list or a bitmap, whichever is smaller. */
function load(map: Rows, { base, end }: CompactedRange): Survivors | undefined {
  const list = new Uint32Array(map.length);
  for (let row = 0; row < map.length; row++) {
    if (isDamageAt(map, row)) return undefined;
    list[row] = map.get(row, 0);
  }
  return { base, end, has: end - base > 32 * list.length ? searcher(list) : bitmap(list, end - base) };
}

function searcher(list: Uint32Array): (value: number) => boolean {
  return (value) => list[bisect(list.length, (index) => list[index] >= value)] === value;
}

function bitmap(list: Uint32Array, highest: number): (value: number) => boolean {
  const bits = new Uint8Array((highest >>> 3) + 1);
  for (const value of list) bits[value >>> 3] |= 1 << (value & 7);
  return (value) => (bits[value >>> 3] & (1 << (value & 7))) !== 0;
}
