/** What ordinary clients and proxies send, and expect back. */
import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { startAdapter } from '../../../support/http-adapter.js';
import {
  connections,
  EventStream,
  failure,
  fill,
  mintToken,
  offsetsOf,
  rawSocket,
  requestHead,
} from '../../../support/http-clients.js';
import { HOUR } from '../../../support/requests.js';
import { connectTo } from '../../../support/sdk.js';

const PATH = '/v1/topics/a/messages';
const SSE = { headers: { accept: 'text/event-stream' } };

test('HEAD gets the status and headers of GET, and no body', async () => {
  const { http, url } = await startTestGateway();
  await fill(http, 'a', 2);
  const token = await mintToken(http, { subscribe: ['a'] });
  const asked = [PATH, '/v1/topics/a', '/v1/topics/none', '/v1/export?topics=a', '/v1/ws', '/openapi.json', '/nothing'];
  const shapeOf = ({ status, headers }) => [status, headers.get('content-type')];
  for (const [client, path] of [...asked.map((each) => [http, each]), [http.as(null), `${PATH}?token=${token}`]]) {
    expect(shapeOf(await client.request('HEAD', path)), path).toEqual(shapeOf(await client.get(path)));
  }
  const [head, page] = [await http.request('HEAD', PATH), await http.get(PATH)];
  expect(head.headers.get('content-length')).toBe(String(page.text.length));

  // A body after either head would be taken for the next answer.
  const raw = await rawSocket(url);
  raw.socket.write(requestHead(`HEAD ${PATH}`) + requestHead('HEAD /v1/export?topics=a') + requestHead('GET /healthz'));
  await expect.poll(() => raw.text).toMatch(/^(HTTP\/1.1 200 OK\r\n(.+\r\n)+\r\n){3}{"status":"ok"}$/);
});

test('HEAD of a stream is answered at once, and holds no connection', async () => {
  const { http } = await startTestGateway();
  const { status, headers } = await http.request('HEAD', PATH, undefined, SSE);
  expect([status, headers.get('content-type')]).toEqual([200, 'text/event-stream; charset=utf-8']);
  await connections(http, 0);
  expect((await http.request('HEAD', `${PATH}?cursor=x`, undefined, SSE)).status).toBe(400);
});

test('a wrong method gets 405 with the methods that the path takes', async () => {
  const { http } = await startTestGateway({ corsOrigins: 'none' });
  const cases = [
    ['PATCH', '/v1/topics/a', 'GET, HEAD, PUT, DELETE'],
    ['PUT', `${PATH}?token=SECRET`, 'GET, HEAD, POST, DELETE'],
    ['GET', '/v1/groups/g/pull', 'POST'],
    ['OPTIONS', '/healthz', 'GET, HEAD'],
    ['PROPFIND', '/healthz', 'GET, HEAD'],
    ['POST', '/v1/ws', 'GET, HEAD'],
  ];
  for (const [method, path, allow] of cases) {
    const answer = await http.request(method, path);
    expect([...failure(answer), answer.headers.get('allow')], path).toEqual([405, 'method_not_allowed', allow]);
    expect(answer.text).not.toContain('SECRET');
  }
  expect(failure(await http.request('PATCH', '/v1/nothing'))).toEqual([404, 'not_found']);
});

test('the q-values in Accept choose between a stream and a page', async () => {
  const { http, url } = await startTestGateway();
  await fill(http, 'a', 1);
  const forms = {
    'text/event-stream': 'text/event-stream',
    'Text/Event-Stream; charset=utf-8': 'text/event-stream',
    'application/json, text/event-stream': 'text/event-stream',
    'text/event-stream, */*;q=0.1': 'text/event-stream',
    'application/json;q=0.2, text/event-stream ; q=0.9, */*': 'text/event-stream',
    'text/event-stream;q=0': 'application/json',
    'application/json, text/event-stream;q=0.5': 'application/json',
    'text/event-stream;q=0.5, */*': 'application/json',
    'text/html, image/gif, *; q=.2, */*; q=.2': 'application/json',
  };
  for (const [accept, type] of Object.entries(forms)) {
    const { response } = await EventStream.open(url + PATH, { headers: { accept }, stalled: true });
    expect(response.headers['content-type'], accept).toBe(`${type}; charset=utf-8`);
  }
});

