/** Expired values leave Kafka with no request, and brokers clean for nothing else. */
import { expect, test } from 'vitest';
import { connectTo, ok, startCluster, startNode, untilErased } from './support/cluster.js';
import { changeConfig, isVerified, keysHolding, readPhysical, topicConfig } from './support/physical.js';

const NEVER = '9223372036854775807';

async function publishExpiring(options) {
  const { place, nodes } = await startCluster(1, { partitions: 1, ...options });
  const [node] = nodes;
  await ok(node.http.put('/v1/policies/brief', { retention: { maxAge: '1s' } }));
  await ok(node.http.post('/v1/topics/brief/messages', 'MARKER'));
  expect(await keysHolding(place, 'MARKER')).toHaveLength(1);
  await expect.poll(async () => (await ok(node.http.get('/v1/topics/brief'))).messages).toBe(0);
  return { place, node };
}

async function untilGoneAndChecked(place) {
  await expect.poll(() => isVerified(place), { interval: 250 }).toBe(true);
  expect(await keysHolding(place, 'MARKER')).toEqual([]);
  await expect.poll(async () => (await topicConfig(place))['max.compaction.lag.ms']).toBe(NEVER);
}

test('what expired before a restart is gone afterwards, and checked, with no further request', async () => {
  const { place, node } = await publishExpiring({ eraseWithin: '16s' });
  await node.stop();
  await node.restart();
  await untilGoneAndChecked(place);
});

test('nulls that an owner left unchecked are checked by a node that never held the values', async () => {
  const { place, node } = await publishExpiring({ eraseWithin: '8s' });
  // This keeps the first owner from making the cleaner run. The next start corrects it.
  await changeConfig(place, { 'min.compaction.lag.ms': 3_600_000 });
  const hasNulls = async () => (await readPhysical(place)).some(({ key, value }) => /^\d/.test(key) && value === null);
  await expect.poll(hasNulls).toBe(true);
  await node.stop();
  await startNode(place);
  await untilGoneAndChecked(place);
});

test('after a restart with a shorter --erase-within, the new deadline holds', async () => {
  const { place, node } = await publishExpiring({ eraseWithin: '24h' });
  await node.stop();
  await node.restart({ eraseWithin: '4s' });
  await untilGoneAndChecked(place);
});

test('setting up, publishing and consuming make the brokers clean nothing, until something is deleted', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 1, eraseWithin: '2s' });
  await changeConfig(place, { 'segment.ms': 100 });
  const client = await connectTo(nodes);
  await ok(nodes[0].http.put('/v1/groups/workers', { topics: ['jobs'], from: 'earliest' }));
  await ok(nodes[0].http.put('/v1/policies/*', { compact: false }));
  await ok(nodes[0].http.put('/v1/topics/jobs', {}));
  const work = async () => {
    await client.publish('jobs', 'work');
    const { messages } = await ok(nodes[0].http.post('/v1/groups/workers/pull', {}));
    const deliveries = messages.map(({ delivery }) => delivery);
    if (deliveries.length > 0) await ok(nodes[0].http.post('/v1/groups/workers/ack', { deliveries }));
    return (await readPhysical(place)).filter(({ partition }) => partition === 0);
  };
  // Each batch of nulls is a local compaction that has dropped the progress of the group or of the client.
  const passes = (records) => new Set(records.filter(({ value }) => value === null).map(({ batch }) => batch)).size;
  await expect.poll(async () => passes(await work()), { interval: 200 }).toBeGreaterThan(4);

  const records = await work();
  expect(records.map(({ offset }) => offset)).toEqual([...records.keys()]);
  expect(await topicConfig(place)).toMatchObject({ 'max.compaction.lag.ms': NEVER });
  await untilErased(nodes[0], await ok(nodes[0].http.delete('/v1/topics/jobs?erase=now')));
  expect((await readPhysical(place)).filter(({ value }) => value === 'work')).toEqual([]);
});
