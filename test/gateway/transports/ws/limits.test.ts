import { request } from 'node:http';
import { json as jsonOf } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { batch, draft, hello, json, openGreeted, openRaw } from '../../../support/raw-websocket.js';
import { HOUR } from '../../../support/requests.js';
import { connectTo, range, take, texts } from '../../../support/sdk.js';

test('a socket that does not authenticate in time is closed', async () => {
  const clock = new JumpingClock();
  const raw = await openRaw(await startTestGateway({ clock, authTimeout: '1h' }));
  clock.jump(HOUR);
  expect(await raw.next()).toMatchObject({ type: 'Goodbye', body: { code: 'unauthorized' } });
});

test('before Welcome, a large frame is refused as it starts to arrive', async () => {
  const raw = await openRaw(await startTestGateway({ authTimeout: '10m' }));
  raw.socket.send(Buffer.alloc(100_000), { fin: false });
  expect(await raw.next()).toMatchObject({ type: 'Goodbye', body: { code: 'too_large' } });
});

test('a frame sent behind a wrong Hello is not served', async () => {
  const gateway = await startTestGateway();
  const raw = await openRaw(gateway);
  raw.send(hello({ credential: 'wrong' }));
  raw.send(batch(1, [draft('t', 'x')]));
  expect(await raw.next()).toMatchObject({ type: 'Goodbye', body: { code: 'unauthorized' } });
  expect((await gateway.http.get('/v1/topics/t')).status).toBe(404);
});

test('a frame over --max-request-size closes its socket with 1009', async () => {
  const raw = await openGreeted(await startTestGateway({ maxRequestSize: '4KiB' }));
  expect(raw.welcome.limits.frameBytes).toBe(4096);
  raw.send(batch(1, [draft('t', 'x'.repeat(4096))]));
  expect(await raw.closed).toBe(1009);
});

test('frames that never finish share one budget, and the largest lose their sockets', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  const senders = await Promise.all(range(12).map(() => openGreeted(gateway)));
  const start = Buffer.alloc(15 * 2 ** 20);
  for (const { socket } of senders) socket.send(start, { fin: false });
  // 128 MiB holds eight of them.
  await expect.poll(() => senders.filter(({ socket }) => socket.readyState === socket.OPEN).length).toBeLessThan(9);
  expect((await client.publish('t', new Uint8Array(2 ** 20))).offset).toBe(0);
});

test('a socket that answers no ping is dropped, and a quiet one that does is kept', async () => {
  const gateway = await startTestGateway({ heartbeat: '300ms' });
  const quiet = await openGreeted(gateway);
  const dead = await openGreeted(gateway, {}, { autoPong: false });
  expect(await dead.closed).toBe(1006);
  quiet.send([3, 5]);
  expect(await quiet.next()).toMatchObject({ type: 'Pong', id: 5 });
});

test('a request past the limit of open ones is refused at once, and a cancelled one frees its place', async () => {
  const raw = await openGreeted(await startTestGateway());
  const { requests } = raw.welcome.limits;
  for (const id of range(requests + 1)) raw.send(json(8, id, { topics: 't', wait: '60s' }));
  expect(await raw.next()).toMatchObject({ type: 'Failure', id: requests, body: { code: 'rate_limited' } });
  raw.send([7, 0]);
  const attempt = async () => {
    raw.send(json(9, requests, { operation: 'topics.list' }));
    return (await raw.next()).type;
  };
  await expect.poll(attempt).toBe('Reply');
});

test('a client that asks and does not read stops being heard, and is heard again once it reads', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  await client.publish('big', new Uint8Array(2 ** 20));
  const raw = await openGreeted(gateway);
  const after = client.subscribe('after');
  await after.ready;
  raw.socket.pause();
  for (const id of range(20)) raw.send(json(8, id, { topics: 'big', wait: '1s' }));
  await expect.poll(async () => (await client.stats.get()).totals.delivered).toBeGreaterThanOrEqual(20);
  raw.send(batch(1, [draft('after', 'heard')]));
  expect((await client.read('after', { wait: '500ms' })).messages).toEqual([]);
  raw.socket.resume();
  expect(texts(await take(after, 1))).toEqual(['heard']);
});

test("a stalled socket's burst of reads leaves room for the rest of its tenant, and is served in the end", async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  await client.publish('big', new Uint8Array(2 ** 20));
  const raw = await openGreeted(gateway);
  raw.socket.pause();
  for (const id of range(60)) raw.send(json(8, id, { topics: 'big' }));
  for (const _ of range(10)) expect((await client.read('big')).messages).toHaveLength(1);
  raw.socket.resume();
  for (const _ of range(60)) expect((await raw.next())?.type).toBe('Page');
});

test('an upgrade to another path, or from another origin, gets an ordinary error', async () => {
  const { url } = await startTestGateway({ corsOrigins: 'none' });
  await expect(openRaw({ url: `${url}/other` })).rejects.toThrow(/404/);
  await expect(openRaw({ url }, { origin: 'https://elsewhere.example' })).rejects.toThrow(/403/);
  expect((await openGreeted({ url }, {}, { origin: url })).welcome.tenant).toBe('default');
});

test('an HTTP request that offers an upgrade to h2c is served as if it had not', async () => {
  const { url, adminKey } = await startTestGateway();
  const headers = { authorization: `Bearer ${adminKey}`, connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c' };
  for (const offset of range(3)) {
    const response = await new Promise((resolve, reject) => {
      request(`${url}/v1/topics/t/messages`, { method: 'POST', headers }, resolve).on('error', reject).end('hello');
    });
    expect([response.statusCode, await jsonOf(response)]).toMatchObject([201, { offset }]);
  }
});
