import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import {
  byTopic,
  connections,
  EventStream,
  failure,
  fill,
  mintToken,
  offsetsOf,
  publishAll,
  range,
  rawSocket,
  requestHead,
} from '../../../support/http-clients.js';

const PATH = '/v1/topics/a/messages';
const SSE = { headers: { accept: 'text/event-stream' } };
const resuming = (stream) => ({ headers: { 'last-event-id': stream.lastEventId } });

/** A long-poll counts as a connection before its read has begun, and as a subscription only after. */
const subscriptions = (http, count: number) =>
  expect.poll(async () => (await http.get('/v1/stats')).body.subscriptions).toBe(count);

test('a stream is ready, replays, says that it is up to date, and ends with its topic', async () => {
  const { http, url } = await startTestGateway();
  await fill(http, 'a', 2);
  const stream = await EventStream.open(`${url}${PATH}?from=earliest`);
  expect(stream.response.headers).toMatchObject({ 'access-control-allow-origin': '*' });
  expect(stream.response.headers['content-type']).toMatch(/^text\/event-stream/);
  await stream.event('up-to-date');
  const json = { headers: { 'content-type': 'application/json' } };
  await http.post(`${PATH}?final=true`, '{\r\n"n": 9007199254740993,\n\n"t": "a\\nb"\n}', json);
  await expect.poll(() => stream.closed).toBe(true);

  expect(stream.names).toEqual(['ready', 'message', 'message', 'up-to-date', 'message', 'end']);
  expect(stream.events[4].text).toContain('9007199254740993');
  const withoutCursor = (messages) => messages.map((message) => ({ ...message, cursor: undefined }));
  expect(withoutCursor(stream.messages)).toEqual(withoutCursor((await http.get(PATH)).body.messages));
  expect(stream.events.map(({ id }) => id)).toEqual(stream.events.map(({ data }) => data.cursor));
  for (const id of [stream.lastEventId, stream.events[4].id]) {
    const again = await EventStream.open(`${url}${PATH}?from=earliest`, { headers: { 'last-event-id': id } });
    expect(again.response.statusCode).toBe(204);
  }
});

test.each([PATH, '/v1/messages?topics=a,b.*'])('a quiet stream of %s resumes from its ready id', async (path) => {
  const { http, url } = await startTestGateway();
  await fill(http, 'a', 2);
  const quiet = await EventStream.open(url + path);
  const ready = await quiet.event('ready');
  quiet.close();
  await fill(http, 'a', 2);
  const resumed = await EventStream.open(url + path, { headers: { 'last-event-id': ready.id } });
  await resumed.event('up-to-date');
  expect([quiet.messages, offsetsOf(resumed.messages)]).toEqual([[], [2, 3]]);
});

test('streams that join and reconnect while writes go on get each message once, in order', async () => {
  const { http, url } = await startTestGateway();
  const topics = ['a', ...range(7).map((n) => `b.${n}`)];
  const rounds = 240;
  const paths = [`${PATH}?`, '/v1/messages?topics=a,b.*,*.3,**&', '/v1/messages?topics=**&filter=offset>=0&'];
  const follow = async (path) => {
    const address = `${url}${path}from=earliest`;
    const first = await EventStream.open(address);
    await first.received(20);
    first.close();
    await expect.poll(() => first.closed).toBe(true);
    const second = await EventStream.open(address, resuming(first));
    const wanted = path.startsWith(PATH) ? ['a'] : topics;
    await second.received(wanted.length * rounds - first.messages.length);
    const expected = Object.fromEntries(wanted.map((topic) => [topic, range(rounds)]));
    expect(byTopic([...first.messages, ...second.messages])).toEqual(expected);
  };
  const followers = [];
  const write = async () => {
    for (let round = 0; round < rounds / 3; round++) {
      if (round % 25 === 0) followers.push(...paths.map(follow));
      await publishAll(
        http,
        topics.map((topic) => ({ topic, data: round })),
      );
    }
  };
  await Promise.all([write(), write(), write()]);
  await Promise.all(followers);
});

test('one large commit reaches many streams whole', async () => {
  const { http, url } = await startTestGateway();
  const paths = range(20).map((n) => (n % 2 ? PATH : '/v1/messages?topics=*,a'));
  const streams = await Promise.all(paths.map((path) => EventStream.open(url + path)));
  await Promise.all(streams.map((stream) => stream.event('up-to-date')));
  await fill(http, 'a', 3500);
  for (const stream of streams) expect(offsetsOf(await stream.received(3500))).toEqual(range(3500));
});

test('last, lastPerTopic, filter and encoding work on a stream', async () => {
  const { http, url } = await startTestGateway();
  await fill(http, 'a', 3000);
  const filter = encodeURIComponent('data.n % 1000 == 0');
  const last = await EventStream.open(`${url}${PATH}?last=2&filter=${filter}&encoding=base64`);
  const each = await EventStream.open(`${url}/v1/messages?topics=*&lastPerTopic=1`);
  await fill(http, 'a', 2, 3000);
  expect(offsetsOf(await last.received(3))).toEqual([1000, 2000, 3000]);
  expect(atob(last.messages[0].dataBase64)).toBe('{"n":1000}');
  expect(offsetsOf(await each.received(3))).toEqual([2999, 3000, 3001]);
  expect(failure(await http.get(`${PATH}?last=1&before=5`, SSE))).toEqual([400, 'invalid_request']);
  expect(failure(await http.get('/v1/topics/b/messages?ifMissing=fail', SSE))).toEqual([404, 'topic_not_found']);
});

