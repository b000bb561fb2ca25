import { cpSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { copyOf, recordsIn } from '../../../support/damage.js';
import { removeCheckpoints, temporaryFolder } from '../../../support/files.js';
import { ADMIN_KEY, startTestGateway } from '../../../support/gateway.js';
import { groupAt } from '../../../support/groups.js';
import { connectKafka } from '../../../support/kafka-client.js';
import { fetchFrom, produce } from '../../../support/kafka-records.js';
import { spawnGateway } from '../../../support/process.js';
import { erased, makeKey, makeTenant, ok, openStream, publish, readAll } from '../../../support/requests.js';
import { connectTo, range, take } from '../../../support/sdk.js';

const usageOf = async (http, tenant = 'acme') => (await ok(http.get(`/v1/tenants/${tenant}`))).usage;
/** Each payload of these tests is ten bytes. */
const tens = (messages: number) => ({ messages, bytes: 10 * messages });
const DATA = 1234567890;

test('each stored message counts once, and nothing else counts as published', async () => {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock, kafkaApiPort: 0, heartbeat: '1d' });
  const { http, key } = await makeTenant(gateway.http, 'acme');
  const message = { topic: 'orders.a', data: DATA, id: 'once', key: 'k' };
  await publish(http, [message, message, { topic: 'later', data: DATA, delay: '1m' }]);
  expect((await http.post('/v1/messages', [{ topic: 'b', data: DATA, expectedOffset: 5 }])).body.failed).toBe(1);
  await ok(http.post('/v1/topics/orders.a/signals', { typing: true }));
  await produce(await connectKafka(gateway, { user: 'acme', password: key }), 'records', [String(DATA)]);
  expect((await usageOf(gateway.http)).published).toEqual(tens(2));

  const group = groupAt(http);
  await group.put({ deadLetter: 'failed' });
  await group.nack(await group.pull(), { terminal: true });
  await expect.poll(() => readAll(http, 'failed')).toHaveLength(1);
  await erased(http, (await ok(http.delete('/v1/topics/records?erase=now'))).id);
  clock.jump(61_000);
  await expect.poll(() => readAll(http, 'later')).toHaveLength(1);
  expect((await usageOf(gateway.http)).published).toEqual(tens(3));
  expect((await usageOf(gateway.http, 'default')).published).toEqual(tens(0));

  await ok(gateway.http.delete('/v1/tenants/acme'));
  await makeTenant(gateway.http, 'acme');
  expect(await usageOf(gateway.http)).toMatchObject({ published: tens(0), delivered: tens(0) });
});

test.each([0, 2])(
  'with %i threads, published counts equal what was stored across kill -9, duplicates, retention and erasure',
  { timeout: 300_000 },
  async (threads) => {
    const gateway = await spawnGateway({ threads, partitions: 4, recreateGuard: '0s' });
    const { http } = await makeTenant(gateway.http, 'acme');
    await ok(http.put('/v1/policies/capped.*', { retention: { maxMessages: 5 } }));
    const batch = (number: number) =>
      range(40).map((n) => ({ topic: `${n % 2 ? 'capped' : 'whole'}.${n % 8}`, data: DATA, id: `${number}.${n}` }));
    const offsetsUsed = async (prefix = '') =>
      (await ok(http.get(`/v1/topics?prefix=${prefix}`))).topics.reduce((sum, { nextOffset }) => sum + nextOffset, 0);
    let deleted = 0;
    let sent = 0;

    for (let round = 0; round < 2; round++) {
      const first = sent;
      const send = async () => {
        for (;;) await http.post('/v1/messages', batch(sent++));
      };
      const sending = Promise.allSettled(range(4).map(send));
      await expect.poll(() => sent - first, { interval: 5 }).toBeGreaterThan(20);
      await gateway.kill();
      await sending;
      if (round % 2 === 1) removeCheckpoints(gateway.data);
      await gateway.restart();
      expect((await usageOf(gateway.http)).published).toEqual(tens(deleted + (await offsetsUsed())));

      // The batches that were cut off are sent again, with those that were stored.
      for (let number = first; number < sent; number++) await http.post('/v1/messages', batch(number));
      expect((await usageOf(gateway.http)).published).toEqual(tens(40 * sent));
      deleted += await offsetsUsed('whole.');
      await erased(http, (await ok(http.delete('/v1/topics?match=whole.*&erase=now'))).id);
    }
    await gateway.kill();
    removeCheckpoints(gateway.data);
    await gateway.restart();
    expect((await usageOf(gateway.http)).published).toEqual(tens(40 * sent));
  },
);

