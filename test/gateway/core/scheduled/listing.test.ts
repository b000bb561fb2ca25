import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { listAll, makeTenant, outcome, publish } from '../../../support/requests.js';

test("a tenant's scheduled messages are listed once each, by topic and time, whatever ends a page", async () => {
  const { http } = await startTestGateway({ partitions: 4 });
  const topics = ['a', 'a.b', 'a0', 'b', 'c', 'd', 'e', '订单', 'ｚ', '𝐀'];
  const expected = topics.flatMap((topic) => [1, 2, 3].map((days) => ({ topic, id: `${days}d` })));
  // The large ones end a partition's page early.
  const dataOf = (index: number) => 'x'.repeat(index % 4 === 0 ? 50_000 : 1);
  await publish(http, expected.map((each, index) => ({ ...each, delay: each.id, data: dataOf(index) })).reverse());
  await publish((await makeTenant(http, 'other')).http, [{ topic: 'a', delay: '1d', data: 1 }]);
  for (const limit of [1, 4, 100]) {
    const { items } = await listAll(http, `/v1/scheduled?limit=${limit}`, 'scheduled');
    expect(items.map(({ topic, id }) => ({ topic, id }))).toEqual(expected);
  }
  expect(await outcome(http.get('/v1/scheduled?after=a'))).toBe('400 invalid_request');
});
