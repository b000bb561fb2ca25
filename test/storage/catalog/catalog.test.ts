import { expect, test } from 'vitest';
import { Random } from '../../simulator/random.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const nameOf = (index: number) => `device.${index}.events`;
const range = (count: number) => Array.from({ length: count }, (_, index) => index);

function publishTo(rig: Rig, topics: string[]) {
  return rig.partition.publish({ tenant: TENANT, drafts: topics.map((topic) => draftOf(topic, 'a')), atomic: false });
}

const drop = (rig: Rig, pattern: string) => rig.delete({ kind: 'pattern', pattern, guardUntilMs: 0 });

async function reopen(rig: Rig) {
  await rig.store.close();
  await rig.open();
}

async function listed(rig: Rig, prefix = '', after?: string, limit = 100_000) {
  const topics = await rig.partition.listTopics(TENANT, { prefix, after, limit });
  return topics.map(({ topic, nextOffset }) => [topic, nextOffset]);
}

/** Counts one kind of operation on the catalog's runs. */
async function operations(rig: Rig, counted: string, work: () => Promise<unknown>) {
  let count = 0;
  rig.disk.fault = ({ kind, path }) => {
    if (kind === counted && path.endsWith('.heads')) count++;
    return undefined;
  };
  await work();
  rig.disk.fault = undefined;
  return count;
}

test('topics far past the cache keep their offsets and their order', async () => {
  const random = new Random(1);
  const rig = await Rig.open({ cacheBytes: 16_384 });
  const stems = ['a', 'ab', 'é', 'x'.repeat(230)];
  const model = new Map<string, number>();
  const inOrder = () => [...model].sort(([a], [b]) => Buffer.from(a).compare(Buffer.from(b)));
  for (let step = 0; step < 60; step++) {
    const group = () => `${random.pick(stems)}.${random.between(0, 11)}`;
    const topics = range(80).map(() => `${group()}.${random.between(0, 40)}`);
    const { offsets } = await publishTo(rig, topics);
    for (const [index, topic] of topics.entries()) {
      expect(offsets[index]).toBe(model.get(topic) ?? 0);
      model.set(topic, offsets[index] + 1);
    }
    const [prefix, after, limit] = [group(), random.pick(topics), random.between(1, 60)];
    const later = inOrder().filter(
      ([name]) => name.startsWith(prefix) && Buffer.from(name).compare(Buffer.from(after)) > 0,
    );
    expect(await listed(rig, prefix, after, limit)).toEqual(later.slice(0, limit));
    if (random.chance(0.3)) {
      const doomed = group();
      await drop(rig, `${doomed}.*`);
      for (const name of model.keys()) if (name.startsWith(`${doomed}.`)) model.delete(name);
      if (random.chance(0.6)) await rig.erase();
    }
    if (random.chance(0.15)) await rig.restart();
  }
  expect(await listed(rig)).toEqual(inOrder());
  expect(rig.reports).not.toContain('Rebuilding from the log');
});

test('a topic that is not cached costs about one read, and a new name almost none', async () => {
  const rig = await Rig.open({ cacheBytes: 2 ** 20 });
  for (const first of [0, 1, 2]) {
    await publishTo(
      rig,
      range(2000).map((index) => nameOf(3 * index + first)),
    );
    await reopen(rig);
  }
  const names = range(2000).map((index) => nameOf((index * 7919) % 6000));
  const unknown = range(1000).map((index) => `${nameOf(index)}.new`);
  const misses = await operations(rig, 'read', () => publishTo(rig, names));
  expect(misses).toBeGreaterThanOrEqual(2000);
  expect(misses).toBeLessThan(2300);
  expect(await operations(rig, 'read', () => publishTo(rig, unknown))).toBeLessThan(50);
});

test.each([
  { replayed: 3000, mostReads: 100 },
  { replayed: 2, mostReads: 20 },
])('a restart that replays $replayed records reads the catalog the cheaper way', async ({ replayed, mostReads }) => {
  const rig = await Rig.open({ cacheBytes: 2 ** 23 });
  await publishTo(rig, range(12_000).map(nameOf));
  await reopen(rig);
  await publishTo(rig, range(replayed).map(nameOf));
  await rig.crash();
  expect(await operations(rig, 'read', () => rig.open())).toBeLessThan(mostReads);
  const { offsets } = await publishTo(rig, [nameOf(replayed - 1), nameOf(replayed)]);
  expect([...offsets]).toEqual([2, 1]);
});

/** A store in which three runs have heads of the topics named SECRET, whose deletion is still to be erased. */
async function withSecrets(topics: number) {
  const rig = await Rig.open({ cacheBytes: 2 ** 22 }, { sectorBytes: 64 });
  const secrets = ['a.SECRET.1', 'a.SECRET.2'];
  await publishTo(rig, [...range(topics).map(nameOf), ...secrets]);
  await reopen(rig);
  await publishTo(rig, [nameOf(0), ...secrets]);
  await reopen(rig);
  await drop(rig, 'a.SECRET.*');
  return rig;
}

test('erasing a name leaves the rest of the catalog where it is', async () => {
  const rig = await withSecrets(3000);
  const runs = () => rig.disk.paths().filter((path) => path.endsWith('.heads'));
  const before = runs();
  expect(before.filter((path) => rig.disk.filesContaining('SECRET').includes(path))).toHaveLength(2);
  expect(await operations(rig, 'write', () => rig.erase())).toBeLessThan(25);
  expect(runs()).toEqual(expect.arrayContaining(before));
  expect(rig.disk.filesContaining('SECRET')).toEqual([]);
  expect(rig.reports).toEqual([]);
  await rig.crash();
  // The dead disk itself refuses a last checkpoint, of the total that the erasure logged for billing.
  const reportsAtCrash = [...rig.reports];
  await rig.open();
  expect(await listed(rig)).toHaveLength(3000);
  expect(rig.reports).toEqual(reportsAtCrash);
});

test('a power loss at any step of blanking brings no topic back, and the next erasure finishes it', async () => {
  let crashes = 0;
  for (let crashed = true; crashed; crashes++) {
    const rig = await withSecrets(3);
    let left = crashes;
    rig.disk.fault = ({ kind, path }) =>
      path.endsWith('.heads') && (kind === 'write' || kind === 'sync') && left-- === 0 ? 'crash' : undefined;
    await rig.erase().catch(() => {});
    crashed = rig.disk.crashed;
    await rig.restart({ keep: 0.5 });
    expect(await listed(rig), `crash ${crashes}`).toEqual([0, 1, 2].map((index) => [nameOf(index), index ? 1 : 2]));
    await rig.erase();
    expect(rig.disk.filesContaining('SECRET'), `crash ${crashes}`).toEqual([]);
    expect(rig.reports).not.toContain('Rebuilding from the log');
    await rig.dispose();
  }
  expect(crashes).toBeGreaterThan(20);
});

test('a cache that the partitions cannot use is refused, with the most that they can', async () => {
  await expect(Rig.open({ partitions: 2, cacheBytes: 3 * 2 ** 30 })).rejects.toThrow('--cache-size to 2GiB or less');
});
