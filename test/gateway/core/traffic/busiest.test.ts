import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { erased, makeKey, makeTenant, ok, outcome, publish } from '../../../support/requests.js';
import { connectTo } from '../../../support/sdk.js';

const fill = (http, counts: Record<string, number>) =>
  publish(
    http,
    Object.entries(counts).flatMap(([topic, count]) => Array(count).fill({ topic, data: 12 })),
  );
const traffic = (messages: number) => ({ messages, bytes: 2 * messages });
const topicsFor = async (http, query = '') =>
  (await ok(http.get(`/v1/stats/top?of=topics${query}`))).topics.map(
    ({ tenant, topic, published }) => `${tenant} ${topic} ${published.messages}`,
  );

async function start(options = {}) {
  const gateway = await startTestGateway({ recreateGuard: '0s', metricsKey: 'the-metrics-key-of-tests', ...options });
  const acme = (await makeTenant(gateway.http, 'acme')).http;
  const zenith = (await makeTenant(gateway.http, 'zenith')).http;
  await fill(acme, { 'chat.a': 3, 'chat.b': 5, 'orders.1': 4 });
  await fill(zenith, { 'chat.a': 9 });
  return { gateway, admin: gateway.http, acme, zenith };
}

test('the admin sees the busiest tenants, and each credential the busiest topics that it may list', async () => {
  const { gateway, admin, acme, zenith } = await start();
  await ok(zenith.get('/v1/topics/chat.a/messages'));
  const client = await connectTo(gateway);
  expect(await client.stats.top('tenants')).toEqual({
    since: expect.any(Number),
    tenants: [
      { tenant: 'zenith', published: traffic(9), delivered: traffic(9) },
      { tenant: 'acme', published: traffic(12), delivered: traffic(0) },
    ],
  });
  expect((await client.stats.top('topics', { tenants: '*', limit: 2 })).topics).toEqual([
    { tenant: 'zenith', topic: 'chat.a', published: traffic(9) },
    { tenant: 'acme', topic: 'chat.b', published: traffic(5) },
  ]);
  expect(await topicsFor(acme)).toEqual(['acme chat.b 5', 'acme orders.1 4', 'acme chat.a 3']);
  expect(await topicsFor(admin)).toEqual([]);
  const narrow = await makeKey(admin, 'acme', { subscribe: ['chat.a'], manage: ['orders.*'], publish: ['**'] });
  expect(await topicsFor(narrow.http)).toEqual(['acme orders.1 4', 'acme chat.a 3']);
  expect(await topicsFor(narrow.http, '&limit=1')).toEqual(['acme orders.1 4']);

  for (const http of [acme, admin.as('the-metrics-key-of-tests')]) {
    expect(await outcome(http.get('/v1/stats/top?of=tenants'))).toBe('403 forbidden');
    expect(await outcome(http.get('/v1/stats/top?of=topics&tenants=*'))).toBe('403 forbidden');
  }
  for (const query of ['', 'of=keys', 'of=topics&limit=101', 'of=tenants&tenants=*']) {
    expect(await outcome(admin.get(`/v1/stats/top?${query}`))).toBe('400 invalid_request');
  }
});

test('what is deleted leaves the lists at once, and a name that is used again starts from nothing', async () => {
  const { admin, acme } = await start();
  await ok(acme.delete('/v1/topics/orders.1'));
  const receipt = await ok(acme.delete('/v1/topics?match=chat.*&erase=now'));
  await ok(admin.delete('/v1/tenants/zenith'));
  expect(await topicsFor(admin, '&tenants=*')).toEqual([]);
  expect((await ok(admin.get('/v1/stats/top?of=tenants'))).tenants).toMatchObject([{ tenant: 'acme' }]);
  await fill(acme, { 'chat.a': 1 });
  await erased(acme, receipt.id);
  expect(await topicsFor(admin, '&tenants=*')).toEqual(['acme chat.a 1']);
});

test('the lists cover the last minute', async () => {
  const clock = new JumpingClock();
  const { admin, acme } = await start({ clock, heartbeat: '1d' });
  clock.jump(30_000);
  await fill(acme, { 'chat.a': 7 });
  expect(await topicsFor(acme, '&limit=1')).toEqual(['acme chat.a 10']);
  clock.jump(35_000);
  expect(await topicsFor(admin, '&tenants=*')).toEqual(['acme chat.a 7']);
  const { since, tenants } = await ok(admin.get('/v1/stats/top?of=tenants'));
  expect(tenants).toMatchObject([{ tenant: 'acme', published: traffic(7) }]);
  expect(since).toBeLessThanOrEqual(clock.now() - 60_000);
  clock.jump(30_000);
  expect(await topicsFor(acme)).toEqual([]);
});
