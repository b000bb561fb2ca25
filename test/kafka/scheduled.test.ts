import { expect, test } from 'vitest';
import { filesContaining } from '../support/files.js';
import { connectTo, dataOf, ok, startCluster, topicOwnedBy, untilErased } from './support/cluster.js';

test('scheduled messages are managed at any node, erased on all, and appended once when their owner dies', async () => {
  const { nodes } = await startCluster(2);
  const [survivor, owner] = nodes;
  const topic = await topicOwnedBy(owner, 'remind');
  const client = await connectTo([survivor]);
  const { id } = await client.publish(topic, 'cancelled', { delay: '1h' });
  await client.publish(topic, 'DOOMED', { delay: '1h', key: 'gone' });
  await client.publish(topic, 'waits', { delay: '2h' });
  await client.scheduled.cancel(topic, id);
  await untilErased(survivor, await client.messages.deleteMatching(topic, { key: 'gone', erase: 'now' }));
  for (const { data } of nodes) expect(filesContaining(data, 'DOOMED')).toEqual([]);

  const messages = Array.from({ length: 100 }, (_, data) => ({ topic, data, delay: `${30 * data}ms` }));
  await ok(survivor.http.post('/v1/messages', messages));
  await expect.poll(async () => (await dataOf(survivor, topic)).length).toBeGreaterThan(0);
  await owner.kill();
  const listed = async () => (await survivor.http.get(`/v1/topics/${topic}/scheduled`)).body.scheduled;
  await expect.poll(listed).toMatchObject([{ data: 'waits' }]);
  expect(await dataOf(survivor, topic)).toEqual(messages.map(({ data }) => data));
});
