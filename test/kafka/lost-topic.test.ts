/** Kafka no longer has what the nodes' folders do. */
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { resolveConfig } from '../../gateway/server/config/config.js';
import { retryAtStartup } from '../../storage/kafka/setup.js';
import { PhysicalTopic } from '../../storage/kafka/topic.js';
import { temporaryFolder } from '../support/files.js';
import { Http } from '../support/http.js';
import { spawnCommand, spawnGateway } from '../support/process.js';
import {
  dataOf,
  listNodes,
  ok,
  partitionFolders,
  startCluster,
  startNode,
  topicOwnedBy,
  untilErased,
  untilPlaced,
  untilReady,
} from './support/cluster.js';
import { changeConfig, createTopic, keysHolding, readPhysical, withAdmin } from './support/physical.js';

const KEEP = /Keep every node's data folder.*topicmux recover/;
const deleteTopic = (place) => withAdmin(place, (admin) => admin.deleteTopics({ topics: [place.kafkaTopic] }));
const recover = (...args: string[]) => spawnCommand(['recover', ...args]).exited;

test('nodes write nothing to a topic that was deleted and made again, and their folders make a store', async () => {
  const { place, nodes } = await startCluster(2, { partitions: 2 });
  const topics = [await topicOwnedBy(nodes[0], 'a'), await topicOwnedBy(nodes[1], 'b')];
  const { key } = await ok(nodes[0].http.post('/v1/tenants/default/keys', {}));
  for (const topic of [...topics, 'doomed']) await ok(nodes[0].http.post(`/v1/topics/${topic}/messages`, 'early'));
  const stale = temporaryFolder();
  await nodes[1].stop();
  cpSync(nodes[1].data, stale, { recursive: true });
  await nodes[1].restart();
  for (const topic of topics) await ok(nodes[0].http.post(`/v1/topics/${topic}/messages`, 'late'));
  const receipt = await ok(nodes[0].http.delete('/v1/topics/doomed'));

  await deleteTopic(place);
  await createTopic(place, 3, { 'cleanup.policy': 'compact' });
  for (const node of nodes) {
    expect((await node.http.post(`/v1/topics/${topics[0]}/messages`, 'refused')).status).toBe(503);
    await expect.poll(() => node.output().stderr).toMatch(/was deleted and made again/);
    expect(node.output().stderr).toMatch(KEEP);
    expect((await node.http.get('/readyz')).status).toBe(503);
    expect((await node.http.get(`/v1/topics/${topics[0]}/messages`)).text).toMatch(/stopped using its Kafka topic/);
    expect((await node.http.post('/v1/topics/any/messages', 'refused')).text).toMatch(/stopped using its Kafka topic/);
  }
  const data = temporaryFolder();
  expect((await recover(nodes[0].data, '--data', data)).stderr).toMatch(/is locked/);
  for (const node of nodes) expect((await node.stop()).code).toBe(0);
  await expect(nodes[0].restart()).rejects.toThrow(KEEP);
  expect(await readPhysical(place)).toEqual([]);

  const alone = await recover(stale, '--data', data);
  expect([alone.code, alone.stderr]).toEqual([1, expect.stringMatching(/had 2 nodes.*--partial/s)]);
  expect(await recover(stale, ...nodes.map((node) => node.data), '--data', data)).toMatchObject({ code: 0 });
  const store = await spawnGateway({ data, eraseWithin: '1s' });
  for (const topic of topics) expect(await dataOf(store, topic)).toEqual(['early', 'late']);
  expect(await ok(store.http.as(key).post(`/v1/topics/${topics[0]}/messages`, 'next'))).toMatchObject({ offset: 2 });
  expect((await store.http.get('/v1/topics/doomed')).status).toBe(404);
  await ok(store.http.get(`/v1/deletions/${receipt.id}`));
  await untilErased(store, await ok(store.http.delete(`/v1/topics/${topics[1]}?erase=now`)));
  expect((await recover(data, '--data', temporaryFolder())).stderr).toMatch(/not a cluster node's folder/);
});

test('recover names the node that was left out, even beside a copied folder or one that never knew of it', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 1 });
  const [early] = nodes;
  await early.stop();
  const [late, absent] = [await startNode(place), await startNode(place)];
  const { id } = (await listNodes(absent)).find(({ self }) => self);
  expect(await listNodes(late)).toHaveLength(3);
  await late.stop();
  await ok(absent.http.post('/v1/topics/orders/messages', 'in one folder only'));
  await absent.stop();
  const copy = temporaryFolder();
  cpSync(late.data, copy, { recursive: true });

  for (const folders of [
    [early.data, late.data],
    [late.data, copy, early.data],
  ]) {
    const { code, stderr } = await recover(...folders, '--data', temporaryFolder());
    expect([code, stderr]).toEqual([1, expect.stringContaining(`had 3 nodes, and those not named (${id})`)]);
  }
});

