import { expect, test } from 'vitest';
import { METADATA } from '../../../../gateway/transports/kafka/wire/connect-apis.js';
import { FETCH, LIST_OFFSETS, PRODUCE } from '../../../../gateway/transports/kafka/wire/data-apis.js';
import { JumpingClock } from '../../../support/clock.js';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectKafka } from '../../../support/kafka-client.js';
import { consumerOf, named } from '../../../support/kafka-groups.js';
import { decodeBatch, encodeBatch, fetchFrom, listOffset, produce } from '../../../support/kafka-records.js';
import { ViewConsumer } from '../../../support/kafka-views.js';
import { erased, HOUR, makeKey, makeTenant, ok } from '../../../support/requests.js';

const [LATEST, EARLIEST] = [-1, -2];
const LONG_WAIT = { maxWaitMs: 60_000 };

async function start(options = {}, view: object = { topics: ['orders.**'] }) {
  const gateway = await startTestGateway({ kafkaApiPort: 0, partitions: 3, recreateGuard: '0s', ...options });
  const { http } = gateway;
  await ok(http.put('/v1/views/all', view));
  const client = await connectKafka(gateway);
  const reader = new ViewConsumer(await connectKafka(gateway), 'all', options.partitions ?? 3);
  return { gateway, http, client, reader };
}

const metadataOf = async (client, names) =>
  (await client.send(METADATA, 12, { topics: names?.map((name) => ({ name })) ?? null })).topics;

test('a view gives each matching record once and in order, in fetches of any size', async () => {
  const view = { topics: ['orders.**', 'orders.1'], filter: 'key != "skip"' };
  const { gateway, http, client, reader } = await start({}, view);
  const expected = [];
  for (let number = 0; number < 12; number++) {
    const records = ['a', 'skip', 'c'].map((key) => ({ key, value: key.repeat(100) }));
    await Promise.all([produce(client, `orders.${number}`, records), produce(client, `other.${number}`, ['no'])]);
    expected.push(`orders.${number} 0`, `orders.${number} 2`);
  }
  await ok(http.post(`/v1/topics/${encodeURIComponent('orders.华东')}/messages`, 'x'));
  expected.push('orders.华东 0');
  const byTopic = (places) => places.toSorted((a, b) => a.split(' ')[0].localeCompare(b.split(' ')[0]));
  for (const maxBytes of [1, 500, 2 ** 20]) {
    const records = await new ViewConsumer(await connectKafka(gateway), 'all', 3).drain({ maxBytes });
    expect(byTopic(records.map(({ place }) => place))).toEqual(byTopic(expected));
    expect(new Set(records.map(({ partition }) => partition)).size).toBe(3);
  }

  await reader.drain();
  const sent = { key: Buffer.from([255]), value: null, timeMs: 7, headers: [['h', null]] };
  await produce(client, 'orders.1', [sent]);
  const own = [
    ['topicmux-topic', Buffer.from('orders.1')],
    ['topicmux-offset', Buffer.from('3')],
  ];
  expect(await reader.poll(LONG_WAIT)).toMatchObject([{ ...sent, headers: [...sent.headers, ...own] }]);
});

test('a waiting fetch is woken by a new topic, beside plain topics, and a quiet view stays where it is', async () => {
  const { gateway, http, client, reader } = await start();
  await produce(client, 'plain', ['p0']);
  await reader.drain();
  const waiting = reader.poll(LONG_WAIT);
  await produce(client, 'orders.new', ['first']);
  expect(await waiting).toMatchObject([{ place: 'orders.new 0' }]);

  await reader.drain();
  const offsets = [...reader.offsets];
  const group = await consumerOf(gateway, 'g');
  await group.commit(reader.commits());
  await ok(http.post('/v1/topics/other/messages', 'x'));
  expect([await reader.drain(), reader.offsets]).toEqual([[], offsets]);

  // A consumer that has asked for the end must be able to reach it.
  const partitions = offsets.map((_, index) => ({ index, timestamp: LATEST }));
  const listed = await client.send(LIST_OFFSETS, 7, { topics: [{ name: 'all', partitions }] });
  const ends = listed.topics[0].partitions.map(({ offset }) => offset);
  expect(ends).not.toEqual(offsets);
  expect([await reader.drain(), reader.offsets]).toEqual([[], ends]);

  const plain = { name: 'plain', partitions: [{ fetchOffset: 1, maxBytes: 1000 }] };
  const mixed = reader.client.send(FETCH, 12, { ...LONG_WAIT, minBytes: 1, topics: [reader.topic(), plain] });
  await produce(client, 'plain', ['p1']);
  expect(decodeBatch((await mixed).topics[1].partitions[0].records).records).toMatchObject([{ offset: 1 }]);
});

test('a view is listed and found by time, and nothing outside its range is read', async () => {
  const clock = new JumpingClock();
  const { client } = await start({ clock, partitions: 1, embedded: true });
  await produce(client, 'orders.1', ['old']);
  clock.jump(HOUR);
  const timeMs = Math.floor(clock.now()) - HOUR / 2;
  expect((await listOffset(client, 'all', timeMs)).offset).toBe(-1);
  await produce(client, 'orders.1', ['new']);
  expect((await fetchFrom(client, 'all', (await listOffset(client, 'all', timeMs)).offset)).values).toEqual(['new']);
  expect((await listOffset(client, 'all', EARLIEST)).offset).toBe(0);

  expect(await metadataOf(client)).toMatchObject([
    { name: 'all', partitions: [{ partitionIndex: 0 }] },
    { name: 'orders.1' },
  ]);
  const end = (await listOffset(client, 'all', LATEST)).offset;
  for (const offset of [-1, end + 1]) {
    expect(named(await fetchFrom(client, 'all', offset, LONG_WAIT))).toBe('OFFSET_OUT_OF_RANGE');
  }
  await expect(new ViewConsumer(client, 'all', 2).poll(LONG_WAIT)).rejects.toThrow('UNKNOWN_TOPIC_OR_PARTITION');
});

