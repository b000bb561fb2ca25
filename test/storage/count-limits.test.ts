/** Limits of messages and bytes, beside deletions that are not yet swept. The clock is still, so no sweep starts. */
import { expect, test } from 'vitest';
import { draftOf, Rig, TENANT } from './support.js';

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

test('a limit waits for no longer than an eighth of the erasure deadline', async () => {
  const { rig } = await withHiddenMessages(400);
  await rig.partition.configure(TENANT, 't', { maxMessages: 300 });
  rig.clock.step(10_001);
  expect((await rig.read('t')).length).toBeLessThanOrEqual(300);
});
