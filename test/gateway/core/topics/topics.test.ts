import { expect, test } from 'vitest';
import { PolicyLoad } from '../../../../gateway/core/tenants/policy-load.js';
import { JumpingClock } from '../../../support/clock.js';
import { ADMIN_KEY, startTestGateway } from '../../../support/gateway.js';
import { connectClient, HOUR, listAll, makeKey, ok, outcome, publish, topicNames } from '../../../support/requests.js';

test('PUT creates a topic, then replaces its own settings', async () => {
  const { http } = await startTestGateway();
  const created = await http.put('/v1/topics/a.b', { retention: { maxAge: '7d', maxBytes: '1KiB' }, idleTtl: null });
  expect(created.status).toBe(201);
  expect(created.body).toEqual({
    topic: 'a.b',
    generation: expect.any(String),
    partition: expect.any(Number),
    firstOffset: 0,
    nextOffset: 0,
    messages: 0,
    bytes: 0,
    sealed: false,
    createdAt: expect.any(Number),
    lastPublishAt: null,
    config: { retention: { maxAge: '7d', maxBytes: 1024 }, idleTtl: null },
    effectiveConfig: { retention: { maxAge: '7d', maxMessages: null, maxBytes: 1024 }, compact: false, idleTtl: null },
  });

  const [{ generation }] = await publish(http, [{ topic: 'a.b', data: 1 }]);
  const replaced = await http.put('/v1/topics/a.b');
  expect(replaced).toMatchObject({ status: 200, body: { generation, nextOffset: 1, messages: 1 } });
  expect(replaced.body.config).toEqual({});
  expect(generation).toBe(created.body.generation);
  expect(await ok(http.get('/v1/topics/a.b'))).toEqual(replaced.body);
});

test('a mistyped setting is refused and changes nothing', async () => {
  const { http } = await startTestGateway();
  const bodies = [
    { retension: { maxAge: '1h' } },
    { retention: { maxage: '1h' } },
    { retention: { maxAge: 3600 } },
    { retention: { maxAge: '3600' } },
    { retention: { maxAge: '6M' } },
    { retention: { maxAge: '0s' } },
    { retention: { maxMessages: 0 } },
    { retention: { maxMessages: -1 } },
    { retention: { maxMessages: '5' } },
    { retention: { maxBytes: 0 } },
    { compact: 'false' },
    { idleTtl: '' },
    [],
  ];
  for (const body of bodies) {
    for (const path of ['/v1/topics/a', '/v1/policies/**']) {
      expect(await outcome(http.put(path, body)), JSON.stringify(body)).toBe('400 invalid_request');
    }
  }
  expect(await outcome(http.put('/v1/topics/a', { autoCreate: false }))).toBe('400 invalid_request');
  for (const path of ['topics/a.*', 'topics/$deletions', 'policies/a.**.b', 'policies/$deletions']) {
    expect(await outcome(http.put(`/v1/${path}`, {})), path).toBe('400 invalid_topic');
  }
  expect(await topicNames(http)).toEqual([]);
  expect(await ok(http.get('/v1/policies'))).toEqual({ policies: [], next: null });
});

test('a listing merges the partitions in byte order, whatever the page size', async () => {
  const { http } = await startTestGateway();
  // In UTF-16 the last two sort the other way round.
  const names = [...Array.from({ length: 30 }, (_, index) => `room.${10 + index}`), 'z', 'é', '订单', 'ｚ', '😀'];
  await publish(
    http,
    names.toReversed().map((topic) => ({ topic, data: 1 })),
  );
  for (const limit of [1, 7, 35, 10_000]) expect(await topicNames(http, `?limit=${limit}`)).toEqual(names);
  expect((await ok(http.get('/v1/topics?limit=35'))).next).toBeNull();
  expect(await topicNames(http, '?prefix=room.2&limit=3')).toEqual(names.slice(10, 20));
  expect(await topicNames(http, `?prefix=${encodeURIComponent('e\u0301')}`)).toEqual(['é']);
  expect(await outcome(http.get('/v1/topics?prefix=room.*'))).toBe('400 invalid_request');
});

