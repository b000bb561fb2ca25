import { expect, test } from 'vitest';
import { groupAt } from '../support/groups.js';
import { connectTo, startRelay } from '../support/sdk.js';
import { dataOf, ok, startCluster } from './support/cluster.js';

test('a worker that dies on one message, at either node, makes no dead letter of those on other partitions', async () => {
  const { nodes } = await startCluster(2);
  const group = groupAt(nodes[0].http);
  await group.put({ maxDeliveries: 2, backoff: [], deadLetter: 'failed' });
  const messages = Array.from({ length: 12 }, (_, data) => ({ topic: `orders.${data}`, data }));
  await ok(nodes[0].http.post('/v1/messages', messages));
  const attempts = [];
  for (let lives = 0; (await group.info()).lag > 0; lives++) {
    expect(lives).toBeLessThan(8);
    const relay = await startRelay(nodes[lives % 2]);
    const client = await connectTo(relay);
    let dead = false;
    const work = async () => {
      for await (const job of client.group('workers').consume({ prefetch: 50 })) {
        dead = job.json() === 7;
        if (dead) return new Promise(() => {});
        attempts.push(job.attempt);
        await job.ack();
      }
    };
    work().catch(() => {});
    await expect.poll(async () => dead || (await group.info()).lag === 0).toBe(true);
    relay.refusing = true;
    relay.cut();
    await expect.poll(async () => (await group.info()).inFlight).toBe(0);
  }
  expect(attempts).toEqual(Array(11).fill(1));
  expect(await dataOf(nodes[0], 'failed')).toEqual([7]);
});
