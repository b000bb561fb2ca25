import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { connectClient, listAll, makeKey, makeToken, ok, outcome, publish } from '../../../support/requests.js';

const said = (publisher, count = 1, topic = 'room') =>
  Array.from({ length: count }, (_, data) => ({ topic, publisher, data }));
const memberToken = async (http, subject) =>
  (await ok(http.post('/v1/tokens', { subject, ttl: '1h', member: true }))).token;

test('unread counts what others wrote after the mark and is still there, up to 100', async () => {
  const { http, url, restart } = await startTestGateway();
  await ok(http.put('/v1/subjects/ana/topics/room'));
  const ana = await connectClient(url, { token: await memberToken(http, 'ana') });
  const room = async () => (await ana.subjects.inbox('ana')).topics[0];
  expect(await room()).toEqual({ topic: 'room', publish: true, readThrough: null, unread: 0, lastMessage: null });

  await publish(http, [...said('bob', 3), ...said(undefined), ...said('ana', 2)]);
  expect(await room()).toMatchObject({ unread: 4, lastMessage: { offset: 5, publisher: 'ana', data: 1 } });
  expect(await ana.subjects.markRead('ana', 'room', 1)).toEqual({ topic: 'room', readThrough: 1 });
  expect(await ana.subjects.markRead('ana', 'room', 0)).toEqual({ topic: 'room', readThrough: 1 });
  await expect(ana.subjects.markRead('ana', 'room', 6)).rejects.toMatchObject({ code: 'invalid_request' });
  expect(await room()).toMatchObject({ readThrough: 1, unread: 2 });

  await ok(http.delete('/v1/topics/room/messages/2'));
  await ok(http.delete('/v1/topics/room/messages/5'));
  expect(await room()).toMatchObject({ unread: 1, lastMessage: { offset: 4 } });
  await publish(http, [{ topic: 'room', publisher: 'bob', data: 'edited', replaces: 0 }]);
  expect(await room()).toMatchObject({ unread: 1, lastMessage: { offset: 6, replaces: 0 } });

  await publish(http, said('bob', 150));
  await ok(http.put('/v1/subjects/ana/topics/room', { publish: false }));
  await restart();
  expect(await room()).toMatchObject({ publish: false, readThrough: 1, unread: 100, lastMessage: { offset: 156 } });
});

test('an edit leaves the count as it is, and a retraction lowers it only for an unread message', async () => {
  const { http } = await startTestGateway();
  await ok(http.put('/v1/subjects/ana/topics/room'));
  await publish(http, [...said('bob', 3), ...said('ana')]);
  await ok(http.put('/v1/subjects/ana/topics/room/read', { offset: 0 }));
  const unreadAfter = async (replaces: number, data: string, publisher = 'bob') => {
    await publish(http, [{ topic: 'room', publisher, data, replaces }]);
    return (await ok(http.get('/v1/subjects/ana/topics/room'))).unread;
  };
  expect(await unreadAfter(1, 'edited')).toBe(2);
  expect(await unreadAfter(4, 'edited again')).toBe(2);
  expect(await unreadAfter(0, 'read already')).toBe(2);
  expect(await unreadAfter(3, 'her own', 'ana')).toBe(2);
  expect(await unreadAfter(6, '')).toBe(2);
  expect(await unreadAfter(5, '')).toBe(1);
  await ok(http.put('/v1/subjects/ana/topics/room/read', { offset: 2 }));
  expect(await unreadAfter(2, 'read by now')).toBe(0);
});

test('one membership can be looked up, by a key without grants or by its own subject', async () => {
  const { http, url } = await startTestGateway();
  await ok(http.put('/v1/subjects/ana/topics/room'));
  await publish(http, said('bob', 2));
  const [entry] = (await ok(http.get('/v1/subjects/ana/topics'))).topics;
  expect(await ok(http.get('/v1/subjects/ana/topics/room'))).toEqual({ ...entry, unread: 2 });
  for (const path of ['bob/topics/room', 'ana/topics/other']) {
    expect((await http.get(`/v1/subjects/${path}`)).body.error.code).toBe('not_found');
  }
  const ana = await connectClient(url, { token: await memberToken(http, 'ana') });
  const bob = await connectClient(url, { token: await memberToken(http, 'bob') });
  expect(await ana.members.get('ana', 'room')).toEqual(entry);
  for (const subject of ['ana', 'bob']) {
    await expect(bob.members.get(subject, 'room')).rejects.toMatchObject({ code: 'forbidden' });
  }
});