test("producing to any of a view's partitions gets an error that clients do not retry", async () => {
  const { client } = await start();
  const partitions = [0, 1, 2].map((index) => ({ index, records: encodeBatch(['x']) }));
  const { topics } = await client.send(PRODUCE, 9, { topics: [{ name: 'all', partitions }] });
  expect(topics[0].partitions.map(named)).toEqual(Array(3).fill('TOPIC_AUTHORIZATION_FAILED'));
});

test('reading takes every pattern, as they are at each fetch, and no other tenant sees the view', async () => {
  const { gateway, http, client } = await start();
  for (const topic of ['orders.1', 'secret']) await produce(client, topic, [topic]);
  const login = { password: (await makeKey(http, 'default', { subscribe: ['orders.**'], consume: ['g'] })).key };
  const narrow = new ViewConsumer(await connectKafka(gateway, login), 'all', 3);
  const [{ partitions }] = await metadataOf(narrow.client, ['all']);
  expect(partitions.map(({ partitionIndex }) => partitionIndex)).toEqual([0, 1, 2]);
  expect(await narrow.drain()).toMatchObject([{ place: 'orders.1 0' }]);

  await ok(http.put('/v1/views/all', { topics: ['orders.**', 'secret'] }));
  const refused = 'TOPIC_AUTHORIZATION_FAILED';
  await expect(narrow.poll()).rejects.toThrow(refused);
  expect((await metadataOf(narrow.client, ['all'])).map(named)).toEqual([refused]);
  expect(await metadataOf(narrow.client)).toMatchObject([{ name: 'orders.1' }]);
  expect(named(await listOffset(narrow.client, 'all', LATEST))).toBe(refused);
  expect(await (await consumerOf(gateway, 'g', login)).commit({ 'all/1': 1 })).toEqual([refused]);

  const other = await makeTenant(http, 'other');
  const stranger = await connectKafka(gateway, { user: 'other', password: other.key });
  expect(await metadataOf(stranger)).toEqual([]);
  await ok(other.http.put('/v1/views/all', { topics: ['**'] }));
  await produce(stranger, 'orders.2', ['own']);
  expect(await new ViewConsumer(stranger, 'all', 3).drain()).toMatchObject([{ place: 'orders.2 0' }]);

  await ok(http.delete('/v1/views/all'));
  await expect(narrow.poll()).rejects.toThrow(refused);
  expect((await metadataOf(client, ['all']))[0].partitions).toHaveLength(1);
});

test('a deleted topic leaves the view at once and is erased, and its next life is read from its start', async () => {
  const { gateway, http, client, reader } = await start({ partitions: 1 });
  await produce(client, 'orders.kept', ['a', 'b']);
  await produce(client, 'orders.DOOMED.1', [{ value: 'DOOMED', headers: [['DOOMED', null]] }]);
  expect(await reader.poll({ maxBytes: 1 })).toMatchObject([{ place: 'orders.kept 0' }]);
  await (await consumerOf(gateway, 'g')).commit(reader.commits());
  const receipt = await ok(http.delete('/v1/topics?match=orders.*.1&erase=now'));
  expect(await reader.drain()).toMatchObject([{ place: 'orders.kept 1' }]);
  await erased(http, receipt.id);
  expect(filesContaining(gateway.data, 'DOOMED')).toEqual([]);
  await produce(client, 'orders.DOOMED.1', ['again']);
  expect(await reader.poll(LONG_WAIT)).toMatchObject([{ place: 'orders.DOOMED.1 0', value: Buffer.from('again') }]);
});

test("a group's offsets outlast a restart and a new definition, and its lag counts the view's messages", async () => {
  const { gateway, http, client, reader } = await start();
  const fill = (prefix) => Promise.all([1, 2, 3, 4].map((number) => produce(client, `${prefix}.${number}`, ['x'])));
  await fill('orders');
  await reader.drain();
  await (await consumerOf(gateway, 'g')).commit(reader.commits());
  await Promise.all([fill('orders'), fill('refunds'), fill('other')]);
  const lag = async () => (await ok(http.get('/v1/kafka-groups/g'))).lag;
  expect(await lag()).toBe(4);
  await ok(http.put('/v1/views/all', { topics: ['orders.*', 'refunds.*'] }));
  await gateway.restart();
  await expect.poll(lag).toBe(8);

  const group = await consumerOf(gateway, 'g');
  expect(await group.committed()).toEqual(reader.commits());
  reader.client = group.client;
  expect(await reader.drain()).toHaveLength(8);
  await group.commit(reader.commits());
  expect((await ok(http.get('/v1/kafka-groups'))).groups).toMatchObject([{ group: 'g', lag: 0 }]);

  const many = Array.from({ length: 20 }, () => ({ topic: 'orders.1', data: 'x'.repeat(900_000) }));
  for (const message of many) await ok(http.post('/v1/messages', message));
  expect(await ok(http.get('/v1/kafka-groups/g'))).toMatchObject({ lag: 16, lagIsLowerBound: true });

  await ok(http.delete('/v1/views/all'));
  await ok(http.put('/v1/views/all', { topics: ['orders.*'] }));
  expect(await group.committed()).toEqual({});
});
