import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { groupAt } from '../../../support/groups.js';
import { exactExport, fillTenant, importFirst, jobsLeft, viewOf } from '../../../support/history.js';
import * as requests from '../../../support/requests.js';

const { connectClient, DAY, erased, HOUR, makeKey, makeTenant, makeToken, offsetsOf, ok, outcome } = requests;
const { publish, readAll, topicNames } = requests;

async function pair() {
  const clock = new JumpingClock();
  const options = { clock, heartbeat: '1d' };
  const source = await startTestGateway({ ...options, partitions: 2 });
  const target = await startTestGateway({ ...options, partitions: 3 });
  return { clock, source, target, from: source.http, to: target.http };
}

const lineCount = (text: string) => text.trimEnd().split('\n').length;
const messageOf = async (request) => (await request).body.error.message;

test('an import that is interrupted, even by a restart, gives the same offsets, gaps, times, settings and progress', async () => {
  const { clock, target, from, to } = await pair();
  await fillTenant(from);
  await ok(from.put('/v1/tenants/default', { quotas: { topics: 99, perSubject: { connections: 2 } } }));
  const text = await exactExport(from);
  expect(await importFirst(to, text, 50)).toMatchObject({ complete: false, nextLine: 51 });
  await target.restart();
  const expected = await viewOf(from);
  const complete = { complete: true, nextLine: lineCount(text) + 1, messages: expected.messages.length };
  expect(await ok(to.post('/v1/import', text))).toEqual(complete);
  expect(await ok(to.post('/v1/import', text))).toEqual(complete);
  expect(await viewOf(to)).toEqual(expected);
  await target.restart();
  expect(await viewOf(to)).toEqual(expected);

  expect(await offsetsOf(to, 'gaps')).toEqual([2, 4]);
  expect(expected.stuck).toMatchObject([{ topic: 'orders.1', attempts: 1, reason: 'the printer is off' }]);
  expect((await ok(to.get('/v1/tenants/default'))).quotas).toEqual({ topics: 99, perSubject: { connections: 2 } });
  expect((await publish(to, [{ topic: 'gaps', data: 6 }]))[0].offset).toBe(6);
  expect(await outcome(to.post('/v1/topics/sealed/messages', 'more'))).toBe('409 topic_sealed');
  clock.jump(2 * HOUR);
  const left = await jobsLeft(from);
  expect(Object.values(left).map(({ length }) => length)).toEqual([84, 24, 79, 19]);
  expect(left.busy).toContain('orders.1 0 #2');
  expect(await jobsLeft(to)).toEqual(left);
});

test('lines that were stored by a request that then failed are not stored twice', async () => {
  const { from, target } = await pair();
  await fillTenant(from);
  const text = await exactExport(from);
  const { http: to } = await makeTenant(target.http, 'acme', { quotas: { storedBytes: 150 } });
  expect(await outcome(to.post('/v1/import', text))).toMatch('quota_exceeded');
  expect((await readAll(to)).length).toBeGreaterThan(0);
  await ok(target.http.put('/v1/tenants/acme', {}));
  await ok(to.post('/v1/import', text));
  expect(await viewOf(to)).toEqual(await viewOf(from));
  expect(await jobsLeft(to)).toEqual(await jobsLeft(from));
});

test('groups, policies and the schedule start only when the import is complete, and nobody else can write', async () => {
  const { clock, from, to } = await pair();
  await fillTenant(from);
  const text = await exactExport(from);
  await importFirst(to, text, lineCount(text) - 1);
  clock.jump(3 * DAY);
  expect(await outcome(to.post('/v1/groups/fresh/pull'))).toBe('404 not_found');
  expect((await ok(to.get('/v1/policies'))).policies).toEqual([]);
  expect(await outcome(to.post('/v1/topics/gaps/messages', 'x'))).toBe('409 conflict');
  expect(await messageOf(to.delete('/v1/topics/gaps'))).toMatch('is importing an exact export');
  expect(await outcome(to.get('/v1/export?exact=true'))).toBe('409 conflict');
  expect(await offsetsOf(to, 'reminders')).toEqual([]);

  await ok(to.post('/v1/import', text));
  await expect.poll(() => readAll(to, 'reminders')).toMatchObject([{ id: 'r', publisher: 'ana' }]);
  expect(await offsetsOf(to, 'sealed')).toEqual([0]);
  expect(await groupAt(to, 'fresh').drain()).toHaveLength(84);
});

