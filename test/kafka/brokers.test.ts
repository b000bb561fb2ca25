/** Brokers that restart and die. These tests start their own. */
import { expect, onTestFinished, test } from 'vitest';
import { filesContaining } from '../support/files.js';
import { startKafka } from './support/broker.js';
import { ok, startCluster, startNode, untilErased } from './support/cluster.js';
import { startLoad } from './support/load.js';
import { createTopic, newPlace, partitionsOf, readPhysical, topicConfig } from './support/physical.js';

async function startOwnKafka(brokers: number) {
  const kafka = await startKafka({ brokers });
  onTestFinished(() => kafka.stop());
  return kafka;
}

test('across a broker restart under load, every acknowledged message is there once and in order', async () => {
  const { addresses, brokers } = await startOwnKafka(1);
  const { nodes } = await startCluster(2, newPlace(addresses));
  const load = await startLoad(nodes);
  await load.flowing();
  await brokers[0].stop('SIGKILL');
  await brokers[0].start();
  await load.flowing();
  await load.verify(nodes);
});

test('three brokers get three replicas, and losing a leader loses nothing and does not stop erasure', async () => {
  const { addresses, brokers, folder } = await startOwnKafka(3);
  const byHand = await createTopic(
    newPlace(addresses),
    2,
    { 'cleanup.policy': 'compact', 'min.insync.replicas': 1 },
    3,
  );
  await (await startNode(byHand)).stop();
  expect((await topicConfig(byHand))['min.insync.replicas']).toBe('2');

  const { place, nodes } = await startCluster(2, { ...newPlace(addresses), eraseWithin: '20s' });
  const partitions = await partitionsOf(place);
  expect(partitions.map(({ replicas }) => replicas.length)).toEqual([3, 3, 3, 3, 3]);
  expect((await topicConfig(place))['min.insync.replicas']).toBe('2');
  await ok(nodes[0].http.post('/v1/topics/doomed/messages', 'MARKER'));

  const load = await startLoad(nodes);
  await load.flowing();
  const leader = brokers[partitions[0].leader];
  await leader.stop('SIGKILL');
  await load.flowing();
  await load.verify(nodes);

  await untilErased(nodes[1], await ok(nodes[0].http.delete('/v1/topics/doomed?erase=now')));
  const kafka = brokers.find((broker) => broker !== leader).address;
  expect((await readPhysical({ ...place, kafka })).filter(({ value }) => value === 'MARKER')).toEqual([]);

  // The replica that was down is cleaned after it returns, with no further request.
  expect(filesContaining(folder, 'MARKER')).not.toEqual([]);
  await leader.start();
  await expect.poll(() => filesContaining(folder, 'MARKER'), { interval: 1000 }).toEqual([]);
});
