/** A node whose clock disagrees with the cluster's. Each node here has a clock of its own, in the test's process. */
import { expect, onTestFinished, test } from 'vitest';
import { startGateway } from '../../gateway/index.js';
import { systemClock } from '../../storage/api/clock.js';
import { temporaryFolder } from '../support/files.js';
import { ADMIN_KEY, Http } from '../support/http.js';
import { spawnCommand } from '../support/process.js';
import { dataOf, listNodes, ok, untilReady, untilShared } from './support/cluster.js';
import { newPlace, readPhysical, withAdmin } from './support/physical.js';

const MINUTE = 60_000;
const ONCE = { headers: { 'idempotency-key': 'once' } };

/** Changing `offMs` steps its clock. Adding to `skippedMs` as well lets time pass instead. */
async function start(place, offMs = 0, data = temporaryFolder()) {
  const node = { offMs, skippedMs: 0 };
  const clock = {
    ...systemClock,
    now: () => Date.now() + node.offMs,
    monotonic: () => performance.now() + node.skippedMs,
  };
  const gateway = await startGateway({ ...place, port: 0, adminKey: ADMIN_KEY, logLevel: 'silent', data, clock });
  onTestFinished(() => gateway.close());
  return Object.assign(node, gateway, { data, http: new Http(gateway.url) });
}

/** A topic that takes any timestamp, as by default before Kafka 4, so the broker's clock can settle nothing. */
async function placeWithoutTime() {
  const place = newPlace();
  const configs = [
    { name: 'cleanup.policy', value: 'compact' },
    { name: 'message.timestamp.after.max.ms', value: '9223372036854775807' },
  ];
  await withAdmin(place, (admin) =>
    admin.createTopics({ topics: [place.kafkaTopic], partitions: 5, replicas: 1, configs }),
  );
  return place;
}

const readiness = async (node) => (await node.http.get('/readyz')).text;

async function untilSoleOwner(node) {
  await expect
    .poll(async () => (await listNodes(node)).find(({ self }) => self))
    .toMatchObject({ partitions: [0, 1, 2, 3], control: true });
}

