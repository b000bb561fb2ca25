import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import type { Http } from '../../../support/http.js';
import { addMember, addToAll, memberToken, removeMember } from '../../../support/members.js';
import {
  endOf,
  listAll,
  makeKey,
  makeToken,
  ok,
  openStream,
  outcome,
  publish,
  readAll,
  topicNames,
} from '../../../support/requests.js';
import { connectTo, outcomeOf, range, startRelay, take } from '../../../support/sdk.js';

const say = (http: Http, topic: string, ...texts: string[]) =>
  publish(
    http,
    texts.map((data) => ({ topic, data })),
  );
const dataAt = async (http: Http, path: string) => (await ok(http.get(path))).messages.map(({ data }) => data);
const dataOf = (messages) => messages.map((message) => message.json());

async function start(options = {}) {
  const gateway = await startTestGateway(options);
  const token = await memberToken(gateway.http, 'ana');
  return { gateway, admin: gateway.http, token, ana: gateway.http.as(token) };
}

test('a membership opens its topic to a token made as a member, and to no other', async () => {
  const { admin, ana } = await start();
  await say(admin, 'room.a', 'before');
  await say(admin, 'room.b', 'private');
  await addMember(admin, 'ana', 'room.a');
  const plain = admin.as(await makeToken(admin, 'ana', { subscribe: ['news'] }));
  const tries = (http: Http, topic: string) =>
    Promise.all(
      [
        http.post(`/v1/topics/${topic}/messages`, '"hi"', { headers: { 'content-type': 'application/json' } }),
        http.get(`/v1/topics/${topic}/messages`),
        http.get(`/v1/topics/${topic}/messages?wait=1s`),
        http.get(`/v1/messages?topics=${topic}`),
        http.get(`/v1/export?topics=${topic}`),
        http.get(`/v1/topics/${topic}`),
        http.get(`/v1/topics/${topic}/members`),
      ].map(outcome),
    );

  expect((await tries(ana, 'room.a')).map((each) => each[0])).toEqual(Array(7).fill('2'));
  for (const refused of [tries(ana, 'room.b'), tries(ana, 'room.none'), tries(plain, 'room.a')]) {
    expect(await refused).toEqual(Array(7).fill('403 forbidden'));
  }
  expect(await readAll(admin)).toMatchObject([
    { offset: 0 },
    { topic: 'room.a', publisher: 'ana' },
    { topic: 'room.b' },
  ]);
  expect(await topicNames(admin)).toEqual(['room.a', 'room.b']);

  // A membership is for reading and publishing one name. It confers nothing else.
  const others = [
    ana.get('/v1/messages?topics=room.*'),
    ana.put('/v1/topics/room.a', {}),
    ana.delete('/v1/topics/room.a'),
    ana.post('/v1/topics/room.a/messages?final=true', 'bye'),
    plain.get('/v1/messages?topics=$mine'),
    admin.get('/v1/messages?topics=$mine'),
  ];
  expect(await Promise.all(others.map(outcome))).toEqual(Array(6).fill('403 forbidden'));
  expect(await outcome(ana.get('/v1/topics/$mine/messages'))).toBe('400 invalid_request');
  expect((await ana.get('/v1/topics/$mine/messages')).body.error.message).toMatch(/Read it as a list of topics/);
  expect(await outcome(admin.put('/v1/groups/g', { topics: ['$mine'] }))).toBe('400 invalid_request');
  expect(await outcome(admin.post('/v1/tokens', { subject: 'ana', ttl: '1h' }))).toBe('400 invalid_request');
});

