import { expect, test } from 'vitest';
import { Code } from '../../../../gateway/transports/kafka/errors.js';
import { FETCH, PRODUCE } from '../../../../gateway/transports/kafka/wire/data-apis.js';
import { JumpingClock } from '../../../support/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectKafka } from '../../../support/kafka-client.js';
import {
  decodeBatch,
  encodeBatch,
  fetchFrom,
  fetchRequest,
  listOffset,
  produce,
  produceRequest,
} from '../../../support/kafka-records.js';
import { erased, HOUR, ok } from '../../../support/requests.js';

const LONG_WAIT = { maxWaitMs: 60_000 };
const [LATEST, EARLIEST, MAX_TIME] = [-1, -2, -3];

async function start(options = {}) {
  const gateway = await startTestGateway({ kafkaApiPort: 0, recreateGuard: '0s', ...options });
  return { gateway, http: gateway.http, client: await connectKafka(gateway), other: await connectKafka(gateway) };
}

const valuesIn = ({ topics }) =>
  Object.fromEntries(
    topics.map(({ name, partitions }) => [
      name,
      decodeBatch(partitions[0].records).records.map(({ value }) => String(value)),
    ]),
  );

test('a fetch starts at its offset, crosses gaps, and reaches the end when the last messages are gone', async () => {
  const { http, client } = await start();
  await produce(client, 't', ['a', 'b', 'c', 'd', 'e', 'f']);
  for (let version = 4; version <= 12; version++) {
    expect(valuesIn(await client.send(FETCH, version, fetchRequest({ t: 4 })))).toEqual({ t: ['e', 'f'] });
  }
  for (const offset of [0, 2, 4, 5]) await ok(http.delete(`/v1/topics/t/messages/${offset}`));
  const first = await fetchFrom(client, 't', 0, LONG_WAIT);
  expect(first.records.map(({ offset }) => offset)).toEqual([1, 3]);
  expect(first).toMatchObject({ highWatermark: 6, lastStableOffset: 6, next: 4 });
  expect(await fetchFrom(client, 't', 4, LONG_WAIT)).toMatchObject({ errorCode: 0, values: [], next: 6 });
  expect(await fetchFrom(client, 't', 6)).toMatchObject({ errorCode: 0, next: undefined });
  expect((await fetchFrom(client, 't', 7, LONG_WAIT)).errorCode).toBe(Code.OFFSET_OUT_OF_RANGE);
});

test('a consumer reaches the end of a compacted topic, from any offset that it had', async () => {
  const clock = new JumpingClock();
  const { http, client } = await start({ clock, keyDeleteRetention: '0s', eraseWithin: '1h' });
  await ok(http.put('/v1/topics/state', { compact: true }));
  const sent = [
    ['a', '1'],
    ['a', '2'],
    ['b', '3'],
    ['b', null],
  ].map(([key, value]) => ({ key, value }));
  await produce(client, 'state', sent);
  const compacted = async () => {
    clock.jump(HOUR);
    return (await fetchFrom(client, 'state', 0)).values;
  };
  await expect.poll(compacted).toEqual(['2']);
  expect(await fetchFrom(client, 'state', 2, LONG_WAIT)).toMatchObject({ values: [], next: 4, highWatermark: 4 });
});

test('offsets by time follow the producer, and stay in range after a trim', async () => {
  const { http, client } = await start();
  await produce(
    client,
    't',
    [100, 200, 500, 300].map((timeMs) => ({ value: 'x', timeMs })),
  );
  const offsets = (times: number[]) =>
    Promise.all(times.map(async (time) => (await listOffset(client, 't', time)).offset));
  expect(await offsets([EARLIEST, LATEST, MAX_TIME, 0, 150, 300, 501])).toEqual([0, 4, 2, 0, 1, 2, -1]);
  await ok(http.delete('/v1/topics/t/messages?before=3'));
  expect(await offsets([EARLIEST, LATEST, MAX_TIME, 0, 301])).toEqual([3, 4, 3, 3, -1]);
  expect((await fetchFrom(client, 't', 1)).errorCode).toBe(Code.OFFSET_OUT_OF_RANGE);
});