test('a dead letter keeps its origin, so deleting the original deletes it, and a later life of the name does not', async () => {
  const { from, to } = await pair();
  const group = groupAt(from);
  await ok(from.put('/v1/topics/orders.b', { idleTtl: '1h' }));
  await group.put({ deadLetter: 'failed' });
  await publish(from, [{ topic: 'orders.a', data: 1 }]);
  await group.nack(await group.pull(), { terminal: true });
  await publish(from, [{ topic: 'orders.b', data: 2 }]);
  await group.nack(await group.pull(), { terminal: true });
  await ok(from.put('/v1/topics/orders.b', { idleTtl: '1ms' }));
  await expect.poll(() => topicNames(from)).not.toContain('orders.b');
  await publish(from, [{ topic: 'orders.b', data: 3 }]);
  await ok(to.post('/v1/import', await exactExport(from)));

  const [letter] = await readAll(to, 'failed');
  expect(letter.headers['topicmux-origin-generation']).toBe((await ok(to.get('/v1/topics/orders.a'))).generation);
  await ok(to.delete('/v1/topics/orders.a/messages/0'));
  await ok(to.delete('/v1/topics/orders.b/messages/0'));
  expect(await offsetsOf(to, 'failed')).toEqual([1]);
  await ok(to.delete('/v1/topics/orders.b'));
  expect(await offsetsOf(to, 'failed')).toEqual([]);
});

test('a group that began at latest is not given older imports after a move either', async () => {
  const { from, to } = await pair();
  const old = (data) => Array.from({ length: 20 }, (_, n) => ({ topic: `orders.${n}`, data, timestamp: 1e12 }));
  await publish(from, old('before'));
  await groupAt(from).put({ from: 'latest' });
  await publish(from, [...old('after'), { topic: 'orders.1', data: 'new' }]);
  await ok(to.post('/v1/import', await exactExport(from)));
  await publish(to, old('later').slice(2));
  expect((await groupAt(to).drain()).map(({ data }) => data)).toEqual(['new']);
});

test('a file that is cut short, changed or of another kind is refused, and so is a tenant that is not empty', async () => {
  const { from, to } = await pair();
  await publish(
    from,
    [1, 2, 3].map((data) => ({ topic: 'a', data })),
  );
  const text = await exactExport(from);
  const lines = text.trimEnd().split('\n');
  const asLetter = (headers) =>
    text.replace('"offset":1', `"offset":1,"origins":[{"topic":"b","offset":0}],"headers":${JSON.stringify(headers)}`);
  const refusals = [
    [lines.slice(0, -1).join('\n'), 'cut short: its last line is missing'],
    [text.slice(0, -20), 'Line 6: It cannot be read. The export is damaged or cut short'],
    [lines.toSpliced(2, 1).join('\n'), 'had 6 lines, not 5'],
    [text + text, 'Line 7: It follows the end'],
    [text.replace('"version":1', '"version":2'), 'A newer topicmux'],
    [text.replace('"offset":1', '"offset":-1'), 'Line 3: .*offset'],
    [text.replace('"text":"2"', '"text":"{"'), 'Line 3: '],
    [text.replace('"topic":"a"', '"topic":"$deletions"'), 'Line 2: .*reserved'],
    [text.replace('"offset":1', '"offset":1,"replaces":0'), 'Line 3: It has only one of'],
    [asLetter({ 'topicmux-replaces': 'x', 'topicmux-original': '0' }), "Line 3: Its headers are no dead letter's"],
    [asLetter({ 'topicmux-\ud800': '' }), "Line 3: Its headers are no dead letter's"],
    [await ok(from.get('/v1/export?topics=**')), 'not an exact export'],
    ['', 'or publish plain messages as a batch'],
  ];
  for (const [body, problem] of refusals) expect(await messageOf(to.post('/v1/import', body))).toMatch(RegExp(problem));
  expect(await messageOf(to.post('/v1/import?line=4', text))).toMatch('has got to line 2');
  expect(await messageOf(from.post('/v1/import', text))).toMatch('not empty: it has the topic "a"');
  expect(await topicNames(to)).toEqual([]);

  await importFirst(to, text, 3);
  const other = await exactExport(from);
  expect(await messageOf(to.post('/v1/import', other))).toMatch('in the middle of importing another export');
  await ok(to.delete('/v1/import'));
  await ok(to.delete('/v1/topics?match=**'));
  await ok(to.post('/v1/import', other));
  expect(await offsetsOf(to, 'a')).toEqual([0, 1, 2]);
});