test('a batch stores what grants and memberships allow, and refuses the rest', async () => {
  const { gateway, admin } = await start();
  await addMember(admin, 'ana', 'open');
  await addMember(admin, 'ana', 'quiet', { publish: false });
  await say(admin, 'foreign', 'x');
  const token = await memberToken(admin, 'ana', { publish: ['own'] });
  const topics = ['open', 'quiet', 'own', 'foreign', 'new', 'open'];
  const expected = ['stored', 'forbidden', 'stored', 'forbidden', 'forbidden', 'stored'];

  const batch = topics.map((topic) => ({ topic, data: 1, expectedOffset: topic === 'foreign' ? 7 : undefined }));
  const { results } = (await admin.as(token).post('/v1/messages', batch)).body;
  expect(results.map(({ error }) => error?.code ?? 'stored')).toEqual(expected);
  const client = await connectTo(gateway, { token });
  expect(await Promise.all(topics.map((topic) => outcomeOf(client.publish(topic, 1))))).toEqual(expected);
  expect(await topicNames(admin)).toEqual(['foreign', 'open', 'own', 'quiet']);

  await addMember(admin, 'ana', 'quiet');
  await removeMember(admin, 'ana', 'open');
  expect(await Promise.all(['quiet', 'open'].map((topic) => outcomeOf(client.publish(topic, 1))))).toEqual([
    'stored',
    'forbidden',
  ]);
});

test('without history, every kind of read and description begins at the join', async () => {
  const { gateway, admin, ana, token } = await start();
  await say(admin, 'room', 'old 0', 'old 1', 'old 2');
  const early = (await ok(admin.get('/v1/topics/room/messages?limit=1'))).cursor;
  const earlyOfMany = (await ok(admin.get('/v1/messages?topics=room&limit=1'))).cursor;
  await addMember(admin, 'ana', 'room', { history: false });
  const hidden = { firstOffset: 3, nextOffset: 3, messages: 0, bytes: 0, lastPublishAt: null };
  expect(await ok(ana.get('/v1/topics/room'))).toMatchObject(hidden);
  await say(admin, 'room', 'a', 'b');

  const one = [
    '',
    'from=0',
    'from=earliest',
    'from=2001-01-01T00:00:00Z',
    'last=9',
    'before=5',
    'filter=true',
    'wait=1s',
  ];
  const many = ['', 'from=2001-01-01T00:00:00Z', 'lastPerTopic=9', `cursor=${earlyOfMany}`, 'filter=true'];
  const paths = [
    ...one.map((query) => `/v1/topics/room/messages?${query}`),
    ...['room', '$mine'].flatMap((topics) => many.map((query) => `/v1/messages?topics=${topics}&${query}`)),
  ];
  for (const path of paths) expect(await dataAt(ana, path), path).toEqual(['a', 'b']);
  expect(await ok(ana.get('/v1/topics/room/messages?before=3'))).toMatchObject({ messages: [], before: null });
  expect(await outcome(ana.get(`/v1/topics/room/messages?cursor=${early}`))).toBe('410 cursor_expired');
  expect((await ana.get('/v1/export?topics=$mine')).text.trim().split('\n')).toHaveLength(2);
  const client = await connectTo(gateway, { token });
  expect(dataOf(await take(client.subscribe('room', { last: 9 }), 2))).toEqual(['a', 'b']);

  // The counts are found from the shown part while that is the shorter, and then from the hidden part.
  expect(await ok(ana.get('/v1/topics/room'))).toMatchObject({ firstOffset: 3, nextOffset: 5, messages: 2, bytes: 6 });
  await say(admin, 'room', 'c', 'd', 'e');
  expect((await ok(ana.get('/v1/topics'))).topics).toMatchObject([{ firstOffset: 3, messages: 5, bytes: 15 }]);

  const granted = admin.as(await memberToken(admin, 'ana', { subscribe: ['room'] }));
  expect(await dataAt(granted, '/v1/messages?topics=room,$mine')).toHaveLength(8);
});