test('comments keep a stream alive, and move its id past what its filter left out', async () => {
  const { http, url } = await startTestGateway({ heartbeat: '20ms' });
  const stream = await EventStream.open(`${url}${PATH}?filter=false`);
  await stream.event('up-to-date');
  await fill(http, 'a', 5);
  await expect.poll(async () => (await http.get(`${PATH}?cursor=${stream.lastEventId}`)).body.messages).toEqual([]);
  expect(stream.comments).toBeGreaterThan(0);
  expect(stream.names).toEqual(['ready', 'up-to-date']);
});

test('every block without a message has a name, since some libraries report any other as a message', async () => {
  const { url } = await startTestGateway({ heartbeat: '20ms' });
  const raw = await rawSocket(url);
  raw.socket.write(requestHead(`GET ${PATH}`, 'accept: text/event-stream'));
  await expect.poll(() => raw.text).toContain(': keep-alive\n');
  const blocks = raw.text.split('\n\n').slice(0, -1);
  expect(blocks.filter((block) => !/^event: /m.test(block))).toEqual([]);
});

test('a subscriber that keeps up gets every message of a topic that keeps only one', async () => {
  const { http, url } = await startTestGateway();
  await http.put('/v1/topics/a', { retention: { maxMessages: 1 } });
  const stream = await EventStream.open(url + PATH);
  await stream.event('up-to-date');
  await fill(http, 'a', 5);
  expect(offsetsOf(await stream.received(5))).toEqual(range(5));
});

test('a subscriber by name protects its topic, and is told when it is deleted by force', async () => {
  const { http, url } = await startTestGateway();
  const named = await EventStream.open(url + PATH);
  const pattern = await EventStream.open(`${url}/v1/messages?topics=*`);
  await named.event('up-to-date');
  await http.put('/v1/topics/a');
  expect(failure(await http.delete('/v1/topics/a'))).toEqual([409, 'topic_in_use']);
  expect((await http.delete('/v1/topics/a?force=true&guard=0s')).status).toBe(202);
  expect((await named.event('failure')).data.error).toMatchObject({ code: 'topic_deleted', retryable: false });
  await expect.poll(() => named.closed).toBe(true);

  await fill(http, 'a', 1);
  expect(offsetsOf(await pattern.received(1))).toEqual([0]);
  expect((await http.delete('/v1/topics/a')).status).toBe(202);
});

test('deleting by pattern ends only the streams and long-polls whose topics it covers', async () => {
  const { http, url } = await startTestGateway();
  await Promise.all([fill(http, 'a', 1), fill(http, 'b.1', 1)]);
  const spared = await EventStream.open(url + PATH);
  const doomed = await EventStream.open(`${url}/v1/topics/b.1/messages`);
  const { cursor } = (await http.get('/v1/topics/b.1/messages')).body;
  const waiting = http.get(`/v1/topics/b.1/messages?wait=60s&cursor=${cursor}`);
  await subscriptions(http, 3);
  await http.delete('/v1/topics?match=b.*&force=true');
  expect((await doomed.event('failure')).data.error.code).toBe('topic_deleted');
  expect(failure(await waiting)).toEqual([410, 'topic_deleted']);
  await fill(http, 'a', 1);
  expect(offsetsOf(await spared.received(1))).toEqual([1]);
});

test('revoking a token ends its stream and its long-poll', async () => {
  const { http, url } = await startTestGateway();
  const token = await mintToken(http, { subscribe: ['a'] });
  const stream = await EventStream.open(`${url}${PATH}?token=${token}`, { key: null });
  const waiting = http.as(token).get(`${PATH}?wait=60s`);
  await subscriptions(http, 2);
  await http.delete('/v1/tokens?subject=ana');
  await fill(http, 'a', 1);
  expect((await stream.event('failure')).data.error.code).toBe('unauthorized');
  expect([failure(await waiting), stream.messages]).toEqual([[401, 'unauthorized'], []]);
  await connections(http, 0);
});

test('a shutdown answers long-polls and ends streams, which resume afterwards', async () => {
  const gateway = await startTestGateway({ drainTimeout: '1h' });
  const { http, url } = gateway;
  await fill(http, 'a', 1);
  const stream = await EventStream.open(url + PATH);
  await stream.event('up-to-date');
  const waiting = http.get(`${PATH}?from=latest&wait=60s`);
  await subscriptions(http, 2);
  await gateway.restart();
  expect(await waiting).toMatchObject({ status: 200, body: { messages: [] } });
  expect((await stream.event('failure')).data.error).toMatchObject({ code: 'unavailable', retryable: true });
  await fill(http, 'a', 1);
  const resumed = await EventStream.open(url + PATH, resuming(stream));
  expect(offsetsOf(await resumed.received(1))).toEqual([1]);
});
