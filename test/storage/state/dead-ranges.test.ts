/** Deleting many topics whose messages lie across segments. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { MessageIndex } from '../../../storage/index/message-index.js';
import { HEADER_BYTES } from '../../../storage/log/record.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const TOPICS = 2000;
const SETTINGS = { segmentBytes: 2 ** 18, cacheBytes: 2 ** 22 };
const DISK = { capacityBytes: 2 ** 26 };

function publishToAll(rig: Rig, prefix: string, text: string) {
  const drafts = Array.from({ length: TOPICS }, (_, index) => draftOf(`${prefix}.${index}`, text.padEnd(64, '.')));
  return rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
}

/** Each round fills a segment. */
async function fillRounds(rig: Rig, rounds: number) {
  for (let round = 0; round < rounds; round++) await publishToAll(rig, 'gone', 'SECRET');
}

const deleteAll = (rig: Rig) => rig.delete({ kind: 'pattern', pattern: 'gone.*', guardUntilMs: 0 });

test('once their segments are marked, few of the deleted topics are looked up in the index', async () => {
  const rig = await Rig.open(SETTINGS, DISK);
  await fillRounds(rig, 3);
  const walk = vi.spyOn(MessageIndex.prototype, 'walk');
  onTestFinished(() => walk.mockRestore());
  await deleteAll(rig);
  await rig.erase();
  expect(walk.mock.calls.length).toBeLessThan(TOPICS / 4);
  expect(rig.disk.filesContaining('SECRET')).toEqual([]);
});

test('a segment that only the last of them reaches is erased, and one that none reaches is left alone', async () => {
  const rig = await Rig.open(SETTINGS, DISK);
  await fillRounds(rig, 1);
  await publishToAll(rig, 'beside', 'kept');
  await rig.publish('gone.999', 'SECRET');
  await publishToAll(rig, 'apart', 'kept');
  await publishToAll(rig, 'later', 'kept');
  await fillRounds(rig, 1);
  const [untouched] = rig.disk.filesContaining('apart.0').filter((path) => path.endsWith('.log'));
  const before = rig.disk.node(untouched);
  await deleteAll(rig);
  await rig.erase();
  expect(rig.disk.filesContaining('SECRET')).toEqual([]);
  expect(rig.disk.node(untouched)).toBe(before);
  expect(await rig.read('beside.7')).toHaveLength(1);
});

test('the sample still shows that segments are mostly dead, so their space comes back before any erasure', async () => {
  const rig = await Rig.open(SETTINGS, DISK);
  await fillRounds(rig, 4);
  await publishToAll(rig, 'later', 'kept');
  await deleteAll(rig);
  await vi.waitFor(() => {
    rig.clock.advance(1000);
    expect(rig.disk.filesContaining('SECRET')).toEqual([]);
  }, 20_000);
});

test('a sweep shares a sync among a thousand topics or more', async () => {
  const rig = await Rig.open(SETTINGS, DISK);
  await fillRounds(rig, 1);
  // The first erasure after a publish logs the tenant's total for billing, with a sync that is not the sweep's.
  await rig.publish('first', 'x');
  await rig.delete({ kind: 'pattern', pattern: 'first', guardUntilMs: 0 });
  await rig.erase();
  await deleteAll(rig);
  const before = (await rig.partition.stats()).counters.syncs;
  await rig.erase();
  expect((await rig.partition.stats()).counters.syncs - before).toBeLessThanOrEqual(TOPICS / 1000 + 1);
});

test("a sampled topic's removed messages do not make live segments look dead, and merge into one", async () => {
  const rig = await Rig.open(SETTINGS, DISK);
  // Together these two fall one byte short of a sample, so the next topic is sampled.
  const spare = SETTINGS.segmentBytes / 64 - 1 - 2 * (HEADER_BYTES + 'gone.a'.length);
  await rig.publish('gone.a', 'x');
  await rig.publish('gone.b', 'x');
  for (let round = 0; round < 8; round++) {
    const drafts = Array.from({ length: 8 }, () => draftOf('gone.b', 'x'.repeat(1000), { key: 'old' }));
    await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
    await rig.publish('kept', 'x'.repeat(240_000));
  }
  await rig.publish('gone.a', 'x'.repeat(spare - 1));
  await rig.delete({ kind: 'key', topics: ['gone.b'], hash: rig.store.keyedHash(TENANT, 'old') });
  rig.clock.advance(100);
  await vi.waitFor(async () => expect((await rig.partition.describe(TENANT, 'gone.b'))?.messages).toBe(1));
  await deleteAll(rig);
  await rig.erase();
  const { segments } = await rig.partition.stats();
  expect(Math.max(...segments.map(({ bytes }) => bytes))).toBeLessThanOrEqual(SETTINGS.segmentBytes);
});
