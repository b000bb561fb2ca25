/**
 * Writes runs: index files sorted by topic, and within a topic in log order. These run as jobs, off the main thread.
 */
import { dirname } from 'node:path';
import type { Disk } from '../platform/disk.js';
import { FilePool } from '../platform/files.js';
import { TableReader, TableWriter } from '../platform/table.js';
import { COLUMNS, Column, RUN_SHAPE } from './entry.js';
import { type CompactedRange, SurvivorSet } from './survivor-set.js';

export interface RunFile {
  path: string;
  tag: number;
}

const RADIX = 2 ** 12;

/** Sorts a memtable's rows into a run. Resolves with how many were messages; with none, it writes no file. */
export async function writeRun(
  disk: Disk,
  { cells, target }: { cells: Float64Array; target: RunFile },
): Promise<number> {
  const order = orderByTopic(cells);
  if (order.length === 0) return 0;
  return writeDurably(disk, target, async (writer) => {
    for (let index = 0; index < order.length; index++) {
      if (writer.full) await writer.drain();
      const at = order[index] * COLUMNS;
      for (let column = 0; column < COLUMNS; column++) writer.push(cells[at + column]);
    }
  });
}

export interface Merge {
  /** Neighbours, oldest first. */
  sources: RunFile[];
  target: RunFile;
  compacted: CompactedRange[];
}

/** Merges runs, leaving out the rows of records that compaction has dropped. Resolves with the rows written. */
export async function mergeRuns(disk: Disk, { sources, target, compacted }: Merge): Promise<number> {
  const files = new FilePool(disk);
  try {
    const survivors = new SurvivorSet(files, compacted);
    const runs = sources.map(({ path, tag }) => ({
      table: new TableReader({ files }, path, RUN_SHAPE, tag),
      row: 0,
      next: 0,
    }));
    const topicAt = (table: TableReader, row: number): number => (row < table.length ? table.get(row, 0) : Infinity);
    for (const run of runs) run.next = topicAt(run.table, 0);
    return await writeDurably(disk, target, async (writer) => {
      for (;;) {
        let first = runs[0];
        for (const run of runs) if (run.next < first.next) first = run;
        const { table, next: topicId } = first;
        if (topicId === Infinity) return;
        for (; first.next === topicId; first.next = topicAt(table, ++first.row)) {
          if (!survivors.has(table.get(first.row, Column.Sequence))) continue;
          if (writer.full) await writer.drain();
          for (let column = 0; column < COLUMNS; column++) writer.push(table.get(first.row, column));
        }
      }
    });
  } finally {
    files.close();
  }
}

async function writeDurably(
  disk: Disk,
  target: RunFile,
  fill: (writer: TableWriter) => Promise<void>,
): Promise<number> {
  const writer = new TableWriter(disk, target.path, RUN_SHAPE, target.tag);
  try {
    await fill(writer);
    const rows = await writer.finish({ sync: true });
    await disk.syncFolder(dirname(target.path));
    return rows;
  } catch (error) {
    await disk.remove(target.path);
    throw error;
  } finally {
    await writer.close();
  }
}

/** The rows that are messages, by a stable radix sort on their topic ids. */
function orderByTopic(cells: Float64Array): Uint32Array {
  let order = new Uint32Array(cells.length / COLUMNS);
  let count = 0;
  let lowest = Infinity;
  let highest = 0;
  for (let row = 0; row < order.length; row++) {
    const topicId = cells[row * COLUMNS + Column.TopicId];
    if (topicId === 0) continue;
    order[count++] = row;
    if (topicId < lowest) lowest = topicId;
    if (topicId > highest) highest = topicId;
  }
  const digits = new Uint16Array(order.length);
  const starts = new Uint32Array(RADIX + 1);
  order = order.subarray(0, count);
  let sorted = new Uint32Array(count);
  for (let scale = 1; scale <= highest - lowest; scale *= RADIX) {
    starts.fill(0);
    for (let row = 0; row < digits.length; row++) {
      const topicId = cells[row * COLUMNS + Column.TopicId];
      digits[row] = ((topicId - lowest) / scale) & (RADIX - 1);
      if (topicId !== 0) starts[digits[row] + 1]++;
    }
    for (let digit = 1; digit < RADIX; digit++) starts[digit] += starts[digit - 1];
    for (let index = 0; index < count; index++) sorted[starts[digits[order[index]]]++] = order[index];
    [order, sorted] = [sorted, order];
  }
  return order;
}
