import { expect, test } from 'vitest';
import * as api from '../../../../gateway/transports/kafka/wire/admin-apis.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectKafka } from '../../../support/kafka-client.js';
import { named } from '../../../support/kafka-groups.js';
import { makeToken, offsetsOf, ok, publish, topicNames } from '../../../support/requests.js';

const TOPIC = 2;
const [SET, DELETE, APPEND] = [0, 1, 2];
const pairs = (configs) => Object.entries(configs).map(([name, value]) => ({ name, value }));

async function adminOf(gateway, login?) {
  const client = await connectKafka(gateway, login);
  const resource = (resourceName, more) => ({ resources: [{ resourceType: TOPIC, resourceName, ...more }] });
  return {
    client,
    create: async (name, { configs = {}, validateOnly = false, ...shape } = {}) =>
      (await client.send(api.CREATE_TOPICS, 7, { topics: [{ name, ...shape, configs: pairs(configs) }], validateOnly }))
        .topics[0],
    grow: async (name, count) =>
      (await client.send(api.CREATE_PARTITIONS, 3, { topics: [{ name, count }] })).results[0],
    delete: async (name) => (await client.send(api.DELETE_TOPICS, 5, { topics: [name] })).results[0],
    trim: async (name, offset) =>
      (await client.send(api.DELETE_RECORDS, 2, { topics: [{ name, partitions: [{ offset }] }] })).topics[0]
        .partitions[0],
    describe: async (name) => (await client.send(api.DESCRIBE_CONFIGS, 4, resource(name, {}))).results[0],
    alter: async (topic, name, operation, value = null) =>
      (await client.send(api.INCREMENTAL_ALTER_CONFIGS, 1, resource(topic, { configs: [{ name, operation, value }] })))
        .results[0],
    replace: async (name, configs) =>
      (await client.send(api.ALTER_CONFIGS, 2, resource(name, { configs: pairs(configs) }))).results[0],
  };
}

async function start(options = {}) {
  const gateway = await startTestGateway({ kafkaApiPort: 0, partitions: 2, ...options });
  const configOf = async (topic) => (await ok(gateway.http.get(`/v1/topics/${topic}`))).config;
  return { ...gateway, admin: await adminOf(gateway), configOf };
}

test('CreateTopics makes a topic with one partition, or says by name why not', async () => {
  const { admin, http, configOf } = await start();
  const configs = { 'retention.ms': '3600000', 'retention.bytes': '-1', 'segment.bytes': '1000000' };
  expect(await admin.create('a', { partitions: 1, replicationFactor: 3, configs })).toMatchObject({
    errorCode: 0,
    partitions: 1,
  });
  expect(named(await admin.create('a'))).toBe('TOPIC_ALREADY_EXISTS');
  expect(await configOf('a')).toEqual({ retention: { maxAge: '1h', maxBytes: null } });
  const several = await admin.create('b', { partitions: 3 });
  expect([named(several), several.errorMessage]).toEqual([
    'INVALID_PARTITIONS',
    expect.stringContaining('--kafka-api-any-partitions'),
  ]);
  const twice = await admin.client.send(api.CREATE_TOPICS, 1, { topics: [{ name: 'b' }, { name: 'b' }] });
  expect(twice.topics.map(named)).toEqual(['INVALID_REQUEST']);
  expect(named(await admin.grow('a', 2))).toBe('INVALID_PARTITIONS');
  expect(named(await admin.create('b..c'))).toBe('INVALID_TOPIC_EXCEPTION');
  for (const bad of [
    { 'retention.ms': '1h' },
    { 'retention.ms': '0' },
    { retention: '1' },
    { 'min.compaction.lag.ms': '5' },
  ]) {
    expect(named(await admin.create('b', { configs: bad }))).toBe('INVALID_CONFIG');
  }
  expect(named(await admin.create('b', { validateOnly: true }))).toBe('NONE');
  await ok(http.put('/v1/views/all', { topics: ['**'] }));
  expect(named(await admin.create('all'))).toBe('TOPIC_ALREADY_EXISTS');
  expect(await admin.describe('all')).toMatchObject({ errorCode: 0, configs: [] });
  expect(await topicNames(http)).toEqual(['a']);
});

test("of creations that race, one succeeds, and the others leave that one's settings alone", async () => {
  const gateway = await start();
  const admins = await Promise.all([1, 2, 3, 4].map(() => adminOf(gateway)));
  const answers = await Promise.all(
    admins.map((admin, index) => admin.create('a', { configs: { 'retention.bytes': `${index + 1}000` } })),
  );
  expect(answers.map(named).sort()).toEqual(['NONE', ...Array(3).fill('TOPIC_ALREADY_EXISTS')]);
  const maxBytes = 1000 * (answers.map(named).indexOf('NONE') + 1);
  expect((await gateway.http.put('/v1/topics/a?only=create', {})).status).toBe(409);
  expect(await gateway.configOf('a')).toEqual({ retention: { maxBytes } });
});

test('changes of different settings that race are all kept', async () => {
  const gateway = await start();
  const { admin, http } = gateway;
  const [second, third] = [await adminOf(gateway), await adminOf(gateway)];
  await admin.create('a');
  const answers = await Promise.all([
    admin.alter('a', 'retention.ms', SET, '86400001'),
    second.alter('a', 'retention.bytes', SET, '5000'),
    third.alter('a', 'cleanup.policy', APPEND, 'compact'),
  ]);
  expect(answers.map(named)).toEqual(['NONE', 'NONE', 'NONE']);
  const ifConfig = await gateway.configOf('a');
  expect(ifConfig).toEqual({ compact: true, retention: { maxAge: expect.any(String), maxBytes: 5000 } });
  const put = async () => (await http.put('/v1/topics/a', { idleTtl: '1h', ifConfig })).status;
  expect([await put(), await put()]).toEqual([200, 409]);
});