test("the count stays right across long stretches of the subject's own messages", async () => {
  const { http } = await startTestGateway();
  await ok(http.put('/v1/subjects/ana/topics/room'));
  const unread = async () => (await ok(http.get('/v1/subjects/ana/topics'))).topics[0].unread;
  for (let round = 1; round <= 3; round++) {
    await publish(http, [...said('bob'), ...said('ana', 9000)]);
    expect([await unread(), await unread()]).toEqual([round, round]);
  }
  await ok(http.delete('/v1/topics/room/messages/9001'));
  expect(await unread()).toBe(2);
  await ok(http.put('/v1/subjects/ana/topics/room/read', { offset: 4000 }));
  expect(await unread()).toBe(1);
});

test('without history, the inbox shows nothing from before the subject joined', async () => {
  const { http } = await startTestGateway();
  const room = async () => (await ok(http.get('/v1/subjects/ana/topics'))).topics[0];
  await publish(http, said('bob', 2));
  await ok(http.put('/v1/subjects/ana/topics/room', { history: false }));
  await publish(http, [{ topic: 'room', publisher: 'bob', data: 'edited', replaces: 0 }]);
  expect(await room()).toMatchObject({ unread: 0, lastMessage: null });
  await publish(http, said('bob'));
  await ok(http.put('/v1/subjects/ana/topics/room', { history: false }));
  expect(await room()).toMatchObject({ unread: 1, lastMessage: { offset: 3 } });
  await ok(http.put('/v1/subjects/ana/topics/room'));
  expect(await room(), 'the edited message counts too').toMatchObject({ unread: 3 });
});

test('a token has only its own inbox and marks, and only where its key could read', async () => {
  const { http } = await startTestGateway({ partitions: 1 });
  const hidden = Array.from({ length: 400 }, (_, index) => `hidden.${index}`);
  await ok(http.post('/v1/memberships', { add: [...hidden, 'open.1'].map((topic) => ({ subject: 'ana', topic })) }));
  await publish(http, [...said('bob', 1, 'hidden.1'), ...said('bob', 1, 'open.1')]);
  const key = await makeKey(http, 'default', { subscribe: ['open.*'], manage: ['**'] });
  const ana = http.as(await memberToken(key.http, 'ana'));
  const { items, pages } = await listAll(ana, '/v1/subjects/ana/topics?limit=1', 'topics');
  expect(items).toMatchObject([{ topic: 'open.1', publish: false }]);
  expect(await ok(http.get('/v1/subjects/ana/topics/open.1'))).toMatchObject({ publish: true });
  expect(pages.length).toBeGreaterThan(1);
  expect(pages.join()).not.toContain('hidden');

  const mark = (client, subject, topic) =>
    outcome(client.put(`/v1/subjects/${subject}/topics/${topic}/read`, { offset: 0 }));
  expect(await mark(ana, 'ana', 'open.1')).toBe('200');
  expect(await mark(ana, 'ana', 'hidden.1')).toBe('403 forbidden');
  expect(await mark(ana, 'ana', 'open.2')).toBe('403 forbidden');
  expect(await mark(http, 'ana', 'open.2')).toBe('404 not_found');
  for (const other of [key.http, http.as(await memberToken(http, 'bob'))]) {
    expect(await outcome(other.get('/v1/subjects/ana/topics'))).toBe('403 forbidden');
    expect(await mark(other, 'ana', 'open.1')).toBe('403 forbidden');
  }
  const plain = http.as(await makeToken(http, 'ana', { subscribe: ['other'] }));
  expect((await listAll(plain, '/v1/subjects/ana/topics', 'topics')).items).toEqual([]);
});

test('last messages keep their numbers, and large ones make pages shorter', async () => {
  const { http } = await startTestGateway({ partitions: 2 });
  const topics = Array.from({ length: 10 }, (_, index) => `big.${index}`);
  await ok(http.post('/v1/memberships', { add: [...topics, 'n'].map((topic) => ({ subject: 'ana', topic })) }));
  for (const topic of topics) await publish(http, [{ topic, data: 'x'.repeat(900_000) }]);
  await http.request('POST', '/v1/topics/n/messages', '12345678901234567891', {
    headers: { 'content-type': 'application/json' },
  });
  const { items, pages } = await listAll(http, '/v1/subjects/ana/topics', 'topics');
  expect(items.map(({ topic }) => topic)).toEqual([...topics, 'n']);
  expect(Math.max(...pages.map((page) => page.length))).toBeLessThan(5 * 2 ** 20);
  expect((await http.get('/v1/subjects/ana/topics?after=c')).text).toContain('"data":12345678901234567891}');
});