test('a listing names nothing outside the grants, not even as its place to continue', async () => {
  const { http } = await startTestGateway();
  const hidden = Array.from({ length: 5000 }, (_, index) => `user.${index}.secret`);
  const shown = ['a', 'b.1', 'b.2', 'user.0.inbox', 'user.999.inbox', 'z'];
  await publish(
    http,
    [...hidden, 'b', 'bsecret', ...shown].map((topic) => ({ topic, data: 1 })),
  );
  const narrow = await makeKey(http, 'default', { subscribe: ['z', 'user.*.inbox', 'b.*'], manage: ['a', 'b.1'] });

  for (const limit of [1, 100]) {
    const { items, pages } = await listAll(narrow.http, `/v1/topics?limit=${limit}`, 'topics');
    expect(items.map(({ topic }) => topic)).toEqual(shown);
    expect(pages.length).toBeGreaterThan(1);
    expect(pages.join()).not.toContain('secret');
  }
  expect(await topicNames(narrow.http, '?prefix=user.9')).toEqual(['user.999.inbox']);
  expect(await outcome(narrow.http.get('/v1/topics?after=*made-up'))).toBe('400 invalid_request');
});

test("each setting resolves alone: the topic's own, then the most specific pattern", async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  await ok(http.put('/v1/policies/**', { retention: { maxAge: '1d', maxMessages: 1, maxBytes: 1000 }, idleTtl: '9d' }));
  await ok(http.put('/v1/policies/*.b', { retention: { maxAge: '2d', maxMessages: 2 } }));
  await ok(http.put('/v1/policies/a.**', { retention: { maxAge: '3d', maxMessages: 3 } }));
  await ok(http.put('/v1/policies/a.*', { retention: { maxAge: '4d' } }));
  await ok(http.put('/v1/topics/a.b', { idleTtl: null }));
  const effective = async () => (await ok(http.get('/v1/topics/a.b'))).effectiveConfig;
  const expected = { retention: { maxAge: '4d', maxMessages: 3, maxBytes: 1000 }, compact: false, idleTtl: null };
  expect(await effective()).toEqual(expected);
  await gateway.restart();
  expect(await effective()).toEqual(expected);

  expect(await ok(http.delete('/v1/policies/a.*'))).toEqual({ pattern: 'a.*', retention: { maxAge: '4d' } });
  expect((await effective()).retention.maxAge).toBe('3d');
  expect(await outcome(http.get('/v1/policies/a.*'))).toBe('404 not_found');
  const { items } = await listAll(http, '/v1/policies?limit=2', 'policies');
  expect(items.map(({ pattern }) => pattern)).toEqual(['**', '*.b', 'a.**']);
});

test('with autoCreate off, only PUT creates a matching topic', async () => {
  const { http } = await startTestGateway();
  expect(await outcome(http.put('/v1/policies/orders.*', { autoCreate: false }))).toBe('201');
  expect(await outcome(http.post('/v1/topics/orders.eu/messages', 'x'))).toBe('404 topic_not_found');
  expect(await outcome(http.post('/v1/topics/other/messages', 'x'))).toBe('201');
  await ok(http.put('/v1/topics/orders.eu'));
  expect(await outcome(http.post('/v1/topics/orders.eu/messages', 'x'))).toBe('201');
  expect(await outcome(http.put('/v1/policies/orders.*', { autoCreate: true }))).toBe('200');
  expect(await outcome(http.post('/v1/topics/orders.us/messages', 'x'))).toBe('201');
});

