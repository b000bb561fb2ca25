import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { DamagedCheckpoint } from '../../../storage/api/failures.js';
import { COLUMNS, Column, type Entry, packBytes, RUN_SHAPE, type SeekColumn } from '../../../storage/index/entry.js';
import { MessageIndex } from '../../../storage/index/message-index.js';
import { mergeRuns, writeRun } from '../../../storage/index/run-jobs.js';
import { MAP_SHAPE, MapBuilder, openMap } from '../../../storage/log/segment-map.js';
import { FilePool } from '../../../storage/platform/files.js';
import { BlockCache, TableReader, type TableShape, TableWriter } from '../../../storage/platform/table.js';
import { SortedKeys } from '../../../storage/state/sorted-keys.js';
import { FakeDisk } from '../../simulator/fake-disk.js';
import { Random } from '../../simulator/random.js';

fc.configureGlobal({ seed: 1, numRuns: 60 });

const PATH = '/table';
const TAG = 9;
const disk = new FakeDisk();
afterAll(() => disk.dispose());

const shapes = fc.constantFrom(RUN_SHAPE, MAP_SHAPE);
/** Around the ends of a block of either shape. */
const lengths = fc.oneof(fc.constantFrom(0, 1, 101, 102, 103, 510, 511, 512), fc.nat(1200));
const cellAt = (index: number) => (index * 2654435761) % 2 ** 32;

async function writeTable(shape: TableShape, rows: number) {
  const writer = new TableWriter(disk, PATH, shape, TAG);
  const cells = Array.from({ length: rows * shape.columns }, (_, index) => cellAt(index));
  for (const cell of cells) {
    if (writer.full) await writer.drain();
    writer.push(cell);
  }
  await writer.finish({ sync: true });
  await writer.close();
  return cells;
}

function readTable(shape: TableShape, tag = TAG) {
  const files = new FilePool(disk);
  try {
    const table = new TableReader({ files }, PATH, shape, tag);
    const { columns } = shape;
    return Array.from({ length: table.length * columns }, (_, at) => table.get(Math.floor(at / columns), at % columns));
  } finally {
    files.close();
  }
}

test("a table's latest block is read again once another table's block has taken its memory", async () => {
  const cells = await writeTable(RUN_SHAPE, 102 * 2100);
  const source = { files: new FilePool(disk), cache: new BlockCache() };
  const [idle, busy] = [0, 1].map(() => new TableReader(source, PATH, RUN_SHAPE, TAG));
  expect(idle.get(5, 0)).toBe(cells[5 * COLUMNS]);
  for (let row = 0; row < busy.length; row += busy.rowsPerBlock) expect(busy.get(row, 0)).toBe(cells[row * COLUMNS]);
  expect(idle.get(6, 0)).toBe(cells[6 * COLUMNS]);
  source.files.close();
});

test.each([
  { skipped: Infinity, bytesEach: 4 },
  { skipped: 0, bytesEach: 8 },
  { skipped: 2999, bytesEach: 8 },
])("a segment's map that skips sequence $skipped comes back whole from $bytesEach bytes a row", async (example) => {
  const rows = Array.from({ length: 3000 }, (_, row) => [row < example.skipped ? row : row + 1, 96 + 70 * row]);
  const built = new MapBuilder();
  for (const [sequence, position] of rows) built.add(sequence, position);
  await built.save(disk, PATH, TAG);
  const files = new FilePool(disk);
  const map = openMap({ files }, PATH, TAG);
  expect(Array.from({ length: map.length }, (_, row) => [map.get(row, 0), map.get(row, 1)])).toEqual(rows);
  expect(Math.floor(files.get(PATH).size() / rows.length)).toBe(example.bytesEach);
  expect(() => openMap({ files }, PATH, TAG + 1)).toThrow(DamagedCheckpoint);
  files.close();
});

test('a table comes back whole, and only under its own tag', async () => {
  const property = fc.asyncProperty(shapes, lengths, async (shape, rows) => {
    expect(await writeTable(shape, rows)).toEqual(readTable(shape));
    expect(() => readTable(shape, TAG + 1)).toThrow(DamagedCheckpoint);
  });
  await fc.assert(property, { examples: [[RUN_SHAPE, 14_000]] });
});

test('a flipped bit in a table is noticed, unless it is in padding', async () => {
  await fc.assert(
    fc.asyncProperty(shapes, lengths, fc.nat(), async (shape, rows, place) => {
      const cells = await writeTable(shape, rows);
      const bit = place % (8 * disk.node(PATH).visible.size);
      disk.node(PATH).flipBit(bit);
      const inBlock = ((bit >> 3) - 16) % 4096;
      const isPadding = (inBlock >= 4 && inBlock < 8) || (shape === RUN_SHAPE && inBlock >= 4088);
      if (isPadding) expect(readTable(shape)).toEqual(cells);
      else expect(() => readTable(shape)).toThrow(DamagedCheckpoint);
    }),
    { numRuns: 200 },
  );
});