test('a waiting fetch is woken by any protocol, by a topic that is new, and by a shutdown', async () => {
  const { gateway, http, client, other } = await start();
  const waiting = client.send(FETCH, 12, { ...fetchRequest({ quiet: 0, fresh: 0 }), ...LONG_WAIT });
  await ok(http.post('/v1/topics/unrelated/messages', 'no'));
  await ok(http.post('/v1/topics/fresh/messages', 'hello'));
  expect(valuesIn(await waiting)).toEqual({ quiet: [], fresh: ['hello'] });

  const patient = fetchFrom(client, 'fresh', 1, { ...LONG_WAIT, minBytes: 5000 });
  await produce(other, 'fresh', ['small']);
  await produce(other, 'fresh', ['x'.repeat(5000)]);
  expect((await patient).values).toHaveLength(2);
  expect((await fetchFrom(client, 'fresh', 3, { maxWaitMs: 20 })).values).toEqual([]);

  const cutShort = fetchFrom(client, 'fresh', 3, LONG_WAIT);
  await ok(http.get('/v1/topics/fresh'));
  await gateway.close();
  expect(await cutShort).toMatchObject({ errorCode: 0, values: [] });
});

test('a running consumer is told when its topic is created again, and a new one reads it from 0', async () => {
  const { gateway, http, client, other } = await start();
  await produce(other, 't', ['old 0', 'old 1']);
  expect((await fetchFrom(client, 't', 0)).next).toBe(2);
  await erased(http, (await ok(http.delete('/v1/topics/t?force=true&erase=now'))).id);
  const fresh = ['new 0', 'new 1', 'new 2'];
  await produce(other, 't', fresh);
  // Measuring the lag does not count as having noticed.
  expect((await listOffset(client, 't', LATEST)).offset).toBe(3);
  expect((await fetchFrom(client, 't', 2, LONG_WAIT)).errorCode).toBe(Code.OFFSET_OUT_OF_RANGE);
  expect((await fetchFrom(await connectKafka(gateway), 't', 0)).values).toEqual(fresh);
  expect((await listOffset(other, 't', EARLIEST)).offset).toBe(0);
  expect((await fetchFrom(client, 't', 2)).values).toEqual(['new 2']);

  const waiting = fetchFrom(client, 't', 3, LONG_WAIT);
  await ok(http.delete('/v1/topics/t?force=true'));
  expect((await waiting).errorCode).toBe(Code.OFFSET_OUT_OF_RANGE);
});

test('a session hears only of topics with news, and serves each in turn within its limits', async () => {
  const { client, other } = await start();
  const names = Array.from({ length: 3000 }, (_, index) => `t${index}`);
  await other.send(PRODUCE, 9, produceRequest(Object.fromEntries(names.map((name) => [name, encodeBatch([name])]))));
  const opened = await client.send(FETCH, 12, {
    ...fetchRequest(Object.fromEntries(names.map((name) => [name, 0]))),
    sessionEpoch: 0,
  });
  expect(valuesIn(opened)).toEqual(Object.fromEntries(names.map((name) => [name, [name]])));
  let sessionEpoch = 1;
  const next = (offsets: Record<string, number>, fields = {}) =>
    client.send(FETCH, 12, {
      ...fetchRequest(offsets),
      sessionId: opened.sessionId,
      sessionEpoch: sessionEpoch++,
      ...fields,
    });
  expect((await next(Object.fromEntries(names.map((name) => [name, 1])))).topics).toEqual([]);

  const waiting = next({}, { ...LONG_WAIT, forgottenTopics: [{ name: 't1', partitions: [0] }] });
  for (const name of ['t1', 't7']) await produce(other, name, ['a', 'b']);
  expect(valuesIn(await waiting)).toEqual({ t7: ['a', 'b'] });

  for (const name of ['t8', 't9']) await produce(other, name, ['a', 'b']);
  expect(valuesIn(await next({ t7: 3 }, { maxBytes: 1 }))).toEqual({ t8: ['a'], t9: [] });
  expect(valuesIn(await next({ t8: 2 }, { maxBytes: 1 }))).toEqual({ t9: ['a'] });
  expect((await next({}, { sessionEpoch: 99 })).errorCode).toBe(Code.INVALID_FETCH_SESSION_EPOCH);
  expect((await next({}, { sessionId: 0 })).errorCode).toBe(Code.FETCH_SESSION_ID_NOT_FOUND);
});
