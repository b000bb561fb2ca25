/** What work costs, counted in bytes of the fake disk and of memory, never in time. */
import { expect, test, vi } from 'vitest';
import { formatGeneration } from '../../../sdk/protocol/names.js';
import { HeadCache } from '../../../storage/catalog/head-cache.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const PAYLOAD = '.'.repeat(200);
const BOUNDS = { tenant: TENANT, limit: 100, maxBytes: 2 ** 20 };

/** Ten messages of `rare.one` spread among that many of `common`, on a store that has just been opened. */
async function sparseLog(messages: number) {
  const rig = await Rig.open({ segmentBytes: 2 ** 18, checkpointRecords: 2 ** 14 });
  for (let part = 0; part < 10; part++) {
    await rig.publish('rare.one', String(part));
    await rig.publish('common', ...Array(messages / 10).fill(PAYLOAD));
  }
  await rig.store.close();
  await rig.crash({ keep: 1 });
  await rig.open();
  return { rig, openingBytes: rig.disk.counters.bytesRead };
}

async function cost(rig: Rig, counter: 'bytesRead' | 'bytesWritten', work: () => Promise<unknown>) {
  const before = rig.disk.counters[counter];
  await work();
  return rig.disk.counters[counter] - before;
}

async function readPattern(rig: Rig, pattern: string) {
  let count = 0;
  for (let after = 0, atEnd = false; !atEnd; ) {
    const slice = await rig.partition.readMany({ ...BOUNDS, topics: [pattern], after });
    count += slice.messages.length;
    ({ position: after, atEnd } = slice);
  }
  return count;
}

test('reading ten messages among 60,000 reads a few blocks for each, by name or by pattern', async () => {
  const { rig } = await sparseLog(60_000);
  expect(rig.disk.usedBytes).toBeGreaterThan(15 * 2 ** 20);
  const byName = await cost(rig, 'bytesRead', async () => expect(await rig.read('rare.one')).toHaveLength(10));
  const byPattern = await cost(rig, 'bytesRead', async () => expect(await readPattern(rig, 'rare.*')).toBe(10));
  const newest = await cost(rig, 'bytesRead', async () => {
    const slice = await rig.partition.readTopic({ ...BOUNDS, topic: 'common', start: { before: Infinity }, limit: 10 });
    expect(slice.messages[0].offset).toBe(59_999);
  });
  expect(byName).toBeLessThan(256 * 1024);
  expect(byPattern).toBeLessThan(256 * 1024);
  expect(newest).toBeLessThan(128 * 1024);
});

test('a restart reads the checkpoint and the active segment, not the log before them', async () => {
  const { rig, openingBytes } = await sparseLog(30_000);
  const activeBytes = rig.disk.node(rig.segments().at(-1) as string).visible.size;
  expect(openingBytes).toBeLessThan(2 * activeBytes + 64 * 1024);
  expect(openingBytes).toBeLessThan(rig.disk.usedBytes / 4);
});

test('answering a deletion writes and reads as much for 20,000 messages as for ten', async () => {
  const { rig } = await sparseLog(20_000);
  const remove = async (topic: string) => {
    const topicId = (await rig.partition.describe(TENANT, topic))?.topicId as number;
    const target = {
      kind: 'topic',
      topic,
      topicId,
      generation: formatGeneration(0, topicId),
      guardUntilMs: 0,
    } as const;
    const before = rig.disk.counters.bytesRead;
    const written = await cost(rig, 'bytesWritten', () => rig.delete(target));
    return written + rig.disk.counters.bytesRead - before;
  };
  expect(await remove('common')).toBeLessThan(1024);
  expect(await remove('rare.one')).toBeLessThan(1024);
});

test('the heads in memory stay within their cap, and every topic keeps its offset', async () => {
  const cacheBytes = 64 * 1024;
  const batch = 50;
  const rig = await Rig.open({ cacheBytes });
  const { add } = HeadCache.prototype;
  let mostBytes = 0;
  const spy = vi.spyOn(HeadCache.prototype, 'add').mockImplementation(function (this: HeadCache, ...parts) {
    const head = add.apply(this, parts);
    mostBytes = Math.max(mostBytes, this.usedBytes);
    return head;
  });
  for (const offset of [0, 1]) {
    for (let first = 0; first < 5000; first += batch) {
      const drafts = Array.from({ length: batch }, (_, index) => draftOf(`topic.${first + index}`, 'a'));
      const { offsets } = await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
      expect([...offsets]).toEqual(Array(batch).fill(offset));
    }
  }
  spy.mockRestore();
  expect(mostBytes).toBeGreaterThan(cacheBytes / 2);
  // One batch may pass the cap before the next trim.
  expect(mostBytes).toBeLessThanOrEqual(cacheBytes + batch * 112);
  expect(await rig.partition.usage(TENANT)).toEqual({ topics: 5000, storedBytes: 10_000 });
});

test('open files stay bounded however many segments are read', async () => {
  const rig = await Rig.open({ segmentBytes: 1024 });
  for (let count = 0; count < 150; count++) await rig.publish('t', '.'.repeat(900));
  expect(await rig.read('t')).toHaveLength(150);
  expect(rig.segments().length).toBeGreaterThanOrEqual(150);
  expect(rig.disk.openFiles).toBeLessThan(70);
});
