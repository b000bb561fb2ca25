import { expect, test } from 'vitest';
import { ClientFrame } from '../../../../sdk/protocol/frames.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectKafka } from '../../../support/kafka-client.js';
import { fetchFrom } from '../../../support/kafka-records.js';
import { json, openGreeted } from '../../../support/raw-websocket.js';
import {
  listAll,
  makeKey,
  makeTenant,
  makeToken,
  ok,
  openStream,
  outcome,
  publish,
} from '../../../support/requests.js';
import { connectTo, range, take } from '../../../support/sdk.js';

const listOf = async (http, query = '') => (await ok(http.get(`/v1/connections${query}`))).connections;
const fill = (http, topic: string, count: number) =>
  publish(
    http,
    range(count).map((data) => ({ topic, data })),
  );

async function connectEachWay() {
  const gateway = await startTestGateway({ kafkaApiPort: 0 });
  const { http, key, id } = await makeTenant(gateway.http, 'acme');
  await fill(http, 'chat.a', 2);
  const client = await connectTo(gateway, { token: await makeToken(http, 'ana', { subscribe: ['chat.*'] }) });
  const subscription = client.subscribe(['chat.*', 'chat.a'], { from: 'earliest' });
  await take(subscription, 2);
  const stream = await openStream(gateway.url, '/v1/topics/chat.a/messages', key);
  const kafka = await connectKafka(gateway, { user: 'acme', password: key });
  await fetchFrom(kafka, 'chat.a', 0);
  const poll = http.get('/v1/topics/quiet/messages?wait=60s');
  await expect.poll(() => listOf(http)).toHaveLength(4);
  return { gateway, http, actor: `key:${id}`, client, subscription, stream, kafka, poll };
}

test("a tenant's connections are listed oldest first, whatever their transport, and only for its own keys", async () => {
  const { gateway, http, actor } = await connectEachWay();
  const current = (topics, lag) => [{ topics, topicCount: topics.length, lag, behindMs: 0 }];
  const common = { address: '127.0.0.1', connectedAt: expect.any(Number), queuedBytes: 0, subscriptionCount: 1 };
  await expect
    .poll(() => listOf(http))
    .toMatchObject([
      { ...common, transport: 'websocket', subject: 'ana', subscriptions: current(['chat.*', 'chat.a'], null) },
      { ...common, transport: 'event-stream', actor, subject: null, subscriptions: current(['chat.a'], 0) },
      { ...common, transport: 'kafka', actor, client: 'test', subscriptions: current(['chat.a'], 0) },
      { ...common, transport: 'http', actor, client: 'node', subscriptions: current(['quiet'], 0) },
    ]);
  const all = await listOf(http);
  expect((await listAll(http, '/v1/connections?limit=1', 'connections')).items).toEqual(all);
  expect(await listOf(http, '?subject=ana')).toEqual([all[0]]);
  expect(await listOf(http, '?subject=bob')).toEqual([]);
  expect(await outcome(http.get('/v1/connections?after=nonsense'))).toBe('400 invalid_request');

  const other = await makeTenant(gateway.http, 'other');
  await connectTo(gateway, { tenant: 'other' });
  const [operator] = await listOf(gateway.http.as(gateway.adminKey, 'other'));
  expect(operator.actor).toBe('admin');
  expect(await listOf(other.http)).toEqual([]);
  expect(await outcome(other.http.delete(`/v1/connections/${operator.id}`))).toBe('404 not_found');
  expect(await outcome(other.http.delete(`/v1/connections/${all[0].id}`))).toBe('404 not_found');
  const everything = { subscribe: ['**'], manage: ['**'] };
  for (const narrow of [
    (await makeKey(gateway.http, 'acme', everything)).http,
    http.as(await makeToken(http, 'ana', everything)),
  ]) {
    expect(await outcome(narrow.get('/v1/connections?subject=ana'))).toBe('403 forbidden');
    expect(await outcome(narrow.delete(`/v1/connections/${all[0].id}`))).toBe('403 forbidden');
  }
});

test('a socket is told which connection is its own, and a read that waits on it is listed', async () => {
  const gateway = await startTestGateway();
  const [reader, lister] = [await connectTo(gateway), await connectTo(gateway)];
  const page = reader.read('quiet', { wait: '60s' });
  const seen = async () =>
    (await lister.connections.list()).connections.map(({ self, subscriptions }) => [self, subscriptions[0]?.topics]);
  await expect.poll(seen).toEqual([
    [undefined, ['quiet']],
    [true, undefined],
  ]);
  await fill(gateway.http, 'quiet', 1);
  await page;
  await expect.poll(async () => (await seen())[0]).toEqual([undefined, undefined]);
});

test('each kind of connection can be ended, which is audited, and the SDK resumes without a gap', async () => {
  const { http, actor, subscription, stream, kafka, poll } = await connectEachWay();
  const ids = (await listOf(http)).map(({ id }) => id);
  for (const id of ids) expect(await ok(http.delete(`/v1/connections/${id}`))).toEqual({ id, ended: true });
  expect(await stream.ended).toMatch(/event: failure\ndata: .*An operator has ended this connection/);
  await kafka.closed;
  expect((await ok(poll)).messages).toEqual([]);
  await fill(http, 'chat.a', 1);
  expect(await take(subscription, 1)).toMatchObject([{ offset: 2 }]);

  const left = await listOf(http);
  expect(left).toMatchObject([{ transport: 'websocket', subject: 'ana' }]);
  expect(ids).not.toContain(left[0].id);
  expect(await outcome(http.delete(`/v1/connections/${ids[0]}`))).toBe('404 not_found');
  const { entries } = await ok(http.get('/v1/audit'));
  expect(entries.filter(({ action }) => action === 'connections.end')).toMatchObject(
    ids.map((id) => ({ actor, target: { kind: 'connection', id } })),
  );
});

test('a client that ends its own connection gets the answer first', async () => {
  const client = await connectTo(await startTestGateway());
  const [{ id }] = (await client.connections.list()).connections;
  expect(await client.connections.end(id)).toEqual({ id, ended: true });
  expect((await client.connections.list()).connections).toMatchObject([{ id: expect.not.stringMatching(id) }]);
});

test('a reader that has stalled shows how far behind it is, ahead of those that keep up', async () => {
  const gateway = await startTestGateway({ kafkaApiPort: 0 });
  const { http } = gateway;
  await fill(http, 'busy', 1);
  const socket = await openGreeted(gateway);
  for (let id = 1; id <= 25; id++) socket.send(json(ClientFrame.Subscribe, id, { topics: `idle.${id}`, credit: 1000 }));
  socket.send(json(ClientFrame.Subscribe, 26, { topics: 'busy', credit: 1 }));
  await fetchFrom(await connectKafka(gateway), 'busy', 0);
  await expect.poll(async () => (await listOf(http))[0].subscriptionCount).toBe(26);
  await fill(http, 'busy', 7);

  await expect
    .poll(async () => (await listOf(http)).map(({ subscriptions }) => subscriptions[0]))
    .toMatchObject(Array(2).fill({ topics: ['busy'], lag: 7 }));
  const [{ subscriptions }, consumer] = await listOf(http);
  expect(subscriptions).toHaveLength(20);
  expect(subscriptions.filter(({ behindMs }) => behindMs > 0)).toHaveLength(1);
  expect(consumer.subscriptions[0].behindMs).toBeGreaterThan(0);
});
