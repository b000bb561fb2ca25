import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import {
  connections,
  createTenant,
  EventStream,
  failure,
  fill,
  range,
  rawSocket,
  requestHead,
} from '../../../support/http-clients.js';

const PATH = '/v1/topics/a/messages';
const MIB = 2 ** 20;

test('each default limit admits what reaches it and refuses one more', async () => {
  const { http } = await startTestGateway();
  const batch = (fields) => http.post('/v1/messages', [{ topic: 'a', data: 1, ...fields }]);
  const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth));
  const headers = (count, prefix = '') => Object.fromEntries(range(count).map((n) => [`${prefix}h${n}`, 'v']));
  const names = (count) => range(count).map((n) => `${n}`.padEnd(255, 'x'));
  const limits = {
    payload: (extra) => http.post(PATH, 'x'.repeat(MIB + extra)),
    'batch payload': (extra) => batch({ data: 'x'.repeat(MIB - 2 + extra) }),
    'base64 payload': (extra) => batch({ data: undefined, dataBase64: Buffer.alloc(MIB + extra).toString('base64') }),
    key: (extra) => http.post(`${PATH}?key=${'é'.repeat(512)}${'x'.repeat(extra)}`, 'x'),
    headers: (extra) => http.post(PATH, 'x', { headers: headers(64 + extra, 'topicmux-header-') }),
    'header bytes': (extra) => http.post(PATH, 'x', { headers: { 'topicmux-header-h': 'x'.repeat(16_383 + extra) } }),
    'batch headers': (extra) => batch({ headers: headers(64 + extra) }),
    nesting: (extra) => http.post(PATH, nested(128 + extra)),
    'batch nesting': (extra) => batch({ data: nested(128 + extra) }),
    messages: (extra) => http.post('/v1/messages', '{"topic":"b","data":1}\n'.repeat(10_000 + extra)),
    request: (extra) => http.post('/v1/messages', '{"topic":"b","data":1}'.padEnd(16 * MIB + extra)),
    filter: (extra) => http.get(`/v1/messages?topics=c&filter=${'true'.padEnd(4096 + extra, '+')}`),
    topics: (extra) => http.get(`/v1/messages?topics=${names(1000 + extra)}`),
  };
  for (const [name, send] of Object.entries(limits)) {
    expect(failure(await send(1)), name).toEqual([413, 'too_large']);
    expect((await send(0)).status, name).toBeOneOf([200, 201]);
  }
  const { topics } = (await http.get('/v1/topics')).body;
  expect(topics.map(({ messages }) => messages)).toEqual([9, 10_001]);
});

test('a body that is too large, or has no credential, is refused before it has been sent', async () => {
  const { http, url } = await startTestGateway({ maxRequestSize: '64KiB' });
  const [declared, chunked, anonymous] = await Promise.all(range(3).map(() => rawSocket(url)));
  declared.socket.write(requestHead('POST /v1/messages', `content-length: ${2 ** 40}`));
  chunked.socket.write(`${requestHead(`POST ${PATH}`, 'transfer-encoding: chunked')}fffff\r\n${'x'.repeat(70_000)}`);
  anonymous.socket.write(`POST ${PATH} HTTP/1.1\r\nhost: test\r\ncontent-length: 1000\r\n\r\n`);
  await expect.poll(() => declared.text).toMatch(/^HTTP\/1.1 413.*too_large/s);
  await expect.poll(() => chunked.text).toMatch(/^HTTP\/1.1 413.*too_large/s);
  await expect.poll(() => anonymous.text).toMatch(/^HTTP\/1.1 401.*unauthorized/s);
  expect((await http.get('/v1/topics')).body.topics).toEqual([]);
});

test("one tenant's unfinished uploads are capped, store nothing, and leave room for another's", async () => {
  const { http, url } = await startTestGateway({ maxRequestSize: '256KiB' });
  const acme = await createTenant(http, 'acme');
  const body = 'x'.repeat(250_000);
  const senders = await Promise.all(range(30).map(() => rawSocket(url)));
  for (const { socket } of senders) socket.write(requestHead(`POST ${PATH}`, 'content-length: 250001') + body);
  const refused = () => senders.filter(({ text }) => /^HTTP\/1.1 429.*retry-after: 1.*rate_limited/s.test(text)).length;
  await expect.poll(refused).toBeGreaterThanOrEqual(22);
  expect((await acme.post(PATH, body)).status).toBe(201);
  expect((await http.post('/v1/topics/small/messages', 'x')).status).toBe(201);

  for (const { socket } of senders) socket.destroy();
  await expect.poll(async () => (await http.post('/v1/topics/large/messages', body)).status).toBe(201);
  expect(failure(await http.get(PATH))).toEqual([404, 'topic_not_found']);
});

test('a socket that never finishes a request head is closed, and a quiet stream is not', async () => {
  const { http, url } = await startTestGateway({ authTimeout: '1s' });
  const stream = await EventStream.open(url + PATH);
  const [silent, slow] = [await rawSocket(url), await rawSocket(url)];
  slow.socket.write('GET /healthz HTTP/1.1\r\nhost: te');
  await expect.poll(() => [silent.closed, slow.closed]).toEqual([true, true]);
  await fill(http, 'a', 1);
  expect(await stream.received(1)).toHaveLength(1);
});

test('quotas refuse with Retry-After, and count streams and long-polls as connections', async () => {
  const { http, url } = await startTestGateway();
  const acme = await createTenant(http, 'acme', { quotas: { messagesPerSecond: 1, connections: 1 } });
  await fill(acme, 'a', 500);
  for (const limited of [await acme.post(PATH, 'x'), await acme.post('/v1/messages', [{ topic: 'a', data: 1 }])]) {
    expect([limited.status, limited.body.error]).toMatchObject([429, { code: 'rate_limited', retryable: true }]);
    expect(Number(limited.headers.get('retry-after'))).toBe(Math.ceil(limited.body.error.retryAfterMs / 1000));
  }

  const { key } = (await http.post('/v1/tenants/acme/keys', {})).body;
  const backend = http.as(key);
  const stream = await EventStream.open(url + PATH, { key });
  expect(failure(await backend.get(`${PATH}?wait=1s`))).toEqual([403, 'quota_exceeded']);
  expect(failure(await backend.get('/v1/export?topics=a'))).toEqual([403, 'quota_exceeded']);
  expect((await backend.get(PATH)).status).toBe(200);
  stream.close();
  await connections(http, 0, 'acme');
});
