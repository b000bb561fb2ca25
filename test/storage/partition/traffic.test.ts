import { expect, test } from 'vitest';
import { topicHash } from '../../../storage/api/topic-hash.js';
import { draftOf, Rig, TENANT } from '../../support/store.js';

const publishedIn = async (rig: Rig) => (await rig.partition.traffic(TENANT)).published;
const dropAll = (rig: Rig, pattern: string) => rig.delete({ kind: 'pattern', pattern, guardUntilMs: 0 });

function publishTo(rig: Rig, tenant: number, topics: string[]) {
  const drafts = topics.map((topic) => draftOf(topic, 'x'));
  for (const draft of drafts) draft.hash = topicHash(tenant, draft.topicBytes, 0, draft.topicEnd);
  return rig.partition.publish({ tenant, drafts, atomic: false });
}

test.each([
  ['rewrites', 1],
  ['blanks', 60],
])(
  'a total survives a power cut at every step of an erasure that %s, and the loss of the checkpoint',
  async (_, kept) => {
    for (let step = 0, finished = false; !finished; step++) {
      const rig = await Rig.open();
      await rig.publish('kept', ...Array(kept).fill('1234567890'));
      await rig.publish('first', 'abc', 'de');
      await dropAll(rig, 'first');
      await rig.erase();
      await rig.publish('kept', ...Array(kept).fill('1234567890'));
      await rig.publish('second', 'fghi');
      await dropAll(rig, 'second');

      let left = step;
      rig.disk.fault = () => (left-- === 0 ? 'crash' : undefined);
      await rig.erase().catch(() => {});
      finished = !rig.disk.crashed;
      const total = { messages: 2 * kept + 3, bytes: 20 * kept + 9 };
      await rig.restart({ keep: 0.5 });
      expect(await publishedIn(rig), `step ${step}`).toEqual(total);
      await rig.restart({ checkpoint: 'discard' });
      expect(await publishedIn(rig), `step ${step}, from the log`).toEqual(total);
      await rig.dispose();
    }
  },
);

test("a deleted tenant's totals are gone, after a replay too", async () => {
  const rig = await Rig.open();
  await rig.publish('a', 'one');
  await rig.partition.addDeliveries({
    sender: '',
    run: 'r',
    number: 1,
    deliveries: [[TENANT, { messages: 1, bytes: 3 }]],
  });
  await rig.delete({ kind: 'tenant' });
  await rig.erase();
  await rig.restart({ checkpoint: 'discard' });
  const nothing = { messages: 0, bytes: 0 };
  expect(await rig.partition.traffic(TENANT)).toEqual({ published: nothing, delivered: nothing });
});

test('a report of deliveries that is sent again counts once, even across a crash', async () => {
  const rig = await Rig.open();
  const report = (sender: string, run: string, number: number) =>
    rig.partition.addDeliveries({ sender, run, number, deliveries: [[TENANT, { messages: 1, bytes: 10 }]] });
  await Promise.all([report('a', 'first', 7), report('a', 'first', 7), report('b', 'first', 7)]);
  await rig.restart({ checkpoint: 'discard' });
  await report('a', 'first', 7);
  await report('a', 'first', 8);
  await report('a', 'second', 1);
  expect((await rig.partition.traffic(TENANT)).delivered).toEqual({ messages: 4, bytes: 40 });
});

test("a flood over more topics than the list holds hides neither a busy topic nor another tenant's", async () => {
  const rig = await Rig.open({ cacheBytes: 2 ** 26 });
  await publishTo(rig, 2, ['quiet', 'quiet']);
  for (let round = 0; round < 60; round++) {
    const topics = Array.from({ length: 2000 }, (_, n) => (n % 2 === 0 && round >= 20 ? 'hot' : `t.${round}.${n}`));
    await publishTo(rig, TENANT, topics);
  }
  const [hot] = await rig.partition.busiestTopics({ tenant: TENANT, limit: 1 });
  // It has 40,000 messages. These bounds are five standard deviations of a sample of 1 in 128.
  expect(hot.topic).toBe('hot');
  expect(hot.published.messages).toBeGreaterThan(28_000);
  expect(hot.published.messages).toBeLessThan(52_000);
  expect(await rig.partition.busiestTopics({ tenant: 2, limit: 5 })).toEqual([
    { tenant: 2, topic: 'quiet', published: { messages: 2, bytes: 2 } },
  ]);
  expect((await rig.partition.busiestTenants(5)).map(({ published }) => published.messages)).toEqual([120_000, 2]);
});
