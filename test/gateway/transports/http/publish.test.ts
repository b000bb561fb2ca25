import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { failure, mintToken, offsetsOf, rawSocket, requestHead } from '../../../support/http-clients.js';

const PATH = '/v1/topics/chat.room-7/messages';
const typed = (type) => ({ headers: { 'content-type': type } });

test('a message comes back with all that it was published with', async () => {
  const { http } = await startTestGateway();
  const before = Date.now();
  const headers = { 'content-type': 'application/json', 'Idempotency-Key': 'i-1', 'Topicmux-Header-Trace-Id': 'T 1' };
  const ack = await http.post(`${PATH}?key=k%201&publisher=ana`, '{"n": 9007199254740993, "p": 1.10}', { headers });
  expect(ack.status).toBe(201);
  expect(ack.body).toEqual({ topic: 'chat.room-7', offset: 0, generation: expect.any(String), duplicate: false });

  const page = await http.get(PATH);
  expect(page.text).toContain('"data":{"n": 9007199254740993, "p": 1.10}');
  const fields = { key: 'k 1', id: 'i-1', publisher: 'ana', headers: { 'trace-id': 'T 1' } };
  const place = { topic: 'chat.room-7', generation: ack.body.generation, offset: 0, cursor: expect.any(String) };
  const message = { ...fields, ...place, contentType: 'application/json', data: expect.any(Object) };
  expect(page.body).toEqual({
    messages: [{ ...message, timestamp: expect.toSatisfy((time) => time >= before && time <= Date.now()) }],
    cursor: expect.any(String),
    upToDate: true,
  });
});

test('the content type decides whether a payload comes back as JSON, text or base64', async () => {
  const { http } = await startTestGateway();
  const form = 'application/x-www-form-urlencoded';
  const binary = Buffer.from([0xff, 0, 1]);
  const cases = [
    [form, 'a=b+c', { contentType: 'text/plain', data: 'a=b+c' }],
    [form, binary, { contentType: 'application/octet-stream', dataBase64: '/wAB' }],
    [undefined, 'héllo\r\n', { contentType: 'text/plain', data: 'héllo\r\n' }],
    [undefined, '', { contentType: 'text/plain', data: '' }],
    ['text/plain', binary, { contentType: 'text/plain', dataBase64: '/wAB' }],
    ['text/csv; charset=UTF-8', 'a,b', { contentType: 'text/csv; charset=UTF-8', data: 'a,b' }],
    ['text/csv; charset=latin1', 'abc', { contentType: 'text/csv; charset=latin1', dataBase64: 'YWJj' }],
    ['image/png', 'abc', { contentType: 'image/png', dataBase64: 'YWJj' }],
    ['application/json', '\ufeff[1]\r\n', { contentType: 'application/json', data: [1] }],
    ['Application/JSON;charset=utf-8', 'null', { contentType: 'Application/JSON;charset=utf-8', data: null }],
    ['application/ld+json', '{"a":1}', { contentType: 'application/ld+json', data: { a: 1 } }],
  ] as const;
  for (const [type, body] of cases) {
    expect((await http.post(PATH, Buffer.from(body), type && typed(type))).status).toBe(201);
  }
  const { messages } = (await http.get(PATH)).body;
  const shown = messages.map(({ contentType, data, dataBase64 }) => ({ contentType, data, dataBase64 }));
  expect(shown).toEqual(cases.map(([, , expected]) => expected));

  const exact = (await http.get(`${PATH}?encoding=base64`)).body.messages;
  const sent = cases.map(([, body]) => Buffer.from(typeof body === 'string' ? body.replace('\ufeff', '') : body));
  expect(exact.map(({ dataBase64 }) => Buffer.from(dataBase64, 'base64'))).toEqual(sent);
});

test('a name in NFD and in NFC is one topic, and UTF-8 in a header stays UTF-8', async () => {
  const { http, url } = await startTestGateway();
  const path = (name) => `/v1/topics/${encodeURIComponent(name)}/messages`;
  expect((await http.post(path('cafe\u0301.华东'), 'a')).body).toMatchObject({ topic: 'café.华东', offset: 0 });
  const raw = await rawSocket(url);
  raw.socket.write(`${requestHead(`POST ${path('café.华东')}`, 'topicmux-header-by: Zoë', 'content-length: 1')}b`);
  await expect.poll(() => raw.text).toContain('"offset":1');
  expect((await http.get(path('cafe\u0301.华东'))).body.messages[1].headers).toEqual({ by: 'Zoë' });
});