test('a node says when its topic is gone, does not create it again, and leaves a new store in it alone', async () => {
  const { place, nodes } = await startCluster(2);
  const [sleeper, other] = nodes;
  await ok(sleeper.http.post('/v1/topics/orders/messages', 'OLD'));
  process.kill(sleeper.pid(), 'SIGSTOP');
  await deleteTopic(place);
  await expect.poll(() => other.output().stderr).toMatch(/has been deleted/);
  await other.stop();
  await expect(other.restart()).rejects.toThrow(/does not exist.*Keep every node's data folder/);
  expect(await withAdmin(place, (admin) => admin.listTopics())).not.toContain(place.kafkaTopic);

  // The new store's partitions grow past the old ones, so no offset gives the change away.
  const fresh = await startNode(place);
  const sent = Array.from({ length: 20 }, (_, index) => `new-${index}`);
  for (const [index, text] of sent.entries()) {
    await ok(fresh.http.put(`/v1/tenants/tenant-${index}`, {}));
    await ok(fresh.http.post('/v1/topics/orders/messages', text));
  }
  const write = sleeper.http.post('/v1/topics/orders/messages', 'OLD');
  process.kill(sleeper.pid(), 'SIGCONT');
  expect((await write).status).toBe(503);
  await expect.poll(() => sleeper.output().stderr).toMatch(/was deleted and made again/);
  await sleeper.stop();
  expect([...(await keysHolding(place, 'OLD')), ...(await keysHolding(place, sleeper.url))]).toEqual([]);
  expect(await dataOf(fresh, 'orders')).toEqual(sent);
});

test('no node starts on a topic that has lost its oldest records, and none discards its folder', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 1 });
  const [node] = nodes;
  await ok(node.http.post('/v1/topics/orders/messages', 'kept'));
  await node.stop();
  await changeConfig(place, { 'cleanup.policy': 'delete', 'delete.retention.ms': 0 });
  const topics = [{ name: place.kafkaTopic, partitions: [{ partition: 0, offset: 2n }] }];
  await expect.poll(() => withAdmin(place, (admin) => admin.deleteRecords({ topics }))).toBeDefined();

  await expect(node.restart()).rejects.toThrow(/deleted the oldest records of partition 0.*Keep every node's/);
  await expect(startNode(place)).rejects.toThrow(/deleted the oldest records/);
  const data = temporaryFolder();
  expect(await recover(node.data, '--data', data)).toMatchObject({ code: 0 });
  expect(await dataOf(await spawnGateway({ data }), 'orders')).toEqual(['kept']);
});

/** Backs the topic up. What it returns puts the backup in the topic's place, with the same offsets. */
async function backUpTopic(place, isKept = (_partition: number, _offset: number) => true) {
  const { kafka } = resolveConfig({ ...place, adminKey: 'any-admin-key-will-do' }).cluster;
  const topic = new PhysicalTopic(kafka);
  onTestFinished(() => topic.close());
  const batches = [];
  for (const { partition, batch, offset } of await readPhysical(place)) {
    if (batch === offset && isKept(partition, offset))
      batches.push([partition, (await topic.fetch(partition, offset, { lane: 'test', maxBytes: 1 })).batches]);
  }
  return async () => {
    await deleteTopic(place);
    await createTopic(place, place.partitions + 1, { 'cleanup.policy': 'compact' });
    for (const [partition, batch] of batches) {
      batch.writeBigInt64BE(0n, 0);
      await retryAtStartup(kafka, () => topic.produce(partition, batch));
    }
  };
}

