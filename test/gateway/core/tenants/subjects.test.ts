/** One token cannot hurt its tenant's backend or its other users. */
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { expect, test } from 'vitest';
import { ClientFrame } from '../../../../sdk/protocol/frames.js';
import { JumpingClock } from '../../../support/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { startAdapter } from '../../../support/http-adapter.js';
import { range, rawSocket } from '../../../support/http-clients.js';
import { batch, draft, json, openGreeted } from '../../../support/raw-websocket.js';
import { connectClient, makeTenant, makeToken, ok, outcome, publish } from '../../../support/requests.js';

const ROOM = '/v1/topics/room/messages';
const messages = (count, fields = {}) => range(count).map(() => ({ topic: 'room', data: 1, ...fields }));

/** Its time passes only when it is told to. */
class StillClock extends JumpingClock {
  ms = 0;
  monotonic() {
    return this.ms;
  }
}

async function start(quotas = {}, options = {}) {
  const gateway = await startTestGateway(options);
  const backend = await makeTenant(gateway.http, 'acme', { quotas });
  const token = (subject, grants = { publish: ['room'] }) => makeToken(backend.http, subject, grants);
  const user = async (subject, grants?) => gateway.http.as(await token(subject, grants));
  return { gateway, url: gateway.url, backend: backend.http, key: backend.key, token, user };
}

/** How many messages, sent one at a time, pass before the first refusal. */
async function burst(http) {
  let count = 0;
  while ((await http.post(ROOM, 'x')).status === 201 && count < 100) count++;
  return count;
}

test.each([
  [{ messagesPerSecond: 20 }, [10, 8, 0, 2]],
  [{ bytesPerSecond: 20 }, [10, 8, 0, 2]],
  [{ messagesPerSecond: 20, perSubject: { messagesPerSecond: 3 } }, [3, 3, 3, 11]],
  [{ messagesPerSecond: 20, perSubject: { messagesPerSecond: 50 } }, [18, 0, 0, 2]],
  [{ perSubject: { bytesPerSecond: '2B' } }, [2, 2, 2, 100]],
])('under %j three subjects and then a key publish %j', async (quotas, expected) => {
  const { backend, user } = await start(quotas, { clock: new StillClock(), embedded: true });
  const counts = [];
  for (const http of [await user('eve'), await user('ana'), await user('bo'), backend]) counts.push(await burst(http));
  expect(counts).toEqual(expected);
});

test("a batch past a subject's rate is the debt of all its tokens, and of nobody else", async () => {
  const clock = new StillClock();
  const { backend, user } = await start({ messagesPerSecond: 100 }, { clock, embedded: true });
  await publish(await user('eve'), messages(5000));
  const { error } = (await (await user('eve')).post(ROOM, 'x')).body;
  expect([error.code, error.retryAfterMs]).toEqual(['rate_limited', 99_020]);
  expect(error.message).toMatch(/subject has reached its share of 50 messages a second/);
  expect([await outcome((await user('ana')).post(ROOM, 'x')), await outcome(backend.post(ROOM, 'x'))]).toEqual([
    '201',
    '201',
  ]);
  clock.ms += 1000;
  await publish(await user('ana'), messages(500));
  await publish(backend, messages(100));
  clock.ms += error.retryAfterMs;
  expect(await outcome((await user('eve')).post(ROOM, 'x'))).toBe('201');
});

test('forbidden messages are charged to nobody, on either transport', async () => {
  const { gateway, backend, token } = await start(
    { messagesPerSecond: 4 },
    { clock: new StillClock(), embedded: true },
  );
  const credential = await token('eve');
  const eve = gateway.http.as(credential);
  const { status, body } = await eve.post('/v1/messages', [...messages(1000, { topic: 'a' }), ...messages(1)]);
  expect([status, body.failed, body.results[1000].offset]).toEqual([207, 1000, 0]);
  expect(new Set(body.results.slice(0, 1000).map(({ error }) => error.code))).toEqual(new Set(['forbidden']));
  expect(body.results[0].error.message).toContain('"a"');
  const raw = await openGreeted(gateway, { credential });
  raw.send(batch(1, Array(1000).fill(draft('a', 'x'))));
  expect((await raw.next()).body.toString().match(/forbidden/g)).toHaveLength(1000);
  expect([await burst(eve), await burst(backend)]).toEqual([1, 2]);
});

