/** Erasing a few records among many, by overwriting them where they lie. */
import { expect, test } from 'vitest';
import { formatGeneration } from '../../../sdk/protocol/names.js';
import { Outcome } from '../../../storage/api/partition.js';
import { isIntact, verify } from '../../../storage/tools/verify.js';
import type { Restart } from '../../simulator/fake-disk.js';
import { draftOf, FOLDER, Rig, TENANT } from '../../support/store.js';

const SEGMENT_BYTES = 2 ** 16;
const SECRET = 'SECRET'.padEnd(300, '!');
const keptText = (round: number) => `${round}`.padEnd(SEGMENT_BYTES * 0.7, '.');
const SEALED = /\d-\d+\.log$/;

async function lifeOf(rig: Rig, topic: string) {
  const topicId = (await rig.partition.describe(TENANT, topic))?.topicId as number;
  return { topic, topicId, generation: formatGeneration(0, topicId) };
}

const deleteTopic = async (rig: Rig, topic: string) =>
  rig.delete({ kind: 'topic', ...(await lifeOf(rig, topic)), guardUntilMs: 0 });
const deleteMessage = async (rig: Rig, topic: string, offset: number) =>
  rig.delete({ kind: 'message', ...(await lifeOf(rig, topic)), start: offset, end: offset + 1 });

/** Each round fills a segment, which also holds one message of a secret topic and one of a chat. */
async function scatteredLog(rounds: number, seed = 1) {
  const rig = await Rig.open({ segmentBytes: SEGMENT_BYTES }, { seed, sectorBytes: 64, capacityBytes: 2 ** 24 });
  for (let round = 0; round < rounds; round++) {
    await rig.publish('kept', keptText(round));
    await rig.publish('SECRET-topic', SECRET);
    await rig.publish('chat', round === 1 ? SECRET : `line ${round}`);
  }
  return rig;
}

async function logWithGarbage(seed?: number) {
  const rig = await scatteredLog(3, seed);
  await deleteTopic(rig, 'SECRET-topic');
  await deleteMessage(rig, 'chat', 1);
  return rig;
}

async function expectOnlyWhatLives(rig: Rig) {
  expect(await rig.read('kept')).toEqual([0, 1, 2].map(keptText));
  expect(await rig.read('chat')).toEqual(['line 0', 'line 2']);
  expect(await rig.partition.describe(TENANT, 'SECRET-topic')).toBeUndefined();
  const all = await rig.partition.readMany({ tenant: TENANT, topics: ['**'], after: 0, limit: 9, maxBytes: 2 ** 20 });
  expect(all.messages.map(({ topic }) => topic)).toEqual(['kept', 'chat', 'kept', 'kept', 'chat']);
}

/** The bytes that `work` reads from segments and writes to any file but SQLite's. */
async function costOf(rig: Rig, work: () => Promise<unknown>) {
  const { bytesRead, bytesWritten } = rig.disk.counters;
  await work();
  return { read: rig.disk.counters.bytesRead - bytesRead, written: rig.disk.counters.bytesWritten - bytesWritten };
}

test('a topic that is scattered through a log is erased without reading or rewriting that log', async () => {
  const rig = await scatteredLog(20);
  await deleteTopic(rig, 'SECRET-topic');
  await deleteMessage(rig, 'chat', 1);
  // What is to be erased is remembered in the checkpoint.
  await rig.store.close();
  await rig.open();
  const { read, written } = await costOf(rig, () => rig.erase());
  expect(rig.disk.filesContaining('SECRET')).toEqual([]);
  expect(written).toBeLessThan(SEGMENT_BYTES / 2);
  // The last segment, where the deletions were logged, has too many dead records to list, and is searched whole.
  expect(read).toBeLessThan(SEGMENT_BYTES * 1.5);
  expect(await rig.read('kept')).toHaveLength(20);
});

