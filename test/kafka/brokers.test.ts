/** Brokers that restart and die. These tests start their own. */
import { once } from 'node:events';
import { createServer } from 'node:net';
import { Writer } from '@platformatic/kafka';
import { expect, onTestFinished, test } from 'vitest';
import { PhysicalTopic } from '../../storage/kafka/topic.js';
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

/** Answers every ListOffsets with the same offset, as a leader does that is cut off from its cluster. */
async function startCutOffLeader(address, topic, offset) {
  let answered = 0;
  const server = createServer((socket) => {
    socket.on('error', () => {});
    socket.on('data', (request) => {
      if (request.readInt16BE(4) !== 2) return void socket.destroy();
      const answer = Writer.create().appendInt32(request.readInt32BE(8)).appendInt32(0);
      answer.appendInt32(1).appendString(topic, false).appendInt32(1).appendInt32(0).appendInt16(0);
      socket.write(answer.appendInt64(-1n).appendInt64(BigInt(offset)).appendInt32(0).prependLength().buffer);
      answered++;
    });
  });
  await once(server.listen(Number(address.split(':')[1]), '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return () => answered;
}

test('a leader that is cut off from its cluster cannot pass off its old end offset as current', async () => {
  const { addresses, brokers } = await startOwnKafka(3);
  const seeds = addresses.split(',').map((address) => ({ host: '127.0.0.1', port: Number(address.split(':')[1]) }));
  const topics = [];
  for (const replicas of [3, 2, 2, 2]) {
    const place = await createTopic(newPlace(addresses), 1, { 'min.insync.replicas': replicas - 1 }, replicas);
    const [reader, writer] = [0, 1].map(() => new PhysicalTopic({ brokers: seeds, topic: place.kafkaTopic }));
    onTestFinished(() => void [reader.close(), writer.close()]);
    await expect.poll(() => reader.endOffset(0)).toBe(0);
    topics.push({ reader, writer, ...(await partitionsOf(place))[0] });
  }
  const { leader, reader, writer } = topics[0];
  await brokers[leader].stop('SIGKILL');
  await expect.poll(() => writer.note(0, [['k', 'v']])).toBeGreaterThanOrEqual(0);
  // With two replicas, reads go on when either is gone.
  for (const other of topics.slice(1)) await expect.poll(() => other.reader.endOffset(0)).toBe(0);

  const answered = await startCutOffLeader(brokers[leader].address, reader.name, 0);
  await expect(reader.endOffset(0)).rejects.toThrow();
  await expect.poll(answered).toBe(1);
  await expect.poll(() => reader.endOffset(0)).toBeGreaterThan(0);
});
