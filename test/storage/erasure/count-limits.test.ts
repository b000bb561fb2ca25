/** Limits of messages and bytes, beside deletions that are not yet swept. The clock is still, so no sweep starts. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { nextTurn } from '../../../storage/api/clock.js';
import type { TenantRules } from '../../../storage/api/rules.js';
import { Tombstones } from '../../../storage/erasure/deletion/tombstones.js';
import { Log } from '../../../storage/log/log.js';
import { Segment } from '../../../storage/log/segment.js';
import { ManyReader } from '../../../storage/partition/read/many-reader.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const textsOf = (count: number) => Array.from({ length: count }, (_, index) => `<${1000 + index}>`);

/** After each of ana's messages comes one from a publisher who is then deleted. */
async function withHiddenMessages(count: number) {
  const rig = await Rig.open({ eraseWithinMs: 80_000 }, { capacityBytes: 2 ** 24 });
  const drafts = textsOf(count).flatMap((text) => [
    draftOf('t', text, { publisher: 'ana' }),
    draftOf('t', '<spam>', { publisher: 'bot' }),
  ]);
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  const bytesEach = ((await rig.partition.describe(TENANT, 't'))?.bytes as number) / drafts.length;
  await rig.delete({ kind: 'publisher', topics: ['*'], hash: rig.store.keyedHash(TENANT, 'bot') });
  return { rig, bytesEach };
}

test.each(['maxMessages', 'maxBytes'])('deleted messages do not push live ones over %s', async (limit) => {
  const { rig, bytesEach } = await withHiddenMessages(6);
  await rig.partition.configure(TENANT, 't', { [limit]: limit === 'maxBytes' ? 4 * bytesEach : 4 });
  expect(await rig.read('t')).toEqual(['<1002>', '<1003>', '<1004>', '<1005>']);
  await rig.partition.publish({
    tenant: TENANT,
    drafts: [draftOf('t', '<1006>', { publisher: 'ana' })],
    atomic: false,
  });
  expect(await rig.read('t')).toEqual(['<1003>', '<1004>', '<1005>', '<1006>']);
  await rig.erase();
  expect(await rig.read('t')).toEqual(['<1003>', '<1004>', '<1005>', '<1006>']);
});

test("a long topic's limit waits for the sweep, and then keeps as many as it should", async () => {
  const { rig } = await withHiddenMessages(400);
  await rig.partition.configure(TENANT, 't', { maxMessages: 300 });
  expect(await rig.read('t')).toEqual(textsOf(400));
  await rig.erase();
  expect(rig.disk.filesContaining('<1099>')).toEqual([]);
  expect(await rig.read('t')).toEqual(textsOf(400).slice(100));
});

test('however long a sweep is delayed, a reader loses nothing to deleted messages', async () => {
  const { rig } = await withHiddenMessages(400);
  await rig.partition.configure(TENANT, 't', { maxMessages: 300 });
  rig.clock.step(10_001);
  expect((await rig.read('t')).slice(-300)).toEqual(textsOf(400).slice(100));
});

/** The sweep finds nothing and never retires its tombstone, so the deleted messages remain hidden and unswept. */
function stallSweeps() {
  const finish = vi.spyOn(Tombstones.prototype, 'finish').mockImplementation(() => {});
  const sweep = vi
    .spyOn(ManyReader.prototype, 'read')
    .mockResolvedValue({ messages: [], position: Infinity, atEnd: true });
  onTestFinished(() => [finish, sweep].forEach((spy) => void spy.mockRestore()));
}

test.each(['maxMessages', 'maxBytes'])(
  'while no sweep ends, a topic far over %s is trimmed at once by counting live messages',
  async (limit) => {
    const { rig, bytesEach } = await withHiddenMessages(400);
    stallSweeps();
    await rig.partition.configure(TENANT, 't', { [limit]: limit === 'maxBytes' ? 300 * bytesEach : 300 });
    await rig.partition.expire();
    expect(await rig.read('t')).toEqual(textsOf(400).slice(100));
  },
);

test('a topic that is a little over its limit waits for them, but not for ever', async () => {
  const { rig } = await withHiddenMessages(10);
  stallSweeps();
  await rig.publish('t', ...textsOf(1000));
  await rig.partition.configure(TENANT, 't', { maxMessages: 900 });
  await rig.partition.expire();
  expect(await rig.read('t')).toHaveLength(1010);
  await rig.clock.advance(10_001);
  await rig.partition.expire();
  expect(await rig.read('t')).toEqual(textsOf(1000).slice(100));
});

