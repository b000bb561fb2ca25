import { expect, test } from 'vitest';
import { BusyTopics } from '../../../storage/partition/traffic/busy-topics.js';

test('the table never outgrows its size, and keeps the busiest topic and one of each quiet tenant', () => {
  const table = new BusyTopics(256);
  const count = (tenant: number, topicId: number) =>
    table.count({ tenant, topicId, name: `t${topicId}` } as never, 1, 1, 1);
  for (let tenant = 0; tenant <= 20; tenant++) count(tenant, tenant);
  for (let n = 0; n < 30_000; n++) {
    count(0, n % 100 === 0 ? 0 : 100 + (n % 5000));
    if (n % 1000 === 0) expect(table.ranked(1).length).toBeLessThanOrEqual(256);
  }
  const ranked = table.ranked(1);
  expect(ranked[0]).toMatchObject([{ topicId: 0 }, { messages: 301 }]);
  expect(ranked.filter(([{ tenant }]) => tenant > 0)).toHaveLength(20);
});
