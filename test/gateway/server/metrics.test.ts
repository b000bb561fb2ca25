import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { spansOf } from '../../../gateway/server/metrics/stats.js';
import { connect } from '../../../sdk/index.js';
import { systemClock } from '../../../storage/api/clock.js';
import { folderBytes } from '../../support/files.js';
import { startTestGateway, type TestGateway } from '../../support/gateway.js';

async function scrape({ http }: TestGateway) {
  const lines = (await http.get('/metrics')).text.split('\n').filter((line) => line !== '' && !line.startsWith('#'));
  return Object.fromEntries(lines.map((line) => [line.split(' ')[0], Number(line.split(' ')[1])]));
}

const batch = (count: number, prefix: string) =>
  Array.from({ length: count }, (_, n) => ({ topic: `${prefix}.${n}`, data: 'x'.repeat(100) }));

test('the figures need the admin key or a metrics key, which can do nothing else', async () => {
  const { http } = await startTestGateway({ metricsKey: 'watcher' });
  const { key } = (await http.post('/v1/tenants/default/keys', {})).body;
  for (const path of ['/metrics', '/v1/stats']) {
    const answers = await Promise.all(
      [http, http.as('watcher'), http.as(key), http.as(null)].map((each) => each.get(path)),
    );
    expect(answers.map(({ status }) => status)).toEqual([200, 200, 403, 401]);
  }
  expect((await http.as('watcher').get('/v1/topics')).status).toBe(403);
});

test('messages, batches and connections are counted over both transports', async () => {
  const gateway = await startTestGateway();
  const client = await connect({ url: gateway.url, key: gateway.adminKey });
  onTestFinished(() => client.close());
  const subscription = client.subscribe('live');
  await subscription.ready;
  await client.publish('live', 'hello');
  await subscription.next();
  await gateway.http.post('/v1/messages', batch(7, 'a'));
  await gateway.http.get('/v1/messages?topics=a.*');
  await client.topics.list();

  const metrics = await scrape(gateway);
  expect(metrics).toMatchObject({
    topicmux_messages_published_total: 8,
    topicmux_messages_delivered_total: 8,
    topicmux_publish_duration_seconds_count: 2,
    'topicmux_operation_duration_seconds_count{operation="topics.list"}': 1,
    topicmux_connections: 1,
    topicmux_subscriptions: 1,
  });
  expect(metrics.topicmux_sync_seconds_total).toBeGreaterThan(0);
  expect(metrics.topicmux_appended_bytes_total).toBeGreaterThan(700);
  expect(await client.stats.get()).toMatchObject({ topics: 8, connections: 1, totals: { published: 8, delivered: 8 } });
  await client.close();
  await expect.poll(() => scrape(gateway)).toMatchObject({ topicmux_connections: 0, topicmux_subscriptions: 0 });
});

test('each refusal is counted once, under its code', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const client = await connect({ url: gateway.url, key: gateway.adminKey });
  onTestFinished(() => client.close());
  await http.post('/v1/topics/a/messages?final=true', 'last');
  await http.post('/v1/topics/a/messages', 'one');
  await http.post('/v1/messages', [
    { topic: 'a', data: 2 },
    { topic: 'b', data: 0 },
  ]);
  await expect(client.publish('a', 'three')).rejects.toThrow();
  await expect(client.topics.describe('missing')).rejects.toThrow();
  await expect(connect({ url: gateway.url, key: 'wrong' })).rejects.toThrow();
  await http.as('wrong').get('/v1/topics');
  const { refusals, totals } = (await http.get('/v1/stats')).body;
  expect([refusals, totals.published]).toEqual([{ topic_sealed: 3, topic_not_found: 1, unauthorized: 2 }, 2]);
  expect(await scrape(gateway)).toMatchObject({ 'topicmux_refusals_total{code="topic_sealed"}': 3 });
});

test('every name begins with topicmux_, and no topic or tenant adds a series', async () => {
  const gateway = await startTestGateway();
  await gateway.http.put('/v1/tenants/first', {});
  const before = Object.keys(await scrape(gateway));
  await gateway.http.put('/v1/tenants/second', {});
  await gateway.http.post('/v1/messages', batch(500, 'private'), { tenant: 'second' });
  expect(Object.keys(await scrape(gateway))).toEqual(before);
  expect(before.filter((name) => !name.startsWith('topicmux_'))).toEqual([]);
  expect((await gateway.http.get('/v1/stats')).text).not.toMatch(/private|second/);
});

test('dead bytes and erasures are followed from a deletion, past its deadline, to its end', async () => {
  let aheadMs = 0;
  // The eraser sleeps in real time, so it does not notice that the deadline has passed.
  const clock = { ...systemClock, now: () => Date.now() + aheadMs, monotonic: () => performance.now() + aheadMs };
  const gateway = await startTestGateway({ clock, partitions: 1 });
  const { http } = gateway;
  const stats = async () => (await http.get('/v1/stats')).body;
  await http.post('/v1/messages', [...batch(200, 'gone'), ...batch(1, 'kept')]);
  const full = await stats();
  expect(full.bytes).toBeGreaterThan(20_000);
  expect(full.bytes).toBeLessThanOrEqual(folderBytes(gateway.data));

  await http.delete('/v1/topics?match=gone.*');
  await expect.poll(async () => (await stats()).deadBytes).toBeGreaterThan(20_000);
  // Once the receipt has been announced, the eraser has planned its sleep.
  await expect.poll(async () => (await http.get('/v1/topics/$deletions/messages')).body.messages).toHaveLength(1);
  expect((await stats()).erasures).toEqual({ pending: 1, overdue: 0 });
  aheadMs = 25 * 3_600_000;
  expect(await scrape(gateway)).toMatchObject({ topicmux_erasures_pending: 1, topicmux_erasures_overdue: 1 });

  await http.delete('/v1/topics/kept.0?erase=now');
  // The gateway's own topic, $deletions, is not counted.
  await expect.poll(stats).toMatchObject({ erasures: { pending: 0, overdue: 0 }, topics: 0 });
  expect((await scrape(gateway)).topicmux_compaction_reclaimed_bytes_total).toBeGreaterThan(20_000);
});

test('a long log is summed into at most 128 spans, with nothing left out', () => {
  const segments = Array.from({ length: 1001 }, (_, n) => ({
    file: `${n}`,
    bytes: 10,
    deadBytes: 3,
    sealed: n < 1000,
  }));
  const spans = spansOf(segments);
  expect(spans).toEqual([
    ...Array(125).fill({ files: 8, bytes: 80, deadBytes: 24, sealed: true }),
    { files: 1, bytes: 10, deadBytes: 3, sealed: false },
  ]);
});

test('the manual lists every metric, and the alerts and the dashboard use only those', async () => {
  const { text } = await (await startTestGateway()).http.get('/metrics');
  const served = [...text.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name).sort();
  const named = (file: string) => {
    const found = readFileSync(new URL(`../../../${file}`, import.meta.url), 'utf8').match(/topicmux_\w+/g);
    return [...new Set(found.map((name) => name.replace(/_bucket$/, '')))].sort();
  };
  expect(named('docs/operations.md')).toEqual(served);
  // Those that only a cluster has are checked against a node, in test/kafka/monitoring.test.ts.
  for (const file of ['deploy/alerts.yml', 'deploy/dashboard.json']) {
    expect([...served, ...named('docs/nodes.md')]).toEqual(expect.arrayContaining(named(file)));
  }
});
