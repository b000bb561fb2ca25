/** The shortcuts that reads take change what they cost, and never what they return. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { formatGeneration } from '../../../sdk/protocol/names.js';
import { Catalog } from '../../../storage/catalog/catalog.js';
import { Segment } from '../../../storage/log/segment.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const numbers = (count: number) => Array.from({ length: count }, (_, index) => String(index));
const open = (segmentBytes = 2 ** 22) => Rig.open({ segmentBytes }, { capacityBytes: 2 ** 26 });

async function replay(rig: Rig, ...topics: string[]) {
  const found: string[] = [];
  for (let after = 0, atEnd = false; !atEnd; ) {
    const slice = await rig.partition.readMany({ tenant: TENANT, limit: 10_000, maxBytes: 2 ** 20, topics, after });
    found.push(...slice.messages.map(({ payload }) => payload.toString()));
    ({ position: after, atEnd } = slice);
  }
  return found;
}

async function lifeOf(rig: Rig, topic: string) {
  const topicId = (await rig.partition.describe(TENANT, topic))?.topicId as number;
  return { topic, topicId, generation: formatGeneration(0, topicId) };
}

/** A message of `chat` lies between each two of a neighbour's. */
async function scattered(count: number) {
  const rig = await open();
  const drafts = numbers(count).flatMap((text) => [draftOf('chat', text), draftOf('files', '.'.repeat(6000))]);
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  return rig;
}

test("a topic's scattered messages are read from the disk only twice, and a removed one does not come back", async () => {
  const rig = await scattered(50);
  for (let read = 0; read < 2; read++) expect(await rig.read('chat')).toEqual(numbers(50));
  const { bytesRead } = rig.disk.counters;
  expect(await rig.read('chat')).toEqual(numbers(50));
  // Two records may share a place in memory, and one of them is then read again.
  expect(rig.disk.counters.bytesRead - bytesRead).toBeLessThan(500);

  await rig.delete({ kind: 'message', ...(await lifeOf(rig, 'chat')), start: 7, end: 8 });
  expect(await rig.read('chat')).toEqual(numbers(50).toSpliced(7, 1));
  await rig.erase();
  expect(await rig.read('chat')).toEqual(numbers(50).toSpliced(7, 1));
});

test('a topic that is larger than the memory for recent records reads the same each time', async () => {
  const rig = await open();
  const texts = numbers(1300).map((text) => text.padEnd(3900, text));
  const drafts = texts.flatMap((text) => [draftOf('chat', text), draftOf('files', '.'.repeat(4200))]);
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  for (const offset of [0, 0, 400, 400, 800, 800, 900, 500, 200, 0]) {
    const request = { tenant: TENANT, topic: 'chat', start: { offset }, limit: 400, maxBytes: 2 ** 21 };
    const { messages } = await rig.partition.readTopic(request);
    expect(messages.map(({ payload }) => payload.toString())).toEqual(texts.slice(offset, offset + 400));
  }
});

/** Enough live messages come first for a replay to stop looking at heads, if it may. */
async function withDoomedTopic() {
  const rig = await open();
  await rig.publish('t.kept', ...numbers(100));
  const drafts = ['a', 'b', 'c'].map((text) => draftOf('t.doomed', text, { publisher: text }));
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  return rig;
}

test('a replay of a log in which nothing has died looks up only a few heads', async () => {
  const rig = await withDoomedTopic();
  const find = vi.spyOn(Catalog.prototype, 'find');
  onTestFinished(() => find.mockRestore());
  expect(await replay(rig, 't.*')).toEqual([...numbers(100), 'a', 'b', 'c']);
  expect(find.mock.calls.length).toBeLessThan(50);
});

const deleteRange = (kind: 'message' | 'oldest', start: number, end: number) => async (rig: Rig) =>
  rig.delete({ kind, ...(await lifeOf(rig, 't.doomed')), start, end });

test.each<[string, string[], (rig: Rig) => Promise<unknown>]>([
  ['its topic', [], async (rig) => rig.delete({ kind: 'topic', ...(await lifeOf(rig, 't.doomed')), guardUntilMs: 0 })],
  ['a pattern', [], (rig) => rig.delete({ kind: 'pattern', pattern: '*.doomed', guardUntilMs: 0 })],
  ['a message', ['a', 'c'], deleteRange('message', 1, 2)],
  ['the oldest', ['c'], deleteRange('oldest', 0, 2)],
  [
    'a publisher',
    ['b', 'c'],
    (rig) => rig.delete({ kind: 'publisher', topics: ['**'], hash: rig.store.keyedHash(TENANT, 'a') }),
  ],
  [
    'a limit',
    ['c', 'd'],
    (rig) => rig.partition.configure(TENANT, 't.doomed', { maxMessages: 2 }).then(() => rig.publish('t.doomed', 'd')),
  ],
  ['age', [], (rig) => rig.partition.configure(TENANT, 't.doomed', { maxAgeMs: 999 }).then(() => rig.clock.step(1000))],
])('a replay leaves out what has died by %s: at once, after a restart and after an erasure', async (_, left, kill) => {
  const rig = await withDoomedTopic();
  await kill(rig);
  for (const step of [async () => {}, () => rig.restart(), () => rig.erase()]) {
    await step();
    expect(await replay(rig, 't.*')).toEqual([...numbers(100), ...left]);
  }
});

test('a plan finds every message of topics that have one, two or more, in runs and in memory', async () => {
  const rig = await Rig.open({ checkpointRecords: 256 }, { capacityBytes: 2 ** 26 });
  const expected: string[] = [];
  for (let round = 0; round < 4; round++) {
    for (let topic = 3; topic >= round; topic--) {
      await rig.publish('hay', ...numbers(600));
      await rig.publish(`needle.${topic}`, `${topic} ${round}`);
      expected.push(`${topic} ${round}`);
    }
    expect(await replay(rig, 'needle.*')).toEqual(expected);
  }
});

/** Makes each read of a segment take a millisecond, unless its start has been read or prefetched. Returns their count so far. */
function emptyPageCache(rig: Rig) {
  const cached: { path: string; position: number; length: number }[] = [];
  let misses = 0;
  rig.disk.misses = () => misses;
  rig.disk.prefetch = async (path, spans) => void cached.push(...spans.map((span) => ({ path, ...span })));
  const { read } = Segment.prototype;
  const spy = vi.spyOn(Segment.prototype, 'read').mockImplementation(function (this: Segment, into, at) {
    if (!cached.some(({ path, position, length }) => path === this.path && position <= at && at < position + length)) {
      misses++;
      cached.push({ path: this.path, position: at, length: into.length });
      rig.clock.advance(1);
    }
    return read.call(this, into, at);
  });
  onTestFinished(() => spy.mockRestore());
  return rig.disk.misses;
}

test.each<[string, (rig: Rig) => Promise<string[]>]>([
  ['one topic', (rig) => rig.read('chat')],
  ['a list of names', (rig) => replay(rig, 'chat', 'other')],
  ['a pattern', async (rig) => (await replay(rig, '*')).filter((text) => text.length < 10)],
])('a cold read of %s waits for the disk only a few times, and has the rest fetched', async (_, read) => {
  const rig = await scattered(300);
  const misses = emptyPageCache(rig);
  expect(await read(rig)).toEqual(numbers(300));
  expect(misses()).toBeGreaterThan(0);
  expect(misses()).toBeLessThan(10);
});