test('a repeated id stores nothing, before expectedOffset is looked at and across a restart', async () => {
  const gateway = await startTestGateway();
  const send = (query) => gateway.http.post(PATH + query, 'x', { headers: { 'idempotency-key': 'once' } });
  expect((await send('?expectedOffset=0')).body).toMatchObject({ offset: 0, duplicate: false });
  await gateway.restart();
  expect(await send('?expectedOffset=0')).toMatchObject({ status: 201, body: { offset: 0, duplicate: true } });
  expect((await send('?publisher=other')).body).toMatchObject({ offset: 1, duplicate: false });
});

test('conditions on the offset and the generation hold, and final seals', async () => {
  const { http } = await startTestGateway();
  const { generation } = (await http.post(PATH, 'first')).body;
  const conflict = await http.post(`${PATH}?expectedOffset=5`, 'x');
  expect(conflict).toMatchObject({ status: 409, body: { error: { code: 'offset_conflict', nextOffset: 1 } } });
  expect(failure(await http.post(`${PATH}?generation=g0-zzz`, 'x'))).toEqual([410, 'topic_deleted']);
  expect((await http.post(`${PATH}?generation=${generation}&expectedOffset=1&final=true`, 'last')).status).toBe(201);
  expect(failure(await http.post(PATH, 'late'))).toEqual([409, 'topic_sealed']);
  expect((await http.get(PATH)).body).toMatchObject({ ended: true, messages: [{ offset: 0 }, { final: true }] });
});

test("a partition's other refusals each have their code", async () => {
  const { http } = await startTestGateway();
  await http.put('/v1/topics/keyed', { compact: true });
  await http.put('/v1/policies/strict.*', { autoCreate: false });
  await http.post('/v1/topics/gone/messages', 'x');
  await http.delete('/v1/topics/gone');
  const refusalOf = async (topic) => failure(await http.post(`/v1/topics/${topic}/messages`, 'x'));
  expect(await refusalOf('keyed')).toEqual([400, 'invalid_request']);
  expect(await refusalOf('strict.a')).toEqual([404, 'topic_not_found']);
  expect(await refusalOf('gone')).toEqual([410, 'topic_deleted']);
});

test('a bad publish gets its code and stores nothing', async () => {
  const { http } = await startTestGateway();
  const names = ['a..b', '.a', 'a%20b', 'a.*', 'a%2Fb', 'a,b', '$mine', 'a%00', 'x'.repeat(256), 'x'.repeat(5000), ''];
  for (const name of names) {
    expect(failure(await http.post(`/v1/topics/${name}/messages`, 'x')), name).toEqual([400, 'invalid_topic']);
  }
  const queries = ['kye=a', 'key=', 'key=a&key=b', 'expectedOffset=-1', 'expectedOffset=', 'final=yes', 'token=t'];
  const invalid = [
    ...queries.map((query) => http.post(`${PATH}?${query}`, 'x')),
    ...['{"a":', '', '1 2', "{'a':1}"].map((body) => http.post(PATH, body, typed('application/json'))),
    http.post(PATH, Buffer.from([0x22, 0xff, 0x22]), typed('application/json')),
    http.post(PATH, 'x', typed('nonsense')),
    http.post(PATH, 'x', { headers: { 'topicmux-header-topicmux-origin-topic': 'a' } }),
    http.post(PATH, 'x', { headers: { 'content-encoding': 'gzip' } }),
    http.post('/v1/topics/a%FF/messages', 'x'),
  ];
  expect((await Promise.all(invalid)).map(failure)).toEqual(invalid.map(() => [400, 'invalid_request']));
  expect((await http.get('/v1/topics')).body.topics).toEqual([]);
});

test('a token publishes only where it may, and only as its subject', async () => {
  const { http } = await startTestGateway();
  const token = await mintToken(http, { publish: ['chat.*'] });
  const ana = http.as(token);
  expect((await ana.post(PATH, 'x')).status).toBe(201);
  expect(failure(await ana.post(`${PATH}?publisher=bo`, 'x'))).toEqual([403, 'forbidden']);
  expect(failure(await ana.post('/v1/topics/other/messages', 'x'))).toEqual([403, 'forbidden']);
  expect(failure(await http.as(null).post(`${PATH}?token=${token}`, 'x'))).toEqual([401, 'unauthorized']);

  const batch = await ana.post('/v1/messages', [
    { topic: 'chat.room-7', data: 1 },
    { topic: 'other', data: 1 },
    { topic: 'chat.b', data: 1 },
    { topic: 'chat.b', data: 1, publisher: 'bo' },
  ]);
  const codes = batch.body.results.map((result) => result.error?.code);
  expect([batch.status, codes]).toEqual([207, [undefined, 'forbidden', 'conflict', 'forbidden']]);
  const { messages } = (await http.get('/v1/messages?topics=**')).body;
  expect([offsetsOf(messages), messages.map(({ publisher }) => publisher)]).toEqual([
    [0, 1],
    ['ana', 'ana'],
  ]);
});
