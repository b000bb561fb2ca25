/** A tenant's quotas, over several nodes. */
import { expect, test } from 'vitest';
import { mintToken, range } from '../support/http-clients.js';
import { hello, openRaw } from '../support/raw-websocket.js';
import { outcome } from '../support/requests.js';
import { connectTo, controlOwnerFirst, listNodes, ok, startCluster, untilPlaced } from './support/cluster.js';

async function startTenant(quotas: object) {
  const { nodes } = await startCluster(2);
  await ok(nodes[0].http.put('/v1/tenants/acme', { quotas }));
  return { nodes, key: (await ok(nodes[0].http.post('/v1/tenants/acme/keys', {}))).key };
}

test('what a tenant publishes through one node, it must wait for on the other', async () => {
  const { nodes, key } = await startTenant({ messagesPerSecond: 1 });
  const [one, other] = nodes.map(({ http }) => http.as(key));
  await ok(one.post('/v1/messages', { messages: range(1000).map((data) => ({ topic: 'orders', data })) }));
  // By itself, the other node would never ask for more than a second.
  const waitMs = async () => (await other.post('/v1/topics/orders/messages', 'x')).body.error?.retryAfterMs ?? 0;
  await expect.poll(waitMs).toBeGreaterThan(900_000);
});

test("connections that open at once on two nodes fill one quota, and a dead node's no longer count", async () => {
  const { nodes, key } = await startTenant({ connections: 6, perSubject: { connections: 1 } });
  const open = async (node, credential = key) => {
    const raw = await openRaw(node);
    raw.send(hello({ credential }));
    const { type, body } = await raw.next();
    return { ...raw, node, outcome: type === 'Welcome' ? 'open' : body.code };
  };
  const token = await mintToken(nodes[0].http.as(key), { subscribe: ['news'] });
  expect((await open(nodes[0], token)).outcome).toBe('open');
  expect((await open(nodes[1], token)).outcome).toBe('quota_exceeded');

  const sockets = await Promise.all(range(20).map((index) => open(nodes[index % 2])));
  const opened = sockets.filter(({ outcome }) => outcome === 'open');
  expect(opened).toHaveLength(5);
  for (const node of nodes) expect((await open(node)).outcome).toBe('quota_exceeded');

  await nodes[0].kill();
  const freed = 1 + opened.filter(({ node }) => node === nodes[0]).length;
  for (const _ of range(freed)) expect((await open(nodes[1])).outcome).toBe('open');
  expect((await open(nodes[1])).outcome).toBe('quota_exceeded');
});

test("a dead owner's partition counts as its standby has it, and never as empty once both are gone", async () => {
  // No other node takes over while the test runs.
  const { nodes } = await startCluster(3, { partitions: 3, kafkaSessionTimeout: '4m' });
  await untilPlaced(nodes, 3);
  const [survivor, ...doomed] = await controlOwnerFirst(nodes);
  const { partitions } = (await listNodes(survivor)).find(({ self }) => self);
  const data = 'x'.repeat(100);
  // Its quota is set last, so no node has yet asked another for its usage.
  const fillTenant = async (name: string, quotasFor: (storedBytes: number) => object) => {
    const http = survivor.http.as(survivor.adminKey, name);
    await ok(survivor.http.put(`/v1/tenants/${name}`, {}));
    await ok(http.post('/v1/messages', { messages: range(40).map((n) => ({ topic: `t.${n}`, data })) }));
    const { topics } = await ok(http.get('/v1/topics'));
    const { topic } = topics.find(({ partition }) => partitions.includes(partition));
    const { usage } = await ok(survivor.http.get(`/v1/tenants/${name}`));
    await ok(survivor.http.put(`/v1/tenants/${name}`, { quotas: quotasFor(usage.storedBytes) }));
    return Object.assign(() => outcome(http.post(`/v1/topics/${topic}/messages`, data)), { topic });
  };
  const withRoomForOne = (storedBytes: number) => ({ storedBytes: storedBytes + 150 });
  const [early, late] = [await fillTenant('early', withRoomForOne), await fillTenant('late', withRoomForOne)];
  const [unlimited, needsNoRoom] = [
    await fillTenant('free', () => ({})),
    await fillTenant('few', () => ({ topics: 40 })),
  ];

  await doomed[0].kill();
  // A standby that is slow to answer leaves the usage unknown.
  await expect.poll(early).toMatch(/^201/);
  expect(await early()).toMatch(/^403/);
  await doomed[1].kill();
  expect(await Promise.all([early, late, unlimited, needsNoRoom].map((publish) => publish()))).toEqual(
    [/^403/, /^503/, /^201/, /^201/].map((status) => expect.stringMatching(status)),
  );
  // The partition remembers this answer, so an SDK that sent the batch again would wait for ever.
  const client = await connectTo([survivor], { tenant: 'late' });
  await expect(client.publish(late.topic, data)).rejects.toMatchObject({ code: 'unavailable' });
});
