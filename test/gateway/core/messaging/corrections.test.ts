import { expect, test } from 'vitest';
import { startCli } from '../../../support/cli.js';
import { JumpingClock } from '../../../support/clock.js';
import { removeDerivedFiles } from '../../../support/damage.js';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { labels, startGroup } from '../../../support/groups.js';
import { EventStream, range } from '../../../support/http-clients.js';
import { HOUR, makeKey, makeTenant, makeToken, ok, outcome, publish, readAll } from '../../../support/requests.js';
import { collect, connectTo, outcomeOf, take } from '../../../support/sdk.js';

const replace = (http, offset, text = 'new', topic = 't') =>
  http.post(`/v1/topics/${topic}/messages?replaces=${offset}`, text);
const read = async (http, query = '', topic = 't') =>
  (await ok(http.get(`/v1/topics/${topic}/messages${query}`))).messages;
const brief = (messages) => messages.map(({ offset, data, replaces, original }) => [offset, data, replaces, original]);
const say = (http, ...texts) =>
  publish(
    http,
    texts.map((data) => ({ topic: 't', data })),
  );
const codes = async (request) => (await request).body.results.map((result) => result.error?.code ?? result.offset);
const memberToken = async (http, subject, grants) =>
  (await ok(http.post('/v1/tokens', { subject, ttl: '1h', member: true, grants }))).token;

test('an edit and a retraction reach every kind of reader, and survive a rebuild from the log', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  await say(http, 'helo', 'oops', 'bye');
  const client = await connectTo(gateway);
  const live = await client.subscribe('t');
  const stream = await EventStream.open(`${gateway.url}/v1/messages?topics=**&from=latest`);
  await stream.event('ready');

  expect(await ok(replace(http, 0, 'hello'))).toMatchObject({ offset: 3, duplicate: false });
  await client.publish('t', '', { replaces: 1 });
  const [retraction, edit] = [
    [4, '', 1, 1],
    [5, 'hello!', 3, 0],
  ];
  await publish(http, [{ topic: 't', data: 'hello!', replaces: 3 }]);
  const places = (messages) => messages.slice(-2).map(({ offset, replaces, original }) => [offset, replaces, original]);
  await expect.poll(() => brief(stream.messages).slice(-2)).toEqual([retraction, edit]);
  expect(places(await take(live, 3))).toEqual([
    [4, 1, 1],
    [5, 3, 0],
  ]);

  const check = async () => {
    expect(brief(await read(http))).toEqual([[2, 'bye', undefined, undefined], retraction, edit]);
    expect(brief(await read(http, `?filter=${encodeURIComponent('original == 0')}`))).toEqual([edit]);
    expect(await read(http, `?filter=${encodeURIComponent('replaces == null')}`)).toMatchObject([{ offset: 2 }]);
    expect(await ok(http.get('/v1/topics/t'))).toMatchObject({ messages: 3, firstOffset: 0, nextOffset: 6 });
  };
  await check();
  await ok(http.put('/v1/groups/g', { topics: ['t'], maxInFlightPerTopic: 9 }));
  expect(brief((await ok(http.post('/v1/groups/g/pull', {}))).messages).slice(1)).toEqual([retraction, edit]);
  await gateway.close();
  removeDerivedFiles(gateway.data);
  await gateway.restart();
  await check();
});

test('however a retraction is sent, it reads as empty text', async () => {
  const { http } = await startTestGateway();
  await say(http, ...range(4));
  await publish(
    http,
    [{}, { data: '' }, { dataBase64: '' }].map((payload, replaces) => ({ topic: 't', replaces, ...payload })),
  );
  await ok(http.post('/v1/topics/t/messages?replaces=3', '', { headers: { 'content-type': 'application/json' } }));
  expect(await read(http)).toMatchObject(
    range(4).map((replaces) => ({ replaces, data: '', contentType: 'text/plain' })),
  );
});

test('an offset that was replaced, deleted, has expired or never existed is a conflict, and nothing is stored', async () => {
  const clock = new JumpingClock();
  const { http } = await startTestGateway({ clock, embedded: true });
  await ok(http.put('/v1/topics/t', { retention: { maxAge: '2h' } }));
  await say(http, 'expires');
  clock.jump(HOUR);
  await publish(http, [
    { topic: 't', data: 1 },
    { topic: 't', data: 2 },
    { topic: 't', data: 3, key: 'k' },
  ]);
  await ok(replace(http, 1));
  await ok(http.delete('/v1/topics/t/messages/2'));
  clock.jump(HOUR);
  await ok(http.delete('/v1/messages?topics=t&key=k'));
  for (const offset of [3, 0, 1, 2, 5]) expect(await outcome(replace(http, offset)), `${offset}`).toBe('409 conflict');
  expect(await outcome(replace(http, 0, 'new', 'missing'))).toBe('409 conflict');
  expect(await ok(http.get('/v1/topics'))).toMatchObject({ topics: [{ topic: 't', nextOffset: 5 }] });
});