test('without history, an edit of an earlier message stays hidden, live and from the log', async () => {
  const { gateway, admin, ana, token } = await start();
  await say(admin, 'room', 'old');
  await addMember(admin, 'ana', 'room', { history: false });
  const client = await connectTo(gateway, { token });
  const live = ['room', '$mine'].map((topics) => client.subscribe(topics));
  await Promise.all(live.map(({ ready }) => ready));
  await say(admin, 'room', 'new');
  for (const subscription of live) await take(subscription, 1);
  await publish(admin, [{ topic: 'room', data: 'old, edited', replaces: 0 }]);
  await publish(admin, [{ topic: 'room', data: 'new, edited', replaces: 1 }]);
  for (const subscription of live) expect(dataOf(await take(subscription, 1))).toEqual(['new, edited']);
  for (const path of ['topics/room/messages', 'topics/room/messages?last=9', 'messages?topics=$mine']) {
    expect(await dataAt(ana, `/v1/${path}`)).toEqual(['new, edited']);
  }
});

test("without history, hidden edits do not count among a topic's newest", async () => {
  const { admin, ana } = await start();
  await say(admin, 'room', ...range(40).map(String));
  await addMember(admin, 'ana', 'room', { history: false });
  await say(admin, 'room', 'a', 'b', 'c');
  // They are large enough to take several slices to pass.
  await publish(
    admin,
    range(40).map((replaces) => ({ topic: 'room', data: 'x'.repeat(5000), replaces })),
  );
  for (const path of [
    'topics/room/messages?last',
    ...['$mine', 'room'].map((t) => `messages?topics=${t}&lastPerTopic`),
  ]) {
    expect(await dataAt(ana, `/v1/${path}=2`), path).toEqual(['b', 'c']);
    expect(await dataAt(ana, `/v1/${path}=9`), path).toEqual(['a', 'b', 'c']);
  }
});

test('a grant of $mine, which would give nothing, is refused with the way to read it', async () => {
  const { admin } = await start();
  const grants = { subscribe: ['$mine'] };
  for (const [path, body] of [
    ['/v1/tokens', { subject: 'ana', ttl: '1h', grants }],
    ['/v1/tenants/default/keys', { grants }],
  ] as const) {
    expect((await admin.post(path, body)).text).toMatch(/invalid_request.*cannot be granted.*member/);
  }
});

test("a member's listing has its granted topics and its memberships in one order, within its key's grants", async () => {
  const { admin } = await start();
  await publish(
    admin,
    ['a.1', 'b.1', 'b.3', 'b.5', 'c.1'].map((topic) => ({ topic, data: 0 })),
  );
  await addToAll(admin, 'ana', ['a.2', 'b.2', 'b.3', 'c.2', 'z']);
  const key = await makeKey(admin, 'default', { subscribe: ['a.*', 'b.*', 'c.*'] });
  const ana = admin.as(await memberToken(key.http, 'ana', { subscribe: ['b.*'] }));
  const { items } = await listAll(ana, '/v1/topics?limit=2', 'topics');
  expect(items.map(({ topic }) => topic)).toEqual(['a.2', 'b.1', 'b.2', 'b.3', 'b.5', 'c.2']);
  expect(await topicNames(ana, '?prefix=c')).toEqual(['c.2']);
});