test('lastEventId in the query resumes a stream, over from and cursor, and the header overrides it', async () => {
  const { http, url } = await startTestGateway();
  await fill(http, 'a', 4);
  const [first, second, third] = (await http.get(PATH)).body.messages.map(({ cursor }) => cursor);
  const offsets = async (query, headers) => {
    const stream = await EventStream.open(`${url}${PATH}?from=earliest&cursor=${first}&${query}`, { headers });
    await stream.event('up-to-date');
    return offsetsOf(stream.messages);
  };
  expect(await offsets('lastEventId=')).toEqual([1, 2, 3]);
  expect(await offsets(`lastEventId=${second}`)).toEqual([2, 3]);
  expect(await offsets(`lastEventId=${second}`, { 'last-event-id': third })).toEqual([3]);
});

test('a page starts after Last-Event-ID, as a stream does', async () => {
  const { http } = await startTestGateway();
  await fill(http, 'a', 3);
  const [first] = (await http.get(PATH)).body.messages;
  const { body } = await http.get(`${PATH}?from=earliest`, { headers: { 'last-event-id': first.cursor } });
  expect(offsetsOf(body.messages)).toEqual([1, 2]);
});

test('an idle connection is kept for --keep-alive, however short --auth-timeout is', async () => {
  const gateway = await startTestGateway();
  expect((await gateway.http.get('/healthz')).headers.get('keep-alive')).toBe('timeout=620');

  await gateway.restart({ keepAlive: '1h', authTimeout: '500ms' });
  const idle = await rawSocket(gateway.url);
  idle.socket.write(requestHead('GET /healthz'));
  await expect.poll(() => idle.text).toContain('timeout=3600');
  const mute = await rawSocket(gateway.url);
  mute.socket.write('GET /');
  await expect.poll(() => mute.closed).toBe(true);
  idle.socket.write(requestHead('GET /nothing'));
  await expect.poll(() => idle.text).toContain('HTTP/1.1 404');

  await gateway.restart({ keepAlive: '1s' });
  const brief = await rawSocket(gateway.url);
  brief.socket.write(requestHead('GET /healthz'));
  await expect.poll(() => brief.closed).toBe(true);
});

test('a stream that its client leaves, or that a shutdown ends, is no refusal', async () => {
  const { http, url, core, drain } = await startAdapter();
  const [left, kept] = [await EventStream.open(url + PATH), await EventStream.open(url + PATH)];
  const poll = await rawSocket(url);
  poll.socket.write(requestHead(`GET ${PATH}?wait=60s`));
  await connections(http, 3);
  left.close();
  poll.socket.destroy();
  await connections(http, 1);
  drain.abort();
  expect((await kept.event('failure')).data.error.code).toBe('unavailable');
  expect(core.meters.refusals).toEqual({});
});

test("a stream or a socket that ends with its token's life is no refusal, but using that token again is", async () => {
  const clock = new JumpingClock();
  const { http, url } = await startTestGateway({ clock });
  const token = await mintToken(http, { subscribe: ['a'] });
  const [stream, client] = await Promise.all([
    EventStream.open(url + PATH, { key: token }),
    connectTo({ url }, { token }),
  ]);
  await client.subscribe('a').ready;
  clock.jump(HOUR);
  expect((await stream.event('failure')).data.error.code).toBe('token_expired');
  await expect.poll(() => client.state).toBe('closed');
  const refusals = async () => (await http.get('/v1/stats')).body.refusals;
  expect(await refusals()).toEqual({});
  await http.as(token).get(PATH);
  expect(await refusals()).toEqual({ token_expired: 1 });
});