test.each([
  { who: "a tenant's key", tenant: 'acme', asAdmin: false, billed: 1 },
  { who: 'the admin key in default', tenant: 'default', asAdmin: true, billed: 1 },
  { who: 'the admin key in another tenant', tenant: 'acme', asAdmin: true, billed: 0 },
])(
  '$who: each way of reading is counted right, and a clean stop loses none of it',
  async ({ tenant, asAdmin, billed }) => {
    const gateway = await startTestGateway({ kafkaApiPort: 0 });
    const { key: own } = await makeTenant(gateway.http, 'acme');
    const key = asAdmin ? ADMIN_KEY : own;
    const http = gateway.http.as(key, tenant);
    await publish(
      http,
      range(3).map((n) => ({ topic: 'orders.a', data: DATA, headers: { n: String(n) } })),
    );
    const client = await connectTo(gateway, { key, tenant });
    const group = groupAt(http);
    await group.put({});
    const stream = () =>
      openStream(gateway.url, '/v1/topics/orders.a/messages?from=0', key, { 'topicmux-tenant': tenant });
    const readers = [
      () => ok(http.get('/v1/topics/orders.a/messages')),
      () => ok(http.get('/v1/topics/orders.a/messages?last=3')),
      () => ok(http.get('/v1/messages?topics=orders.*')),
      () => ok(http.get('/v1/export?topics=**')),
      () => ok(http.get('/v1/export?exact=true')),
      async () => take(client.subscribe('orders.*', { from: 'earliest' }), 3),
      async () => expect.poll((await stream()).text).toContain('up-to-date'),
      () => group.drain(),
      async () => fetchFrom(await connectKafka(gateway, { user: tenant, password: key }), 'orders.a', 0),
    ];
    for (const [index, read] of readers.entries()) {
      await read();
      expect((await usageOf(gateway.http, tenant)).delivered, `reader ${index}`).toEqual(
        tens(billed * 3 * (index + 1)),
      );
    }
    await client.close();
    await ok(http.get('/v1/topics/orders.a/messages?filter=offset==1'));
    const all = 3 * readers.length + 1;
    expect((await ok(gateway.http.get('/v1/stats'))).totals.delivered).toBe(all);
    await gateway.restart();
    expect(await usageOf(gateway.http, tenant)).toMatchObject({ published: tens(3), delivered: tens(billed * all) });
  },
);

test("a job of a group over all tenants is billed to the message's own tenant", async () => {
  const { http: admin } = await startTestGateway();
  await groupAt(admin).put({ tenants: '*' });
  const worker = await makeKey(admin, 'default', { consumeAcrossTenants: ['workers'] });
  for (const [tenant, count] of Object.entries({ acme: 2, zenith: 5 })) {
    const { http } = await makeTenant(admin, tenant);
    await publish(
      http,
      range(count).map((n) => ({ topic: `orders.${n}`, data: DATA })),
    );
  }
  expect(await groupAt(worker.http).drain()).toHaveLength(7);
  const delivered = ['acme', 'zenith', 'default'].map(async (tenant) => (await usageOf(admin, tenant)).delivered);
  expect(await Promise.all(delivered)).toEqual([tens(2), tens(5), tens(0)]);
});

test('deliveries reach the disk within ten seconds, unasked', async () => {
  const clock = new JumpingClock();
  const { http, data } = await startTestGateway({ clock, embedded: true, partitions: 1 });
  await publish(http, [{ topic: 'a', data: DATA }]);
  await ok(http.get('/v1/topics/a/messages'));
  const records = recordsIn(data, 'partition-00').length;
  clock.jump(10_000);
  await expect.poll(() => recordsIn(data, 'partition-00').length, { timeout: 5000 }).toBeGreaterThan(records + 1);
  // This is what kill -9 would leave.
  const copy = temporaryFolder();
  cpSync(data, copy, { recursive: true, filter: (path) => !/\.(sqlite|run|heads|map|tmp)/.test(path) });
  const restarted = await startTestGateway({ data: copy, clock, embedded: true });
  expect((await usageOf(restarted.http, 'default')).delivered).toEqual(tens(1));
});

test('data of format 1 starts from the messages that its log still holds, and from no deliveries', async () => {
  const fixture = fileURLToPath(new URL('../../../fixtures/format-1', import.meta.url));
  const { madeAt } = JSON.parse(readFileSync(`${fixture}/answers.json`, 'utf8'));
  const clock = new JumpingClock();
  clock.jump(madeAt - Date.now());
  const { http } = await startTestGateway({ data: copyOf(`${fixture}/data`), clock, embedded: true });
  const { published, delivered } = await usageOf(http);
  const stored = await readAll(http.as('the-admin-key-of-tests', 'acme'));
  expect(stored.length).toBeGreaterThan(0);
  const bytes = stored.reduce((sum, { dataBase64 }) => sum + Buffer.from(dataBase64, 'base64').length, 0);
  expect({ published, delivered }).toEqual({ published: { messages: stored.length, bytes }, delivered: tens(0) });
});
