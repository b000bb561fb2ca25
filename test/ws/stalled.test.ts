import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { expect, test } from 'vitest';
import { connectTo, range, take, texts } from '../sdk/support.js';
import { startTestGateway } from '../support/gateway.js';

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