test('it takes a key without grants, and only the admin key brings quotas', async () => {
  const { from, to } = await pair();
  await ok(from.put('/v1/tenants/default', { quotas: { topics: 1000 } }));
  const everything = Object.fromEntries(
    ['publish', 'subscribe', 'manage', 'delete', 'consume'].map((a) => [a, ['**']]),
  );
  const token = from.as(await makeToken(from, 'ana', everything));
  for (const http of [token, (await makeKey(from, 'default', { subscribe: ['**'] })).http]) {
    expect(await outcome(http.get('/v1/export?exact=true'))).toBe('403 forbidden');
    expect(await outcome(http.post('/v1/import', ''))).toBe('403 forbidden');
  }
  const text = await exactExport((await makeKey(from, 'default')).http);
  const { http } = await makeTenant(to, 'acme', { quotas: { topics: 5 } });
  expect(await ok(http.post('/v1/import', text))).toMatchObject({ complete: true, tenantSettingsSkipped: true });
  expect((await ok(to.get('/v1/tenants/acme'))).quotas).toEqual({ topics: 5 });
});

test('a filter narrows either kind of export, and in an exact one leaves gaps', async () => {
  const { source, from, to } = await pair();
  await publish(
    from,
    ['a', 'a', 'a', 'a', 'b'].map((topic, data) => ({ topic, data })),
  );
  const filter = 'offset % 2 == 0';
  const query = `topics=a&filter=${encodeURIComponent(filter)}`;
  const plain = await ok(from.get(`/v1/export?${query}`));
  expect(
    plain
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line).data),
  ).toEqual([0, 2]);
  const client = await connectClient(source.url, { key: source.adminKey });
  const texts = [];
  for await (const { data } of client.export('a', { filter })) texts.push(Buffer.from(data).toString());
  expect(texts).toEqual(['0', '2']);
  expect(await outcome(from.get('/v1/export?exact=true&filter=nonsense('))).toBe('400 invalid_filter');

  await ok(to.post('/v1/import', await exactExport(from, `&${query}`)));
  expect((await ok(to.get('/v1/topics'))).topics).toMatchObject([{ topic: 'a', messages: 2, nextOffset: 4 }]);
  expect(await offsetsOf(to, 'a')).toEqual([0, 2]);
});

test('the SDK moves a tenant that is in use, in parts, and its topics end where the export began', async () => {
  const { source, target, from, to } = await pair();
  const messages = Array.from({ length: 6000 }, (_, n) => ({
    topic: `orders.${n % 700}`,
    data: `${n}${'é'.repeat(200)}`,
  }));
  await publish(from, messages);
  const group = groupAt(from);
  await group.put({ maxInFlightPerTopic: 4 });
  await group.ack(await group.pull({ limit: 1500 }));
  await publish(from, Array(8).fill({ topic: 'large', data: 'x'.repeat(900_000) }));
  const expected = (await readAll(from)).map(({ generation, ...message }) => message);
  const [one, other] = await Promise.all([source, target].map(({ url, adminKey: key }) => connectClient(url, { key })));
  async function* whileInUse() {
    let used = false;
    for await (const chunk of one.exportExact()) {
      if (!used && Buffer.from(chunk).includes('"type":"message"')) {
        used = true;
        await publish(from, [
          { topic: 'large', data: 'later', final: true },
          { topic: 'new', data: 1 },
        ]);
      }
      yield chunk;
    }
  }
  expect(await other.importExact(whileInUse())).toMatchObject({ complete: true, messages: 6008 });
  expect((await readAll(to)).map(({ generation, ...message }) => message)).toEqual(expected);
  expect(await ok(to.get('/v1/topics/large'))).toMatchObject({ nextOffset: 8, sealed: false });
  expect(await outcome(to.get('/v1/topics/new'))).toBe('404 topic_not_found');
  const left = async (http) => (await groupAt(http).drain()).map(({ topic, offset }) => `${topic} ${offset}`).sort();
  expect(await left(to)).toEqual(await left(from));
  await expect(one.importExact(['{}'])).rejects.toMatchObject({ code: 'invalid_request' });
});

test('deleting a tenant in the middle of its import leaves nothing of it in any file', async () => {
  const { target, from, to } = await pair();
  const group = groupAt(from, 'DOOMED-group');
  await ok(from.put('/v1/policies/DOOMED-policy', { compact: true }));
  await group.put({ topics: ['DOOMED-topic'] });
  await publish(from, [{ topic: 'DOOMED-topic', data: 'DOOMED-payload' }]);
  await group.nack(await group.pull(), { reason: 'DOOMED-reason' });
  const text = await exactExport(from);
  await importFirst((await makeTenant(to, 'acme')).http, text, lineCount(text) - 1);
  expect(filesContaining(target.data, 'DOOMED-reason')).not.toEqual([]);
  await erased(to, (await ok(to.delete('/v1/tenants/acme?erase=now'))).id);
  expect(filesContaining(target.data, 'DOOMED')).toEqual([]);
});

