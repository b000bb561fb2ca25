import { expect, test } from 'vitest';
import { removeCheckpoints } from '../../../support/files.js';
import { groupAt, labels, names, startGroup } from '../../../support/groups.js';
import { HOUR, listAll, makeKey, ok, outcome } from '../../../support/requests.js';

test('a group shows its defaults, and repeating it keeps its progress', async () => {
  const { group, fill, http } = await startGroup({ backoff: undefined });
  expect(await group.info()).toEqual({
    ...{ group: 'workers', topics: ['orders.*'], filter: null, from: 'earliest', ackWait: '30s' },
    backoff: ['1s', '5s', '15s', '1m', '5m'],
    ...{ maxInFlightPerTopic: 1, maxDeliveries: 5, deadLetter: null, createdAt: expect.any(Number) },
    ...{ lag: 0, inFlight: 0, stuck: 0, filterFailures: 0 },
  });
  await fill('a', 3);
  await group.ack(await group.pull());
  const held = await group.pull();
  expect(await outcome(http.put(group.path, { topics: ['orders.*'], from: 'earliest', ackWait: '1h' }))).toBe('200');
  expect(await outcome(http.put('/v1/groups/new', { topics: ['orders.*'] }))).toBe('201');
  expect(await group.ack(held)).toEqual(['ok']);
  expect(labels(await group.drain())).toEqual(['a2']);
});

test('a changed pattern or filter applies to all that is unfinished', async () => {
  const { group, fill } = await startGroup();
  await fill(['a', 'b'], 3);
  await group.release(await group.pull());
  await group.put({ topics: ['orders.b'], filter: 'data > 0' });
  expect(labels(await group.drain())).toEqual(['b1', 'b2']);
  expect((await group.info()).lag).toBe(0);
});

test.each(['in memory', 'after a restart'])(
  'a changed filter or pattern frees a waiting topic at once, %s',
  async (when) => {
    const { group, fill, restart } = await startGroup({ backoff: ['1h'] });
    await fill(['a', 'b', 'c'], 2);
    await group.nack(await group.pull());
    await group.put({ backoff: ['1h'], topics: ['orders.a', 'orders.b'], filter: 'data > 0 || topic == "orders.b"' });
    if (when === 'after a restart') await restart();
    expect(labels(await group.stuck())).toEqual(['b0']);
    expect(labels(await group.drain())).toEqual(['a1']);
    expect(await group.info()).toMatchObject({ lag: 2, stuck: 1 });
  },
);

test('a message that a worker held while the filter came to refuse it does not hold up its topic', async () => {
  const { group, fill } = await startGroup({ backoff: ['1h'] });
  await fill('a', 2);
  const held = await group.pull();
  await group.put({ backoff: ['1h'], filter: 'data > 0' });
  await group.info();
  await group.nack(held);
  expect(labels(await group.pull({ wait: '5s' }))).toEqual(['a1']);
});

test("a changed backoff applies at once to a waiting topic, but not in place of a nack's own delay", async () => {
  const { group, fill, restart } = await startGroup({ backoff: ['1h'] }, { partitions: 1 });
  await fill(['a', 'b']);
  const [a, b] = await group.pull();
  await group.nack(a);
  await group.nack(b, { delay: '1h' });
  const [first, second] = await group.stuck();
  await group.put({ backoff: ['3h'] });
  await restart();
  expect((await group.stuck()).map(({ retryAt }) => retryAt)).toEqual([first.retryAt + 2 * HOUR, second.retryAt]);
  const waiting = group.pull({ wait: '20s' });
  await group.info();
  await group.put({ backoff: ['1ms'] });
  expect(labels(await waiting)).toEqual(['a0#2']);
});

test('a group counts each message that its filter cannot evaluate once, until a seek or another filter', async () => {
  const config = { filter: '12 / int(data) > 0', maxInFlightPerTopic: 9 };
  const { group, fill, http, restart } = await startGroup(config);
  const failures = async () => (await group.info()).filterFailures;
  await fill(['a', 'b'], 3);
  await fill(['a', 'b'], 3);
  await group.release(await group.pull());
  await group.release(await group.pull());
  await group.put(config);
  await restart();
  expect(await failures()).toBe(4);

  // What is unfinished is 1, 2, 0, 1, 2 in each topic, and the new filter fails on each 2.
  await group.put({ ...config, filter: '12 / (2 - int(data)) > 0' });
  expect(await failures()).toBe(0);
  await group.release(await group.pull());
  expect(labels(await group.drain())).toEqual(['a1', 'a3', 'a4', 'b1', 'b3', 'b4']);
  expect(await failures()).toBe(4);
  await ok(http.post(`${group.path}/seek`, { from: 'latest' }));
  expect(await failures()).toBe(0);
});

