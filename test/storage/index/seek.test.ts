import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Column } from '../../../storage/index/entry.js';
import { seek } from '../../../storage/index/seek.js';
import { Random } from '../../simulator/random.js';

/** A run of `[topicId, offset]` rows that notes which of its blocks are read. */
function runOf(rows: number[][], rowsPerBlock: number) {
  const read = new Set<number>();
  const get = (row: number, column: number) => {
    read.add(Math.floor(row / rowsPerBlock));
    return rows[row][column];
  };
  return { length: rows.length, rowsPerBlock, get, read };
}

function rowsOf(topics: [gap: number, messages: number][]) {
  let topicId = 0;
  return topics.flatMap(([gap, messages]) => {
    topicId += gap;
    return Array.from({ length: messages }, (_, offset) => [topicId, offset]);
  });
}

/** The most blocks, and the mean, that finding each hundredth row reads. */
function costOf(rows: number[][]) {
  const counts = [];
  for (let row = 0; row < rows.length; row += 100) {
    const run = runOf(rows, 16);
    expect(seek(run, rows[row][0], Column.Offset, rows[row][1])).toBe(row);
    counts.push(run.read.size);
  }
  return { most: Math.max(...counts), mean: counts.reduce((sum, count) => sum + count) / counts.length };
}

test('a seek finds the row that a scan would, for topics that are there and that are not', () => {
  const gaps = fc.oneof(fc.integer({ min: 1, max: 3 }), fc.integer({ min: 1, max: 2 ** 30 }));
  const topics = fc.array(fc.tuple(gaps, fc.integer({ min: 1, max: 9 })), { maxLength: 120, size: 'max' });
  const property = fc.property(topics.map(rowsOf), fc.integer({ min: 1, max: 5 }), fc.nat(9), (rows, size, from) => {
    for (const topicId of new Set([0, ...rows.flatMap(([id]) => [id - 1, id, id + 1])])) {
      const scanned = rows.findIndex(([id, offset]) => id > topicId || (id === topicId && offset >= from));
      expect(seek(runOf(rows, size), topicId, Column.Offset, from)).toBe(scanned < 0 ? rows.length : scanned);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test('a run that has been searched before reads only the block of the answer, also when its blocks share slots', () => {
  const rows = rowsOf(Array.from({ length: 2 ** 16 }, () => [3, 1]));
  const run = runOf(rows, 3);
  for (let row = 1; row < rows.length; row += 7) expect(seek(run, rows[row][0], Column.Offset, 0)).toBe(row);
  seek(run, rows[3001][0], Column.Offset, 0);
  run.read.clear();
  expect(seek(run, rows[3001][0], Column.Offset, 0)).toBe(3001);
  expect([...run.read]).toEqual([1000]);
});

test('among 4,096 blocks a seek reads about seven, and at worst four more than the 13 of halving', () => {
  const random = new Random(1);
  const even = rowsOf(Array.from({ length: 2 ** 14 }, () => [random.pick([1, 2, 5, 9]), 4]));
  expect(costOf(even).mean).toBeLessThan(7.5);
  const bunched = rowsOf(Array.from({ length: 2 ** 14 }, (_, index) => [index % 300 === 0 ? 2 ** 40 : 1, 4]));
  expect(costOf(bunched).most).toBeLessThanOrEqual(17);
});