test.each(['key', 'id', 'publisher', 'headers'])('the bytes of "%s" count against the rate', async (field) => {
  const { backend } = await start({ bytesPerSecond: 1000 }, { clock: new StillClock(), embedded: true });
  const text = 'é'.repeat(300);
  const send = () =>
    outcome(backend.post('/v1/messages', messages(1, { [field]: field === 'headers' ? { h: text } : text })));
  expect([await send(), await send()]).toEqual(['200', '429 rate_limited']);
});

test.each([
  [{ connections: 10 }, [5, 4, 1]],
  [{ connections: 1 }, [1, 0, 0]],
  [{ connections: 10, perSubject: { connections: 2 } }, [2, 2, 6]],
  [{ perSubject: { connections: 2 } }, [2, 2, 12]],
])('under %j two subjects and then a key get %j connections', async (quotas, expected) => {
  const { url, key, token } = await start(quotas);
  const counts = [];
  for (const credential of [{ token: await token('eve') }, { token: await token('ana') }, { key }]) {
    const tries = await Promise.allSettled(range(12).map(() => connectClient(url, credential)));
    expect(tries.filter(({ reason }) => reason && reason.code !== 'quota_exceeded')).toEqual([]);
    counts.push(tries.filter(({ value }) => value).length);
  }
  expect(counts).toEqual(expected);
});

test('perSubject is shown as it applies, and refused when it is malformed', async () => {
  const { http } = await startTestGateway();
  const put = (perSubject) => http.put('/v1/tenants/acme', { quotas: { perSubject } });
  expect((await ok(put({ bytesPerSecond: '1KB', connections: null }))).quotas).toEqual({
    perSubject: { bytesPerSecond: 1000 },
  });
  expect((await ok(put(null))).quotas).toEqual({});
  for (const bad of [{ topics: 1 }, { bytesPerSecond: 0 }, { messagesPerSecond: 0 }, { connections: -1 }, 5]) {
    const { error } = (await put(bad)).body;
    expect([error.code, error.message]).toEqual(['invalid_request', expect.stringContaining('perSubject')]);
  }
});

test("tokens leave a tenth of the tenant's topics to its keys", async () => {
  const { backend, user } = await start({ topics: 10 }, { embedded: true });
  const eve = await user('eve', { publish: ['*'] });
  const { failed } = (
    await eve.post(
      '/v1/messages',
      range(10).map((n) => ({ topic: `t${n}`, data: 1 })),
    )
  ).body;
  expect([failed, await outcome(backend.post(ROOM, 'x'))]).toEqual([1, '201']);
});

test('a token seals a topic only with a grant to manage it', async () => {
  const { url, token, user } = await start();
  expect(await outcome((await user('eve')).post(`${ROOM}?final=true`, 'x'))).toBe('403 forbidden');
  const client = await connectClient(url, { token: await token('eve', { publish: ['room'], manage: ['other'] }) });
  await expect(client.publish('room', 'x', { final: true })).rejects.toMatchObject({ code: 'forbidden' });
  const owner = await user('ana', { publish: ['room'], manage: ['room'] });
  expect(await outcome(owner.post(`${ROOM}?final=true`, 'x'))).toBe('201');
  expect(await outcome(owner.post(ROOM, 'x'))).toBe('409 topic_sealed');
});

test("a subject's unfinished uploads leave room for others, and end when it is revoked", async () => {
  const { url, backend, token, user } = await start({}, { maxRequestSize: '256KiB' });
  const body = 'x'.repeat(250_000);
  const head = `POST ${ROOM} HTTP/1.1\r\nhost: test\r\nauthorization: Bearer ${await token('eve')}\r\ncontent-length: 250001\r\n\r\n`;
  const senders = await Promise.all(range(12).map(() => rawSocket(url)));
  for (const { socket } of senders) socket.write(head + body);
  const answered = (status) => senders.filter(({ text }) => text.startsWith(`HTTP/1.1 ${status}`)).length;
  await expect.poll(() => answered(429)).toBeGreaterThanOrEqual(9);
  expect([await outcome(backend.post(ROOM, body)), await outcome((await user('ana')).post(ROOM, body))]).toEqual([
    '201',
    '201',
  ]);

  await ok(backend.delete('/v1/tokens?subject=eve'));
  await expect.poll(() => answered(429) + answered(401)).toBe(12);
  expect(answered(401)).toBeGreaterThan(0);
  expect(await outcome((await user('eve')).post(ROOM, body))).toBe('201');
});

