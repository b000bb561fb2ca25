/** Kafka's clients on a cluster of gateways. */
import { expect, test } from 'vitest';
import { Code } from '../../gateway/transports/kafka/errors.js';
import { METADATA } from '../../gateway/transports/kafka/wire/connect-apis.js';
import { INIT_PRODUCER_ID } from '../../gateway/transports/kafka/wire/data-apis.js';
import { connectKafka, kafkaAddressOf } from '../support/kafka-client.js';
import { fetchFrom, listOffset, produce } from '../support/kafka-records.js';
import { controlOwnerFirst, ok, startCluster, topicOwnedBy } from './support/cluster.js';

const LONG_WAIT = { maxWaitMs: 60_000 };

/** What a node says of the cluster, with addresses in place of the brokers' numbers. */
async function layoutBy(client, names: string[]) {
  const { brokers, topics } = await client.send(METADATA, 12, { topics: names.map((name) => ({ name })) });
  const addresses = new Map(brokers.map(({ nodeId, host, port }) => [nodeId, `${host}:${port}`]));
  return {
    brokers: [...addresses.values()].sort(),
    leaders: topics.map(({ partitions }) => addresses.get(partitions[0]?.leaderId)),
  };
}

test('any node serves any topic, and a producer and a consumer go on across a failover', async () => {
  const nodes = await controlOwnerFirst((await startCluster(2, { kafkaApiPort: 0 })).nodes);
  const [doomed, survivor] = nodes;
  const listeners = await Promise.all(nodes.map(kafkaAddressOf));
  const addresses = listeners.map(({ kafkaAddress }) => kafkaAddress);
  const names = [await topicOwnedBy(doomed, 'moves'), await topicOwnedBy(survivor, 'stays')];
  const clients = await Promise.all(listeners.map((listener) => connectKafka(listener)));
  for (const client of clients) {
    await expect.poll(() => layoutBy(client, names)).toEqual({ brokers: addresses.toSorted(), leaders: addresses });
  }

  // Each topic is written and read through the node that does not own it.
  const { producerId: id } = await clients[0].send(INIT_PRODUCER_ID, 4);
  const send = async (client, topic: string, sequence: number, values: string[]) => {
    const { errorCode, baseOffset } = await produce(client, topic, values, { producer: { id, sequence } });
    return errorCode || `at ${baseOffset}`;
  };
  for (const [owner, topic] of names.entries()) {
    const waiting = fetchFrom(await connectKafka(listeners[1 - owner]), topic, 0, LONG_WAIT);
    expect(await send(clients[1 - owner], topic, 0, ['a', 'b'])).toBe('at 0');
    expect((await waiting).values).toEqual(['a', 'b']);
    expect(await send(clients[owner], topic, 2, ['c'])).toBe('at 2');
    expect((await listOffset(clients[1 - owner], topic, -1)).offset).toBe(3);
  }

  const [moves] = names;
  const [producer, consumer] = [clients[1], await connectKafka(listeners[1])];
  const retried = async (): Promise<string[]> => {
    const { errorCode, values } = await fetchFrom(consumer, moves, 3, LONG_WAIT);
    expect([Code.NONE, Code.NOT_LEADER_OR_FOLLOWER]).toContain(errorCode);
    return values.length > 0 ? values : retried();
  };
  const waiting = retried();
  await doomed.kill();
  const left = addresses[1];
  await expect.poll(() => layoutBy(producer, names)).toEqual({ brokers: [left], leaders: [left, left] });
  await expect.poll(() => send(producer, moves, 2, ['c'])).toBe('at 2');
  expect(await send(producer, moves, 4, ['early'])).toBe(Code.OUT_OF_ORDER_SEQUENCE_NUMBER);
  expect(await send(producer, moves, 3, ['d'])).toBe('at 3');
  expect(await waiting).toEqual(['d']);
  expect((await fetchFrom(consumer, moves, 0)).values).toEqual(['a', 'b', 'c', 'd']);
});

test('a deletion and a revocation through one node reach the clients of another', async () => {
  const [first, second] = (await startCluster(2, { kafkaApiPort: 0, recreateGuard: '0s' })).nodes;
  const topic = await topicOwnedBy(first, 'short');
  const { id, key } = await ok(first.http.post('/v1/tenants/default/keys', {}));
  const client = await connectKafka(await kafkaAddressOf(second), { password: key });
  await produce(client, topic, ['a']);
  expect((await fetchFrom(client, topic, 0, LONG_WAIT)).values).toEqual(['a']);
  const waiting = fetchFrom(client, topic, 1, LONG_WAIT);
  await ok(first.http.delete(`/v1/topics/${topic}?force=true`));
  expect((await waiting).errorCode).toBe(Code.OFFSET_OUT_OF_RANGE);

  await ok(first.http.delete(`/v1/tenants/default/keys/${id}`));
  await client.closed;
});
