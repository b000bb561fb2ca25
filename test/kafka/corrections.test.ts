import { expect, test } from 'vitest';
import { filesContaining } from '../support/files.js';
import { groupAt } from '../support/groups.js';
import { outcomeOf, take } from '../support/sdk.js';
import { connectTo, dataOf, ok, startCluster, topicOwnedBy } from './support/cluster.js';
import { keysHolding } from './support/physical.js';

test('corrections race across nodes, and the old text and its dead letters leave every node and Kafka', async () => {
  const { place, nodes } = await startCluster(2, { eraseWithin: '8s' });
  const clients = await Promise.all(nodes.map((node) => connectTo([node])));
  const topics = await Promise.all(nodes.map((node, index) => topicOwnedBy(node, `orders.${index}`)));
  const group = groupAt(nodes[0].http);
  await group.put({ topics: ['orders.**'], deadLetter: 'dead' });
  for (const topic of topics) await clients[0].publish(topic, 'MARKER', { timestamp: '2024-05-01T00:00:00Z' });
  await expect
    .poll(async () => {
      const jobs = await group.pull();
      if (jobs.length > 0) await group.nack(jobs, { terminal: true });
      return (await group.info()).lag;
    })
    .toBe(0);
  expect(await dataOf(nodes[1], 'dead')).toEqual(['MARKER', 'MARKER']);
  expect(await keysHolding(place, 'MARKER')).toHaveLength(4);

  for (const [index, topic] of topics.entries()) {
    const elsewhere = await clients[1 - index].subscribe(topic, { from: 'earliest' });
    expect(await take(elsewhere, 1)).toMatchObject([{ timestamp: Date.UTC(2024, 4, 1) }]);
    const outcomes = await Promise.all(
      clients.map((client) => outcomeOf(client.publish(topic, 'new', { replaces: 0 }))),
    );
    expect(outcomes.sort()).toEqual(['conflict', 'stored']);
    expect(await take(elsewhere, 1)).toMatchObject([{ offset: 1, replaces: 0, original: 0 }]);
  }
  await expect.poll(() => dataOf(nodes[1], 'dead')).toEqual([]);
  await expect.poll(() => nodes.flatMap(({ data }) => filesContaining(data, 'MARKER')), { interval: 500 }).toEqual([]);
  await expect.poll(() => keysHolding(place, 'MARKER'), { interval: 1000 }).toEqual([]);
  expect(await ok(nodes[0].http.get('/v1/deletions'))).toMatchObject({ deletions: [] });
});