/** Runs `open`, and makes the gateway's end of the connection that it opens take no more bytes. */
async function stall(open) {
  const accepted = [];
  const note = ({ socket }) => accepted.push(socket);
  subscribe('net.server.socket', note);
  const client = await open();
  await expect.poll(() => accepted.length).toBe(1);
  unsubscribe('net.server.socket', note);
  accepted[0]._write = accepted[0]._writev = () => {};
  return { client, socket: accepted[0] };
}

test('revoking a token frees a page that its client does not read', async () => {
  const { core, http, url } = await startAdapter();
  await ok(http.post(ROOM, 'x'.repeat(100_000)));
  const token = await makeToken(http, 'eve', { subscribe: ['room'] });
  const { client, socket } = await stall(() => rawSocket(url));
  client.socket.write(`GET ${ROOM}?token=${token} HTTP/1.1\r\nhost: test\r\n\r\n`);
  await expect.poll(() => core.sendBudget.queuedBytes).toBeGreaterThan(100_000);
  await ok(http.delete('/v1/tokens?subject=eve'));
  await expect.poll(() => [core.sendBudget.queuedBytes, socket.destroyed]).toEqual([0, true]);
});

test('revoking a token closes a socket whose answers wait unread, without waiting for them', async () => {
  const { gateway, backend, token } = await start({}, { drainTimeout: '10m', heartbeat: '10m', embedded: true });
  await ok(backend.post(ROOM, 'x'.repeat(600_000)));
  const credential = await token('eve', { subscribe: ['room'] });
  const { client, socket } = await stall(() => openGreeted(gateway, { credential }));
  for (const id of range(50)) client.send(json(ClientFrame.Read, id + 1, { topics: 'room' }));
  await expect.poll(() => socket.writableLength).toBeGreaterThan(600_000);
  await ok(backend.delete('/v1/tokens?subject=eve'));
  expect((await ok(gateway.http.get('/v1/tenants/acme'))).usage.connections).toBe(0);
  await expect.poll(() => socket.destroyed).toBe(true);
});

test("a subject's open reads are bounded, however small, and leave room for another's", async () => {
  const { url, token } = await start({}, { selectionBudget: '64KiB' });
  const open = async (subject) => connectClient(url, { token: await token(subject, { subscribe: ['*'] }) });
  const [eve, ana] = [await open('eve'), await open('ana')];
  await Promise.all(range(1024).map(() => eve.subscribe('room').ready));
  await expect(eve.subscribe('room').ready).rejects.toMatchObject({ code: 'quota_exceeded' });
  await ana.subscribe(range(20).map((n) => `t${n}`)).ready;
});

test('what a token sent just before it closed its socket is still stored', async () => {
  const { gateway, backend, token } = await start();
  const raw = await openGreeted(gateway, { credential: await token('eve') });
  for (const n of range(20)) raw.send(batch(n + 1, Array(100).fill(draft('room', 'x')), { confirmed: 0 }));
  raw.socket.close();
  await expect.poll(async () => (await backend.get('/v1/topics/room')).body.messages).toBe(2000);
});

test("a subject's own wildcards never become a grant", async () => {
  const { backend } = await start();
  const ask = (subject, pattern) =>
    outcome(backend.post('/v1/tokens', { subject, ttl: '1h', grants: { subscribe: [pattern] } }));
  expect([await ask('*', 'user.*.inbox'), await ask('ana.**', 'user.ana.**')]).toEqual(
    Array(2).fill('400 invalid_request'),
  );
  expect([await ask('*', 'user.~2A.inbox'), await ask('ana', 'user.ana.**')]).toEqual(['201', '201']);
});
