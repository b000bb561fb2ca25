/**
 * An immutable file of fixed-width rows of numbers, in checksummed blocks. Index runs and segment maps are tables.
 * They can be rebuilt from the log, so one that is damaged, stale or of another version is simply not used.
 */
import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { codeOf, DamagedCheckpoint } from '../api/failures.js';
import type { Disk, DiskFile } from './disk.js';
import { type FilePool, writeFully } from './files.js';
import type { Span } from './page-cache.js';

export type Cells = Float64Array | Uint32Array;

export interface TableShape {
  cells: Float64ArrayConstructor | Uint32ArrayConstructor;
  columns: number;
}

export interface Rows {
  readonly length: number;
  get(row: number, column: number): number;
}

const MAGIC_AND_VERSION = 0x01_74_78_6d;
const HEADER_BYTES = 16;
const BLOCK_BYTES = 4096;
/** A checksum, padded so that the cells are aligned. */
const BLOCK_PREFIX_BYTES = 8;
const BLOCKS_PER_WRITE = 64;
const CACHED_BLOCKS = 2048;

function rowsPerBlock(shape: TableShape): number {
  return Math.floor((BLOCK_BYTES - BLOCK_PREFIX_BYTES) / (shape.cells.BYTES_PER_ELEMENT * shape.columns));
}

/** The parts of a table's file that are read to open it and get these rows. */
export function spansOfRows(shape: TableShape, rows: readonly number[]): Span[] {
  const blocks = new Set(rows.map((row) => Math.floor(row / rowsPerBlock(shape))));
  const spans = Array.from(blocks, (block) => ({ position: HEADER_BYTES + block * BLOCK_BYTES, length: BLOCK_BYTES }));
  return [{ position: 0, length: HEADER_BYTES }, ...spans];
}

function headerOf(tag: number, rows: number): Uint8Array {
  const header = new Uint8Array(new Uint32Array([MAGIC_AND_VERSION, tag, rows, 0]).buffer);
  new Uint32Array(header.buffer)[3] = crc32(header.subarray(0, 12));
  return header;
}

function checksumOf(block: Uint8Array, tag: number, number: number): number {
  return crc32(block.subarray(BLOCK_PREFIX_BYTES), (tag + number) >>> 0);
}

/** The blocks that tables have read lately. */
export class BlockCache {
  readonly blocks = new LRUCache<number, { table: TableReader; cells: Cells }>({ max: CACHED_BLOCKS });
  #tables = 0;

  /** A range of keys for one table's blocks. */
  newKeyBase(): number {
    return this.#tables++ * 2 ** 24;
  }
}

export interface TableSource {
  files: FilePool;
  /** Without it, only the latest block is kept, which suits one pass through the rows. */
  cache?: BlockCache;
}

export class TableReader implements Rows {
  readonly length: number;
  readonly rowsPerBlock: number;
  readonly path: string;
  readonly #source: TableSource;
  readonly #shape: TableShape;
  readonly #tag: number;
  readonly #keyBase: number;
  #block: Cells | undefined;
  #blockStart = -Infinity;

  /** `tag` must be the number that the file was written with. This and `get` throw `DamagedCheckpoint` on failure. */
  constructor(source: TableSource, path: string, shape: TableShape, tag: number) {
    this.path = path;
    this.#source = source;
    this.#shape = shape;
    this.#tag = tag;
    this.rowsPerBlock = rowsPerBlock(shape);
    this.#keyBase = source.cache?.newKeyBase() ?? 0;
    const header = this.#read(0, new Uint8Array(HEADER_BYTES));
    this.length = new Uint32Array(header.buffer)[2];
    if (Buffer.compare(header, headerOf(tag, this.length)) !== 0) throw this.#damaged();
  }