test('$mine gains and loses topics while it is open, tells of it, and resumes from its cursor', async () => {
  const { gateway, admin, ana, token } = await start();
  await addMember(admin, 'ana', 'stays');
  const relay = await startRelay(gateway);
  const client = await connectTo(relay, { token });
  const mine = client.subscribe('$mine', { signals: true });
  const notices = [];
  mine.onSignal(({ type, topic }) => notices.push(`${type} ${topic}`));
  await mine.ready;
  const stream = await openStream(gateway.url, '/v1/messages?topics=$mine&signals=true', token);
  const silent = await openStream(gateway.url, '/v1/messages?topics=$mine', token);
  const { cursor } = await ok(ana.get('/v1/messages?topics=$mine&from=latest'));
  const waiting = dataAt(ana, `/v1/messages?topics=$mine&wait=30s&cursor=${cursor}`);

  await addMember(admin, 'bob', 'room');
  await addMember(admin, 'ana', 'room');
  await say(admin, 'room', 'welcome');
  expect(dataOf(await take(mine, 1))).toEqual(['welcome']);
  expect(await waiting).toEqual(['welcome']);
  await expect.poll(() => stream.text() + silent.text()).toMatch(/welcome.*welcome/s);
  await addMember(admin, 'ana', 'room', { publish: false });
  await removeMember(admin, 'ana', 'room');
  await say(admin, 'room', 'secret');
  await say(admin, 'stays', 'one');
  expect(dataOf(await take(mine, 1))).toEqual(['one']);
  expect(notices).toEqual(['joined room', 'left room']);
  await expect.poll(() => stream.text()).toMatch(/event: joined.*welcome.*event: left.*"one"/s);
  await expect.poll(() => silent.text()).toContain('"one"');
  expect(stream.text() + silent.text()).not.toContain('secret');
  expect(silent.text()).not.toMatch(/joined|left/);

  relay.refusing = true;
  relay.cut();
  await addMember(admin, 'ana', 'late');
  await say(admin, 'room', 'secret');
  await say(admin, 'late', 'two');
  await say(admin, 'stays', 'three');
  relay.refusing = false;
  expect(dataOf(await take(mine, 2)).sort()).toEqual(['three', 'two']);

  // A membership ends with its topic, and does not pass to the next of that name.
  await ok(admin.delete('/v1/topics/late?guard=0s'));
  await say(admin, 'late', 'secret');
  await say(admin, 'stays', 'four');
  expect(dataOf(await take(mine, 1))).toEqual(['four']);
  await expect.poll(() => notices.at(-1)).toBe('left late');
});

test.each([
  ['is removed', (admin: Http) => removeMember(admin, 'ana', 'room.a')],
  ['loses it to a deletion', (admin: Http) => ok(admin.delete('/v1/topics/room.a?guard=0s&force=true'))],
  [
    'loses it to the deletion of a pattern',
    (admin: Http) => ok(admin.delete('/v1/topics?match=room.*&guard=0s&force=true')),
  ],
])('whatever named a topic ends with forbidden when its subject %s', async (_, lose) => {
  const { gateway, admin, ana, token } = await start();
  await addToAll(admin, 'ana', ['room.a', 'other']);
  const client = await connectTo(gateway, { token });
  const named = ['room.a', ['room.a', 'other'], ['$mine', 'room.a']].map((topics) => client.subscribe(topics));
  const other = client.subscribe('other');
  await Promise.all([...named, other].map(({ ready }) => ready));
  const stream = await openStream(gateway.url, '/v1/topics/room.a/messages', token);
  const waiting = outcome(ana.get('/v1/topics/room.a/messages?wait=30s'));
  expect(await outcome(admin.delete('/v1/topics/room.a'))).toBe('409 topic_in_use');

  await lose(admin);
  await say(admin, 'room.a', 'secret');
  for (const subscription of named) await expect(subscription.next()).rejects.toMatchObject({ code: 'forbidden' });
  expect(await waiting).toBe('403 forbidden');
  expect(await stream.ended).toContain('forbidden');
  expect(stream.text()).not.toContain('secret');
  await say(admin, 'other', 'still');
  expect(dataOf(await take(other, 1))).toEqual(['still']);
});

test("a renewed token's subscriptions follow its rights", async () => {
  const { gateway, admin } = await start();
  await addToAll(admin, 'ana', ['a', 'b']);
  const narrow = await makeKey(admin, 'default', { subscribe: ['a'] });
  let token = await memberToken(admin, 'ana', { subscribe: ['a'] });
  const client = await connectTo(gateway, { getToken: () => token });
  const [mine, a, b] = ['$mine', 'a', 'b'].map((topics) => client.subscribe(topics));
  await Promise.all([mine.ready, a.ready, b.ready]);

  token = await memberToken(narrow.http, 'ana');
  await client.renew();
  expect(await endOf(b)).toBe('forbidden');
  await say(admin, 'b', 'secret');
  await say(admin, 'a', 'one');
  expect(dataOf([...(await take(mine, 1)), ...(await take(a, 1))])).toEqual(['one', 'one']);
});

