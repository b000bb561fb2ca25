/**
 * One run of the catalog: a file of heads in key order, each with its own checksum. It never changes, except that
 * `blanking.ts` erases heads in it.
 *
 * The file holds a count of its blankings, the heads, and a directory. The directory has a filter of the keys, the
 * position of each block of heads, and the positions of the heads of dropped topics. It holds no names.
 */
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { codeOf, DamagedCheckpoint } from '../api/failures.js';
import type { FilePool } from '../platform/files.js';
import { type HeadMemory, newMemory, STAMP_AT, sizeAt } from './head.js';
import { compareKeys, hashAt, KeyList } from './keys.js';
import { mayHold } from './name-filter.js';
import { blankStamp, headChecksum, MAX_SAVED_BYTES } from './saved-head.js';

/** A run, as a checkpoint lists it. */
export interface HeadRunSummary {
  name: string;
  heads: number;
  /** How many of the heads were of dropped topics when the run was written, and how many are blank now. */
  gone: number;
  blank: number;
  /** Where the directory starts, the length of the filter in it, and its checksum. */
  directoryAt: number;
  filterWords: number;
  checksum: number;
  /** How many blankings have begun, and whether the last has yet to end. */
  blankings: number;
  blanking: boolean;
}

export interface RunPlace {
  folder: string;
  files: FilePool;
}

export const HEAD_RUN_SUFFIX = '.heads';
export const FIRST_HEAD_AT = 8;
export const HEADS_PER_BLOCK = 32;
/** The directory counts positions in these units, so a run can hold 32 GiB. */
export const POSITION_BYTES = 8;
export const ABSENT = -1;
/** In place of a block's first key: it has not been read yet, or only blanks follow. */
const UNREAD = -1;
const PAST_ALL = -2;

/** Where `HeadRun.find` leaves the block that it has read. */
export const foundBlock = newMemory(HEADS_PER_BLOCK * MAX_SAVED_BYTES);
/** A view of its start for each length, because making one for every read is slow. */
const blockViews = new Array<Uint8Array | undefined>(foundBlock.bytes.length / POSITION_BYTES + 1).fill(undefined);

export class HeadRun {
  readonly summary: HeadRunSummary;
  readonly path: string;
  readonly blocks: number;
  /** The position in the file of the head that `find` last found. */
  foundAt = 0;
  readonly #files: FilePool;
  readonly #filter: Int32Array;
  readonly #positions: Uint32Array;
  readonly #gone: Uint32Array;
  /** For each block, the start in `#keys` of the first key from there on. Each is read when a search first needs it. */
  readonly #firstKeys: Int32Array;
  readonly #keys = new KeyList();

  /** This and every method that reads throw `DamagedCheckpoint` if the file cannot be trusted. */
  constructor({ folder, files }: RunPlace, summary: HeadRunSummary) {
    this.summary = { ...summary };
    this.path = join(folder, summary.name);
    this.#files = files;
    this.blocks = Math.ceil(summary.heads / HEADS_PER_BLOCK);
    const filterEnd = summary.filterWords;
    const goneAt = filterEnd + this.blocks + 1;
    const directory = new Uint32Array(goneAt + summary.gone);
    this.read(new Uint8Array(directory.buffer), summary.directoryAt);
    const blankings = new Float64Array(1);
    this.read(new Uint8Array(blankings.buffer), 0);
    // A checkpoint from before a blanking still counts on the heads that were erased.
    if (crc32(directory) !== summary.checksum || !(blankings[0] <= summary.blankings)) throw this.#damaged();
    this.#filter = new Int32Array(directory.buffer, 0, filterEnd);
    this.#positions = directory.subarray(filterEnd, goneAt);
    this.#gone = directory.subarray(goneAt);
    this.#firstKeys = new Int32Array(this.blocks).fill(UNREAD);
  }

  get memoryBytes(): number {
    return this.#filter.buffer.byteLength + this.#firstKeys.byteLength + this.#keys.end;
  }

  /** How many heads of dropped topics still have their names. The first blanking erases them all. */
  get goneNames(): number {
    return this.summary.blankings === 0 ? this.summary.gone : 0;
  }

  gonePositions(): number[] {
    return Array.from(this.#gone.subarray(0, this.goneNames), (position) => position * POSITION_BYTES);
  }

  positionOf(block: number): number {
    return this.#positions[block] * POSITION_BYTES;
  }

  /** The start in `foundBlock` of the head that has the key of the one at the start of `key`, or `ABSENT`. */
  find(key: Int32Array): number {
    const hash = hashAt(key, 0);
    if (!mayHold(this.#filter, hash)) return ABSENT;
    const block = this.blockOf(key);
    const length = this.#readBlock(block);
    const { words } = foundBlock;
    for (let at = 0; at < length; at += sizeAt(foundBlock, at) || length) {
      if (hashAt(words, at) !== hash || compareKeys(words, at, key, 0) !== 0) continue;
      if (!this.holdsHead(foundBlock, at)) continue;
      this.foundAt = this.positionOf(block) + at;
      return at;
    }
    // Damage may have hidden the key. It may also have made a size 0, which ends the loop above.
    for (let at = 0; at < length; at += sizeAt(foundBlock, at)) this.holdsHead(foundBlock, at);
    return ABSENT;
  }

  /** The only block that can hold the key. It may overwrite `foundBlock`. */
  blockOf(key: Int32Array): number {
    let low = 0;
    for (let high = this.blocks - 1; low < high; ) {
      const middle = (low + high + 1) >> 1;
      if (this.#firstKeys[middle] === UNREAD) this.#readFirstKey(middle);
      const first = this.#firstKeys[middle];
      if (first !== PAST_ALL && compareKeys(this.#keys.words, first, key, 0) <= 0) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** Checks what was read from this run. It is an intact head, or else a blank. */
  holdsHead(memory: HeadMemory, start: number): boolean {
    const stamp = memory.words[(start + STAMP_AT) >> 2];
    const size = sizeAt(memory, start);
    if (size > 0 && stamp === headChecksum(memory, start)) return true;
    if (size > 0 && stamp === blankStamp(size)) return false;
    throw this.#damaged();
  }

  read(into: Uint8Array, position: number): void {
    try {
      if (this.#files.get(this.path).read(into, position) === into.length) return;
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error;
    }
    throw this.#damaged();
  }

  #readBlock(block: number): number {
    const position = this.positionOf(block);
    const length = this.positionOf(block + 1) - position;
    const view = blockViews[length / POSITION_BYTES] ?? foundBlock.bytes.subarray(0, length);
    blockViews[length / POSITION_BYTES] = view;
    this.read(view, position);
    return length;
  }

  #readFirstKey(block: number): void {
    let first = UNREAD;
    let next = block;
    for (; first === UNREAD; next++) {
      first = next === this.blocks ? PAST_ALL : this.#firstKeys[next];
      const length = first === UNREAD ? this.#readBlock(next) : 0;
      for (let at = 0; at < length && first === UNREAD; at += sizeAt(foundBlock, at)) {
        if (this.holdsHead(foundBlock, at)) first = this.#keys.add(foundBlock.words, at);
      }
    }
    this.#firstKeys.fill(first, block, next);
  }

  #damaged(): DamagedCheckpoint {
    return new DamagedCheckpoint(`${this.path} is missing or damaged`);
  }
}
