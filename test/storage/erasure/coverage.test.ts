/** What each deletion is found to have removed. The clock is still, so no sweep starts before `erase`. */
import { expect, test } from 'vitest';
import { formatGeneration } from '../../../sdk/protocol/names.js';
import { nextTurn } from '../../../storage/api/clock.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

/** In each of three rooms, ana and a bot take turns. */
async function withRooms(turns: number) {
  const rig = await Rig.open({ segmentBytes: 2 ** 16 }, { capacityBytes: 2 ** 26 });
  const drafts = Array.from({ length: turns }, () =>
    ['room.a', 'room.b', 'room.c'].flatMap((topic) =>
      ['ana', 'bot'].map((who) => draftOf(topic, `<${who}>`, { publisher: who })),
    ),
  ).flat();
  await rig.partition.publish({ tenant: TENANT, drafts, atomic: false });
  return rig;
}

const publisher = (rig, name) => ({ kind: 'publisher', topics: ['**'], hash: rig.store.keyedHash(TENANT, name) });
const pattern = (pattern) => ({ kind: 'pattern', pattern, guardUntilMs: 0 });

async function life(rig, topic) {
  const { topicId } = await rig.partition.describe(TENANT, topic);
  return { topic, topicId, generation: formatGeneration(0, topicId) };
}

/** As `topics/messages`, for the first so many deletions. */
async function covered(rig, count) {
  await rig.erase();
  const totals = await rig.partition.coverage(Array.from({ length: count }, (_, index) => index + 1));
  return totals.map(({ topics, messages }) => `${topics}/${messages}`);
}

test('a crash at any point of a sweep, with or without the checkpoint, neither loses a count nor repeats one', async () => {
  const partial = new Set();
  for (const [index, stopAt] of [1, 300, 600, 899].entries()) {
    const rig = await withRooms(300);
    await rig.delete(publisher(rig, 'bot'));
    const erasing = rig.erase().catch(() => {});
    while ((await rig.partition.coverage([1]))[0].messages < stopAt) await nextTurn();
    partial.add((await rig.partition.coverage([1]))[0].messages);
    await rig.publish('other', 'makes the sweep so far durable');
    await rig.restart({ checkpoint: index % 2 ? 'discard' : 'keep' });
    await erasing;
    expect(await covered(rig, 1)).toEqual(['3/900']);
    await rig.restart({ checkpoint: 'discard' });
    expect(await covered(rig, 1), 'from the compacted log alone').toEqual(['3/900']);
    await rig.partition.forgetCoverage([1]);
    expect(await covered(rig, 1)).toEqual(['0/0']);
  }
  expect(partial.size).toBeGreaterThan(2);
});

test.each([5, 700])(
  'a message that several deletions cover counts for the first, with %i turns a room',
  async (turns) => {
    const rig = await withRooms(turns);
    const [a, b] = [await life(rig, 'room.a'), await life(rig, 'room.b')];
    await rig.delete(publisher(rig, 'bot'));
    await rig.delete(publisher(rig, 'bot'));
    await rig.delete({ kind: 'oldest', ...b, start: 0, end: 2 * turns - 2 });
    await rig.delete({ kind: 'topic', ...a, guardUntilMs: 0 });
    expect(await rig.partition.describe(TENANT, 'room.a')).toBeUndefined();
    await rig.delete(pattern('room.*'));
    await rig.delete(pattern('**'));
    await rig.delete(publisher(rig, 'ana'));
    expect(await covered(rig, 7)).toEqual([
      `3/${3 * turns}`,
      '0/0',
      `1/${turns - 1}`,
      `1/${turns}`,
      `2/${turns + 1}`,
      '0/0',
      '0/0',
    ]);
    expect(rig.disk.filesContaining('room.')).toEqual([]);
  },
);

test('what expires, or makes way for a new life of its name, before the sweep still counts', async () => {
  const rig = await withRooms(5);
  await rig.delete(publisher(rig, 'bot'));
  await rig.partition.configure(TENANT, 'room.a', { maxMessages: 1 });
  await rig.delete(pattern('room.b'));
  await rig.publish('room.b', 'new');
  expect(await covered(rig, 2)).toEqual(['3/15', '1/5']);
  expect(await rig.read('room.b')).toEqual(['new']);
});

test('an erasure leaves nothing in a topic that a later deletion hides during its sweep', async () => {
  const rig = await withRooms(700);
  await rig.delete(publisher(rig, 'bot'));
  const erasing = rig.erase();
  while ((await rig.partition.coverage([1]))[0].messages === 0) await nextTurn();
  await rig.delete(pattern('room.c'));
  await erasing;
  expect(rig.disk.filesContaining('<bot>')).toEqual([]);
  expect(await covered(rig, 2)).toEqual(['3/2100', '1/700']);
});

test('a large topic that idles out or is created again during the search counts in full', async () => {
  const rig = await withRooms(1500);
  await rig.delete(publisher(rig, 'bot'));
  await rig.delete({ kind: 'topic', ...(await life(rig, 'room.b')), guardUntilMs: 0 });
  await rig.delete({ kind: 'topic', ...(await life(rig, 'room.c')), guardUntilMs: 0 });
  await Promise.all([rig.publish('room.b', 'first'), rig.publish('room.b', 'second')]);
  await rig.partition.configure(TENANT, 'room.c', {});
  await rig.clock.advance(5);
  await rig.partition.configure(TENANT, 'room.a', { idleTtlMs: 1 });
  expect(await rig.partition.describe(TENANT, 'room.a')).toBeUndefined();
  expect(await rig.read('room.b')).toEqual(['first', 'second']);
  expect(await covered(rig, 3)).toEqual(['3/4500', '1/1500', '1/1500']);
});