test.each([
  [5 * MINUTE, /clock is (299|30\d) s ahead of the cluster's/],
  [-5 * MINUTE, /clock is (299|30\d) s behind the cluster's/],
])('a second node whose clock is off by %i ms owns nothing, says why, and holds up no erasure', async (offMs, why) => {
  const place = newPlace();
  const good = await start(place);
  await ok(good.http.put('/v1/policies/fresh.*', { retention: { maxAge: '4m' } }));
  const topics = Array.from({ length: 12 }, (_, index) => `fresh.${index}`);
  await ok(good.http.post('/v1/messages', { messages: topics.map((topic) => ({ topic, data: 'fresh' })) }));
  const wrong = await start(place, offMs);

  expect(await readiness(wrong)).toMatch(why);
  expect((await wrong.http.post('/v1/tokens', {})).body.error).toMatchObject({
    code: 'unavailable',
    message: expect.stringMatching(why),
  });
  const { ready, cluster } = await ok(wrong.http.get('/v1/stats'));
  expect([ready, Math.round(cluster.clockSkewMs / MINUTE)]).toEqual([false, offMs / MINUTE]);
  const { stdout } = await spawnCommand(['nodes', '--url', good.url], { TOPICMUX_KEY: ADMIN_KEY }).exited;
  expect(stdout).toMatch(why);

  const receipt = await ok(good.http.delete(`/v1/topics/${topics.pop()}?erase=now`));
  await expect.poll(() => ok(good.http.get(`/v1/deletions/${receipt.id}`))).toMatchObject({ state: 'erased' });
  for (const topic of topics) expect(await dataOf(good, topic)).toEqual(['fresh']);
  const claims = (await readPhysical(place)).filter(({ key }) => key.startsWith('claim:'));
  expect(claims.filter(({ value }) => value?.includes(cluster.node))).toEqual([]);
});

test('an outvoted node stays out while the other restarts, and once corrected has every guard and id', async () => {
  const place = await placeWithoutTime();
  const first = await start(place);
  const fast = await start(place, 10 * MINUTE);
  const publish = (node, topic: string) => node.http.post(`/v1/topics/${topic}/messages`, 'text', ONCE);
  for (const topic of ['kept', 'guarded']) await ok(publish(first, topic));
  // The erasure has the fast node save a checkpoint, without what has expired by its clock.
  const receipt = await ok(first.http.delete('/v1/topics?match=guarded&erase=now'));
  await expect.poll(() => ok(first.http.get(`/v1/deletions/${receipt.id}`))).toMatchObject({ state: 'erased' });

  await first.close();
  const good = await start(place, 0, first.data);
  await untilSoleOwner(good);
  expect(await readiness(fast)).toContain('ahead of');

  // The clock is set back, and shows the right time once the step has outlasted its probation.
  fast.offMs = -11 * MINUTE;
  await ok(fast.http.get('/v1/stats'));
  const corrected = Object.assign(fast, { offMs: 0, skippedMs: 11 * MINUTE });
  await untilShared([good, corrected]);
  await good.close();
  await untilSoleOwner(corrected);
  expect((await ok(publish(corrected, 'kept'))).duplicate).toBe(true);
  expect((await publish(corrected, 'guarded')).body.error?.code).toBe('topic_deleted');
});

test('of two nodes, the one whose clock steps gives up its partitions, and returns when it steps back', async () => {
  const place = await placeWithoutTime();
  const [older, younger] = [await start(place), await start(place)];
  // The first is too small a step for a probation, and the second would be believed only after ten minutes.
  for (const offMs of [30_000, -5 * MINUTE]) {
    await untilShared([younger, older]);
    older.offMs = offMs;
    await untilSoleOwner(younger);
    expect(await readiness(older)).toContain(offMs > 0 ? 'ahead of' : 'behind');
    await ok(younger.http.post('/v1/topics/orders/messages', { offMs }));
    older.offMs = 0;
    await untilReady(older);
  }
  await untilShared([younger, older]);
  expect(await dataOf(older, 'orders')).toHaveLength(2);
});

test.each([5 * MINUTE, -5 * MINUTE])(
  "Kafka's clock decides against an older node that is off by %i ms",
  async (offMs) => {
    const place = { ...newPlace(), partitions: 4 };
    const wrong = await start(place, offMs);
    const good = await start(place);
    await untilSoleOwner(good);
    expect(await readiness(wrong)).toContain(offMs > 0 ? 'ahead of' : 'behind');
    expect((await readPhysical(place)).filter(({ key }) => key === 'clock' || key === null)).toEqual([]);
  },
);

test("without Kafka's clock the older of two nodes decides, until a third outvotes it", async () => {
  const place = await placeWithoutTime();
  const slow = await start(place, -5 * MINUTE);
  const nodes = [await start(place)];
  expect(await readiness(nodes[0])).toContain('ahead of');
  nodes.push(await start(place));
  for (const node of nodes) await untilReady(node);
  await untilShared(nodes);
  expect(await readiness(slow)).toContain('behind');
});

test('a node whose timestamps Kafka refuses says that its clock is the cause', async () => {
  const place = newPlace();
  await start(place);
  const shift = encodeURIComponent(`const now = Date.now; Date.now = () => now() + ${120 * MINUTE};`);
  const flags = ['--kafka', place.kafka, '--kafka-topic', place.kafkaTopic, '--data', temporaryFolder(), '--port', '0'];
  const env = { TOPICMUX_ADMIN_KEY: ADMIN_KEY, NODE_OPTIONS: `--import=data:text/javascript,${shift}` };
  const http = new Http(await spawnCommand(['serve', ...flags], env).listening());
  expect(await readiness({ http })).toContain("its clock disagrees with the brokers'");
});
