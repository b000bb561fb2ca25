import { expect, onTestFinished, test, vi } from 'vitest';
import { formatGeneration } from '../../../sdk/protocol/names.js';
import { Outcome } from '../../../storage/api/partition.js';
import { Catalog } from '../../../storage/catalog/catalog.js';
import { JobRunner } from '../../../storage/engine/jobs/job-runner.js';
import { Pacer } from '../../../storage/engine/pacer.js';
import { selectRewrites } from '../../../storage/erasure/compaction/selection.js';
import type { Restart } from '../../simulator/fake-disk.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const PADDING = '.'.repeat(200);

async function lifeOf(rig: Rig, topic: string) {
  const topicId = (await rig.partition.describe(TENANT, topic))?.topicId as number;
  return { topic, topicId, generation: formatGeneration(0, topicId) };
}

/** Three segments in which a deleted topic and a deleted last message lie among live ones. */
async function logWithGarbage(seed: number) {
  const rig = await Rig.open(
    { segmentBytes: 1024, cacheBytes: 4096 },
    { seed, sectorBytes: 64, capacityBytes: 2 ** 20 },
  );
  for (const text of ['a', 'b', 'SECRET']) {
    await rig.publish('kept', text);
    await rig.publish('SECRET-topic', `SECRET${PADDING}`, `SECRET${PADDING}`);
  }
  await rig.delete({ kind: 'topic', ...(await lifeOf(rig, 'SECRET-topic')), guardUntilMs: 0 });
  await rig.delete({ kind: 'message', ...(await lifeOf(rig, 'kept')), start: 2, end: 3 });
  return rig;
}

test.each<Restart>([
  { keep: 0, checkpoint: 'keep' },
  { keep: 0.5, checkpoint: 'discard' },
  { keep: 1, checkpoint: 'discard' },
])('a crash at any step of an erasure keeps what lives, and erasure resumes: %o', async (restart) => {
  let step = 0;
  for (let finished = false; !finished; step++) {
    const rig = await logWithGarbage(step);
    const position = await rig.partition.position();
    let left = step;
    rig.disk.fault = ({ kind }) => (!['read', 'open', 'list'].includes(kind) && left-- === 0 ? 'crash' : undefined);
    finished = await rig.erase().then(
      () => true,
      () => false,
    );
    await rig.restart(restart);
    expect(await rig.read('kept'), `step ${step}`).toEqual(['a', 'b']);
    expect(await rig.partition.describe(TENANT, 'SECRET-topic')).toBeUndefined();
    expect(await rig.partition.position()).toBeGreaterThanOrEqual(position);
    await rig.erase();
    expect(rig.disk.filesContaining('SECRET'), `step ${step}`).toEqual([]);
    expect((await rig.publish('kept', 'c')).offsets[0]).toBe(3);
    await rig.dispose();
  }
  expect(step).toBeGreaterThan(20);
});

test('a name in a file that a restart clears away cannot come back with a power loss', async () => {
  const rig = await Rig.open({ cacheBytes: 4096 });
  await rig.publish('SECRET', 'a');
  await rig.store.close().then(() => rig.open());
  await rig.delete({ kind: 'topic', ...(await lifeOf(rig, 'SECRET')), guardUntilMs: 0 });
  rig.disk.fault = ({ kind, path }) => (kind === 'write' && path.endsWith('.heads') ? 'crash' : undefined);
  await expect(rig.erase()).rejects.toMatchObject({ code: 'unavailable' });
  await rig.restart({ keep: 1, checkpoint: 'discard' });
  await rig.erase();
  expect(rig.disk.filesContaining('SECRET')).toEqual([]);
});

test('an id stays refused after its message is erased and the checkpoint is lost', async () => {
  const rig = await Rig.open();
  const send = () =>
    rig.partition.publish({ tenant: TENANT, drafts: [draftOf('t', 'a', { id: 'SECRET' })], atomic: false });
  await send();
  await rig.delete({ kind: 'message', ...(await lifeOf(rig, 't')), start: 0, end: 1 });
  await rig.erase();
  expect(rig.disk.filesContaining('SECRET')).toEqual([]);
  await rig.restart({ checkpoint: 'discard' });
  expect((await send()).outcomes[0]).toBe(Outcome.IdDeleted);
});

test("a topic's newest messages leave out those that a deletion hides, before it is swept", async () => {
  const rig = await Rig.open();
  const drafts = [draftOf('t', 'older'), draftOf('t', 'deleted', { publisher: 'ana' })];
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  await rig.delete({ kind: 'publisher', topics: ['**'], hash: rig.store.keyedHash(TENANT, 'ana') });
  const newest = { count: 1, through: await rig.partition.position() };
  const request = { tenant: TENANT, topics: ['**'], after: 0, newest, limit: 10, maxBytes: 1000 };
  const { messages } = await rig.partition.readMany(request);
  expect(messages.map(({ payload }) => String(payload))).toEqual(['older']);
});

test('creating and deleting topics without end leaves the disk as small as it began', async () => {
  const rig = await Rig.open({ segmentBytes: 4096 }, { capacityBytes: 2 ** 22 });
  const footprints: number[] = [];
  for (let cycle = 0; cycle < 8; cycle++) {
    const drafts = Array.from({ length: 300 }, (_, index) => draftOf(`c${cycle}.${index}`, 'a'));
    await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
    await rig.delete({ kind: 'pattern', pattern: `c${cycle}.*`, guardUntilMs: 0 });
    await rig.erase();
    await rig.partition.forgetCoverage([cycle + 1]);
    await rig.erase();
    const sqliteBytes = [...rig.disk.snapshotNative().values()].reduce((sum, bytes) => sum + bytes.length, 0);
    footprints.push(rig.disk.usedBytes + sqliteBytes);
  }
  expect(Math.max(...footprints.slice(4))).toBeLessThanOrEqual(Math.max(...footprints.slice(0, 4)) + 1024);
});

