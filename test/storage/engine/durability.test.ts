import { expect, test } from 'vitest';
import { nextTurn } from '../../../storage/api/clock.js';
import { readWholeFile } from '../../../storage/platform/files.js';
import type { DiskOperation, Fault } from '../../simulator/fake-disk.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const UNAVAILABLE = { code: 'unavailable' };
const isLogSync = ({ kind, path }: DiskOperation) => kind === 'sync' && path.endsWith('.log');

/** Each fault strikes once, after the one before it. */
function inTurn(...steps: [(operation: DiskOperation) => boolean, Fault][]) {
  return (operation: DiskOperation) => (steps[0]?.[0](operation) ? steps.shift()?.[1] : undefined);
}

test('a log cut at any byte of its unmarked commits opens with exactly the whole ones, and goes on from there', async () => {
  const rig = await Rig.open({}, { capacityBytes: 2 ** 20 });
  const [path] = rig.segments();
  const commits = [{ end: rig.disk.node(path).visible.size, texts: [] as string[] }];
  for (const texts of [['a'], ['b', 'c']]) {
    await rig.publish('t', ...texts);
    commits.push({ end: rig.disk.node(path).visible.size, texts });
  }
  const log = readWholeFile(rig.disk, path);
  for (let length = commits[0].end; length <= log.length; length++) {
    await rig.crash({ keep: 1, checkpoint: 'discard' });
    rig.disk.node(path).truncate(0);
    rig.disk.node(path).write(log.subarray(0, length), 0);
    await rig.open();
    const kept = commits.filter(({ end }) => end <= length).flatMap(({ texts }) => texts);
    expect((await rig.publish('t', 'next')).offsets[0]).toBe(kept.length);
    expect(await rig.read('t'), `cut at ${length}`).toEqual([...kept, 'next']);
  }
});

test('a write is neither acknowledged nor shown before its sync', async () => {
  const rig = await Rig.open({}, { maxDelayTurns: 20 });
  let synced = false;
  rig.disk.fault = (operation) => {
    synced ||= isLogSync(operation);
    return undefined;
  };
  const acknowledged = rig.publish('t', 'a').then(() => synced);
  while ((await rig.read('t')).length === 0) await nextTurn();
  expect(synced).toBe(true);
  expect(await acknowledged).toBe(true);
});

test('after a failed sync a partition serves reads, and takes no write until a restart', async () => {
  const rig = await Rig.open();
  await rig.publish('t', 'a');
  rig.disk.fault = inTurn([isLogSync, 'EIO']);
  await expect(rig.publish('t', 'lost')).rejects.toMatchObject(UNAVAILABLE);
  expect(await rig.read('t')).toEqual(['a']);
  rig.clock.advance(60_000);
  await expect(rig.publish('t', 'refused')).rejects.toThrow(/failed a sync.*restart/);
  expect((await rig.partition.stats()).refusing).toBe('unavailable');
  await rig.restart({ keep: 1 });
  await rig.publish('t', 'b');
  await rig.restart();
  expect(await rig.read('t')).toEqual(['a', 'b']);
});

test('what a failed sync left only in the page cache is made durable before the next process shows it', async () => {
  const rig = await Rig.open({}, { sectorBytes: 64 });
  const unsure = 'x'.repeat(2000);
  rig.disk.fault = inTurn([isLogSync, 'EIO'], [({ kind }) => kind === 'truncate', 'crash']);
  await expect(rig.publish('t', unsure)).rejects.toMatchObject(UNAVAILABLE);
  await expect.poll(() => rig.disk.crashed).toBe(true);
  await rig.restart({ keep: 1 });
  await rig.publish('t', 'b');
  await rig.restart();
  expect(await rig.read('t')).toEqual([unsure, 'b']);
});

test('a first start that is killed at any step leaves a folder whose later writes survive power loss', async () => {
  for (let step = 0, finished = false; !finished; step++) {
    const rig = new Rig();
    let left = step;
    rig.disk.fault = ({ kind }) => (kind !== 'read' && left-- === 0 ? 'crash' : undefined);
    finished = await rig.open().then(
      () => left >= 0,
      () => false,
    );
    await rig.restart({ keep: 1 });
    await rig.publish('t', 'a');
    await rig.restart();
    expect(await rig.read('t'), `killed at step ${step}`).toEqual(['a']);
  }
});

test('a disk error while closing fails every write that is waiting, and the close still ends', async () => {
  const rig = await Rig.open({}, { maxDelayTurns: 9 });
  let second: Promise<unknown> | undefined;
  let closed: Promise<void> | undefined;
  rig.disk.fault = (operation) => {
    if (operation.kind !== 'write') return isLogSync(operation) ? 'EIO' : undefined;
    // The first commit is being written, so this one waits behind it.
    second ??= rig.publish('t', 'b').catch((error) => error);
    closed ??= rig.store.close();
    return undefined;
  };
  await expect(rig.publish('t', 'a')).rejects.toMatchObject(UNAVAILABLE);
  expect(await second).toMatchObject(UNAVAILABLE);
  await closed;
  expect(rig.disk.openFiles).toBe(0);
});

test('short writes are finished', async () => {
  const rig = await Rig.open({ segmentBytes: 1024, checkpointRecords: 4 });
  rig.disk.fault = () => 'short';
  const texts = Array.from({ length: 20 }, (_, index) => String(index).repeat(100));
  for (const text of texts) await rig.publish('t', text);
  await rig.restart();
  expect(await rig.read('t')).toEqual(texts);
  expect(rig.reports.join()).not.toMatch(/Rebuilding|damaged|Trimmed/);
});

test('times never fall along the log when the clock does, even after all that showed them is erased', async () => {
  const rig = await Rig.open({ segmentBytes: 1024 });
  const timeOfNext = async () => {
    await rig.publish('t', 'a');
    return (await rig.partition.describe(TENANT, 't'))?.lastPublishAt;
  };
  const first = await timeOfNext();
  rig.clock.step(-60_000);
  expect(await timeOfNext()).toBe(first);

  rig.clock.step(120_000);
  await rig.partition.configure(TENANT, 'idle', { idleTtlMs: 1 });
  rig.clock.advance(5);
  await rig.erase();
  const latest = rig.clock.now();
  rig.clock.step(-120_000);
  await rig.restart({ checkpoint: 'discard' });
  expect(await timeOfNext()).toBe(latest);
});

test.each([0, 60_000])('a rebuild keeps the results of a renewed session, in a log %i ms ahead', async (aheadMs) => {
  const rig = await Rig.open({ segmentBytes: 1024, checkpointRecords: 2 });
  rig.clock.step(aheadMs);
  await rig.publish('other', 'x');
  rig.clock.step(-aheadMs);
  const send = (number: number) => {
    const session = { id: 's', number, confirmed: 0, keepUntilMs: rig.clock.now() + 1000 };
    return rig.partition.publish({ tenant: TENANT, drafts: [draftOf('t', 'a')], atomic: false, session });
  };
  const first = await send(1);
  for (let count = 0; count < 10; count++) await rig.publish('other', 'x'.repeat(300));
  rig.clock.advance(900);
  await send(2);
  rig.clock.advance(900);
  await rig.restart({ checkpoint: 'discard' });
  expect(await send(1)).toEqual(first);
});
