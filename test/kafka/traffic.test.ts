import { expect, test } from 'vitest';
import { erased, listAll, makeTenant, openStream, publish } from '../support/requests.js';
import { range } from '../support/sdk.js';
import { connectTo, controlOwnerFirst, ok, startCluster, startNode, untilShared } from './support/cluster.js';

const usageAt = async ({ http }) => (await http.get('/v1/tenants/acme')).body.usage;
const tens = (messages: number) => ({ messages, bytes: 10 * messages });
const DATA = 1234567890;

test('connections, usage and the busiest lists cover every node, and totals outlast kill -9 and erasure', async () => {
  const { nodes, place } = await startCluster(2);
  const [owner, other] = await controlOwnerFirst(nodes);
  const { key } = await makeTenant(owner.http, 'acme');
  const [one, two] = [owner, other].map(({ http }) => http.as(key));
  for (const http of [one, two]) {
    await publish(
      http,
      range(21).map((n) => ({ topic: `doomed.${n % 20}`, data: DATA })),
    );
  }
  const streams = [];
  for (const { url } of [owner, other]) streams.push(await openStream(url, '/v1/topics/doomed.0/messages?from=0', key));
  for (const { text } of streams) await expect.poll(text).toContain('up-to-date');

  for (const node of nodes) {
    expect(await usageAt(node)).toMatchObject({ connections: 2, published: tens(42), delivered: tens(8) });
    expect((await ok(node.http.get('/v1/stats/top?of=tenants'))).tenants).toEqual([
      { tenant: 'acme', published: tens(42), delivered: tens(8) },
    ]);
    const { topics } = await ok(node.http.as(key).get('/v1/stats/top?of=topics&limit=100'));
    expect([topics.length, topics[0]]).toEqual([20, { tenant: 'acme', topic: 'doomed.0', published: tens(4) }]);
  }
  const { items } = await listAll(two, '/v1/connections?limit=1', 'connections');
  expect(new Set(items.map(({ node }) => node)).size).toBe(2);
  await ok(two.delete(`/v1/connections/${items[0].id}`));
  await ok(one.delete(`/v1/connections/${items[1].id}`));
  for (const { ended } of streams) expect(await ended).toContain('An operator has ended this connection');

  await erased(one, (await ok(one.delete('/v1/topics?match=doomed.*&erase=now'))).id);
  expect((await ok(two.get('/v1/stats/top?of=topics'))).topics).toEqual([]);

  // The SDK sends again whatever the dead node has left unanswered.
  const client = await connectTo(nodes, { key });
  const send = async (lane: number) => {
    for (let n = 0; n < 25; n++) {
      if (lane === 0 && n === 10) await owner.kill();
      await Promise.all(range(10).map((topic) => client.publish(`kept.${topic}`, DATA)));
    }
  };
  await Promise.all(range(4).map(send));
  const totals = { published: tens(1042), delivered: tens(8) };
  await expect.poll(() => usageAt(other)).toMatchObject(totals);

  // A new node has only what Kafka holds, and the deleted messages are not among that.
  const fresh = await startNode(place);
  await untilShared([other, fresh]);
  await other.stop();
  await expect.poll(() => usageAt(fresh)).toMatchObject(totals);
});
