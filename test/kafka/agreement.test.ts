/** Nodes that were started with different flags. */
import { expect, test } from 'vitest';
import {
  connectTo,
  controlOwnerFirst,
  dataOf,
  ok,
  startCluster,
  startNode,
  topicOwnedBy,
  untilReady,
  untilShared,
} from './support/cluster.js';
import { newPlace } from './support/physical.js';

const DAY = 86_400_000;
const ONCE = { headers: { 'idempotency-key': 'once' } };
const differing = async (node) => (await ok(node.http.get('/v1/stats'))).cluster.differingSettings;

test('a node refuses what its own flags forbid, though another carries the request out', async () => {
  const place = newPlace();
  const strict = await startNode({ ...place, allowDelete: false, maxFilterSize: 10, maxReadTopics: 2 });
  const open = await startNode(place);
  await expect.poll(async () => (await controlOwnerFirst([strict, open]))[0].url).toBe(open.url);
  await untilShared([strict, open]);
  await ok(strict.http.put('/v1/tenants/acme', {}));
  await ok(strict.http.post('/v1/topics/orders/messages?key=k', 'kept'));

  for (const path of ['topics/orders', 'topics?match=**', 'messages?topics=orders&key=k', 'tenants/acme']) {
    expect((await strict.http.delete(`/v1/${path}`)).body.error?.code, path).toBe('deletion_disabled');
  }
  await expect((await connectTo([strict])).topics.delete('orders')).rejects.toMatchObject({
    code: 'deletion_disabled',
  });
  for (const group of [{ topics: ['a'], filter: 'topic == "a-long-name"' }, { topics: ['a', 'b', 'c'] }]) {
    expect((await strict.http.put('/v1/groups/workers', group)).text).toMatch(/--max-(filter-size|read-topics)/);
    await ok(open.http.put(`/v1/groups/workers-${group.topics.length}`, group));
  }
  expect(await dataOf(open, 'orders')).toEqual(['kept']);
  await ok(open.http.delete('/v1/topics/orders'));
});

test('while nodes differ all use the safest value, and a rolling restart changes it', async () => {
  const lax = { dedupeWindow: '0s', recreateGuard: '0s', eraseWithin: '48h' };
  const others = { sessionRetention: '1s', receiptRetention: '1d', keyDeleteRetention: '1s' };
  const changed = { ...lax, ...others, compactionWindow: '02:00-04:00' };
  const { place, nodes } = await startCluster(1, changed);
  const [one] = nodes;
  const other = await startNode({ kafka: place.kafka, kafkaTopic: place.kafkaTopic });
  await untilShared([one, other]);

  /** As seen on a partition of the first node, which owns the control partition too. */
  const behaviour = async (prefix: string) => {
    const topic = await topicOwnedBy(one, prefix);
    const publish = () => one.http.post(`/v1/topics/${topic}/messages`, 'text', ONCE);
    await ok(publish());
    const { duplicate = false } = await ok(publish());
    const { requestedAt, eraseBy } = await ok(one.http.delete(`/v1/topics/${topic}`));
    return { duplicate, guarded: (await publish()).status >= 400, days: (eraseBy - requestedAt) / DAY };
  };
  const safest = { duplicate: true, guarded: true, days: 1 };
  expect(await behaviour('differing')).toEqual(safest);
  for (const node of [one, other]) {
    expect(await differing(node)).toHaveLength(Object.keys(changed).length);
    await expect.poll(() => node.output().stderr).toMatch(/Nodes differ in settings.*--dedupe-window/);
  }

  // A stopped node's promises hold, also for what the other replays after a crash.
  await other.stop();
  await ok(one.http.post('/v1/topics/orders/messages', 'text', ONCE));
  await one.restart();
  await untilReady(one);
  expect((await ok(one.http.post('/v1/topics/orders/messages', 'text', ONCE))).duplicate).toBe(true);

  await other.restart(changed);
  await untilShared([one, other]);
  expect([await differing(one), await differing(other)]).toEqual([[], []]);
  expect(await behaviour('agreed')).toEqual({ duplicate: false, guarded: false, days: 2 });
});

test('nodes that differ in their identity provider say so', async () => {
  const provider = { jwtIssuer: 'id', jwtAudience: 'a,b', jwtJwksUrl: 'http://127.0.0.1:1/keys' };
  const { place, nodes } = await startCluster(1, { ...provider, jwtGrants: '{"subscribe":["news"]}' });
  const other = await startNode({ ...place, jwtAudience: 'b,a', jwtGrants: undefined, jwtTenantClaim: 'org' });
  for (const node of [...nodes, other]) {
    await expect.poll(() => differing(node)).toEqual(['--jwt-tenant-claim', '--jwt-grants']);
    await expect.poll(() => node.output().stderr).toMatch(/Nodes differ in settings.*--jwt-grants/);
  }
});
