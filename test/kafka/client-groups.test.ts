import { expect, test } from 'vitest';
import { connectKafka } from '../support/kafka-client.js';
import { consumerOf, groupNames } from '../support/kafka-groups.js';
import { fetchFrom, produce } from '../support/kafka-records.js';
import { freePort } from './support/broker.js';
import { controlOwnerFirst, ok, startNode, topicOwnedBy, untilShared } from './support/cluster.js';
import { newPlace } from './support/physical.js';

test("a Kafka group spans the nodes, and keeps its members and commits when its coordinator's node dies", async () => {
  const place = newPlace();
  const start = async () => {
    const kafkaApiPort = await freePort();
    return { ...(await startNode({ ...place, kafkaApiPort })), kafkaAddress: `127.0.0.1:${kafkaApiPort}` };
  };
  const nodes = [await start(), await start()];
  await untilShared(nodes);
  const [owner, other] = await controlOwnerFirst(nodes);
  const topics = [await topicOwnedBy(owner, 'a'), await topicOwnedBy(other, 'b')];
  const at = (offset) => Object.fromEntries(topics.map((topic) => [topic, offset]));

  const [near, far] = [await consumerOf(owner, 'g'), await consumerOf(other, 'g')];
  await near.rebalance(topics);
  const joining = far.rebalance(topics);
  await expect.poll(() => near.heartbeat()).toBe('REBALANCE_IN_PROGRESS');
  expect([await near.rebalance(topics), await joining]).toEqual([[topics[0]], [topics[1]]]);
  expect(await far.commit(at(3), 'note')).toEqual(['NONE', 'NONE']);
  expect(await near.committed()).toEqual(at(3));
  expect([...(await groupNames(near.client)), ...(await groupNames(far.client))]).toEqual(['g']);

  // It commits through one node what it fetches through the other.
  const [lone, fetcher] = [await consumerOf(owner, 'lone'), await connectKafka(other)];
  const fill = () => produce(fetcher, 'again', ['a', 'b', 'c']);
  await fill();
  await fetchFrom(fetcher, 'again', 0);
  await lone.commit({ again: 1 });
  await ok(other.http.delete('/v1/topics/again?guard=0s&force=true'));
  await fill();
  for (const again of [2, 3]) expect(await lone.commit({ again })).toEqual(['UNKNOWN_TOPIC_OR_PARTITION']);
  await fetchFrom(fetcher, 'again', 0);
  expect([await lone.commit({ again: 1 }), await lone.committed()]).toEqual([['NONE'], { again: 1 }]);
  expect(await lone.delete()).toBe('NONE');
  // The control partition's owner writes the entry for a request that another node took.
  await (await consumerOf(other, 'idle')).commit({ again: 1 });
  await ok(other.http.delete('/v1/kafka-groups/idle'));
  expect((await ok(other.http.get('/v1/audit?order=newest&limit=2'))).entries).toMatchObject(
    ['idle', 'lone'].map((group) => ({ action: 'kafkaGroups.delete', target: { group } })),
  );

  await owner.kill();
  near.client = await connectKafka(other);
  await expect.poll(() => near.commit({ [topics[0]]: 5 })).toEqual(['NONE']);
  expect(await far.heartbeat()).toBe('REBALANCE_IN_PROGRESS');
  const shares = await Promise.all([near.rebalance(topics), far.rebalance(topics)]);
  expect([shares.flat(), far.generation]).toEqual([topics, 3]);
  expect((await ok(other.http.get('/v1/kafka-groups/g'))).offsets).toMatchObject([
    { topic: topics[0], offset: 5 },
    { topic: topics[1], offset: 3, metadata: 'note' },
  ]);
  await expect.poll(() => groupNames(far.client)).toEqual(['g']);
});