test('5,000 memberships take one short token and one socket, and changes leave no gap or repeat in the others', async () => {
  const { gateway, admin, token } = await start();
  const topics = range(5000).map((index) => `room.${index}`);
  await addToAll(admin, 'ana', topics);
  expect(token.length).toBeLessThan(400);
  const relay = await startRelay(gateway);
  // With so little credit, the reader keeps changing between live messages and the log.
  const mine = (await connectTo(relay, { token })).subscribe('$mine', { bufferBytes: 16_384 });
  await mine.ready;
  const received = new Map<string, number[]>(topics.map((topic) => [topic, []]));
  const visits = [];
  void (async () => {
    for await (const message of mine) received.get(message.topic)?.push(message.offset) ?? visits.push(message.json());
  })();

  for (const round of range(2)) {
    const flood = publish(
      admin,
      topics.flatMap((topic) => [
        { topic, data: round },
        { topic: `not.${topic}`, data: 'secret' },
      ]),
    );
    await addMember(admin, 'ana', `visit.${round}`);
    await say(admin, `visit.${round}`, 'next');
    await expect.poll(() => visits.length).toBe(round + 1);
    await removeMember(admin, 'ana', `visit.${round}`);
    await say(admin, `visit.${round}`, 'secret');
    await flood;
  }
  await expect.poll(() => [...received.values()].every(({ length }) => length >= 2)).toBe(true);
  expect(new Set([...received.values()].map(String))).toEqual(new Set(['0,1']));
  expect(visits).toEqual(['next', 'next']);
  expect(relay.attemptsAtMs).toHaveLength(1);
});

test('a read of a long log finds the history of a topic that was joined after an earlier read', async () => {
  const { admin, ana } = await start({ partitions: 1 });
  const noise = range(3000).map((data) => ({ topic: 'noise', data }));
  for (const topic of ['a', 'b', 'c']) await publish(admin, [...noise, { topic, data: topic }]);
  const read = async () => (await readAll(ana, '$mine')).map(({ topic, offset }) => `${topic} ${offset}`);
  await addMember(admin, 'ana', 'a');
  expect(await read()).toEqual(['a 0']);
  await addMember(admin, 'ana', 'b');
  await addMember(admin, 'ana', 'c', { history: false });
  await publish(admin, [{ topic: 'c', data: 0 }, ...noise]);
  expect(await dataAt(ana, '/v1/messages?topics=$mine&lastPerTopic=2')).toEqual(['a', 'b', 0]);
  expect(await read()).toEqual(['a 0', 'b 0', 'c 1']);
  await removeMember(admin, 'ana', 'a');
  expect(await read()).toEqual(['b 0', 'c 1']);
});

test('a topic with far more members than are connected reaches those who are, and only them', async () => {
  const { gateway, admin, token } = await start();
  await ok(
    admin.post('/v1/memberships', { add: range(300).map((index) => ({ subject: `user${index}`, topic: 'all' })) }),
  );
  await addMember(admin, 'ana', 'own');
  const member = (await connectTo(gateway, { token: await memberToken(admin, 'user299') })).subscribe('$mine');
  const stranger = (await connectTo(gateway, { token })).subscribe('$mine');
  await Promise.all([member.ready, stranger.ready]);
  for (const data of ['one', 'two']) {
    await say(admin, 'all', data);
    expect(dataOf(await take(member, 1))).toEqual([data]);
  }
  await say(admin, 'own', 'mine');
  expect(dataOf(await take(stranger, 1))).toEqual(['mine']);
});
