/** A cluster of three that was written by the release of format 1, in which every node held every partition. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { crc32, gunzipSync } from 'node:zlib';
import { findCoordinatorV2, joinGroupV5, leaveGroupV3, syncGroupV3 } from '@platformatic/kafka';
import { expect, onTestFinished, test } from 'vitest';
import { resolveConfig } from '../../gateway/server/config/config.js';
import { brokerCodeOf } from '../../storage/api/kafka-errors.js';
import { retryAtStartup } from '../../storage/kafka/setup.js';
import { PhysicalTopic } from '../../storage/kafka/topic.js';
import { filesContaining, temporaryFolder } from '../support/files.js';
import { ADMIN_KEY } from '../support/http.js';
import { listNodes, ok, startNode, untilErased, untilPlaced } from './support/cluster.js';
import { createTopic, keysHolding, newPlace } from './support/physical.js';

const FIXTURE = new URL('../fixtures/format-1/cluster.json.gz', import.meta.url);
const old = JSON.parse(gunzipSync(readFileSync(FIXTURE)).toString());

/** Puts the same batches at the same offsets. */
async function restoreTopic() {
  // This machine's clock may be behind the one that made the fixture.
  const config = { ...old.config, 'message.timestamp.after.max.ms': 2 ** 52 };
  const place = await createTopic(newPlace(), old.batches.length, config);
  const { kafka } = resolveConfig({ ...place, adminKey: ADMIN_KEY }).cluster;
  const topic = new PhysicalTopic(kafka);
  onTestFinished(() => topic.close());
  for (const [partition, batches] of old.batches.entries()) {
    for (const text of batches) {
      const batch = Buffer.from(text, 'base64');
      const offset = Number(batch.readBigInt64BE(0));
      batch.writeBigInt64BE(0n, 0);
      expect(await retryAtStartup(kafka, () => topic.produce(partition, batch))).toBe(offset);
    }
  }
  return place;
}

/** As if the node had been stopped just now. An older copy would be discarded, and not upgraded. */
function restoreFolder(files: Record<string, string>) {
  const data = temporaryFolder();
  for (const [name, text] of Object.entries(files)) {
    const path = join(data, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, Buffer.from(text, 'base64'));
    if (!name.endsWith('kafka.json')) continue;
    const { checksum: _, ...bookmark } = JSON.parse(readFileSync(path, 'utf8'));
    bookmark.syncedAtMs = Date.now();
    writeFileSync(path, JSON.stringify({ ...bookmark, checksum: crc32(JSON.stringify(bookmark)) }));
  }
  return data;
}

/** Joins the Kafka group as a node of that release does. What it returns leaves the group. */
async function joinAsOldNode(place) {
  const { kafka } = resolveConfig({ ...place, adminKey: ADMIN_KEY }).cluster;
  const topic = new PhysicalTopic(kafka);
  onTestFinished(() => topic.close());
  const group = `topicmux.${place.kafkaTopic}`;
  const protocols = [{ name: 'topicmux', metadata: Buffer.from(JSON.stringify({ node: old.ids[0], owns: [] })) }];
  const connection = await retryAtStartup(kafka, async () => {
    const { coordinators } = await topic.askAny((broker) => findCoordinatorV2.api.async(broker, 0, [group]));
    return topic.connections.get(coordinators[0], { name: 'group' });
  });
  const join = (id: string) => joinGroupV5.api.async(connection, group, 120_000, 6000, id, null, 'topicmux', protocols);
  // Kafka answers a first join only with the member's id.
  const { memberId, generationId } = await retryAtStartup(kafka, () =>
    join('').catch((error) =>
      brokerCodeOf(error) === 'MEMBER_ID_REQUIRED' ? join(error.response.memberId) : Promise.reject(error),
    ),
  );
  await syncGroupV3.api.async(connection, group, generationId, memberId, null, null, null, []);
  return () => leaveGroupV3.api.async(connection, group, [{ memberId, groupInstanceId: null }]);
}

test('a node refuses to start beside one of that release, and such a node cannot join it later', async () => {
  const place = { ...newPlace(), partitions: 1, data: temporaryFolder() };
  const leave = await joinAsOldNode(place);
  await expect(startNode(place)).rejects.toThrow(/A node of an earlier release.* is in that group. Stop it/);
  await leave();
  await startNode(place);
  await expect(joinAsOldNode(place)).rejects.toThrow(/INCONSISTENT_GROUP_PROTOCOL/);
});

test('the nodes start on their folders, keep only their shares, and go on serving, growing and erasing', async () => {
  const place = { ...(await restoreTopic()) };
  const nodes = [];
  for (const files of old.folders) nodes.push(await startNode({ ...place, data: restoreFolder(files) }));
  await untilPlaced(nodes, 4);
  expect((await listNodes(nodes[0])).map(({ id }) => id)).toEqual(old.ids);
  for (const node of nodes) expect(node.output().stderr).not.toMatch(/Rebuilding from Kafka|Building a copy/);

  nodes.push(await startNode(place));
  await untilPlaced(nodes, 4);
  for (const { http } of nodes) {
    for (const { path, messages } of old.answers) {
      const byPlace = (a, b) => a.topic.localeCompare(b.topic) || a.offset - b.offset;
      const found = (await ok(http.as(old.key).get(`/v1${path}`))).messages;
      // A cursor also says where the log ended at the read, so an old one is checked by what follows it.
      const withoutCursors = messages.map(({ cursor: _, ...message }) => message);
      expect(found.sort(byPlace), path).toMatchObject(withoutCursors.toSorted(byPlace));
      if (!path.startsWith('/topics/') || path.includes('?') || messages.length === 0) continue;
      const rest = await ok(http.as(old.key).get(`/v1${path}?cursor=${messages[0].cursor}`));
      expect(rest.messages, path).toMatchObject(withoutCursors.slice(1));
    }
  }
  const acme = nodes[3].http.as(old.key);
  expect(await ok(acme.post('/v1/topics/orders.0/messages', 'next'))).toMatchObject({ offset: 3 });
  expect((await acme.get('/v1/topics/private.orders.1')).status).toBe(404);

  expect(await keysHolding(place, 'MARKER')).not.toEqual([]);
  await untilErased({ ...nodes[0], http: acme }, await ok(acme.delete('/v1/topics?match=private.**&erase=now')));
  expect(await keysHolding(place, 'MARKER')).toEqual([]);
  for (const { data } of nodes) expect(filesContaining(data, 'MARKER')).toEqual([]);
});
