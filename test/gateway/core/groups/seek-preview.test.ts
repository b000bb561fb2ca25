/** What a seek is said to pass over is what it then passes over. */
import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { groupAt, labels } from '../../../support/groups.js';
import { connectClient, DAY, ok, outcome, publish, readAll } from '../../../support/requests.js';

async function start(config = {}) {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const group = groupAt(http);
  await group.put({ backoff: [], ...config });
  const client = await connectClient(gateway.url, { key: gateway.adminKey });
  return {
    http,
    group,
    client,
    passesOver: async (from: string | Date) => (await client.groups.previewSeek('workers', from)).passesOver,
    fill: (name: string, length: number, fields = {}) =>
      publish(
        http,
        Array.from({ length }, () => ({ topic: `orders.${name}`, data: 1, ...fields })),
      ),
    /** A time after every message so far, and before every later one. */
    async mark() {
      const time = new Date(Date.now() + 5);
      await expect.poll(() => Date.now()).toBeGreaterThan(time.getTime());
      return time;
    },
  };
}

test('it counts the unfinished messages before the time, whether or not the group has reached them', async () => {
  const { http, group, client, fill, mark, passesOver } = await start();
  await fill('done', 3);
  await group.drain();
  await fill('long', 50);
  await fill('short', 2);
  const time = await mark();
  await fill('long', 7);
  await fill('new', 4);
  await fill('imported', 1, { timestamp: new Date(Date.now() - DAY).toISOString() });
  const counts = () => Promise.all(['earliest', time, 'latest'].map(passesOver));
  expect(await counts()).toEqual([0, 53, 64]);

  const held = await group.pull();
  await group.ack(held.filter(({ topic }) => topic === 'orders.short'));
  expect(await counts()).toEqual([0, 52, 63]);
  expect(await outcome(http.get(`${group.path}/seek?from=7`))).toBe('400 invalid_request');

  await client.groups.seek('workers', time);
  expect(await group.drain()).toHaveLength(63 - 52);
});

test('a redriven dead letter counts by the time of its original', async () => {
  const { http, group, fill, mark, passesOver } = await start({ deadLetter: 'failed' });
  await fill('old', 1);
  const time = await mark();
  await fill('new', 1);
  await group.nack(await group.pull(), { terminal: true });
  await expect.poll(() => readAll(http, 'failed')).toHaveLength(2);
  await expect.poll(group.info).toMatchObject({ lag: 0 });
  await ok(http.post(`${group.path}/redrive`, {}));
  expect([await passesOver(time), await passesOver('latest')]).toEqual([1, 2]);
  await ok(http.post(`${group.path}/seek`, { from: time }));
  expect(labels(await group.drain())).toEqual(['new0']);
});

test('a topic that the patterns no longer match counts neither as lag nor as passed over', async () => {
  const { group, fill, passesOver } = await start();
  await fill('kept', 2);
  await fill('dropped', 3);
  await group.release(await group.pull());
  await group.put({ topics: ['orders.kept'] });
  expect([(await group.info()).lag, await passesOver('latest')]).toEqual([2, 2]);
});

test('a long backlog is estimated closely', async () => {
  const { fill, mark, passesOver } = await start();
  await fill('a', 9000);
  const time = await mark();
  await fill('a', 9000);
  expect(Math.abs((await passesOver(time)) - 9000)).toBeLessThan(90);
});
