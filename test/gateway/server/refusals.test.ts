import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Code } from '../../../gateway/transports/kafka/errors.js';
import { METADATA } from '../../../gateway/transports/kafka/wire/connect-apis.js';
import { parseLines } from '../../support/cli.js';
import { ADMIN_KEY, startTestGateway } from '../../support/gateway.js';
import { rawSocket, requestHead } from '../../support/http-clients.js';
import { connectKafka, kafkaAddressOf, openKafka } from '../../support/kafka-client.js';
import { fetchFrom, produce } from '../../support/kafka-records.js';
import { spawnGateway } from '../../support/process.js';
import { makeKey, makeTenant, makeToken, ok, openStream, publish } from '../../support/requests.js';
import { connectTo } from '../../support/sdk.js';

const ID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/;

test('every answer has an id of its own, which a browser may read and a client cannot choose', async () => {
  const { http, url } = await startTestGateway();
  const headers = { 'x-request-id': 'mine', origin: 'https://app.example' };
  const answers = [
    await http.post('/v1/topics/a/messages', 'short path', { headers }),
    await http.post('/v1/messages', [{ topic: 'a', data: 'x'.repeat(20_000) }]),
    await http.request('OPTIONS', '/v1/messages', undefined, { headers }),
  ];
  const paths = ['/v1/topics/a/messages?limit=1', '/v1/topics/a/messages', '/v1/export?topics=a', '/v1/topics'];
  for (const path of [...paths, '/healthz', '/metrics', '/console', '/nowhere', '/v1/topics/%ff']) {
    answers.push(await http.get(path));
  }
  const ids = answers.map((answer) => answer.headers.get('x-request-id'));
  const upgrade = ['connection: upgrade', 'upgrade: websocket', 'sec-websocket-version: 13'];
  for (const request of [
    requestHead('GET /v1/topics/a/messages', 'accept: text/event-stream'),
    requestHead('GET /v1/ws', ...upgrade, 'sec-websocket-key: dGhlIHNhbXBsZSBub25jZQ=='),
    requestHead('GET /v1/ws', ...upgrade),
    requestHead('GET /elsewhere', ...upgrade),
    'not HTTP\r\n\r\n',
  ]) {
    const raw = await rawSocket(url);
    raw.socket.write(request);
    await expect.poll(() => raw.text).toContain('\r\n\r\n');
    ids.push(/x-request-id: (.*)\r/.exec(raw.text)?.[1]);
  }
  expect(ids).toEqual(ids.map(() => expect.stringMatching(ID)));
  expect(new Set(ids).size).toBe(ids.length);
  expect(answers[0].headers.get('access-control-expose-headers')).toContain('X-Request-Id');
});