test('the heads of deleted topics leave a cache that is not full, and their neighbours stay', async () => {
  const rig = await Rig.open({ cacheBytes: 2 ** 24 }, { capacityBytes: 2 ** 26 });
  const saved = vi.spyOn(Catalog.prototype, 'saved');
  onTestFinished(() => saved.mockRestore());
  await rig.publish('kept', 'a');
  const drafts = Array.from({ length: 5000 }, (_, index) => draftOf(`gone.${index}`, 'a'));
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  await rig.delete({ kind: 'pattern', pattern: 'gone.*', guardUntilMs: 0 });
  await rig.erase();
  expect(await rig.read('kept')).toEqual(['a']);
  expect(Math.max(...saved.mock.contexts.map(({ cache }) => cache.entries))).toBe(1);
});

test('SQLite gives back the space of ids that have expired', async () => {
  const rig = await Rig.open({ dedupeWindowMs: 1000 }, { capacityBytes: 2 ** 26 });
  const sqliteBytes = () => [...rig.disk.snapshotNative().values()].reduce((sum, bytes) => sum + bytes.length, 0);
  const reopen = () => rig.store.close().then(() => rig.open());
  const drafts = Array.from({ length: 10_000 }, (_, index) => draftOf('t', 'a', { id: `${index}` }));
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  await reopen();
  const full = sqliteBytes();
  rig.clock.advance(120_000);
  await reopen();
  expect(sqliteBytes()).toBeLessThan(full / 3);
});

test('an erasure that its rate would make late rewrites in half of its time, and leaves the rest for the scrub', async () => {
  const rig = await Rig.open({ segmentBytes: 1024, compactionBytesPerSecond: 1 }, { capacityBytes: 2 ** 22 });
  for (let count = 0; count < 40; count++) {
    await rig.publish('kept', PADDING, PADDING);
    await rig.publish('gone', PADDING);
  }
  await rig.delete({ kind: 'topic', ...(await lifeOf(rig, 'gone')), guardUntilMs: 0 });
  const spend = vi
    .spyOn(Pacer.prototype, 'spend')
    .mockImplementation(async (_, maxWaitMs) => rig.clock.advance(maxWaitMs));
  onTestFinished(() => spend.mockRestore());
  const startMs = rig.clock.now();
  await rig.partition.erase(startMs + 10_000);
  expect(rig.clock.now() - startMs).toBeLessThanOrEqual(5000);
  // It is still paced. Only the segments' headers are passed over without a wait.
  expect(rig.clock.now() - startMs).toBeGreaterThan(4000);
});

test('a scrub that found no room does not keep a later deletion from making some', async () => {
  const rig = await Rig.open({ segmentBytes: 1024 }, { capacityBytes: 2 ** 22 });
  await rig.publish('small', 'SMALL');
  await rig.publish('large', `LARGE${PADDING}`);
  const { run } = JobRunner.prototype;
  const spy = vi.spyOn(JobRunner.prototype, 'run').mockImplementation(async function (name, input) {
    const output = await run.call(this, name, { ...input, scrub: false });
    if (!input.scrub) return output;
    if (rig.disk.filesContaining('LARGE').length === 0) return run.call(this, name, input);
    throw Object.assign(new Error('database or disk is full'), { code: 'SQLITE_FULL' });
  });
  onTestFinished(() => spy.mockRestore());
  await rig.delete({ kind: 'topic', ...(await lifeOf(rig, 'small')), guardUntilMs: 0 });
  await expect(rig.erase()).rejects.toMatchObject({ code: 'storage_full' });
  await rig.delete({ kind: 'topic', ...(await lifeOf(rig, 'large')), guardUntilMs: 0 });
  await rig.erase();
  expect([...rig.disk.filesContaining('SMALL'), ...rig.disk.filesContaining('LARGE')]).toEqual([]);
});

test('segments that are thought empty are merged only as far as a map can address them', () => {
  const segments = [0, 1, 2, 3].map((index) => ({ base: index + 1, end: index + 1, bytes: 2 ** 30 - 1 }));
  const selection = { segments, segmentBytes: 2 ** 30, isWanted: () => true, liveBytes: () => 0, merge: true };
  expect(selectRewrites(selection)).toEqual([segments.slice(0, 2), segments.slice(2)]);
});

test('segments that an erasure leaves small are merged, within the segment size', async () => {
  const rig = await Rig.open({ segmentBytes: 4096 }, { capacityBytes: 2 ** 22 });
  const kept = Array.from({ length: 20 }, (_, index) => `${index}${PADDING}`);
  for (const text of kept) {
    await rig.publish('kept', text);
    await rig.publish('gone', '.'.repeat(3500));
  }
  expect(rig.segments().length).toBeGreaterThanOrEqual(20);
  await rig.delete({ kind: 'topic', ...(await lifeOf(rig, 'gone')), guardUntilMs: 0 });
  await rig.erase();
  const sealed = (await rig.partition.stats()).segments.filter((segment) => segment.sealed);
  // Ten go into each of two. The third is where the deletion was logged.
  expect(sealed).toHaveLength(3);
  expect(Math.max(...sealed.map(({ bytes }) => bytes))).toBeLessThanOrEqual(4096);
  await rig.restart();
  expect(await rig.read('kept')).toEqual(kept);
});
