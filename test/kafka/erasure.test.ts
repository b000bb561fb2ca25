import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { expect, test } from 'vitest';
import { filesContaining } from '../support/files.js';
import {
  controlOwnerFirst,
  dataOf,
  listNodes,
  ok,
  startCluster,
  startNode,
  topicOwnedBy,
  untilErased,
  untilReady,
} from './support/cluster.js';
import { keysHolding } from './support/physical.js';

async function tracesOf(marker: string, { place, nodes }) {
  const inKafka = await keysHolding(place, marker);
  return [...inKafka.map((key) => `Kafka ${key}`), ...nodes.flatMap(({ data }) => filesContaining(data, marker))];
}

/** Twelve topics, each with a marked message of Ana's and one of Bob's. */
async function fill(http, prefix: string) {
  const marked = { data: 'MARKER', key: 'MARKER-key', id: 'MARKER-id', publisher: 'ana', headers: { h: 'MARKER' } };
  const topics = Array.from({ length: 12 }, (_, index) => `${prefix}.${index}`);
  const messages = topics.flatMap((topic) => [
    { topic, ...marked },
    { topic, data: 'kept', publisher: 'bob' },
  ]);
  await ok(http.post('/v1/messages', { messages }));
  return topics;
}

test("after erased, neither a plain consumer nor a search of the nodes' folders finds a marker", async () => {
  const cluster = await startCluster(2);
  const [one, other] = cluster.nodes;
  await ok(one.http.put('/v1/tenants/acme', {}));
  const acme = one.http.as(one.adminKey, 'acme');
  await ok(acme.put('/v1/policies/MARKER.**', { compact: false }));
  await fill(acme, 'MARKER');
  await fill(one.http, 'user.MARKER');
  const rooms = await fill(other.http, 'room');
  await expect
    .poll(() => cluster.nodes.map(({ data }) => filesContaining(data, 'MARKER').length > 4))
    .toEqual([true, true]);
  expect((await tracesOf('MARKER', { ...cluster, nodes: [] })).length).toBeGreaterThan(36);

  const paths = ['topics?match=user.**&', 'messages?topics=room.*&publisher=ana&', 'tenants/acme?'];
  for (const path of paths) await untilErased(other, await ok(one.http.delete(`/v1/${path}erase=now`)));
  expect(await tracesOf('MARKER', cluster)).toEqual([]);
  for (const room of rooms) expect(await dataOf(one, room)).toEqual(['kept']);
});

test('what expires leaves Kafka and every folder with no further request', async () => {
  const cluster = await startCluster(2, { eraseWithin: '4s' });
  const [one] = cluster.nodes;
  await fill(one.http, 'MARKER');
  await ok(one.http.put('/v1/policies/*.*', { idleTtl: '1s' }));
  await expect.poll(() => tracesOf('MARKER', cluster), { interval: 1000 }).toEqual([]);
});

test('a node that is away holds the receipt, and brings nothing back when it returns', async () => {
  const cluster = await startCluster(2);
  const [away, here] = await controlOwnerFirst(cluster.nodes);
  const { id } = (await listNodes(away)).find(({ self }) => self);
  const topics = await fill(away.http, 'gone');
  const rooms = await fill(away.http, 'room');
  await away.stop();

  await ok(here.http.delete('/v1/messages?topics=room.*&publisher=ana'));
  const receipt = await ok(here.http.delete('/v1/topics?match=gone.*&erase=now'));
  await expect
    .poll(() => ok(here.http.get(`/v1/deletions/${receipt.id}`)))
    .toMatchObject({ state: 'erasing', waitingFor: [id] });
  // Kafka drops the tombstones too, so the node that returns never sees them.
  await expect.poll(() => tracesOf('gone.1', { ...cluster, nodes: [] }), { interval: 500 }).toEqual([]);
  expect(filesContaining(away.data, 'MARKER')).not.toEqual([]);

  await away.restart();
  await untilErased(here, receipt);
  await expect
    .poll(async () => (await ok(here.http.get('/v1/deletions'))).deletions.map(({ state }) => state))
    .toEqual(['erased', 'erased']);
  expect(await tracesOf('MARKER', cluster)).toEqual([]);
  await untilReady(away);
  await here.stop();
  for (const topic of topics) expect((await away.http.get(`/v1/topics/${topic}`)).status).toBe(404);
  for (const room of rooms) expect(await dataOf(away, room)).toEqual(['kept']);
  expect((await ok(away.http.get('/v1/tenants/default'))).usage.topics).toBe(rooms.length);
});

test('retiring a lost node releases the receipt, and a running node cannot be retired', async () => {
  const [here, lost] = await controlOwnerFirst((await startCluster(2)).nodes);
  const { id } = (await listNodes(lost)).find(({ self }) => self);
  expect((await here.http.delete(`/v1/nodes/${id}`)).body.error.code).toBe('conflict');
  const topic = await topicOwnedBy(here, 'doomed');
  await lost.kill();

  const receipt = await ok(here.http.delete(`/v1/topics/${topic}?erase=now`));
  await expect
    .poll(() => ok(here.http.get(`/v1/deletions/${receipt.id}`)))
    .toMatchObject({ state: 'erasing', waitingFor: [id] });
  expect(await listNodes(here)).toContainEqual(expect.objectContaining({ id, url: lost.url, state: 'unreachable' }));
  const { key } = await ok(here.http.post('/v1/tenants/default/keys', {}));
  expect((await here.http.as(key).get('/v1/nodes')).status).toBe(403);
  expect((await here.http.as(key).delete(`/v1/nodes/${id}`)).status).toBe(403);

  expect(await ok(here.http.delete(`/v1/nodes/${id}`))).toMatchObject({ id, state: 'retired' });
  await untilErased(here, receipt);
  expect(await listNodes(here)).toMatchObject([{ url: here.url, state: 'up' }]);
  expect((await here.http.delete(`/v1/nodes/${id}`)).status).toBe(404);
});

test('a node that has been away for longer than Kafka keeps nulls discards its copy', async () => {
  const { place, nodes } = await startCluster(1);
  const [old] = nodes;
  await ok(old.http.post('/v1/topics/kept/messages', 'kept'));
  await old.stop();
  const file = join(old.data, 'control', 'kafka.json');
  const { checksum: _, ...bookmark } = JSON.parse(readFileSync(file, 'utf8'));
  bookmark.syncedAtMs -= 24 * 3_600_000;
  writeFileSync(file, JSON.stringify({ ...bookmark, checksum: crc32(JSON.stringify(bookmark)) }));

  const node = await startNode({ ...place, data: old.data });
  expect(node.output().stderr).toContain('Rebuilding from Kafka');
  expect(await dataOf(node, 'kept')).toEqual(['kept']);
  expect(await listNodes(node)).toHaveLength(1);
});

test('a deleted group and a deleted policy leave Kafka with no further request', async () => {
  const cluster = await startCluster(1, { partitions: 1, eraseWithin: '2s' });
  const { http } = cluster.nodes[0];
  const count = async (text: string) => (await keysHolding(cluster.place, text)).length;
  for (const [path, body, stored] of [
    ['/v1/groups/workers', { topics: ['jobs'] }, 'group/1/workers'],
    ['/v1/policies/jobs.*', { compact: true }, 'policy/1/jobs.*'],
  ]) {
    await ok(http.put(path, body));
    expect(await count(stored)).toBeGreaterThan(0);
    await ok(http.delete(path));
    await expect.poll(() => count(stored), { interval: 500 }).toBe(0);
  }
});
