import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { exactExport, importFirst } from '../../../support/history.js';
import { range } from '../../../support/http-clients.js';
import { consumerOf } from '../../../support/kafka-groups.js';
import { ViewConsumer } from '../../../support/kafka-views.js';
import { ok, outcome, publish } from '../../../support/requests.js';

async function pair() {
  const source = await startTestGateway({ kafkaApiPort: 0, partitions: 2 });
  const target = await startTestGateway({ kafkaApiPort: 0, partitions: 3 });
  return { source, target, from: source.http, to: target.http };
}

const fill = (http, topics: string[], numbers: number[]) =>
  publish(
    http,
    numbers.flatMap((data) => topics.map((topic) => ({ topic, data }))),
  );

test("a move keeps Kafka groups' offsets and metadata, in the topics that it carries", async () => {
  const { source, target, from, to } = await pair();
  const [billing, audit] = [await consumerOf(source, 'billing/é'), await consumerOf(source, 'audit')];
  await audit.commit({ 'a.early': 0 });
  await fill(from, ['a.1', 'a.2', 'a.early', 'a.reborn', 'left'], range(5));
  await ok(from.put('/v1/topics/a.empty', {}));
  await billing.rebalance();
  await billing.commit({ 'a.1': 2, 'a.2': 5, 'a.empty': 0, 'a.reborn': 3, left: 1 }, 'é "note"');
  await audit.commit({ 'a.1': 4 });
  await ok(from.delete('/v1/topics/a.reborn?guard=0s'));
  await fill(from, ['a.reborn'], range(5));
  await ok(from.put('/v1/tenants/default', { suspended: true }));
  const text = await exactExport(from, '&topics=a.*');

  const tooSoon = await consumerOf(target, 'billing/é');
  await tooSoon.rebalance();
  expect((await to.post('/v1/import', text)).body.error.message).toMatch('has members. Stop its consumers first');
  await tooSoon.leave();
  await ok(to.post('/v1/import', text));
  await ok(to.put('/v1/tenants/default', { suspended: false }));
  await target.restart();
  const moved = await consumerOf(target, 'billing/é');
  expect(await moved.committed()).toEqual({ 'a.1': 2, 'a.2': 5, 'a.empty': 0 });
  expect((await moved.fetchOffsets(['a.1'])).topics[0].partitions).toMatchObject([{ metadata: 'é "note"' }]);
  expect(await (await consumerOf(target, 'audit')).committed()).toEqual({ 'a.1': 4, 'a.early': 0 });
  expect((await ok(to.get('/v1/kafka-groups'))).groups.map(({ lag }) => lag)).toEqual([6, 3]);
});

test("a view's consumers go on from the oldest message that they had not read, in a store with other partitions", async () => {
  const { source, target, from, to } = await pair();
  const topics = range(12).map((n) => `orders.${n}`);
  await ok(from.put('/v1/views/all', { topics: ['orders.*'], filter: 'data < 100' }));
  const readAll = async (group: string) => {
    const consumer = await consumerOf(source, group);
    const view = new ViewConsumer(consumer.client, 'all', 2);
    await view.drain();
    await consumer.commit(view.commits());
  };
  await fill(from, topics, [0, 1]);
  await readAll('behind');
  // Messages of one millisecond may change places between partitions.
  const readAt = Date.now();
  await expect.poll(() => Date.now()).toBeGreaterThan(readAt + 1);
  await fill(from, topics, [2]);
  await readAll('done');
  await fill(from, topics, [100]);
  await fill(from, ['other'], [3]);
  const text = await exactExport(from);
  // The first attempt stores all the messages, and fails before it can say so.
  await importFirst(to, text, 1);
  const failing = text.replace(/{"type":"topic".*/, '{"type":"progress","group":"none","topic":"a","offset":0}');
  expect(await outcome(to.post('/v1/import', failing))).toBe('400 invalid_request');
  await ok(to.post('/v1/import', text));
  await fill(to, ['orders.0'], [4]);

  const unread = async (group: string) => {
    const consumer = await consumerOf(target, group);
    const view = new ViewConsumer(consumer.client, 'all', 3);
    const committed = await consumer.committed();
    view.offsets.splice(0, 3, ...Object.keys(view.commits()).map((name) => committed[name]));
    return (await view.drain()).map(({ place }) => place).sort();
  };
  expect(await unread('done')).toEqual(['orders.0 4']);
  expect(await unread('behind')).toEqual([...topics.map((topic) => `${topic} 2`), 'orders.0 4'].sort());
});

test("an import refuses a Kafka group's line that no export has", async () => {
  const { source, from, to } = await pair();
  await fill(from, ['a'], [0]);
  await (await consumerOf(source, 'g')).commit({ a: 1 }, 'note');
  const text = await exactExport(from);
  for (const [changed, problem] of [
    [text.replace('"group":"g"', `"group":"${'g'.repeat(256)}"`), "Line 3: A Kafka group's name"],
    [text.replace('note', 'é'.repeat(2049)), 'Line 3: .*metadata'],
    [text.replace(/{"type":"commit".*/, '{"type":"viewCommit","group":"g","view":"v"}'), 'no such view'],
  ]) {
    expect((await to.post('/v1/import', changed)).body.error.message).toMatch(RegExp(problem));
  }
});
