import { expect, test } from 'vitest';
import { topicHash } from '../../../storage/api/topic-hash.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const BOUNDS = { limit: 10_000, maxBytes: 2 ** 24 };

function schedule(rig, tenant, texts, deliverAt, more = {}) {
  const drafts = texts.map((text) => draftOf('t', text, { deliverAt }));
  for (const draft of drafts) draft.hash = topicHash(tenant, draft.topicBytes, 0, draft.topicEnd);
  return rig.partition.publish({ tenant, drafts, atomic: false, ...more });
}

test('a batch that is sent again after a crash is scheduled once, and gets its first ids and time', async () => {
  const rig = await Rig.open();
  const deliverAt = rig.clock.now() + 1000;
  const session = { id: 's', number: 1, confirmed: 0, keepUntilMs: deliverAt };
  const first = await schedule(rig, TENANT, ['a', 'b'], deliverAt, { session });
  await rig.restart();
  expect(await schedule(rig, TENANT, ['a', 'b'], deliverAt + 5, { session })).toEqual(first);
  const { scheduled } = await rig.partition.listScheduled({ tenant: TENANT, ...BOUNDS });
  expect(scheduled.map(({ id }) => id)).toEqual([...first.madeIds.values()]);
});

test("one tenant's backlog of due messages does not hold up another's", async () => {
  const rig = await Rig.open();
  await schedule(rig, TENANT, Array(1000).fill('backlog'), rig.clock.now() + 1000);
  await schedule(rig, 2, ['other'], rig.clock.now() + 2000);
  await rig.restart();
  rig.clock.advance(2000);
  await expect.poll(() => rig.read('t')).toHaveLength(1000);
  const read = async (tenant) =>
    (await rig.partition.readTopic({ tenant, topic: 't', start: { offset: 0 }, ...BOUNDS })).messages;
  const [other] = await read(2);
  expect((await read(TENANT)).filter(({ sequence }) => sequence < other.sequence).length).toBeLessThan(50);
});

test("an importing tenant's messages wait until its import is complete", async () => {
  const rig = new Rig();
  let importing = true;
  const limits = { maxTopics: undefined, maxStoredBytes: undefined };
  rig.rules = { tenant: (id) => ({ ...limits, importing: importing && id === TENANT }), reserved: {} };
  await rig.open();
  await schedule(rig, TENANT, ['held'], rig.clock.now());
  await schedule(rig, 2, ['free'], rig.clock.now());
  await expect.poll(async () => (await rig.partition.describe(2, 't')).messages).toBe(1);
  expect(await rig.read('t')).toEqual([]);
  importing = false;
  rig.clock.advance(1000);
  await expect.poll(() => rig.read('t')).toEqual(['held']);
});