test('a change that can remove data needs the delete grant, even when it only uncovers a limit', async () => {
  const { http } = await startTestGateway();
  const manager = (await makeKey(http, 'default', { manage: ['**'] })).http;
  for (const body of [{ retention: { maxMessages: 5 } }, { compact: true }, { idleTtl: '1h' }]) {
    expect(await outcome(manager.put('/v1/topics/a', body))).toBe('403 forbidden');
    expect(await outcome(manager.put('/v1/policies/a.*', body))).toBe('403 forbidden');
  }
  await ok(http.put('/v1/policies/logs.**', { retention: { maxMessages: 1 } }));
  for (const path of ['topics/logs.kept', 'policies/logs.*', 'policies/other.*']) {
    await ok(manager.put(`/v1/${path}`, { retention: null }));
  }
  expect(await outcome(manager.delete('/v1/policies/logs.*'))).toBe('403 forbidden');
  expect(await outcome(manager.delete('/v1/policies/other.*'))).toBe('200');
  await ok(http.delete('/v1/policies/logs.*'));
  expect(await outcome(manager.put('/v1/topics/logs.kept', {}))).toBe('403 forbidden');
});

test('a PUT whose idleTtl ends the topic at once still answers with the settings that it was given', async () => {
  const clock = new JumpingClock();
  const { http } = await startTestGateway({ clock });
  await publish(http, [{ topic: 'a', data: 1 }]);
  clock.jump(HOUR);
  expect((await ok(http.put('/v1/topics/a', { idleTtl: '1m' }))).config).toEqual({ idleTtl: '1m' });
  expect(await topicNames(http)).toEqual([]);
});

test('a tenant cannot make one topic match any number of policies, even by sending them together', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const client = await connectClient(gateway.url, { key: ADMIN_KEY });
  const patterns = Array.from({ length: 80 }, (_, bits) =>
    Array.from({ length: 7 }, (_, place) => (bits & (1 << place) ? '*' : 'a')).join('.'),
  );
  const put = (pattern) =>
    client.policies.put(pattern, {}).then(
      () => 'ok',
      ({ code }) => code,
    );
  const outcomes = await Promise.all(patterns.map(put));
  expect(outcomes.toSorted()).toEqual([...Array(64).fill('ok'), ...Array(16).fill('quota_exceeded')]);

  await gateway.restart();
  const [kept, refused] = ['ok', 'quota_exceeded'].map((code) => patterns[outcomes.lastIndexOf(code)]);
  const sameShape = kept.replaceAll('a', 'b');
  expect(await outcome(http.put(`/v1/policies/${refused}`))).toBe('403 quota_exceeded');
  expect(await outcome(http.put(`/v1/policies/${kept}`, { compact: true }))).toBe('200');
  expect(await outcome(http.put(`/v1/policies/${sameShape}`))).toBe('201');
  for (const pattern of [kept, sameShape]) await ok(http.delete(`/v1/policies/${pattern}`));
  expect(await outcome(http.put(`/v1/policies/${refused}`))).toBe('201');
});

test.each([
  ['short', 3, 10_000],
  ['long', 100, 800],
])("a tenant's %s policies stop at the same weight in memory", (_, segments, most) => {
  const load = new PolicyLoad();
  const patternOf = (index) => `${index}${'.a'.repeat(segments - 2)}.*`;
  for (let index = 0; index < most; index++) {
    load.requireRoom(patternOf(index));
    load.set(patternOf(index), true);
  }
  expect(load.weight).toBe(10_000);
  expect(() => load.requireRoom(patternOf(most))).toThrow(expect.objectContaining({ code: 'quota_exceeded' }));
  load.set(patternOf(0), false);
  expect(() => load.requireRoom(patternOf(most))).not.toThrow();
});

test('a topic lists the policies that match it, most specific first, to whoever manages it', async () => {
  const { http, url } = await startTestGateway();
  const matching = ['a.b', 'a.*', 'a.**', '*.b', '**'];
  for (const pattern of ['a.c', 'b.**', ...matching.toReversed()]) await ok(http.put(`/v1/policies/${pattern}`, {}));
  const client = await connectClient(url, { key: (await makeKey(http, 'default', { manage: ['a.b'] })).key });
  expect(await client.topics.policies('a.b')).toEqual({ policies: matching.map((pattern) => ({ pattern })) });
  await expect(client.topics.policies('a.c')).rejects.toMatchObject({ code: 'forbidden' });
  expect(await outcome(http.get('/v1/topics/a.*/policies'))).toBe('400 invalid_topic');
});
