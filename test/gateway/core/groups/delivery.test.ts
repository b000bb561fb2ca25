import { expect, test } from 'vitest';
import { groupAt, labels, names, startGroup } from '../../../support/groups.js';
import { ADMIN_KEY } from '../../../support/http.js';
import { HOUR, listAll, MINUTE, ok, publish } from '../../../support/requests.js';

test('a pull leases each topic, and its next message comes only after the ack', async () => {
  const { group, fill, http } = await startGroup();
  await fill(['a', 'b'], 2);
  await publish(http, [{ topic: 'other', data: 0 }]);
  const first = await group.pull();
  expect(labels(first)).toEqual(['a0', 'b0']);
  expect(await group.pull()).toEqual([]);
  expect(await group.info()).toMatchObject({ lag: 4, inFlight: 2, stuck: 0 });
  expect(await group.ack(first.filter(({ topic }) => topic === 'orders.b'))).toEqual(['ok']);
  expect(labels(await group.drain())).toEqual(['b1']);
  expect(await group.info()).toMatchObject({ lag: 2, inFlight: 1 });
});

test('a delivery has the fields of its message, with numbers intact', async () => {
  const { http, group } = await startGroup();
  const headers = { 'content-type': 'application/json', 'topicmux-header-type': 'paid' };
  await ok(http.post('/v1/topics/orders.a/messages?key=k', '{"n":9007199254740993}', { headers }));
  const { body, text } = await http.post(`${group.path}/pull`);
  expect(body.messages).toMatchObject([{ topic: 'orders.a', key: 'k', headers: { type: 'paid' }, attempt: 1 }]);
  expect(text).toContain('"data":{"n":9007199254740993}');
  await group.release(body.messages);
  expect(atob((await group.pull({ encoding: 'base64' }))[0].dataBase64)).toBe('{"n":9007199254740993}');
});

test.each([1, 7])('a backlog drains whole and in order, %i at a time from each topic', async (maxInFlightPerTopic) => {
  const { group, fill } = await startGroup({ maxInFlightPerTopic });
  await fill(names(30), 20);
  const expected = names(30).flatMap((topic) => Array.from({ length: 20 }, (_, offset) => ({ topic, offset })));
  expect(labels(await group.drain(50))).toEqual(labels(expected));
  expect(await group.info()).toMatchObject({ lag: 0, inFlight: 0 });
});

test('a nack returns the later messages too, and only the first gains an attempt', async () => {
  const { group, fill } = await startGroup({ maxInFlightPerTopic: 4 });
  await fill('a', 5);
  const [zero, one, two, three] = await group.pull();
  await group.ack(three);
  await group.nack(one);
  expect(await group.ack(two)).toEqual(['delivery_expired']);
  expect(await group.pull()).toEqual([]);
  await group.ack(zero);
  const again = await group.pull();
  expect(labels(again)).toEqual(['a1#2', 'a2', 'a4']);
  expect(await group.nack(again.toReversed())).toEqual(['ok', 'ok', 'ok']);
  expect(labels(await group.drain())).toEqual(['a1#3', 'a2', 'a4']);
});

test('a delivery times out after ackWait, unless it is extended', async () => {
  const { group, fill, clock } = await startGroup({ ackWait: '10m' });
  await fill(['a', 'b']);
  const [[one], [other]] = [await group.pull({ limit: 1 }), await group.pull({ limit: 1 })];
  clock.jump(6 * MINUTE);
  expect(await group.extend(other)).toEqual(['ok']);
  clock.jump(6 * MINUTE);
  expect(await group.stuck()).toMatchObject([{ topic: one.topic, attempts: 1, cause: 'timeout', reason: null }]);
  expect(await group.pull()).toMatchObject([{ topic: one.topic, attempt: 2 }]);
  expect(await group.ack([one, other])).toEqual(['delivery_expired', 'ok']);
});

test('backoff rises with the attempts, its last step repeats, and a delay overrides it', async () => {
  const { group, fill, clock } = await startGroup({ backoff: ['1h', '3h'], maxDeliveries: 2 });
  await fill('a');
  let [message] = await group.pull();
  for (const [hours, details] of [[1], [3], [3], [9, { delay: '9h' }]] as const) {
    await group.nack(message, details);
    clock.jump(hours * HOUR - 5 * MINUTE);
    expect(await group.pull()).toEqual([]);
    clock.jump(5 * MINUTE + 1);
    [message] = await group.pull();
  }
  expect(message.attempt).toBe(5);
});

test('a reason that is too long is cut between characters, and the nack counts', async () => {
  const { group, fill } = await startGroup();
  await fill('a');
  expect(await group.nack(await group.pull(), { reason: `${'a'.repeat(1023)}${'😀'.repeat(5000)}` })).toEqual(['ok']);
  expect(await group.stuck()).toMatchObject([{ attempts: 1, reason: 'a'.repeat(1023) }]);
});

test('a release counts no attempt', async () => {
  const { group, fill } = await startGroup({ backoff: ['1h'] });
  await fill('a');
  expect(await group.release(await group.pull())).toEqual(['ok']);
  expect(labels(await group.pull())).toEqual(['a0']);
});