  get(row: number, column: number): number {
    if (row < this.#blockStart || row >= this.#blockStart + this.rowsPerBlock) this.#load(row);
    return (this.#block as Cells)[(row - this.#blockStart) * this.#shape.columns + column];
  }

  #load(row: number): void {
    const number = Math.floor(row / this.rowsPerBlock);
    const start = number * this.rowsPerBlock;
    const { cache } = this.#source;
    let block = cache?.blocks.get(this.#keyBase + number)?.cells;
    if (!block) {
      const { cells, columns } = this.#shape;
      const count = Math.min(this.rowsPerBlock, this.length - start) * columns;
      const length = BLOCK_PREFIX_BYTES + count * cells.BYTES_PER_ELEMENT;
      const bytes = this.#read(HEADER_BYTES + number * BLOCK_BYTES, new Uint8Array(this.#room(), 0, length));
      if (new Uint32Array(bytes.buffer, 0, 1)[0] !== checksumOf(bytes, this.#tag, number)) throw this.#damaged();
      block = new cells(bytes.buffer, BLOCK_PREFIX_BYTES, count);
      cache?.blocks.set(this.#keyBase + number, { table: this, cells: block });
    }
    this.#block = block;
    this.#blockStart = start;
  }

  /**
   * Takes the memory of the block that the new one displaces, because collecting that would cost more than the read.
   */
  #room(): ArrayBuffer {
    const blocks = this.#source.cache?.blocks;
    if (blocks && blocks.size < CACHED_BLOCKS) return new ArrayBuffer(BLOCK_BYTES);
    const { table, cells } = blocks?.pop() ?? { table: this, cells: this.#block };
    if (table.#block === cells) table.#blockStart = -Infinity;
    return (cells?.buffer as ArrayBuffer | undefined) ?? new ArrayBuffer(BLOCK_BYTES);
  }

  #read(position: number, bytes: Uint8Array<ArrayBuffer>): Uint8Array<ArrayBuffer> {
    try {
      if (this.#source.files.get(this.path).read(bytes, position) === bytes.length) return bytes;
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error;
    }
    throw this.#damaged();
  }

  #damaged(): DamagedCheckpoint {
    return new DamagedCheckpoint(`${this.path} is missing or damaged`);
  }
}

/** Writes a table: `push` each cell, `drain` whenever `full`, then `finish`. The caller always ends with `close`. */
export class TableWriter {
  readonly #file: DiskFile;
  readonly #tag: number;
  readonly #shape: TableShape;
  readonly #cellsPerBlock: number;
  readonly #cells: Cells;
  readonly #output = new Uint8Array(BLOCKS_PER_WRITE * BLOCK_BYTES);
  #count = 0;
  #blocks = 0;
  #rows = 0;

  constructor(disk: Disk, path: string, shape: TableShape, tag: number) {
    this.#file = disk.open(path, 'create');
    this.#tag = tag;
    this.#shape = shape;
    this.#cellsPerBlock = rowsPerBlock(shape) * shape.columns;
    this.#cells = new shape.cells(BLOCKS_PER_WRITE * this.#cellsPerBlock);
  }

  get full(): boolean {
    return this.#count === this.#cells.length;
  }

  push(cell: number): void {
    this.#cells[this.#count++] = cell;
  }

  async drain(): Promise<void> {
    const position = HEADER_BYTES + this.#blocks * BLOCK_BYTES;
    const width = this.#cells.BYTES_PER_ELEMENT;
    let end = 0;
    for (let cell = 0, at = 0; cell < this.#count; cell += this.#cellsPerBlock, at += BLOCK_BYTES) {
      const length = Math.min(this.#cellsPerBlock, this.#count - cell) * width;
      end = at + BLOCK_PREFIX_BYTES + length;
      this.#output.set(new Uint8Array(this.#cells.buffer, cell * width, length), at + BLOCK_PREFIX_BYTES);
      const checksum = checksumOf(this.#output.subarray(at, end), this.#tag, this.#blocks++);
      new Uint32Array(this.#output.buffer, at, 1)[0] = checksum;
    }
    this.#rows += this.#count / this.#shape.columns;
    this.#count = 0;
    await writeFully(this.#file, this.#output.subarray(0, end), position);
  }

  /** Resolves with the number of rows. */
  async finish({ sync }: { sync: boolean }): Promise<number> {
    await this.drain();
    await writeFully(this.#file, headerOf(this.#tag, this.#rows), 0);
    if (sync) await this.#file.sync();
    return this.#rows;
  }

  close(): Promise<void> {
    return this.#file.close();
  }
}