test('a group starts from the latest message or a time, and a seek moves it and ends its leases', async () => {
  const { group, fill, http, clock, restart } = await startGroup();
  await fill('old');
  clock.jump(HOUR);
  const between = new Date(clock.now() - HOUR / 2).toISOString();
  await fill('middle');
  const [latest, timed] = [groupAt(http, 'latest'), groupAt(http, 'timed')];
  await latest.put({ from: 'latest' });
  await timed.put({ from: between });
  await fill('new');
  expect(labels(await latest.drain())).toEqual(['new0']);
  expect(labels(await timed.drain())).toEqual(['middle0', 'new0']);

  const held = await group.pull();
  await group.nack(held[0], { delay: '1h' });
  await ok(http.post(`${group.path}/seek`, { from: between }));
  expect(await group.ack(held[1])).toEqual(['delivery_expired']);
  await restart();
  expect(labels(await group.drain())).toEqual(['middle0', 'new0']);
  const waiting = group.pull({ wait: '8s' });
  await group.info();
  await ok(http.post(`${group.path}/seek`, { from: 'earliest' }));
  expect((await waiting).length).toBeGreaterThan(0);
});

test('a start that cannot be honoured is refused, and a definition may repeat the one that it had', async () => {
  const { group, fill, http, clock } = await startGroup({ from: 'latest' });
  const put = (from, path = group.path) => outcome(http.put(path, { topics: ['orders.*'], from }));
  const tomorrow = new Date(clock.now() + 24 * HOUR).toISOString();
  await fill('a');
  for (const from of [tomorrow, String(clock.now()), clock.now(), '2020-01-01', '2020-01-01T00:00:00', '', null]) {
    expect(await put(from, '/v1/groups/new')).toBe('400 invalid_request');
    expect(await outcome(http.post(`${group.path}/seek`, { from }))).toBe('400 invalid_request');
  }
  expect([await put('earliest'), await put('2020-01-01T00:00:00Z')]).toEqual(['409 conflict', '409 conflict']);
  expect(await put('latest')).toBe('200');
  expect(labels(await group.drain())).toEqual(['a0']);

  await ok(http.post(`${group.path}/seek`, { from: '2020-01-01T00:00:00Z' }));
  expect([await put('latest'), await put('2020-01-01T01:00:00+01:00')]).toEqual(['200', '200']);
  expect(labels(await group.drain())).toEqual(['a0']);
});

test('deleting a group ends its waiting pulls, and a new one of that name inherits nothing', async () => {
  const { group, fill, http } = await startGroup();
  await fill('a', 2);
  await group.ack(await group.pull());
  const held = await group.pull();
  const waiting = [1, 2, 3].map(() => outcome(http.post(`${group.path}/pull`, { wait: '60s' })));
  await group.info();
  await ok(http.delete(group.path));
  expect(await Promise.all(waiting)).toEqual(Array(3).fill('404 not_found'));
  await group.put({});
  expect(await group.ack(held)).toEqual(['invalid_request']);
  expect(labels(await group.drain())).toEqual(['a0', 'a1']);
  const { entries } = await ok(http.get('/v1/audit'));
  expect(entries.map(({ action, target }) => `${action} ${target.group}`)).toEqual(
    ['put', 'delete', 'put'].map((verb) => `groups.${verb} workers`),
  );
});

test.each(['checkpoint', 'log alone'])('acks, attempts, reasons and pauses come back from the %s', async (source) => {
  const { group, fill, close, restart, data, clock } = await startGroup({ maxInFlightPerTopic: 3 });
  await fill(names(150), 3);
  const pulled = await group.pull({ limit: 1000 });
  await group.ack(pulled.filter(({ offset }) => offset === 1));
  await group.nack(
    pulled.find(({ topic }) => topic === 'orders.t7-'),
    { delay: '1h', reason: 'later' },
  );
  await close();
  if (source === 'log alone') removeCheckpoints(data);
  await restart();
  const left = pulled.filter(({ topic, offset }) => offset !== 1 && topic !== 'orders.t7-');
  expect(labels(await group.drain())).toEqual(labels(left));
  expect(await group.stuck()).toMatchObject([{ topic: 'orders.t7-', offset: 0, attempts: 1, reason: 'later' }]);
  clock.jump(HOUR);
  expect(labels(await group.drain())).toEqual(['t7-0#2', 't7-2']);
});