test('a retry of a correction, or of what it replaced, is a duplicate', async () => {
  const { http } = await startTestGateway();
  const both = [
    { topic: 't', id: 'a', data: 'old' },
    { topic: 't', id: 'b', data: 'new', replaces: 0 },
  ];
  await publish(http, both);
  expect(await publish(http, both)).toMatchObject([
    { offset: 0, duplicate: true },
    { offset: 1, duplicate: true },
  ]);
  expect(brief(await read(http))).toEqual([[1, 'new', 0, 0]]);
});

test('a batch can correct its own messages, and a conflict in it stores nothing of that topic', async () => {
  const { http } = await startTestGateway();
  const chain = [
    { topic: 't', data: 'a' },
    { topic: 't', data: 'b', replaces: 0 },
    { topic: 't', data: 'c', replaces: 1 },
  ];
  await publish(http, chain);
  const twice = [
    { topic: 't', data: 'd', replaces: 2 },
    { topic: 't', data: 'e', replaces: 2 },
    { topic: 'u', data: 1 },
  ];
  expect(await codes(http.post('/v1/messages', twice))).toEqual(['conflict', 'conflict', 0]);
  expect(brief(await read(http))).toEqual([[2, 'c', 1, 0]]);
});

test('of racing corrections one wins, and a reader always finds exactly one version', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const clients = await Promise.all(range(3).map(() => connectTo(gateway)));
  await say(http, 'first');
  let racing = true;
  const counts = new Set();
  const watch = async (request) => {
    while (racing) counts.add((await request()).length);
  };
  const watchers = [watch(() => read(http)), watch(async () => (await clients[0].read('t', { last: 5 })).messages)];
  for (const replaces of range(30)) {
    const outcomes = await Promise.all([
      ...clients.map((client) => outcomeOf(client.publish('t', 'mine', { replaces }))),
      outcome(replace(http, replaces)).then((code) => (code === '201' ? 'stored' : code.slice(4))),
    ]);
    expect(outcomes.sort()).toEqual(['conflict', 'conflict', 'conflict', 'stored']);
  }
  racing = false;
  await Promise.all(watchers);
  expect([...counts]).toEqual([1]);
  expect(await read(http)).toMatchObject([{ offset: 30, replaces: 29, original: 0 }]);
});

test('a member replaces its own messages, and every other case takes a delete grant', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const publishes = { publish: ['t'] };
  await publish(
    http,
    ['ana', 'ana', 'bob', 'bob', 'bob', undefined].map((publisher) => ({ topic: 't', data: 1, publisher })),
  );
  const ana = http.as(await memberToken(http, 'ana', publishes));
  const { http: publisher } = await makeKey(http, 'default', publishes);
  const refused = [
    [ana, 2],
    [ana, 5],
    [http.as(await memberToken(http, 'ana')), 0],
    [http.as(await makeToken(http, 'ana', publishes)), 0],
    [http.as(await makeToken(http, 'ana', { delete: ['t'] })), 0],
    [publisher, 5],
    // A key chooses its tokens' subjects, so this would let it delete anyone's messages.
    [http.as(await memberToken(publisher, 'ana', publishes)), 0],
  ];
  for (const [who, offset] of refused) expect(await outcome(replace(who, offset))).toBe('403 forbidden');

  const moderates = { ...publishes, delete: ['t'] };
  await ok(replace(ana, 0));
  await ok(replace(http.as(await makeToken(http, 'eve', moderates)), 1));
  const { http: moderator } = await makeKey(http, 'default', moderates);
  await ok(replace(moderator, 2));
  expect(await outcome(replace(ana, 7))).toBe('403 forbidden');
  await ok(replace(ana, 6));
  await ok(http.put('/v1/subjects/bob/topics/t', {}));
  await ok(replace(http.as(await memberToken(moderator, 'bob')), 3));

  await gateway.restart({ allowDelete: false });
  for (const who of [ana, http]) expect(await outcome(replace(who, 9))).toBe('403 deletion_disabled');
});

test('a tenant at its quota can shorten a message but not lengthen one', async () => {
  const { http: admin } = await startTestGateway();
  const { http } = await makeTenant(admin, 'acme');
  await say(http, 'x'.repeat(900));
  await ok(admin.put('/v1/tenants/acme', { quotas: { storedBytes: 500 } }));
  expect(await outcome(replace(http, 0, 'x'.repeat(1000)))).toMatch(/quota_exceeded/);
  await ok(replace(http, 0, 'short'));
  expect((await ok(admin.get('/v1/tenants/acme'))).usage.storedBytes).toBeLessThan(50);
});

