/** What an operator is told when the gateway cannot use Kafka as it was asked to. */
import { Producer } from '@platformatic/kafka';
import { expect, test } from 'vitest';
import { startGateway } from '../../gateway/index.js';
import { resolveConfig } from '../../gateway/server/config/config.js';
import { loadIdentity } from '../../storage/kafka/identity.js';
import { retryAtStartup } from '../../storage/kafka/setup.js';
import { PhysicalTopic } from '../../storage/kafka/topic.js';
import { newManifest } from '../../storage/log/manifest.js';
import { temporaryFolder } from '../support/files.js';
import { ADMIN_KEY, Http } from '../support/http.js';
import { freePort } from './support/broker.js';
import { ok } from './support/cluster.js';
import { changeConfig, createTopic, newPlace, readPhysical, topicConfig } from './support/physical.js';

/** Starts a gateway, does the work, and closes it. */
async function run(options, work = async (_: Http) => {}) {
  const gateway = await startGateway({
    port: 0,
    adminKey: ADMIN_KEY,
    logLevel: 'error',
    data: temporaryFolder(),
    ...options,
  });
  try {
    await work(new Http(gateway.url, { key: options.adminKey?.split(',')[0] ?? ADMIN_KEY }));
  } finally {
    await gateway.close();
  }
}

function existingTopic(partitions: number, policy: string, more = {}) {
  return createTopic(newPlace(), partitions, { 'cleanup.policy': policy, ...more });
}

test('an unreachable broker is named, with the reason', async () => {
  const kafka = `127.0.0.1:${await freePort()}`;
  await expect(run({ kafka })).rejects.toThrow(
    new RegExp(`Cannot use Kafka at ${kafka} .*ECONNREFUSED.* Check --kafka`),
  );
});

test('a topic that would lose data, or cannot be made, is refused with the setting to change', async () => {
  await expect(run(await existingTopic(5, 'delete'))).rejects.toThrow(/cleanup.policy=delete.* Set it to compact/);
  await expect(run(await existingTopic(1, 'compact'))).rejects.toThrow(/has 1 partition\. It needs 2 to 65/);
  await expect(run({ ...(await existingTopic(3, 'compact')), partitions: 8 })).rejects.toThrow(
    /Leave --partitions out/,
  );
  const forgetful = await existingTopic(3, 'compact', { 'delete.retention.ms': 0 });
  await expect(run(forgetful)).rejects.toThrow(/delete.retention.ms=0.* Set it to 86400000/);
  await expect(run({ ...newPlace(), kafkaSessionTimeout: '1s' })).rejects.toThrow(/Choose a --kafka-session-timeout/);
  await expect(run({ ...newPlace(), kafkaReplicationFactor: 3 })).rejects.toThrow(/--kafka-replication-factor/);
});

test("a topic that the operator made is used if it is empty, and left alone if it holds another program's records", async () => {
  const [empty, used] = [await existingTopic(3, 'compact'), await existingTopic(3, 'compact')];
  await run(empty, async (http) => void (await ok(http.post('/v1/topics/big/messages', Buffer.alloc(2 ** 20)))));

  const producer = new Producer({ clientId: 'test', bootstrapBrokers: [used.kafka] });
  await producer.send({ messages: [{ topic: used.kafkaTopic, key: Buffer.from('k'), value: Buffer.from('v') }] });
  await producer.close();
  const before = await topicConfig(used);
  await expect(run(used)).rejects.toThrow(/holds records that topicmux did not write/);
  expect(await readPhysical(used)).toHaveLength(1);
  expect(await topicConfig(used)).toEqual(before);
});

test('unsafe and wasteful settings are corrected at a start, and again when somebody changes them', async () => {
  const place = await existingTopic(2, 'compact', {
    ...{ 'min.compaction.lag.ms': 3_600_000, 'max.compaction.lag.ms': 10_800_000, 'file.delete.delay.ms': 0 },
    ...{ 'min.insync.replicas': 2, 'segment.bytes': 2 ** 20 },
  });
  const { 'file.delete.delay.ms': brokersDelay } = await topicConfig(await existingTopic(2, 'compact'));
  const right = {
    ...{ 'cleanup.policy': 'compact', 'unclean.leader.election.enable': 'false', 'min.compaction.lag.ms': '0' },
    ...{ 'max.compaction.lag.ms': '9223372036854775807', 'min.cleanable.dirty.ratio': '1.0' },
    ...{ 'min.insync.replicas': '1', 'flush.messages': '1', 'file.delete.delay.ms': brokersDelay },
    ...{ 'segment.bytes': String(2 ** 30), 'max.message.bytes': String(2 ** 23) },
  };
  await run(place, async () => {
    expect(await topicConfig(place)).toMatchObject(right);
    await changeConfig(place, {
      'cleanup.policy': 'delete',
      'unclean.leader.election.enable': true,
      'retention.ms': -1,
    });
    await expect.poll(() => topicConfig(place)).toMatchObject({ ...right, 'retention.ms': '-1' });
  });
});

test('a data folder is used only in the mode, and with the topic, that it was made for', async () => {
  const [embedded, copy, place] = [temporaryFolder(), temporaryFolder(), newPlace()];
  await run({ data: embedded });
  await run({ ...place, data: copy });
  await expect(run({ ...place, data: embedded })).rejects.toThrow(/holds an embedded gateway's data/);
  await expect(run({ data: copy })).rejects.toThrow(/is a cluster node's copy of Kafka/);
  await expect(run({ ...newPlace(), data: copy })).rejects.toThrow(/does not exist, but the data folder is a copy/);
});

test('a node needs an admin key that the cluster has had, and a rotation adds one', async () => {
  const place = newPlace();
  await run(
    { ...place, adminKey: 'the-old-admin-key' },
    async (http) => void (await ok(http.post('/v1/topics/t/messages', 'x'))),
  );
  await expect(run({ ...place, adminKey: 'the-new-admin-key' })).rejects.toThrow(/same TOPICMUX_ADMIN_KEY/);
  await run({ ...place, adminKey: 'the-new-admin-key,the-old-admin-key' });
  await run({ ...place, adminKey: 'the-new-admin-key' }, async (http) =>
    expect(await ok(http.get('/v1/topics/t'))).toMatchObject({ messages: 1 }),
  );
});

test('a store can rotate away from a short admin key, and the seal under the old key leaves Kafka', async () => {
  const place = await existingTopic(2, 'compact');
  const { kafka } = resolveConfig({ ...place, adminKey: ADMIN_KEY }).cluster;
  const topic = new PhysicalTopic(kafka);
  const founding = { partitions: 1, adminKeys: ['short'], sealingKeys: ['short'], local: newManifest(1), known: false };
  await retryAtStartup(kafka, () => loadIdentity(topic, founding)).finally(() => topic.close());
  const seals = async () => (await readPhysical(place)).filter(({ key, value }) => key.startsWith('store:') && value);
  const [old] = await seals();

  await run({ ...place, adminKey: `${ADMIN_KEY},short,brief` }, async (http) => {
    await ok(http.post('/v1/topics/t/messages', 'x'));
    expect(await seals()).toEqual([old, expect.anything()]);
  });
  await run(place, async (http) => {
    await expect.poll(seals).toEqual([expect.not.objectContaining({ key: old.key })]);
    await ok(http.post('/v1/topics/t/messages', 'y'));
  });
  await expect(run({ ...place, adminKey: 'another-long-admin-key,short' })).rejects.toThrow(/another admin key/);
  await run(place, async (http) => expect(await ok(http.get('/v1/topics/t'))).toMatchObject({ messages: 2 }));
});
