/** Compaction by key, for topics with more keys than it holds in memory. */
import { expect, test } from 'vitest';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const HOUR = 3_600_000;
const range = (count: number) => Array.from({ length: count }, (_, index) => index);

async function compactedTopic(keysInMemory: number) {
  const rig = await Rig.open({ keysInMemory, keyDeleteRetentionMs: 10 * HOUR, cacheBytes: 2 ** 22 });
  await rig.partition.configure(TENANT, 'state', { compact: true });
  return rig;
}

function publish(rig: Rig, keys: number[], textOf: (key: number) => string) {
  const drafts = keys.map((key) => draftOf('state', textOf(key), { key: `key-${key}` }));
  return rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
}

/** The clock goes on by seconds while this waits, for a run that is scheduled after the jump. */
async function compactTo(rig: Rig, messages: number, afterMs = HOUR) {
  rig.clock.advance(afterMs);
  const count = async () => {
    rig.clock.advance(1000);
    return (await rig.partition.describe(TENANT, 'state'))?.messages;
  };
  await expect.poll(count).toBe(messages);
}

test('every key keeps just its newest message, and a marker goes only once it is old enough', async () => {
  const rig = await compactedTopic(700);
  const keys = range(2000);
  const newest = (key: number) => (key % 4 === 0 ? '' : `new ${key}`);
  await publish(rig, keys, (key) => `old ${key}`);
  await publish(rig, keys, newest);
  await compactTo(rig, 2000);
  expect(await rig.read('state')).toEqual(keys.map(newest));
  await compactTo(rig, 1500, 10 * HOUR);
  const kept = keys.map(newest).filter(Boolean);
  expect(await rig.partition.describe(TENANT, 'state')).toMatchObject({
    bytes: kept.reduce((sum, text) => sum + text.length, 0) + (await fieldBytes(rig)),
    droppedMarker: { offset: 3996 },
  });
  expect(rig.disk.paths().filter((path) => path.includes('keys'))).toEqual([]);
  await rig.restart({ keep: 1, checkpoint: 'discard' });
  expect(await rig.read('state')).toEqual(kept);
});

/** What the topic's messages count toward its size beside their payloads. */
async function fieldBytes(rig: Rig) {
  const bounds = { tenant: TENANT, limit: 10_000, maxBytes: 2 ** 24 };
  const { messages } = await rig.partition.readTopic({ ...bounds, topic: 'state', start: { offset: 0 } });
  return messages.reduce((sum, { topicEnd, payloadStart }) => sum + payloadStart - topicEnd, 0);
}

test('ten times the messages take at most 15 times the reading', async () => {
  const bytesRead = async (keys: number) => {
    const rig = await compactedTopic(1000);
    for (const text of ['old', 'new']) await publish(rig, range(keys), () => text.padEnd(200));
    const before = rig.disk.counters.bytesRead;
    await compactTo(rig, keys, keys * 20 + 10_000);
    return rig.disk.counters.bytesRead - before;
  };
  expect((await bytesRead(5000)) / (await bytesRead(500))).toBeLessThan(15);
});

test('with no room for the scratch file, the keys in memory are compacted, and the others later', async () => {
  const rig = await compactedTopic(100);
  for (const text of ['old', 'new']) await publish(rig, range(300), () => text);
  rig.disk.fault = ({ path }) => (path.endsWith('keys.tmp') ? 'ENOSPC' : undefined);
  await compactTo(rig, 500);
  expect(rig.reports).toContain('The disk is too full to compact all keys of a topic');
  rig.disk.fault = undefined;
  await compactTo(rig, 300);
  expect(await rig.read('state')).toEqual(Array(300).fill('new'));
});

test('a run that is broken off drops no marker, so a removed key does not come back', async () => {
  const rig = await compactedTopic(5);
  for (const text of ['old', '']) await publish(rig, range(1000), () => text);
  const configure = (compact: boolean) => rig.partition.configure(TENANT, 'state', { compact });
  let switched: Promise<unknown> | undefined;
  rig.disk.fault = ({ path }) => {
    if (path.endsWith('keys.tmp')) switched ??= configure(false).then(() => configure(true));
    return undefined;
  };
  await compactTo(rig, 0, 11 * HOUR);
  expect(switched).toBeDefined();
});