test('topics that fail without a pause do not starve the rest, even one message at a time', async () => {
  const { group, fill } = await startGroup({}, { partitions: 1 });
  await fill(names(20, 'bad'));
  await group.nack(await group.pull());
  await fill('good', 3);
  const good = [];
  for (let pulls = 0; pulls < 8; pulls++) {
    const [message] = await group.pull({ limit: 1 });
    if (message.topic === 'orders.good') good.push(message);
    await (message.topic === 'orders.good' ? group.ack(message) : group.nack(message));
  }
  expect(labels(good)).toEqual(['good0', 'good1', 'good2']);
});

test('a long-poll wakes for a publish, an ack, a retry and a time-out', async () => {
  const { group, fill, clock } = await startGroup({ ackWait: '50s' });
  const wakes = async (cause) => {
    const waiting = group.pull({ wait: '60s' });
    // A whole request goes by, so that the pull is most likely waiting by now.
    await group.info();
    await cause();
    return waiting;
  };
  const first = await wakes(() => fill('a', 2));
  const second = await wakes(() => group.ack(first));
  const third = await wakes(() => group.nack(second, { delay: '100ms' }));
  const fourth = await wakes(() => clock.jump(50_000));
  expect([first, second, third, fourth].flatMap(labels)).toEqual(['a0', 'a1', 'a1#2', 'a1#3']);
  expect(await group.pull({ wait: '50ms' })).toEqual([]);
});

test('one batch wakes as many waiting pulls as it has topics', async () => {
  const { group, fill } = await startGroup({}, { partitions: 2 });
  const waiting = Promise.all(names(12).map(() => group.pull({ wait: '8s', limit: 1 })));
  await group.info();
  await fill(names(12));
  expect(new Set((await waiting).flat().map(({ topic }) => topic)).size).toBe(12);
});

test('a filter passes over messages, also behind one that was held', async () => {
  const { group, fill } = await startGroup({ filter: 'data % 3 == 1' });
  await fill(['a', 'b'], 8);
  expect(labels(await group.drain())).toEqual(['a1', 'a4', 'a7', 'b1', 'b4', 'b7']);
  expect((await group.info()).lag).toBe(0);
});

test('a stale, repeated, forged or foreign handle settles nothing', async () => {
  const { group, fill, http, restart } = await startGroup();
  const twin = groupAt(http, 'twin');
  await twin.put({});
  await ok(http.put('/v1/tenants/acme'));
  const neighbour = groupAt(http.as(ADMIN_KEY, 'acme'));
  await neighbour.put({});
  await fill('a', 3);
  const [first] = await group.pull();
  await group.ack(first);
  const [second] = await group.pull();
  const [twins] = await twin.pull();
  const { delivery } = second;
  const flipped = [...delivery].map(
    (digit, at) => delivery.slice(0, at) + (digit === '0' ? '1' : '0') + delivery.slice(at + 1),
  );
  const forged = [twins.delivery, '', 'x', 'é'.repeat(32), `${delivery}00`, delivery.slice(2), ...flipped];
  for (const verb of ['ack', 'nack', 'extend', 'release']) {
    expect(await group[verb](first)).toEqual(['delivery_expired']);
    expect(await group[verb](forged)).toEqual(forged.map(() => 'invalid_request'));
    expect(await neighbour[verb](second)).toEqual(['invalid_request']);
  }
  expect(await group.info()).toMatchObject({ lag: 2, inFlight: 1, stuck: 0 });

  await restart();
  const again = await group.pull();
  expect(labels(again)).toEqual(['a1']);
  const { status, body } = await http.post(`${group.path}/ack`, { deliveries: [delivery, again[0].delivery] });
  expect([status, body.failed, body.results[0].error.code]).toEqual([207, 1, 'delivery_expired']);
  expect(labels(await group.pull())).toEqual(['a2']);
});

test('the stuck topics are listed a page at a time, with attempts and the last reason', async () => {
  const { group, fill, http } = await startGroup();
  await fill([...names(25), 'fine'], 2);
  const failing = (messages) => messages.filter(({ topic }) => topic !== 'orders.fine');
  await group.nack(failing(await group.pull()), { reason: 'first' });
  await group.nack(await group.pull(), { reason: 'card <declined>', delay: '1h' });
  const { items } = await listAll(http, `${group.path}/topics?limit=4`, 'topics');
  expect(labels(items)).toEqual(labels(names(25).map((topic) => ({ topic, offset: 0 }))));
  for (const item of items) {
    expect(item).toMatchObject({ attempts: 2, cause: 'nack', reason: 'card <declined>', state: 'waiting' });
    expect(item.retryAt).toBeGreaterThan(Date.now() + HOUR / 2);
  }
  expect(await group.info()).toMatchObject({ lag: 52, inFlight: 1, stuck: 25 });
});

test('the lag of a large backlog is estimated closely', async () => {
  const { group, fill, http } = await startGroup({}, { partitions: 1 });
  for (let round = 0; round < 4; round++) {
    await fill(names(2500), 2);
    await publish(
      http,
      names(1000).map((topic) => ({ topic, data: 0 })),
    );
  }
  await group.pull({ limit: 10_000 });
  const { lag, inFlight } = await group.info();
  expect(Math.abs(lag - 20_000)).toBeLessThan(2000);
  expect(inFlight).toBeGreaterThan(0);
});