test("a request's id finds the cause of its refusal on every transport, and no line holds a secret", async () => {
  const gateway = await spawnGateway({ logLevel: 'debug', kafkaApiPort: 0 });
  const broker = await kafkaAddressOf(gateway);
  const owner = await makeTenant(gateway.http, 'acme');
  const narrow = await makeKey(gateway.http, 'acme', { publish: ['open.*'], subscribe: ['open.*'] });
  const expiring = await makeToken(owner.http, 'secret-subject', { subscribe: ['**'] }, '1s');
  const expired = sleep(2100);
  const badKey = 'secret-key-that-is-wrong';
  const lines = () => parseLines(gateway.output().stderr.replace(/[^\n]*$/, ''));
  const logged = (requestId: string, line: object) => {
    expect(requestId).toMatch(ID);
    return expect.poll(() => lines().filter((each) => each.requestId === requestId)).toMatchObject([line]);
  };
  const asOwner = { tenant: 'acme', actor: `key:${owner.id}` };
  const ungranted = { tenant: 'acme', actor: `key:${narrow.id}`, code: 'forbidden' };
  const noGrant = { ...ungranted, reason: expect.stringContaining('grant') };
  const unknownKey = { code: 'unauthorized', reason: expect.stringContaining('mistyped') };
  const tooLate = { code: 'token_expired', tenant: 'acme', actor: expect.stringMatching(/^token:/) };

  const overHttp = async (request, line: object) => {
    const { headers, body } = await request;
    const { requestId } = body.error ?? body.results.at(-1).error;
    expect(requestId).toBe(headers.get('x-request-id'));
    await logged(requestId, { level: 'debug', transport: 'http', ...line });
  };
  const path = '/v1/topics/secret.topic/messages';
  const message = { topic: 'secret.topic', data: 'secret payload' };
  await overHttp(gateway.http.as(badKey).post(path, 'secret'), { ...unknownKey, operation: 'messages.publish' });
  await overHttp(narrow.http.post(path, 'secret payload'), { ...noGrant, operation: 'messages.publish' });
  await overHttp(narrow.http.post('/v1/messages', [message, message]), {
    ...ungranted,
    operation: 'messages.publishBatch',
  });
  await overHttp(narrow.http.get('/v1/topics/secret"\\"topic'.replaceAll('\\', '%5C')), {
    ...noGrant,
    operation: 'topics.describe',
  });
  await overHttp(owner.http.get(path), { ...asOwner, code: 'topic_not_found', operation: 'messages.read' });
  await overHttp(owner.http.post('/v1/messages', '[{"secret'), { ...asOwner, code: 'invalid_request' });
  await overHttp(owner.http.get('/v1/messages?topics=**&filter=secret'), { code: 'invalid_filter' });
  await overHttp(owner.http.get(`/secret?token=${owner.key}`), { code: 'not_found', operation: 'unknown' });
  await overHttp(owner.http.get('/v1/topics/secret%ff'), { code: 'invalid_request' });
  await overHttp(owner.http.get('/v1/topics', { tenant: 'secret-tenant' }), { ...asOwner, code: 'forbidden' });
  const changes = { add: [{ subject: 'secret-subject', topic: 'secret.topic' }] };
  await overHttp(narrow.http.post('/v1/memberships', changes), { ...ungranted, operation: 'members.change' });

  const overSocket = async (call: Promise<unknown>, line: object) => {
    const error = await call.then(undefined, (thrown) => thrown);
    await logged(error.requestId, { transport: 'websocket', ...line });
  };
  const client = await connectTo(gateway, { key: narrow.key });
  const [{ id: connection }] = (await ok(owner.http.get('/v1/connections'))).connections;
  await overSocket(connectTo(gateway, { key: badKey }), { ...unknownKey, operation: 'connect' });
  await overSocket(client.publish('secret.topic', 'secret'), {
    ...ungranted,
    operation: 'messages.publish',
    connection,
  });
  await overSocket(client.subscribe('secret.*').next(), { ...noGrant, operation: 'messages.subscribe' });
  await overSocket(client.read('secret.topic'), { ...noGrant, operation: 'messages.read' });
  await overSocket(client.signal('secret.topic', 'secret'), { ...ungranted, operation: 'signals.send' });
  await overSocket(client.topics.delete('secret.topic'), { ...ungranted, operation: 'topics.delete' });

  await publish(owner.http, [message]);
  const stream = await openStream(gateway.url, path, owner.key);
  await ok(owner.http.delete('/v1/topics/secret.topic?force=true'));
  await logged(ID.exec(await stream.ended)[0], { ...asOwner, transport: 'event-stream', code: 'topic_deleted' });

  const overKafka = ({ errorMessage }, line: object) =>
    logged(ID.exec(errorMessage)?.[0], { transport: 'kafka', ...line });
  const signIn = async (password: string, user = 'acme') => (await openKafka(broker)).signIn({ user, password });
  const kafka = await connectKafka(broker, { user: 'acme', password: narrow.key });
  const kafkaCode = 'TOPIC_AUTHORIZATION_FAILED';
  await overKafka(await signIn(badKey, 'secret-user'), { ...unknownKey, operation: 'connect' });
  await overKafka(await produce(kafka, 'secret.topic', ['secret']), { ...ungranted, operation: 'Produce', kafkaCode });
  // These answers have no room for an id.
  expect((await fetchFrom(kafka, 'secret.topic', 0)).errorCode).toBe(Code[kafkaCode]);
  await kafka.send(METADATA, 9, { topics: [{ name: 'secret.topic' }] });
  for (const operation of ['Fetch', 'Metadata']) {
    await expect
      .poll(() => lines().filter((line) => line.operation === operation))
      .toMatchObject([{ ...ungranted, kafkaCode }]);
  }

  await expired;
  await overHttp(gateway.http.as(null).get(`${path}?token=${expiring}`), tooLate);
  await overSocket(connectTo(gateway, { token: expiring }), tooLate);
  await overKafka(await signIn(expiring), tooLate);
  await ok(gateway.http.put('/v1/tenants/acme', { suspended: true }));
  await overHttp(owner.http.post(path, 'secret'), { code: 'forbidden', reason: expect.stringContaining('suspended') });

  await client.close();
  const { stderr } = await gateway.stop();
  for (const secret of ['secret', ADMIN_KEY, owner.key, narrow.key, expiring]) expect(stderr).not.toContain(secret);
});