test('a topic that fills its maxBytes, in a tenant that fills its quota, is as large after a move and loses nothing', async () => {
  const { from, target } = await pair();
  await ok(from.put('/v1/topics/full', { retention: { maxBytes: 1000 } }));
  await publish(
    from,
    Array.from({ length: 15 }, () => ({ topic: 'full', data: 'x'.repeat(98) })),
  );
  const { http: to } = await makeTenant(target.http, 'acme', { quotas: { storedBytes: 1000 } });
  await ok(to.post('/v1/import', await exactExport(from)));
  await target.restart();
  expect(await ok(to.get('/v1/topics/full'))).toMatchObject({ firstOffset: 5, messages: 10, bytes: 1000 });
  await ok(to.delete('/v1/topics/full/messages/7'));
  await ok(to.delete('/v1/topics/full/messages?before=7'));
  expect(await ok(to.get('/v1/topics/full'))).toMatchObject({ messages: 7, bytes: 700 });
});

/** Makes a dead letter in `failed` of one message in each of so many topics. */
async function deadLetters(http, count: number) {
  const group = groupAt(http);
  await group.put({ deadLetter: 'failed', backoff: ['1h'] });
  await publish(
    http,
    Array.from({ length: count }, (_, data) => ({ topic: `orders.${data}`, data })),
  );
  await group.nack(await group.pull({ limit: count }), { terminal: true });
  await expect.poll(async () => (await offsetsOf(http, 'failed')).length).toBe(count);
  return group;
}

test('a dead-letter topic that fills its maxBytes is as large after a move, and loses nothing', async () => {
  const { from, to } = await pair();
  await deadLetters(from, 3);
  const { bytes } = await ok(from.get('/v1/topics/failed'));
  await ok(from.put('/v1/topics/failed', { retention: { maxBytes: bytes } }));
  // The target's generations are longer, since its log is.
  const { http: other } = await makeTenant(to, 'other');
  await publish(
    other,
    Array.from({ length: 500 }, (_, data) => ({ topic: `t.${data}`, data })),
  );
  await ok(to.post('/v1/import', await exactExport(from)));
  expect(await ok(to.get('/v1/topics/failed'))).toMatchObject({ bytes, messages: 3 });
});

test('redriven jobs that are unfinished move with their attempts, and no letter is redriven twice', async () => {
  const { clock, target, from, to } = await pair();
  const group = await deadLetters(from, 300);
  const redrive = async (http, body) => (await ok(http.post(`${group.path}/redrive`, body))).redriven;
  expect(await redrive(from, { filter: 'int(data) % 10 != 7' })).toBe(270);
  const [failing, ...done] = await group.pull({ limit: 20 });
  await group.ack(done);
  await group.nack(failing, { reason: 'again' });
  const text = await exactExport(from);
  await importFirst(to, text, lineCount(text) - 300);
  await target.restart();
  await ok(to.post('/v1/import', text));
  expect(await groupAt(to).stuck()).toMatchObject([{ topic: failing.topic, attempts: 1, reason: 'again' }]);
  expect(await redrive(to, {})).toBe(30);
  await redrive(from, {});
  clock.jump(2 * HOUR);
  const left = async (http) =>
    (await groupAt(http).drain()).map(({ topic, timestamp, attempt }) => `${topic} ${timestamp} ${attempt}`).sort();
  const expected = await left(from);
  expect(expected).toHaveLength(281);
  expect(await left(to)).toEqual(expected);
});

test('a scheduled message that falls due during the export is appended once', async () => {
  const { clock, from, to } = await pair();
  await publish(from, [
    { topic: 't', id: 'due', data: 0, delay: '1h' },
    { topic: 't', id: 'later', data: 1, delay: '1d' },
  ]);
  const before = (await exactExport(from)).split('\n');
  clock.jump(HOUR);
  await expect.poll(() => offsetsOf(from, 't')).toEqual([0]);
  await publish(from, [{ topic: 't', id: 'later', data: 'another message with that id' }]);
  // An export that began before the hour, and read the messages after it.
  const after = (await exactExport(from)).split('\n');
  const text = [...before.slice(0, 3), ...after.slice(2)].join('\n');
  await ok(to.post('/v1/import', text.replace(/"lines":\d+/, `"lines":${lineCount(text)}`)));
  expect((await ok(to.get('/v1/topics/t/scheduled'))).scheduled).toMatchObject([{ id: 'later' }]);
  expect(await offsetsOf(to, 't')).toEqual([0, 1]);
});
