import { expect, test } from 'vitest';
import { ExportedIds } from '../../sdk/protocol/exported-ids.js';
import { startTestGateway } from '../support/gateway.js';
import { createTenant, EventStream, failure, fill, publishAll, range, readAll } from './clients.js';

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

test('messages that shared an id, a dedupe window apart, all survive an export and an import', async () => {
  const { http } = await startTestGateway({ dedupeWindow: '1ms' });
  const repeat = async (data) => (await publishAll(http, [{ topic: 'a', id: 'daily', data }]))[0].duplicate;
  await repeat(1);
  await expect.poll(() => repeat(2)).toBe(false);
  await publishAll(http, [
    { topic: 'a', id: 'daily', publisher: 'ana', data: 3 },
    { topic: 'b', id: 'daily', data: 4 },
  ]);

  const { http: copy } = await startTestGateway();
  await publishAll(copy, (await http.get('/v1/export?topics=**')).text);
  const { messages } = await readAll(copy, '/v1/messages?topics=**');
  expect(messages.map(({ data, id }) => `${data} ${id}`).sort()).toEqual([
    '1 daily',
    '2 undefined',
    '3 daily',
    '4 daily',
  ]);
});

test('an export recognises every repeated id, however many came between, and keeps the others', () => {
  const ids = new ExportedIds();
  const kept = () => range(30_000).filter((n) => ids.once(`t.${n % 7}`, undefined, `id-${n}`) !== undefined).length;
  expect([kept(), kept()]).toEqual([30_000, 0]);
});