test('a group that has left memory for being idle carries on where it was', async () => {
  const { group, fill, clock } = await startGroup();
  await fill('a', 3);
  await group.ack(await group.pull());
  await group.pull();
  clock.jump(HOUR);
  await fill(['a', 'b']);
  expect(labels(await group.drain())).toEqual(['a1#2', 'a2', 'a3', 'b0']);
});

test('a bad definition or request is refused with its cause, and changes nothing', async () => {
  const { group, http } = await startGroup();
  const before = await group.info();
  const topics = ['orders.*'];
  const refusals = [
    ['', {}, 'invalid_request', '"topics" is required'],
    ['', { topics: [] }, 'invalid_request', 'at least one'],
    ['', { topics: ['a..b'] }, 'invalid_topic', 'empty segment'],
    ['', { topics, filter: 'data ==' }, 'invalid_filter', 'not valid'],
    ['', { topics, from: '7' }, 'invalid_request', 'an offset is of one topic'],
    ['', { topics, from: '2030-01-31' }, 'invalid_request', 'to read one topic, an offset'],
    ['', { topics, ackWait: '0s' }, 'invalid_request', '1ms to 24h'],
    ['', { topics, backoff: ['5'] }, 'invalid_request', 'with its unit'],
    ['', { topics, maxDeliveries: 0 }, 'invalid_request', 'maxDeliveries'],
    ['', { topics, deadLetter: 'orders.dead' }, 'invalid_request', '"orders.*" matches'],
    ['', { topics, deadLetter: '$deletions' }, 'invalid_topic', 'reserved'],
    ['', { topics, ackwait: '1s' }, 'invalid_request', 'Unknown field'],
    ['%20x', { topics }, 'invalid_request', 'not a valid group name'],
    ['/pull', { wait: '61s' }, 'invalid_request', '60s'],
    ['/pull', { limit: 10_001 }, 'invalid_request', 'limit'],
    ['/pull?limit=1', {}, 'invalid_request', 'Unknown query parameter'],
    ['/ack', { deliveries: [] }, 'invalid_request', 'must not be empty'],
    ['/ack', { deliveries: Array(10_001).fill('x') }, 'too_large', 'Split'],
    ['/nack', { deliveries: ['x'], terminal: true }, 'invalid_request', 'deadLetter'],
    ['/seek', {}, 'invalid_request', '"from" is required'],
  ] as const;
  for (const [suffix, request, code, cause] of refusals) {
    const { body } = await http.request(suffix.startsWith('/') ? 'POST' : 'PUT', group.path + suffix, request);
    expect(body.error).toMatchObject({ code, message: expect.stringContaining(cause) });
  }
  expect(await group.info()).toEqual(before);
});

test('a consume grant works a group, but cannot widen, move or remove it', async () => {
  const { group, fill, http } = await startGroup();
  await groupAt(http, 'hidden').put({});
  await fill('a');
  const worker = (await makeKey(http, 'default', { consume: ['workers', 'mine.*'] })).http;
  expect(labels(await groupAt(worker).drain())).toEqual(['a0']);
  expect((await listAll(worker, '/v1/groups?limit=1', 'groups')).items).toMatchObject([{ group: 'workers' }]);
  const reader = (await makeKey(http, 'default', { consume: ['**'], subscribe: ['own.*'] })).http;
  const outcomes = [
    worker.put('/v1/groups/mine.a', { topics: ['orders.*'] }),
    worker.post(`${group.path}/seek`, { from: 'earliest' }),
    worker.delete(group.path),
    reader.put(group.path, { topics: ['own.*'] }),
    reader.put('/v1/groups/own', { topics: ['own.*'], deadLetter: 'orders.a' }),
  ];
  expect(await Promise.all(outcomes.map(outcome))).toEqual(Array(5).fill('403 forbidden'));
  expect(await outcome(reader.put('/v1/groups/own', { topics: ['own.*'] }))).toBe('201');
});

test('revoking a key ends its waiting pull', async () => {
  const { group, http } = await startGroup();
  const worker = await makeKey(http, 'default');
  const waiting = outcome(worker.http.post(`${group.path}/pull`, { wait: '60s' }));
  await group.info();
  await ok(http.delete(`/v1/tenants/default/keys/${worker.id}`));
  expect(await waiting).toBe('401 unauthorized');
});
