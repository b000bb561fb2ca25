import { expect, test } from 'vitest';
import { ADMIN_KEY, startTestGateway } from '../../../support/gateway.js';
import {
  byTopic,
  connections,
  createTenant,
  failure,
  fill,
  mintToken,
  publishAll,
  range,
  readAll,
} from '../../../support/http-clients.js';

const rooms = (count, each) =>
  range(count * each).map((n) => ({ topic: `room.${n % count}`, data: { n: Math.floor(n / count) } }));
const everyRoom = (count, offsets) => Object.fromEntries(range(count).map((n) => [`room.${n}`, offsets]));

test('names and patterns select topics, each message once', async () => {
  const { http } = await startTestGateway();
  const topics = ['user.42', 'user.42.inbox', 'user.42.inbox.new', 'user.420', 'other', 'doomed'];
  await publishAll(
    http,
    topics.map((topic) => ({ topic, data: 1 })),
  );
  await http.delete('/v1/topics/doomed');
  const read = async (list) => (await readAll(http, `/v1/messages?topics=${list}`)).messages.map((m) => m.topic).sort();
  expect(await read('user.42.**')).toEqual(topics.slice(0, 3));
  expect(await read('user.*')).toEqual(['user.42', 'user.420']);
  expect(await read('other, missing,other,*,*.42.*')).toEqual(['other', 'user.42.inbox']);
  await expect.poll(() => read('$deletions')).toContain('$deletions');
  expect(await read('**')).toEqual(topics.slice(0, 5).sort());
  expect(failure(await http.get('/v1/messages?topics=other,missing&ifMissing=fail'))).toEqual([404, 'topic_not_found']);
});

test("small pages, and every message's own cursor, continue with no gap or repeat", async () => {
  const { http } = await startTestGateway();
  await publishAll(http, rooms(12, 4));
  const path = '/v1/messages?topics=room.*';
  expect(byTopic((await readAll(http, `${path}&limit=5`)).messages)).toEqual(everyRoom(12, range(4)));
  const { messages } = (await http.get(path)).body;
  for (const [index, { cursor }] of messages.entries()) {
    const rest = (await readAll(http, path, cursor)).messages;
    expect(byTopic([...messages.slice(0, index + 1), ...rest])).toEqual(everyRoom(12, range(4)));
  }
});

test('a cursor is a position: it passes deletions, finds new topics, and takes a changed pattern', async () => {
  const { http } = await startTestGateway();
  await publishAll(http, [...rooms(8, 1), ...range(8).map((n) => ({ topic: `news.${n}`, data: 0 }))]);
  const { cursor } = await readAll(http, '/v1/messages?topics=room.0');
  await Promise.all(['room.0', 'room.1', 'room.new', 'news.3'].map((topic) => fill(http, topic, 1)));
  await http.delete('/v1/topics/room.0');
  const { messages } = await readAll(http, '/v1/messages?topics=**', cursor);
  expect(byTopic(messages)).toEqual({ 'room.1': [1], 'room.new': [0], 'news.3': [1] });
});

test('from takes latest and a time, and a long-poll wakes for a match', async () => {
  const { http } = await startTestGateway();
  await publishAll(http, rooms(8, 1));
  const timeMs = Date.now() + 1;
  await expect.poll(() => Date.now()).toBeGreaterThan(timeMs);
  const { cursor } = (await http.get('/v1/messages?topics=room.*&from=latest')).body;
  const waiting = http.get(`/v1/messages?topics=room.*&cursor=${cursor}&wait=60s`);
  await connections(http, 1);
  await fill(http, 'elsewhere', 1);
  await fill(http, 'room.5', 1);
  expect(byTopic((await waiting).body.messages)).toEqual({ 'room.5': [1] });
  const since = await readAll(http, `/v1/messages?topics=room.*&from=${new Date(timeMs).toISOString()}`);
  expect(byTopic(since.messages)).toEqual({ 'room.5': [1] });
});

test("lastPerTopic gives each topic's newest across pages, then all that follows", async () => {
  const { http } = await startTestGateway();
  await publishAll(http, rooms(20, 5));
  const path = '/v1/messages?topics=room.*&lastPerTopic=2';
  const odd = await readAll(http, `${path}&filter=${encodeURIComponent('data.n % 2 == 1')}`);
  expect(byTopic(odd.messages)).toEqual(everyRoom(20, [3]));

  const first = (await http.get(`${path}&limit=7`)).body;
  await publishAll(http, rooms(20, 3));
  const rest = await readAll(http, `${path}&limit=7`, first.cursor);
  expect(byTopic([...first.messages, ...rest.messages])).toEqual(everyRoom(20, [3, 4, 5, 6, 7]));
});

test('a read sees only its tenant, and only inside its grants', async () => {
  const { http } = await startTestGateway();
  const acme = await createTenant(http, 'acme');
  await Promise.all([fill(http, 'room.1', 1), fill(acme, 'room.1', 2), fill(http, 'secret', 1)]);
  expect(byTopic((await readAll(acme, '/v1/messages?topics=**')).messages)).toEqual({ 'room.1': [0, 1] });

  const token = await mintToken(http, { subscribe: ['room.*'] });
  const anonymous = http.as(null);
  const granted = await anonymous.get(`/v1/messages?topics=room.*&token=${token}`);
  expect(byTopic(granted.body.messages)).toEqual({ 'room.1': [0] });
  for (const path of [
    'messages?topics=room.**',
    'topics/secret/messages?',
    'topics/absent/messages?',
    'export?topics=*',
  ]) {
    expect(failure(await anonymous.get(`/v1/${path}&token=${token}`))).toEqual([403, 'forbidden']);
  }
  expect(failure(await anonymous.get(`/v1/messages?topics=a&token=${ADMIN_KEY}`))).toEqual([401, 'unauthorized']);
});

test('an empty or mistyped selector is refused', async () => {
  const { http } = await startTestGateway();
  for (const query of [
    '',
    'topics=',
    'topic=a',
    'topics=a&from=3',
    'topics=a&last=1',
    'topics=a&lastPerTopic=1&from=latest',
  ]) {
    expect(failure(await http.get(`/v1/messages?${query}`)), query).toEqual([400, 'invalid_request']);
  }
  for (const list of ['a,', 'a.**.b', 'a*', ',']) {
    expect(failure(await http.get(`/v1/messages?topics=${list}`)), list).toEqual([400, 'invalid_topic']);
  }
});
