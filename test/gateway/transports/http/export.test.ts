import { expect, test } from 'vitest';
import { ExportedIds } from '../../../../sdk/protocol/exported-ids.js';
import { startTestGateway } from '../../../support/gateway.js';
import { createTenant, EventStream, failure, fill, publishAll, range, readAll } from '../../../support/http-clients.js';
import { collect, connectTo } from '../../../support/sdk.js';

async function contentOf(http) {
  const { messages } = await readAll(http, '/v1/messages?topics=**&encoding=base64&limit=10000');
  const content = messages.map(({ generation, timestamp, cursor, ...kept }) => kept);
  return content.sort((a, b) => a.topic.localeCompare(b.topic));
}

test('export, then import into a new tenant, gives the same bytes, fields and order', async () => {
  const { http } = await startTestGateway();
  const bodies = [
    ['application/json', '{"n":9007199254740993,"p":1.10}'],
    ['application/json', ' {\r\n"pretty": true\r\n}\n'],
    ['application/ld+json; charset=utf-8', '"s"'],
    ['text/plain', '\ufeffline\r\n\u2028😀'],
    ['text/plain', Buffer.from([0xff])],
    ['image/png', Buffer.from(range(256))],
    ['text/plain', ''],
  ] as const;
  for (const [index, [type, body]] of bodies.entries()) {
    const headers = { 'content-type': type, 'topicmux-header-n': `${index}`, 'idempotency-key': `id-${index}` };
    await http.post(`/v1/topics/订单.x/messages?key=k${index}&publisher=ana&final=${index === 6}`, body, { headers });
  }
  await publishAll(
    http,
    range(9000).map((n) => ({ topic: `bulk.${n % 50}`, data: { n, padding: 'x'.repeat(100) } })),
  );

  const exported = await http.get('/v1/export?topics=**');
  expect(exported.headers.get('content-type')).toMatch(/^application\/x-ndjson/);
  const copy = await createTenant(http, 'copy');
  expect(await publishAll(copy, exported.text)).toHaveLength(9007);
  const original = await contentOf(http);
  expect(original).toHaveLength(9007);
  expect(await contentOf(copy)).toEqual(original);
});

test('an export takes only what it names, and needs to name something', async () => {
  const { http } = await startTestGateway();
  await Promise.all([fill(http, 'a', 1), fill(http, 'b', 1)]);
  expect((await http.get('/v1/export?topics=a')).text).toBe(
    '{"topic":"a","contentType":"application/json","data":{"n":0}}\n',
  );
  expect(await http.get('/v1/export?topics=none')).toMatchObject({ status: 200, text: '' });
  expect(failure(await http.get('/v1/export'))).toEqual([400, 'invalid_request']);
});

test('an export leaves out what came after it began, and one that is cut short is a broken response', async () => {
  const { http, url } = await startTestGateway();
  const large = range(150).map(() => ({ topic: 'a', data: 'x'.repeat(100_000) }));
  await publishAll(http, large);
  await publishAll(http, large);
  const { id, key } = (await http.post('/v1/tenants/default/keys', {})).body;
  const whole = await EventStream.open(`${url}/v1/export?topics=a`, { stalled: true });
  const cut = await EventStream.open(`${url}/v1/export?topics=a`, { stalled: true, key });
  await fill(http, 'a', 10);
  await http.delete(`/v1/tenants/default/keys/${id}`);

  const lines = Buffer.concat(await whole.response.toArray())
    .toString()
    .split('\n');
  expect(lines.length - 1).toBe(300);
  await expect(cut.response.toArray()).rejects.toMatchObject({ code: 'ECONNRESET' });
});

/** `state.*` keep one message each, and lie behind more than an export reads before its client does. */
async function startWithState() {
  const gateway = await startTestGateway({ partitions: 1 });
  const { http } = gateway;
  const states = range(150).map((n) => `state.${n}`);
  const setAll = (data: string) =>
    publishAll(
      http,
      [...states, 'other', 'log'].map((topic) => ({ topic, data })),
    );
  for (const pattern of ['state.*', 'other'])
    await http.put(`/v1/policies/${pattern}`, { retention: { maxMessages: 1 } });
  const large = range(150).map(() => ({ topic: 'bulk', data: 'x'.repeat(100_000) }));
  await publishAll(http, large);
  await publishAll(http, large);
  await setAll('old');
  const expected = ['log old', ...states.map((topic) => `${topic} new`)].sort();
  return { ...gateway, setAll, expected };
}