test('a deleted message that is not yet durable pushes nothing out', async () => {
  const rig = await Rig.open();
  const publish = (text, publisher) =>
    rig.partition.publish({ tenant: TENANT, drafts: [draftOf('t', text, { publisher })], atomic: false });
  await rig.partition.configure(TENANT, 't', { maxMessages: 2 });
  await publish('<first>', 'ana');
  let release = () => {};
  const held = new Promise<void>((resolve) => (release = resolve));
  const append = Log.prototype.append;
  const spy = vi.spyOn(Log.prototype, 'append').mockImplementation(function (...args) {
    return held.then(() => append.apply(this, args));
  });
  onTestFinished(() => spy.mockRestore());
  const turns = async () => {
    for (let turn = 0; turn < 10; turn++) await nextTurn();
  };
  const calls = [
    publish('<spam>', 'bot'),
    rig.delete({ kind: 'publisher', topics: ['*'], hash: rig.store.keyedHash(TENANT, 'bot') }),
  ];
  await turns();
  calls.push(publish('<second>', 'ana'), rig.read('t'));
  await turns();
  release();
  await Promise.all(calls);
  expect(await rig.read('t')).toEqual(['<first>', '<second>']);
});

test('a deletion does not bring back what a limit had already pushed out', async () => {
  const rig = await Rig.open();
  await rig.partition.configure(TENANT, 't', { maxMessages: 1 });
  const drafts = [draftOf('t', '<old>', { publisher: 'ana' }), draftOf('t', '<new>', { publisher: 'bot' })];
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  await rig.delete({ kind: 'publisher', topics: ['*'], hash: rig.store.keyedHash(TENANT, 'bot') });
  expect(await rig.read('t')).toEqual([]);
  await rig.erase();
  expect(rig.disk.filesContaining('<old>')).toEqual([]);
});

test('nor what a policy had, which no topic has yet been told of', async () => {
  const rig = new Rig();
  let policy: TenantRules['policy'];
  rig.rules = { reserved: {}, tenant: () => ({ maxTopics: undefined, maxStoredBytes: undefined, policy }) };
  await rig.open();
  const drafts = [draftOf('t', '<old>', { publisher: 'ana' }), draftOf('t', '<new>', { publisher: 'bot' })];
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  policy = () => ({ maxMessages: 1 });
  await rig.delete({ kind: 'review', pattern: '**' });
  await rig.delete({ kind: 'publisher', topics: ['*'], hash: rig.store.keyedHash(TENANT, 'bot') });
  expect(await rig.read('t')).toEqual([]);
});

test('nor a dead letter, when the origin of a newer one is deleted', async () => {
  const rig = await Rig.open();
  await rig.partition.configure(TENANT, 'dead', { maxMessages: 1 });
  const drafts = ['old', 'new'].map((topic) =>
    draftOf('dead', topic, { origins: [{ topic, generation: 'g1-1', offset: 0 }] }),
  );
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  await rig.delete({ kind: 'pattern', pattern: 'new.**', guardUntilMs: 0 });
  expect(await rig.read('dead')).toEqual([]);
});

test('a listing looks through no more than 512 messages in a turn, however many topics are over their limits', async () => {
  const rig = await Rig.open({}, { capacityBytes: 2 ** 24 });
  const names = textsOf(16);
  const round = () =>
    rig.partition.publish({ tenant: TENANT, drafts: names.map((name) => draftOf(name, 'a')), atomic: false });
  for (const name of names) await rig.partition.configure(TENANT, name, { maxMessages: 99 });
  for (let count = 0; count < 99; count++) await round();
  await rig.delete({ kind: 'publisher', topics: ['*'], hash: rig.store.keyedHash(TENANT, 'bot') });
  await round();
  const reads = vi.spyOn(Segment.prototype, 'readRecord');
  onTestFinished(() => reads.mockRestore());
  const listed = () => rig.partition.listTopics(TENANT, { prefix: '', limit: 100 });
  expect(await listed()).toHaveLength(16);
  expect(reads.mock.calls).toHaveLength(500);
  await rig.erase();
  expect((await listed()).map(({ messages }) => messages)).toEqual(Array(16).fill(99));
});

test('a sweep does not look through a topic again for each of its messages while a policy is reviewed', async () => {
  const { rig } = await withHiddenMessages(200);
  await rig.partition.configure(TENANT, 't', { maxMessages: 200 });
  await rig.delete({ kind: 'review', pattern: '**' });
  const reads = vi.spyOn(Segment.prototype, 'readRecord');
  onTestFinished(() => reads.mockRestore());
  await rig.erase();
  expect(reads.mock.calls.length).toBeLessThan(1000);
  expect(await rig.read('t')).toEqual(textsOf(200));
});