test('a node stops when Kafka has lost the end of a partition, also if others have written over it', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 1 });
  const [node] = nodes;
  const publish = async ({ http }, ...texts: string[]) => {
    for (const text of texts) await ok(http.post('/v1/topics/orders/messages', text));
  };
  await publish(node, 'kept');
  const bookmarks = ['control', 'partition-00'].map((name) => join(node.data, name, 'kafka.json'));
  const early = bookmarks.map((path) => readFileSync(path));
  const goBack = await backUpTopic(place);
  await publish(node, 'lost', 'lost');
  await node.stop();
  await goBack();
  await expect(node.restart()).rejects.toThrow(/Kafka has lost records of partition 0. Keep every node's/);

  // After a crash the bookmarks are behind the logs, so only the records can show the loss.
  const stopsAfterCrash = async () => {
    for (const [index, path] of bookmarks.entries()) writeFileSync(path, early[index]);
    node.restart().catch(() => {});
    const before = node.output();
    await expect.poll(() => node.output() !== before && node.output().stderr).toMatch(/Kafka has lost records/);
    await node.kill();
  };
  await stopsAfterCrash();
  await publish(await startNode(place), 'new', 'new', 'new');
  await stopsAfterCrash();
});

test.each(['at its start', 'as it follows'])(
  'a loss that the only holder sees %s stops the other nodes, also once that holder is gone',
  async (when) => {
    const { place, nodes } = await startCluster(2, { partitions: 2, standbys: 0 });
    const [holder, other] = nodes;
    const [{ owned }, { folders }] = await untilPlaced(nodes, 2, 0);
    const { id } = (await listNodes(holder)).find(({ self }) => self);
    const topic = await topicOwnedBy(holder, 'orders');
    await ok(holder.http.post(`/v1/topics/${topic}/messages`, 'kept'));
    const bookmark = join(holder.data, `partition-0${owned[0]}`, 'kafka.json');
    const early = readFileSync(bookmark);
    await ok(holder.http.post(`/v1/topics/${topic}/messages`, 'LOST'));
    const lost = (await readPhysical(place)).find(({ value }) => value === 'LOST');
    const saved = (path: string) => JSON.parse(readFileSync(path, 'utf8')).position;
    await expect.poll(() => saved(bookmark).offset).toBeGreaterThan(lost.offset);
    await expect.poll(() => saved(join(holder.data, 'control', 'kafka.json')).nodes).toHaveLength(2);
    await Promise.all(nodes.map((node) => node.kill()));
    await (await backUpTopic(place, (partition, offset) => partition !== lost.partition || offset < lost.batch))();

    if (when === 'at its start') await expect(holder.restart()).rejects.toThrow(KEEP);
    else {
      writeFileSync(bookmark, early);
      await holder.restart();
      await expect.poll(async () => (await holder.http.get('/readyz')).text).toMatch(KEEP);
      await holder.stop();
    }
    await other.restart();
    expect((await other.http.get('/readyz')).text).toMatch(/Node \w+ has found that Kafka has lost records/);
    expect((await other.http.post(`/v1/topics/${topic}/messages`, 'refused')).status).toBe(503);

    // A new folder says to go on without the records, but not while a node with an old one runs.
    const flags = [`--kafka=${place.kafka}`, `--kafka-topic=${place.kafkaTopic}`, `--data=${temporaryFolder()}`];
    const fresh = spawnCommand(['serve', '--port=0', ...flags], { TOPICMUX_ADMIN_KEY: other.adminKey });
    await expect.poll(() => fresh.output.stderr).toMatch(/Cannot change this node's copies.*has lost records/);
    expect(fresh.output.stderr).not.toMatch(/Building a copy/);
    expect(partitionFolders(other)).toEqual(folders);
    await other.stop();
    const http = new Http(await fresh.listening());
    await expect.poll(() => dataOf({ ...other, http }, topic)).toEqual(['kept']);

    if (when === 'as it follows') {
      // The holder returns and sees the same loss again, which does not stop the node that went on without it.
      await holder.restart();
      await expect.poll(async () => (await holder.http.get('/readyz')).text).toMatch(/(?<!found that )Kafka has lost/);
      await holder.stop();
      await ok(http.get('/v1/nodes'));
      expect((await http.get('/readyz')).text).not.toMatch(KEEP);
    }
    await ok(http.delete(`/v1/nodes/${id}`));
    await other.restart();
    await untilReady(other);
  },
);