test('a deletion that matches nothing rewrites no segment', async () => {
  const rig = await scatteredLog(3);
  const files = rig.segments().map((path) => rig.disk.node(path));
  await rig.delete({ kind: 'pattern', pattern: 'none.*', guardUntilMs: 0 });
  await rig.erase();
  const after = rig.segments().map((path) => rig.disk.node(path));
  for (const [index, file] of files.entries()) expect(after[index]).toBe(file);
  expect(rig.disk.filesContaining('none.*')).toEqual([]);
});

test.each<Restart>([
  { keep: 0.5, checkpoint: 'keep' },
  { keep: 0.5, checkpoint: 'discard' },
])('a crash at any step of blanking leaves no damage, and the erasure resumes: %o', async (restart) => {
  let overwrites = 0;
  for (let step = 0, finished = false; !finished; step++) {
    const rig = await logWithGarbage(step);
    let left = step;
    rig.disk.fault = ({ kind, path }) => {
      if (['read', 'open', 'list'].includes(kind) || left-- !== 0) return undefined;
      if (SEALED.test(path) && kind === 'sync') overwrites++;
      return 'crash';
    };
    finished = await rig.erase().then(
      () => true,
      () => false,
    );
    await rig.crash(restart);
    const { logs } = await verify(FOLDER, { disk: rig.disk, progress() {} });
    expect(
      logs.flatMap(({ harms }) => harms),
      `step ${step}`,
    ).toEqual([]);
    await rig.open();
    await expectOnlyWhatLives(rig);
    await rig.erase();
    expect(rig.disk.filesContaining('SECRET'), `step ${step}`).toEqual([]);
    expect(rig.reports).not.toContain('A segment is damaged');
    await rig.dispose();
  }
  expect(overwrites).toBe(3);
});

test('a reader never meets half of an overwrite', async () => {
  const rig = await logWithGarbage();
  const { open } = rig.disk;
  let reads = 0;
  rig.disk.open = (path, mode) => {
    const file = open.call(rig.disk, path, mode);
    if (mode !== 'write' || !SEALED.test(path)) return file;
    const write = async (bytes, position) => {
      const count = await file.write(bytes.subarray(0, 100), position);
      await expectOnlyWhatLives(rig);
      reads++;
      return count;
    };
    return { ...file, write };
  };
  await rig.erase();
  expect(reads).toBeGreaterThan(10);
  expect(rig.reports).toEqual([]);
});

test('a checkpoint from before a deletion is not trusted once the deletion has been blanked', async () => {
  const rig = await scatteredLog(3);
  await rig.store.close();
  const checkpoint = rig.disk.snapshotNative();
  await rig.open();
  await deleteTopic(rig, 'SECRET-topic');
  await deleteMessage(rig, 'chat', 1);
  await rig.erase();
  await rig.restart({ checkpoint });
  await expectOnlyWhatLives(rig);
  expect(isIntact(await verify(FOLDER, { disk: rig.disk, progress() {} }))).toBe(true);
});

test("a blanked message's id and offset are not used again after the checkpoint is lost", async () => {
  const rig = await scatteredLog(1);
  const send = () =>
    rig.partition.publish({ tenant: TENANT, drafts: [draftOf('t', 'a', { id: 'PRIVATE' })], atomic: false });
  await send();
  await deleteMessage(rig, 't', 0);
  await rig.erase();
  expect(rig.disk.filesContaining('PRIVATE')).toEqual([]);
  await rig.restart({ checkpoint: 'discard' });
  expect((await send()).outcomes[0]).toBe(Outcome.IdDeleted);
  expect((await rig.publish('t', 'b')).offsets[0]).toBe(1);
});

test('blanks count as dead space, across a rebuild too, and a rewrite frees it', async () => {
  const rig = await Rig.open({ segmentBytes: SEGMENT_BYTES });
  await rig.publish('t', ...Array.from({ length: 10 }, () => '.'.repeat(6000)));
  const sizes: number[] = [];
  for (let offset = 0; offset < 3; offset++) {
    await deleteMessage(rig, 't', offset);
    await rig.erase();
    sizes.push(Math.round((await rig.partition.stats()).segments[0].bytes / 6000));
    await rig.restart({ checkpoint: 'discard' });
  }
  expect(sizes).toEqual([10, 10, 7]);
});