test('a table that is cut short is noticed', async () => {
  await fc.assert(
    fc.asyncProperty(shapes, lengths, fc.nat(), async (shape, rows, place) => {
      await writeTable(shape, rows);
      disk.node(PATH).truncate(place % disk.node(PATH).visible.size);
      expect(() => readTable(shape)).toThrow(DamagedCheckpoint);
    }),
  );
});

/** Fills an index as an engine would, and a list for each topic beside it. */
async function randomIndex(random: Random, index: MessageIndex) {
  const topics: { topicId: number; lastSequence: number; entries: Entry[] }[] = [];
  const count = random.pick([1, 3, 40]);
  let sequence = 0;
  let first = 1;
  for (let left = random.between(1, 1500); left > 0; left--) {
    // Compaction leaves gaps, and wide ones take the sort by topic through several digits.
    sequence += random.chance(0.02) ? random.pick([2, 5000, 2 ** 33]) : 1;
    if (topics.length === 0 || (topics.length < count && random.chance(0.1))) {
      topics.push({ topicId: sequence, lastSequence: 0, entries: [] });
    }
    const topic = topics.at(-1)?.topicId === sequence ? topics[topics.length - 1] : random.pick(topics);
    const offset = (topic.entries.at(-1)?.offset ?? -1) + (random.chance(0.05) ? 3 : 1);
    const entry = {
      offset,
      sequence,
      time: Math.floor(sequence / 7),
      bytes: random.between(52, 999),
      uncountedBytes: offset % 38,
    };
    index.memtable.add(
      topic.topicId,
      offset,
      sequence,
      entry.time,
      packBytes(entry.bytes, entry.uncountedBytes),
      topic.lastSequence,
    );
    topic.entries.push(entry);
    topic.lastSequence = sequence;
    if (!random.chance(0.003)) continue;
    const run = index.plan(first, sequence);
    const cells = index.memtable.share();
    run.rows = await writeRun(disk, { cells, target: index.fileOf(run) });
    index.runs.push(index.open(run));
    index.memtable.discard(cells.length / COLUMNS);
    first = sequence + 1;
  }
  return topics;
}

test('a walk of the memtable and of runs, merged or not, gives what a list would', async () => {
  await fc.assert(
    fc.asyncProperty(fc.noShrink(fc.nat()), async (seed) => {
      const random = new Random(seed);
      const place = {
        folder: '/',
        disk,
        files: new FilePool(disk),
        cache: new BlockCache(),
        storeId: '',
        partition: 0,
      };
      const index = new MessageIndex(place, [], 0);
      const topics = await randomIndex(random, index);
      const sources = index.runs.slice(0, random.between(0, 4));
      if (sources.length > 0) {
        const merged = index.plan(sources[0].first, sources[sources.length - 1].last);
        const files = sources.map((run) => index.fileOf(run));
        merged.rows = await mergeRuns(disk, { sources: files, target: index.fileOf(merged), compacted: [] });
        index.runs.splice(0, sources.length, index.open(merged));
      }
      const columns = { offset: Column.Offset, sequence: Column.Sequence, time: Column.Time };
      for (const [field, column] of Object.entries(columns) as [keyof Entry, SeekColumn][]) {
        for (const backwards of [false, true]) {
          const topic = random.pick(topics);
          const from = random.pick(topic.entries)[field] + random.between(-1, 1);
          const walked: Entry[] = [];
          index.walk({ topic, column, from, backwards }, (entry) => walked.push(entry) > 0);
          const expected = topic.entries.filter((entry) => entry[field] < from === backwards);
          expect(JSON.stringify(walked)).toBe(JSON.stringify(backwards ? expected.reverse() : expected));
        }
      }
      place.files.close();
      for (const path of disk.paths()) await disk.remove(path);
    }),
  );
});

test('sorted keys list any range as a sorted array would, across their chunks', () => {
  fc.assert(
    fc.property(fc.noShrink(fc.nat()), (seed) => {
      const random = new Random(seed);
      const anyKey = () => String(random.below(1000));
      const keys = new SortedKeys();
      const present = new Set<string>();
      for (let left = random.below(2000); left > 0; left--) {
        const key = anyKey();
        if (present.delete(key)) keys.delete(key);
        else if (present.add(key)) keys.add(key);
      }
      const [after, before] = [anyKey(), anyKey()].sort();
      const expected = [...present].filter((key) => key > after && key < before).sort();
      const limit = random.pick([1, 10, Infinity]);
      expect(keys.between(after, before, false, limit)).toEqual(expected.slice(0, limit));
      expect(keys.between(after, before, true, limit)).toEqual(expected.reverse().slice(0, limit));
    }),
  );
});
