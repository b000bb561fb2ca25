/** What other people and programs do to the topic: they add partitions, write to it, and have it compressed. */
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { dataOf, listNodes, ok, startCluster, startNode, topicOwnedBy, untilErased } from './support/cluster.js';
import { changeConfig, partitionsOf, topicConfig, withAdmin, writeStrays } from './support/physical.js';

const FILLER = 'x'.repeat(2000);

test('an added partition is ignored, by a node that restarts and by a new one', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 2 });
  const [old] = nodes;
  await ok(old.http.post('/v1/topics/orders/messages', 'before'));
  const topics = [{ name: place.kafkaTopic, count: 70, assignments: null }];
  await withAdmin(place, (admin) => admin.createPartitions({ topics }));
  await expect.poll(() => partitionsOf(place)).toHaveLength(70);
  writeStrays(place, 3, 'none', ['store:7={"partitions":3}', 'user=ana']);

  await old.restart();
  await ok(old.http.post('/v1/topics/orders/messages', 'after'));
  await old.stop();
  const fresh = await startNode({ ...place, partitions: undefined });
  expect(await dataOf(fresh, 'orders')).toEqual(['before', 'after']);
  expect((await listNodes(fresh)).find(({ self }) => self).partitions).toEqual([0, 1]);
  await expect(startNode({ ...place, partitions: 4 })).rejects.toThrow(/has 2 partitions for data/);
});

test('stray records are skipped, however they are compressed and whatever their keys', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 1 });
  const [old] = nodes;
  await ok(old.http.post('/v1/topics/orders/messages', 'before'));
  const keys = ['user', '0:999', '12:30', 'node:a', 'claim:a', 'store:a', 'sequence:a', 'begin:a', 'owed'];
  const lines = keys.map((key) => `${key}={"sequence":"9999","name":"${FILLER}"}`);
  for (const codec of ['zstd', 'gzip', 'snappy', 'lz4', 'none']) {
    for (const partition of [0, 1]) writeStrays(place, partition, codec, lines);
  }

  await ok(old.http.post('/v1/topics/orders/messages', 'after'));
  await ok(old.http.post('/v1/topics/doomed/messages', 'x'));
  const fresh = await startNode(place);
  expect(await listNodes(fresh)).toHaveLength(2);
  await untilErased(fresh, await ok(fresh.http.delete('/v1/topics/doomed?erase=now')));
  await old.stop();
  expect(await dataOf(fresh, 'orders')).toEqual(['before', 'after']);
});

test('a topic whose brokers compress it is read, whichever way they do', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 1 });
  const [old] = nodes;
  const topic = await topicOwnedBy(old, 'orders');
  const sent = [];
  for (const codec of ['zstd', 'gzip', 'snappy', 'lz4']) {
    await changeConfig(place, { 'compression.type': codec });
    await expect.poll(async () => (await topicConfig(place))['compression.type']).toBe(codec);
    sent.push(FILLER, randomBytes(150_000).toString('hex'));
    for (const text of sent.slice(-2)) await ok(old.http.post(`/v1/topics/${topic}/messages`, text));
  }
  await old.stop();
  expect(await dataOf(await startNode(place), topic)).toEqual(sent);
});
