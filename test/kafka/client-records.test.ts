import { expect, test } from 'vitest';
import { METADATA } from '../../gateway/transports/kafka/wire/connect-apis.js';
import { INIT_PRODUCER_ID } from '../../gateway/transports/kafka/wire/data-apis.js';
import { connectKafka } from '../support/kafka-client.js';
import { consumerOf, named } from '../support/kafka-groups.js';
import { fetchFrom, produce } from '../support/kafka-records.js';
import { ViewConsumer } from '../support/kafka-views.js';
import { freePort } from './support/broker.js';
import { ok, startNode, topicOwnedBy, untilShared } from './support/cluster.js';
import { newPlace } from './support/physical.js';

const RECORD = {
  key: Buffer.from([255, 0]),
  value: null,
  timeMs: 7,
  headers: [
    ['a', Buffer.from([254])],
    ['a', null],
  ],
};

test("records, a producer's batches and a place in a view all outlast the node that owned them", async () => {
  const place = { ...newPlace(), partitions: 2 };
  const start = async () => {
    const kafkaApiPort = await freePort();
    return { ...(await startNode({ ...place, kafkaApiPort })), kafkaAddress: `127.0.0.1:${kafkaApiPort}` };
  };
  const [doomed, survivor] = [await start(), await start()];
  await untilShared([doomed, survivor]);
  const [far, near] = [await topicOwnedBy(doomed, 'a'), await topicOwnedBy(survivor, 'b')];
  await ok(doomed.http.put('/v1/views/all', { topics: ['a.*', 'b.*'] }));
  const client = await connectKafka(survivor);
  const leaders = async () => {
    const { topics } = await client.send(METADATA, 12, { topics: [{ name: 'all' }] });
    return new Set(topics[0].partitions.map(({ leaderId }) => leaderId)).size;
  };
  await expect.poll(leaders).toBe(2);
  expect(named(await produce(client, 'all', ['x']))).toBe('TOPIC_AUTHORIZATION_FAILED');

  const { producerId: id } = await client.send(INIT_PRODUCER_ID, 4, { transactionalId: null });
  const send = (topic, sequence) => produce(client, topic, [RECORD], { producer: { id, sequence } });
  const reader = new ViewConsumer(await connectKafka(survivor), 'all', 2);
  await reader.drain();
  for (const topic of [near, far]) {
    const waiting = reader.poll({ maxWaitMs: 60_000 });
    await send(topic, 0);
    expect(await waiting).toMatchObject([{ place: `${topic} 0` }]);
  }
  const group = await consumerOf(survivor, 'g');
  const commits = reader.commits();
  expect(await group.commit(commits)).toEqual(['NONE', 'NONE']);
  await send(far, 1);

  await doomed.kill();
  await expect.poll(() => send(far, 1)).toMatchObject({ errorCode: 0, baseOffset: 1 });
  expect(named(await send(far, 3))).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER');
  expect(await send(far, 2)).toMatchObject({ errorCode: 0, baseOffset: 2 });
  expect((await fetchFrom(client, far, 0)).records).toEqual([0, 1, 2].map((offset) => ({ ...RECORD, offset })));
  // An open view is read only after news of it, and the node may take writes before its news comes from the new owner.
  expect(await reader.drain({ maxWaitMs: 60_000 })).toMatchObject([{ place: `${far} 1` }, { place: `${far} 2` }]);
  await expect.poll(() => group.committed()).toEqual(commits);
  expect((await ok(survivor.http.get('/v1/kafka-groups/g'))).lag).toBe(2);
});
