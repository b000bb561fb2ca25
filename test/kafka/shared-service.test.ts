/** A broker as other people run it: with Kafka's own cleaner settings, access control, quotas and a cap on batches. */
import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { filesContaining } from '../support/files.js';
import { startKafka } from './support/broker.js';
import { ok, startCluster, startNode } from './support/cluster.js';
import {
  changeConfig,
  createTopic,
  isVerified,
  keysHolding,
  newPlace,
  topicConfig,
  withAdmin,
} from './support/physical.js';

const MIB = 2 ** 20;
let kafka: Awaited<ReturnType<typeof startKafka>>;

beforeAll(async () => {
  const properties = {
    'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'allow.everyone.if.no.acl.found': true,
    'socket.request.max.bytes': 8 * MIB + 1024,
  };
  kafka = await startKafka({ defaultCleaner: true, properties });
});

afterAll(() => kafka?.stop());

/** Resolves with each `progress` that the receipt showed before it said `erased`. */
async function erase({ http }, topic: string) {
  const { id } = await ok(http.delete(`/v1/topics/${topic}?erase=now`));
  const shown: number[] = [];
  const state = async () => {
    const receipt = await ok(http.get(`/v1/deletions/${id}`));
    if (receipt.state === 'erasing') shown.push(receipt.progress);
    return receipt.state;
  };
  await expect.poll(state, { timeout: 200_000, interval: 250 }).toBe('erased');
  return shown;
}

/** A topic made by hand, whose settings nobody may change. */
async function fixedTopic(config) {
  const place = await createTopic(newPlace(kafka.addresses), 2, { 'cleanup.policy': 'compact', ...config });
  const topic = {
    resourceType: 2,
    resourceName: place.kafkaTopic,
    resourcePatternType: 3,
    principal: 'User:*',
    host: '*',
  };
  const [allowAll, denyAlterConfigs] = [
    { ...topic, operation: 2, permissionType: 3 },
    { ...topic, operation: 11, permissionType: 2 },
  ];
  await withAdmin(place, (admin) => admin.createAcls({ creations: [allowAll, denyAlterConfigs] }));
  await expect.poll(() => changeConfig(place, { 'segment.jitter.ms': 0 }).catch(() => 'denied')).toBe('denied');
  return place;
}

test('settings that topicmux may not correct are refused by name, and without that right values still expire', async () => {
  const fit = { 'max.message.bytes': 2 * MIB, 'max.compaction.lag.ms': 2000 };
  for (const [wrong, refusal] of [
    [{ 'max.message.bytes': MIB }, /max.message.bytes=1048576.* or lower --max-payload-size/],
    [{ 'segment.bytes': MIB }, /segment.bytes=1048576/],
    [{ 'min.compaction.lag.ms': 3_600_000, 'max.compaction.lag.ms': 3_600_000 }, /min.compaction.lag.ms=3600000/],
    [{ 'max.compaction.lag.ms': 3_600_000 }, /max.compaction.lag.ms=3600000.* or raise --erase-within/],
  ]) {
    await expect(startNode({ ...(await fixedTopic({ ...fit, ...wrong })), eraseWithin: '8s' })).rejects.toThrow(
      refusal,
    );
  }

  const place = await fixedTopic(fit);
  const { http } = await startNode({ ...place, eraseWithin: '8s' });
  await ok(http.put('/v1/policies/brief', { retention: { maxAge: '1s' } }));
  await ok(http.post('/v1/topics/brief/messages', 'MARKER'));
  await expect.poll(() => isVerified(place), { interval: 500 }).toBe(true);
  expect(await keysHolding(place, 'MARKER')).toEqual([]);
});

test('the largest request is stored whole where a batch may be 8 MiB', async () => {
  const { place, nodes } = await startCluster(1, { ...newPlace(kafka.addresses), partitions: 1 });
  const messages = Array.from({ length: 10_000 }, () => ({ topic: 'big', data: randomBytes(800).toString('hex') }));
  await ok(nodes[0].http.post('/v1/messages', { messages }));
  await nodes[0].stop();

  const { http } = await startNode(place);
  expect(await ok(http.get('/v1/topics/big'))).toMatchObject({ messages: 10_000 });
  expect((await ok(http.get('/v1/topics/big/messages?last=1'))).messages[0].data).toBe(messages.at(-1).data);
  expect(await topicConfig(place)).toMatchObject({ 'max.message.bytes': String(8 * MIB) });
});

// One test for both, since the reading takes place during the minute for which a broker keeps replaced files.
test("under a consumer quota an erasure finishes with true progress, and the broker's files then hold nothing", async () => {
  const { place, nodes } = await startCluster(1, { ...newPlace(kafka.addresses), partitions: 1 });
  const [node] = nodes;
  for (let count = 0; count < 30; count++) await ok(node.http.post('/v1/topics/kept/messages', randomBytes(1e6)));
  await ok(node.http.post('/v1/topics/doomed/messages', 'ON-THE-DISK'));
  expect(filesContaining(kafka.folder, 'ON-THE-DISK')).not.toEqual([]);
  const entities = [{ entityType: 'client-id', entityName: 'topicmux' }];
  const setQuota = (change) =>
    withAdmin(place, (admin) =>
      admin.alterClientQuotas({ entries: [{ entities, ops: [{ key: 'consumer_byte_rate', ...change }] }] }),
    );
  await setQuota({ value: MIB, remove: false });
  onTestFinished(async () => void (await setQuota({ remove: true })));

  const shown = await erase(node, 'doomed');
  expect(shown).toEqual(shown.toSorted((a, b) => a - b));
  expect(new Set(shown.filter((progress) => progress > 0.2 && progress < 0.95)).size).toBeGreaterThan(1);
  expect(node.output().stderr).not.toContain('could not be erased');
  expect(filesContaining(kafka.folder, 'ON-THE-DISK')).toEqual([]);
  expect(await topicConfig(place)).toMatchObject({ 'file.delete.delay.ms': '60000' });
});
