import { expect, test } from 'vitest';
import { startTestGateway } from '../support/gateway.js';
import { exactExport, fillTenant, importFirst, jobsLeft, viewOf } from '../support/history.js';
import { consumerOf } from '../support/kafka-groups.js';
import { ok, startCluster } from './support/cluster.js';

test('a tenant moves from the embedded mode to a cluster, through either node, and back', async () => {
  const { nodes } = await startCluster(2);
  const source = await startTestGateway({ embedded: true, kafkaApiPort: 0 });
  const back = await startTestGateway({ embedded: true });
  await fillTenant(source.http);
  await ok(source.http.put('/v1/views/all', { topics: ['orders.*'] }));
  await (await consumerOf(source, 'billing')).commit({ 'orders.1': 3 });
  await ok(source.http.post('/v1/kafka-groups/billing/seek', { topic: 'all', from: 'latest' }));
  const expected = await viewOf(source.http);
  const text = await exactExport(source.http);
  await importFirst(nodes[0].http, text, 50);
  for (const { http } of nodes) expect((await http.post('/v1/topics/gaps/messages', 'x')).status).toBe(409);
  await importFirst(nodes[1].http, text, 100);
  await ok(nodes[0].http.post('/v1/import', text));
  for (const { http } of nodes) expect(await viewOf(http)).toEqual(expected);

  await ok(back.http.post('/v1/import', await exactExport(nodes[1].http)));
  expect(await viewOf(back.http)).toEqual(expected);
  for (const { http } of [nodes[1], back]) {
    const { offsets, lag } = await ok(http.get('/v1/kafka-groups/billing'));
    expect([offsets[0].topic, offsets.at(-1), lag]).toMatchObject(['all', { topic: 'orders.1', offset: 3 }, 4]);
  }
  const left = await jobsLeft(source.http);
  expect(await jobsLeft(nodes[1].http)).toEqual(left);
  expect(await jobsLeft(back.http)).toEqual(left);
});