const summaryOf = (messages) =>
  messages.flatMap(({ topic, data }) => (topic === 'bulk' ? [] : `${topic} ${data}`)).sort();

test.each([false, true])('with exact=%s, a topic that retention overtakes has its newest message', async (exact) => {
  const { http, url, setAll, expected } = await startWithState();
  const stream = await EventStream.open(`${url}/v1/export?topics=bulk,log,state.*&exact=${exact}`, { stalled: true });
  await expect.poll(() => stream.response.readableLength).toBeGreaterThan(1000);
  await setAll('new');
  const lines = Buffer.concat(await stream.response.toArray())
    .toString()
    .trimEnd()
    .split('\n')
    .filter((line) => !line.includes('"topic":"bulk"'));

  const copy = await createTenant(http, 'copy');
  const imported = await copy.post(
    exact ? '/v1/import?more=true' : '/v1/messages',
    lines.slice(0, exact ? -1 : undefined).join('\n'),
  );
  expect(imported.status).toBe(200);
  expect(summaryOf((await readAll(copy, '/v1/messages?topics=**')).messages)).toEqual(expected);
});

test("the SDK's export has the topics that retention overtakes, and a member's has only its own", async () => {
  const { http, url, setAll, expected } = await startWithState();
  for (const topic of ['bulk', 'state.7']) await http.put(`/v1/subjects/ana/topics/${topic}`);
  const { token } = (await http.post('/v1/tokens', { subject: 'ana', ttl: '1h', member: true })).body;
  const exports = [
    (await connectTo({ url })).export(['bulk', 'log', 'state.*']),
    (await connectTo({ url }, { token })).export('$mine'),
  ];
  for (const each of exports) await each.next();
  await setAll('new');
  const rest = async (each: (typeof exports)[0]) =>
    (await collect(each)).map(({ topic, data }) => ({
      topic,
      data: topic === 'bulk' ? '' : Buffer.from(data).toString().replaceAll('"', ''),
    }));
  expect([summaryOf(await rest(exports[0])), summaryOf(await rest(exports[1]))]).toEqual([expected, ['state.7 new']]);
});

const transfers = {
  HTTP: async (from, to) => publishAll(to.http, (await from.http.get('/v1/export?topics=**')).text),
  'the SDK': async (from, to) => (await connectTo(to)).publishBatch(await collect((await connectTo(from)).export())),
};

test.each(Object.keys(transfers))('over %s, messages that share an id all arrive, each with its id', async (way) => {
  const original = await startTestGateway({ dedupeWindow: '1ms' });
  const repeat = async (data) => (await publishAll(original.http, [{ topic: 'a', id: 'daily', data }]))[0].duplicate;
  await repeat(1);
  await expect.poll(() => repeat(2)).toBe(false);
  await publishAll(original.http, [
    { topic: 'a', id: 'daily', publisher: 'ana', data: 3 },
    { topic: 'b', id: 'daily', data: 4 },
  ]);

  const copy = await startTestGateway();
  await transfers[way](original, copy);
  const { messages } = await readAll(copy.http, '/v1/messages?topics=**');
  expect(messages.map(({ data, id }) => `${data} ${id}`).sort()).toEqual(['1 daily', '2 daily', '3 daily', '4 daily']);
  // The imported ids go on guarding against repeats.
  expect(await publishAll(copy.http, [{ topic: 'a', id: 'daily', data: 5 }])).toMatchObject([{ duplicate: true }]);
});

test('dedupe=false stores a repeated id, and any value but true or false is refused', async () => {
  const { http } = await startTestGateway();
  const publish = (query) => http.post(`/v1/topics/a/messages${query}`, 'x', { headers: { 'idempotency-key': 'one' } });
  const answers = [await publish(''), await publish('?dedupe=true'), await publish('?dedupe=false')];
  expect(answers.map(({ body }) => `${body.offset} ${body.duplicate}`)).toEqual(['0 false', '0 true', '1 false']);
  const refused = await http.post('/v1/messages', [{ topic: 'a', id: 'one', dedupe: 'false', data: 1 }]);
  expect(failure(refused)).toEqual([400, 'invalid_request']);
});

test('an export recognises every repeated id, however many came between', () => {
  const ids = new ExportedIds();
  const repeats = () => range(30_000).filter((n) => ids.repeats(`t.${n % 7}`, undefined, `id-${n}`)).length;
  expect([repeats(), repeats()]).toEqual([0, 30_000]);
});
