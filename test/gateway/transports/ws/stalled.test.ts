import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { openGreeted } from '../../../support/raw-websocket.js';
import { connectTo, range, take, texts } from '../../../support/sdk.js';

const SOCKETS = 1000;
const MESSAGES = 100;
const BUDGET_BYTES = 16 * 2 ** 20;

test('1,000 stalled sockets fit the send budget, starve no other tenant, and then catch up', async () => {
  const gateway = await startTestGateway({ sendBudget: BUDGET_BYTES, heartbeat: '10m' });
  const writer = await connectTo(gateway);
  await writer.tenants.put('other');
  const other = await connectTo(gateway, { tenant: 'other' });

  const accepted = [];
  const note = ({ socket }) => accepted.push(socket);
  subscribe('net.server.socket', note);
  const subscriptions = [];
  const changes = [];
  for (const _ of range(SOCKETS)) {
    const client = await connectTo(gateway, { heartbeatMs: 600_000 });
    client.onStateChange((state) => changes.push(state));
    subscriptions.push(client.subscribe('news'));
  }
  unsubscribe('net.server.socket', note);
  await expect.poll(() => subscriptions.every(({ upToDate }) => upToDate)).toBe(true);

  // The gateway's ends take no more bytes. Really filling a thousand kernel buffers would take gigabytes.
  for (const socket of accepted) socket.cork();
  const queuedBytes = () => accepted.reduce((sum, socket) => sum + socket.writableLength, 0);
  await Promise.all(range(MESSAGES).map(() => writer.publish('news', new Uint8Array(1000))));
  await expect.poll(queuedBytes).toBeGreaterThan(BUDGET_BYTES / 4);

  const live = other.subscribe('news');
  await live.ready;
  for (const n of range(20)) {
    await other.publish('news', n);
    expect(texts(await take(live, 1))).toEqual([`${n}`]);
    expect(queuedBytes()).toBeLessThan(BUDGET_BYTES);
  }

  for (const socket of accepted) socket.uncork();
  const offsets = subscriptions.map(async (each) => (await take(each, MESSAGES)).map(({ offset }) => offset).join());
  expect([...new Set(await Promise.all(offsets))]).toEqual([range(MESSAGES).join()]);
  expect([accepted.length, changes]).toEqual([SOCKETS, []]);
});

/** A client, and the gateway's end of its socket. */
async function connectWatched(gateway) {
  const accepted = [];
  const note = ({ socket }) => accepted.push(socket);
  subscribe('net.server.socket', note);
  const client = await connectTo(gateway, { heartbeatMs: 600_000 });
  unsubscribe('net.server.socket', note);
  return { client, socket: accepted[0] };
}

test('one stalled socket with many subscriptions leaves the send budget to the rest of its tenant', async () => {
  const gateway = await startTestGateway({ sendBudget: BUDGET_BYTES, heartbeat: '10m' });
  const writer = await connectTo(gateway);
  const { client, socket } = await connectWatched(gateway);
  const subscriptions = range(100).map(() => client.subscribe('news'));
  await expect.poll(() => subscriptions.every(({ upToDate }) => upToDate)).toBe(true);

  socket.cork();
  await writer.publish('news', new Uint8Array(200_000));
  expect((await writer.read('news')).messages).toHaveLength(1);
  expect(socket.writableLength).toBeLessThan(BUDGET_BYTES / 4);

  socket.uncork();
  for (const each of subscriptions) expect((await take(each, 1))[0].data.length).toBe(200_000);
});

test('a stalled socket gets only a few of the listings that it asks for at once, and the rest later', async () => {
  const gateway = await startTestGateway({ heartbeat: '10m' });
  const writer = await connectTo(gateway);
  await Promise.all(range(300).map((n) => writer.publish(`topic.${n}`, n)));
  const pageBytes = JSON.stringify(await writer.topics.list({ limit: 300 })).length;
  const { client, socket } = await connectWatched(gateway);

  socket.cork();
  const pages = range(60).map(() => client.topics.list({ limit: 300 }));
  await expect.poll(() => socket.writableLength).toBeGreaterThan(0);
  for (const _ of range(5)) await writer.topics.list();
  expect(socket.writableLength).toBeLessThan(20 * pageBytes);

  socket.uncork();
  for (const { topics } of await Promise.all(pages)) expect(topics).toHaveLength(300);
});

test("one tenant's unfinished frames cost another tenant no socket", async () => {
  const gateway = await startTestGateway({ heartbeat: '10m' });
  await gateway.http.put('/v1/tenants/other', {});
  const other = await openGreeted(gateway, { tenant: 'other' });
  const senders = await Promise.all(range(16).map(() => openGreeted(gateway)));
  const start = (raw, mib) => {
    raw.socket.send(Buffer.alloc(mib * 2 ** 20), { fin: false });
    raw.socket.ping();
    return Promise.race([once(raw.socket, 'pong').then(() => 'open'), raw.closed]);
  };
  expect(await start(other, 12)).toBe('open');
  for (const sender of senders) await start(sender, 8);
  expect(await start(other, 1)).toBe('open');
  await Promise.race(senders.map(({ closed }) => closed));
});