test('a change of settings that races a deletion does not bring the topic back', async () => {
  const gateway = await start();
  const { admin, http } = gateway;
  const other = await adminOf(gateway);
  await admin.create('a');
  const [deleted] = await Promise.all([admin.delete('a'), other.alter('a', 'retention.ms', SET, '60000')]);
  expect(named(deleted)).toBe('NONE');
  expect((await http.put('/v1/topics/a?only=replace', {})).status).toBe(404);
  expect(await topicNames(http)).toEqual([]);
});

test('with --kafka-api-any-partitions, a request for several makes one', async () => {
  const { admin, kafkaAddress } = await start({ kafkaApiAnyPartitions: true });
  expect(await admin.create('a', { partitions: 12 })).toMatchObject({ errorCode: 0, partitions: 1 });
  expect([await admin.grow('a', 24), await admin.create('b', { partitions: 0 })].map(named)).toEqual([
    'NONE',
    'INVALID_PARTITIONS',
  ]);
  const { brokers } = await admin.client.send(api.DESCRIBE_CLUSTER, 0);
  expect(brokers.map(({ host, port }) => `${host}:${port}`)).toContain(kafkaAddress);
});

test("settings are described and changed by Kafka's names, and the others are kept", async () => {
  const { admin, http, configOf } = await start();
  await ok(http.put('/v1/policies/**', { retention: { maxAge: '1d' } }));
  await ok(http.put('/v1/topics/a', { idleTtl: '30d', retention: { maxMessages: 5 } }));
  const shown = async (topic) =>
    Object.fromEntries(
      (await admin.describe(topic)).configs.map(({ name, value, source }) => [
        name,
        source === 1 ? `own ${value}` : value,
      ]),
    );
  expect(await shown('a')).toMatchObject({
    'retention.ms': '86400000',
    'retention.bytes': '-1',
    'cleanup.policy': 'delete',
  });
  await admin.alter('a', 'retention.ms', SET, '1500');
  await admin.alter('a', 'cleanup.policy', APPEND, 'compact');
  expect(await shown('a')).toMatchObject({ 'retention.ms': 'own 1500', 'cleanup.policy': 'own compact,delete' });
  await admin.alter('a', 'retention.ms', DELETE);
  expect(await configOf('a')).toEqual({ idleTtl: '30d', compact: true, retention: { maxMessages: 5 } });
  await admin.replace('a', { 'retention.bytes': '4096' });
  expect(await configOf('a')).toEqual({ idleTtl: '30d', retention: { maxMessages: 5, maxBytes: 4096 } });
  expect([await admin.describe('none'), await admin.alter('none', 'retention.ms', SET, '1')].map(named)).toEqual(
    Array(2).fill('UNKNOWN_TOPIC_OR_PARTITION'),
  );

  await admin.create('table', { configs: { 'cleanup.policy': 'compact', 'retention.ms': '1' } });
  expect(named(await admin.alter('table', 'retention.ms', SET, '1'))).toBe('INVALID_CONFIG');
  expect(await shown('table'), 'as on Kafka, it never expires').toMatchObject({
    'retention.ms': 'own -1',
    'cleanup.policy': 'own compact',
  });
});

test('DeleteRecords and DeleteTopics are deletions with receipts, and need their grants', async () => {
  const gateway = await start();
  const { admin, http } = gateway;
  await publish(
    http,
    [0, 1, 2, 3].map((data) => ({ topic: 'a', data })),
  );
  const withGrants = async (grants) => adminOf(gateway, { password: await makeToken(http, 'ana', grants) });
  const [manager, stranger] = [await withGrants({ manage: ['a'] }), await withGrants({ delete: ['b'], manage: ['b'] })];
  const refused = [
    ...[manager.trim('a', 1), manager.delete('a'), manager.alter('a', 'retention.ms', SET, '1')],
    ...[
      stranger.create('a'),
      stranger.create('none'),
      stranger.describe('a'),
      stranger.grow('a', 2),
      stranger.trim('none', 1),
    ],
  ];
  expect((await Promise.all(refused)).map(named)).toEqual(Array(8).fill('TOPIC_AUTHORIZATION_FAILED'));

  expect(await admin.trim('a', 2)).toMatchObject({ errorCode: 0, lowWatermark: 2 });
  expect(await admin.trim('a', 1)).toMatchObject({ errorCode: 0, lowWatermark: 2 });
  expect(await admin.trim('a', 5)).toMatchObject({ errorCode: 1, lowWatermark: -1 });
  expect(await offsetsOf(http, 'a')).toEqual([2, 3]);
  expect((await admin.trim('a', -1)).lowWatermark).toBe(4);
  expect([await admin.delete('a'), await admin.delete('a')].map(named)).toEqual(['NONE', 'UNKNOWN_TOPIC_OR_PARTITION']);
  const { deletions } = await ok(http.get('/v1/deletions'));
  expect(deletions.map(({ target }) => target)).toMatchObject([
    { before: 2 },
    { before: 4 },
    { kind: 'topic', topic: 'a' },
  ]);
  expect(named(await admin.create('a')), 'in spite of the guard').toBe('NONE');
});