test("what is recorded of a token's corrections counts toward its allowance", async () => {
  const { http: admin } = await startTestGateway();
  const { http } = await makeTenant(admin, 'acme', { quotas: { storedBytes: '1MiB' } });
  const ana = http.as(await memberToken(http, 'ana', { publish: ['t'] }));
  await say(ana, 0);
  const edits = (first, count) => range(count).map((n) => ({ topic: 't', data: n, replaces: first + n }));
  // Half of 1 MiB holds 16,384 of them.
  for (const first of [0, 8200]) await publish(ana, edits(first, 8200));
  const next = 16_400;
  await expect.poll(() => outcome(replace(ana, 0))).toBe('403 quota_exceeded');
  await say(ana, 'still publishes');
  await ok(replace(http, next));
});

test('the old text and its dead letters leave the disk by the deadline, unasked', async () => {
  const { http, group, clock, data, close, restart } = await startGroup(
    { deadLetter: 'dead' },
    { embedded: true, partitions: 4 },
  );
  const topics = range(6).map((n) => `orders.${n}`);
  await publish(
    http,
    topics.map((topic, n) => ({ topic, data: n < 5 ? 'MARKER' : 'kept' })),
  );
  await group.nack(await group.pull(), { terminal: true, reason: 'refused' });
  await expect.poll(async () => (await readAll(http, 'dead')).length).toBe(6);
  await publish(
    http,
    topics.slice(0, 4).map((topic) => ({ topic, data: 'edited', replaces: 0 })),
  );
  await expect.poll(async () => (await readAll(http, 'dead')).length).toBe(2);

  // This one's note is still in its partition when the gateway stops.
  await ok(replace(http, 0, '', 'orders.4'));
  await close();
  removeDerivedFiles(data);
  await restart();
  await expect.poll(() => read(http, '', 'dead')).toMatchObject([{ data: 'kept' }]);
  expect(filesContaining(data, 'MARKER')).not.toEqual([]);
  clock.jump(23 * HOUR);
  await expect.poll(() => filesContaining(data, 'MARKER')).toEqual([]);
  expect(await ok(http.get('/v1/deletions'))).toMatchObject({ deletions: [] });
});

test('a topic that waits on a failing message goes on once that is replaced, and the reason is erased', async () => {
  const { http, group, fill, clock, data } = await startGroup({ backoff: ['1d'] }, { embedded: true });
  await fill('a', 2);
  await group.nack(await group.pull(), { reason: 'It says MARKER' });
  expect(await group.pull()).toEqual([]);
  await ok(replace(http, 0, 'mended', 'orders.a'));
  const next = await group.pull({ wait: '30s' });
  await group.ack(next);
  expect(labels([...next, ...(await group.drain())])).toEqual(['a1', 'a2']);
  clock.jump(23 * HOUR);
  await expect.poll(() => filesContaining(data, 'MARKER')).toEqual([]);
});

test('the dead letter of a correction says what it replaced, and is redriven as a correction', async () => {
  const { http, group, fill } = await startGroup({ deadLetter: 'dead' });
  await fill('a');
  await ok(replace(http, 0, '', 'orders.a'));
  await group.nack(await group.pull(), { terminal: true });
  const headers = { 'topicmux-replaces': '0', 'topicmux-original': '0' };
  await expect.poll(() => readAll(http, 'dead')).toMatchObject([{ headers }]);
  await ok(http.post(`${group.path}/redrive`, {}));
  expect(brief(await group.pull())).toEqual([[1, '', 0, 0]]);
});

test('the command line corrects and shows it, and an export holds the messages as they stand', async () => {
  const cli = await startCli();
  await say(cli.gateway.http, 'helo', 'oops');
  await cli.ok('publish', 't', 'hello', '--replaces', '0');
  await cli.ok('publish', 't', '', '--replaces', '1');
  expect(await cli.ok('read', 't')).toMatch(
    /#2 {2}\[replaces=0 original=0\] {2}hello\n.*#3 {2}\[replaces=1 original=1\]/,
  );
  expect(await cli.json('export')).toEqual([{ topic: 't', contentType: 'text/plain', data: 'hello' }]);
  const exported = await collect((await connectTo(cli.gateway)).export('t'));
  expect(exported.map(({ data, replaces }) => [Buffer.from(data).toString(), replaces])).toEqual([
    ['hello', undefined],
  ]);
});

test('a message with a large payload is replaced like any other', async () => {
  const { http } = await startTestGateway();
  const [ana, bob] = await Promise.all(
    ['ana', 'bob'].map(async (name) => http.as(await memberToken(http, name, { publish: ['t'] }))),
  );
  const large = 'x'.repeat(100_000);
  await say(ana, large);
  await ok(replace(ana, 0, large));
  expect(await outcome(replace(bob, 1))).toBe('403 forbidden');
  await ok(replace(ana, 1));
  expect(brief(await read(http))).toEqual([[2, 'new', 1, 0]]);
});
