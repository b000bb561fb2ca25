/** Writes the catalog's runs. These are jobs, so they run off the main thread. */
import { basename, dirname } from 'node:path';
import { crc32 } from 'node:zlib';
import type { Disk } from '../platform/disk.js';
import { createFile, FilePool, writeFully } from '../platform/files.js';
import { copyHead, type HeadMemory, isGone, newMemory, STAMP_AT, viewsOf } from './head.js';
import { orderHeads } from './head-order.js';
import { FIRST_HEAD_AT, HEADS_PER_BLOCK, HeadRun, type HeadRunSummary, POSITION_BYTES } from './head-run.js';
import { HeadScan } from './head-scan.js';
import { hashAt } from './keys.js';
import { addToFilter, filterWords } from './name-filter.js';
import { headChecksum, MAX_SAVED_BYTES } from './saved-head.js';

export interface HeadRunTarget {
  path: string;
  /** No run is older, so the heads of dropped topics have nothing to hide, and are left out. */
  oldest: boolean;
}

/** Gives heads in key order, each with its checksum. */
type Source = Pick<HeadScan, 'next' | 'memory' | 'start'>;

/** Undefined if no head was left to write. There is then no file. */
type Written = Promise<HeadRunSummary | undefined>;

/** Writes start at multiples of this. The system can then cache the file in large pages, which are quicker to find. */
const WRITE_BYTES = 256 * 1024;
/** Syncing as it goes keeps a large file from stalling the log's own syncs at its end. */
const SYNC_BYTES = 8 * 2 ** 20;

/** `heads` are those that have changed, packed end to end. The job overwrites their stamps. */
export function writeHeadRun(disk: Disk, { heads, target }: { heads: Uint8Array; target: HeadRunTarget }): Written {
  const source = new SortedHeads(viewsOf(heads));
  return write(disk, source, source.order.length, target);
}

interface Merge {
  /** Neighbours, oldest first, in the target's folder. */
  sources: HeadRunSummary[];
  target: HeadRunTarget;
  /** How many topics the catalog has. */
  topics: number;
}

export async function mergeHeadRuns(disk: Disk, { sources, target, topics }: Merge): Written {
  const place = { folder: dirname(target.path), files: new FilePool(disk) };
  try {
    const scan = new HeadScan(sources.map((summary) => new HeadRun(place, summary)));
    const sum = (field: 'heads' | 'gone'): number => sources.reduce((total, run) => total + run[field], 0);
    const expectedHeads = Math.max(Math.min(sum('heads'), topics + sum('gone')), ...sources.map((run) => run.heads));
    return await write(disk, scan, expectedHeads, target);
  } finally {
    place.files.close();
  }
}

class SortedHeads implements Source {
  readonly memory: HeadMemory;
  readonly order: Uint32Array;
  start = 0;
  #index = 0;

  constructor(memory: HeadMemory) {
    this.memory = memory;
    this.order = orderHeads(memory);
  }

  next(): boolean {
    if (this.#index === this.order.length) return false;
    const { memory } = this;
    this.start = this.order[this.#index++];
    memory.words[(this.start + STAMP_AT) >> 2] = headChecksum(memory, this.start);
    return true;
  }
}

/** Lays heads out as the file has them, and gathers the directory. */
class RunBuilder {
  readonly output = newMemory(WRITE_BYTES + MAX_SAVED_BYTES);
  /** The position in the file of the start of `output`. */
  position = 0;
  filled = FIRST_HEAD_AT;
  heads = 0;
  readonly gone: number[] = [];
  readonly filter: Int32Array;
  readonly #blocks: number[] = [];
  readonly #target: HeadRunTarget;

  /** More heads than expected only make the filter admit more keys. */
  constructor(expectedHeads: number, target: HeadRunTarget) {
    this.filter = new Int32Array(filterWords(expectedHeads));
    this.#target = target;
    this.output.bytes.fill(0, 0, FIRST_HEAD_AT);
  }

  /** Fills `WRITE_BYTES` of `output` or a little more, unless the source ends first. */
  fill(source: Source): void {
    const { oldest } = this.#target;
    let { filled } = this;
    while (filled < WRITE_BYTES && source.next()) {
      const { memory, start } = source;
      const position = (this.position + filled) / POSITION_BYTES;
      if (isGone(memory, start)) {
        if (oldest) continue;
        this.gone.push(position);
      }
      if (this.heads++ % HEADS_PER_BLOCK === 0) this.#blocks.push(position);
      addToFilter(this.filter, hashAt(memory.words, start));
      filled += copyHead(memory, start, this.output, filled);
    }
    this.filled = filled;
  }

  /** Call it once that much of `output` has been written. */
  discard(bytes: number): void {
    this.output.bytes.copyWithin(0, bytes, this.filled);
    this.filled -= bytes;
    this.position += bytes;
  }

  /** The directory, in the order of the file. */
  directory(): Uint8Array[] {
    const positions = Uint32Array.from(this.#blocks.concat(this.position / POSITION_BYTES, this.gone));
    return [this.filter, positions].map(({ buffer }) => new Uint8Array(buffer));
  }
}

async function write(disk: Disk, source: Source, expectedHeads: number, target: HeadRunTarget): Written {
  const builder = new RunBuilder(expectedHeads, target);
  builder.fill(source);
  if (builder.heads === 0) return undefined;
  const checksum = await createFile(disk, target.path, async (file) => {
    for (let synced = 0; builder.filled > 0; builder.fill(source)) {
      const bytes = Math.min(builder.filled, WRITE_BYTES);
      await writeFully(file, builder.output.bytes.subarray(0, bytes), builder.position);
      builder.discard(bytes);
      if (builder.position - synced < SYNC_BYTES) continue;
      await file.sync();
      synced = builder.position;
    }
    const [filter, positions] = builder.directory();
    await writeFully(file, filter, builder.position);
    await writeFully(file, positions, builder.position + filter.length);
    return crc32(positions, crc32(filter));
  }).catch(async (error) => {
    // On a full disk, the checkpoint that would remove the file needs its room.
    await disk.remove(target.path);
    throw error;
  });
  await disk.syncFolder(dirname(target.path));
  return {
    name: basename(target.path),
    heads: builder.heads,
    gone: builder.gone.length,
    blank: 0,
    directoryAt: builder.position,
    filterWords: builder.filter.length,
    checksum,
    blankings: 0,
    blanking: false,
  };
}
