import { expect, test } from 'vitest';
import { ADMIN_KEY, startTestGateway } from '../../../support/gateway.js';
import { startAdapter } from '../../../support/http-adapter.js';
import { failure, fill, rawSocket, requestHead } from '../../../support/http-clients.js';

test('the probes are open, and everything under /v1 needs a bearer credential', async () => {
  const { http } = await startTestGateway({ metricsKey: 'test-metrics-key' });
  const anonymous = http.as(null);
  for (const path of ['/healthz', '/readyz']) {
    expect(await anonymous.get(path)).toMatchObject({ status: 200, body: { status: 'ok' } });
    expect((await anonymous.request('HEAD', path)).status).toBe(200);
  }
  for (const headers of [{}, { authorization: 'Bearer wrong' }, { authorization: `Basic ${ADMIN_KEY}` }]) {
    const refused = await anonymous.get('/v1/messages?topics=a', { headers });
    expect([...failure(refused), refused.headers.get('www-authenticate')]).toEqual([401, 'unauthorized', 'Bearer']);
  }
  expect((await anonymous.get('/v1/topics', { headers: { authorization: `bearer  ${ADMIN_KEY}` } })).status).toBe(200);
  const metrics = http.as('test-metrics-key');
  const answers = [await metrics.get('/v1/messages?topics=a'), await metrics.post('/v1/topics/a/messages', 'x')];
  expect(answers.map(failure)).toEqual(answers.map(() => [403, 'forbidden']));
});

test('what fails before any route still gets the error body, with no credential in it', async () => {
  const { http, url } = await startTestGateway();
  const answers = await Promise.all([
    http.get('/v1/nothing?token=SECRET'),
    http.request('PATCH', '/v1/topics/a'),
    http.get('/v1/topics/%zz?token=SECRET'),
  ]);
  const [message, requestId] = [expect.stringContaining('GET /v1/nothing'), answers[0].headers.get('x-request-id')];
  expect(answers.map(({ status, body }) => [status, body])).toEqual([
    [404, { error: { code: 'not_found', message, retryable: false, requestId } }],
    [405, { error: expect.objectContaining({ code: 'method_not_allowed' }) }],
    [400, { error: expect.objectContaining({ code: 'invalid_request' }) }],
  ]);
  expect(answers.map(({ text }) => text).join()).not.toContain('SECRET');

  const [garbage, long] = [await rawSocket(url), await rawSocket(url)];
  garbage.socket.write('not http\r\n\r\n');
  long.socket.write(`GET /${'x'.repeat(400_000)} HTTP/1.1\r\n\r\n`);
  await expect.poll(() => garbage.text).toMatch(/^HTTP\/1.1 400.*"invalid_request"/s);
  await expect.poll(() => long.text).toMatch(/^HTTP\/1.1 413.*"too_large"/s);
});

test('a query that is not percent-encoded UTF-8 is refused, not taken as it is written', async () => {
  const { http } = await startTestGateway();
  expect((await http.post('/v1/topics/t/messages?publisher=Jos%C3%A9&key=100%25', 'x')).status).toBe(201);
  const answers = [
    [await http.delete('/v1/messages?topics=t&publisher=Jos%E9'), 'publisher'],
    [await http.post('/v1/topics/t/messages?publisher=a&key=Jos%C3%A9+100%', 'x'), 'key'],
    [await http.get('/v1/topics?token=SECRET%'), 'token'],
  ];
  for (const [answer, name] of answers) {
    expect(failure(answer)).toEqual([400, 'invalid_request']);
    expect(answer.body.error.message).toContain(`"${name}" is not percent-encoded`);
    expect(answer.text).not.toContain('SECRET');
  }
  expect((await http.get('/v1/topics/t/messages')).body.messages).toMatchObject([{ publisher: 'José', key: '100%' }]);
});

test('a mistyped Topicmux header is refused, so that it cannot send a request to the default tenant', async () => {
  const { http } = await startTestGateway();
  await http.post('/v1/topics/t/messages', 'x');
  const answers = [
    await http.delete('/v1/topics/t', { headers: { 'Topicmux-Tennant': 'acme' } }),
    await http.delete('/v1/topics/t', { headers: { Topicmux_Tenant: 'acme' } }),
    await http.post('/v1/topics/t/messages', 'x', { headers: { 'Topicmux-Key': 'k' } }),
  ];
  expect(answers.map(failure)).toEqual(answers.map(() => [400, 'invalid_request']));
  expect(answers[0].body.error.message).toContain('"topicmux-tennant"');
  expect((await http.get('/v1/topics/t')).body.messages).toBe(1);
});

test("a plain request to the WebSocket's path is told that its upgrade is missing", async () => {
  const answer = await (await startTestGateway()).http.as(null).get('/v1/ws');
  expect(failure(answer)).toEqual([400, 'invalid_request']);
  expect(answer.body.error.message).toContain('Upgrade');
});

test("an operation's body is JSON whatever its type, and a wrong field is named", async () => {
  const { http } = await startTestGateway();
  const form = { headers: { 'content-type': 'application/x-www-form-urlencoded' } };
  const created = await http.put('/v1/topics/a', '\ufeff{"retention":{"maxMessages":5}}\r\n', form);
  expect([created.status, created.body.config]).toEqual([201, { retention: { maxMessages: 5 } }]);
  const messageOf = async (body) => (await http.put('/v1/topics/a', body)).body.error.message;
  expect(await messageOf({ retention: { maxMesages: 1 } })).toMatch(/"retention.maxMesages".*maxMessages/);
  expect(await messageOf({ compact: 'true' })).toMatch(/"compact" must be/);
  expect(await messageOf('{"compact":')).toMatch(/JSON is not valid/);
  expect(failure(await http.request('DELETE', '/v1/topics/a', { force: true }))).toEqual([400, 'invalid_request']);
  expect((await http.delete('/v1/topics/a', { headers: { 'content-type': 'application/json' } })).status).toBe(202);
});

test('OpenAPI covers every route that the server has, with the schemas that validate it', async () => {
  const { http, routes } = await startAdapter();
  const { openapi, paths } = (await http.as(null).get('/openapi.json')).body;
  expect(openapi).toBe('3.1.0');
  const described = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => {
      expect(operation, path).toMatchObject({ operationId: expect.any(String), summary: expect.any(String) });
      expect(Object.keys(operation.responses), path).toEqual(
        expect.arrayContaining([expect.stringMatching(/^2/), 'default']),
      );
      return `${method.toUpperCase()} ${path.replace(/\{(\w+)\}/g, ':$1')}`;
    }),
  );
  expect(routes.length).toBeGreaterThan(25);
  expect(described.sort()).toEqual(routes.filter((route) => !/^(HEAD|OPTIONS) | \/console/.test(route)).sort());

  const { parameters } = paths['/v1/messages'].get;
  expect(parameters).toContainEqual(expect.objectContaining({ name: 'topics', in: 'query', required: true }));
  const { maximum } = parameters.find(({ name }) => name === 'limit').schema;
  expect((await http.get(`/v1/messages?topics=a&limit=${maximum}`)).status).toBe(200);
  expect((await http.get(`/v1/messages?topics=a&limit=${maximum + 1}`)).status).toBe(400);
  expect(Object.keys(paths['/v1/messages'].post.requestBody.content)).toContain('application/x-ndjson');
});

test('while draining, the gateway is alive but not ready, and takes no new request', async () => {
  const { http, drain } = await startAdapter();
  drain.abort();
  expect((await http.get('/healthz')).status).toBe(200);
  expect(failure(await http.get('/readyz'))).toEqual([503, 'unavailable']);
  const refused = await http.post('/v1/topics/a/messages', 'x');
  expect([...failure(refused), refused.headers.get('connection')]).toEqual([503, 'unavailable', 'close']);
});

test('a connection that was opened and never used does not hold up a shutdown', async () => {
  const { http, url, close } = await startTestGateway({ drainTimeout: '1h', authTimeout: '1h' });
  const unused = await rawSocket(url);
  await http.get('/healthz');
  await close();
  await expect.poll(() => unused.closed).toBe(true);
});

test('CORS admits the listed origins, on answers and on failures, and never with credentials', async () => {
  const gateway = await startTestGateway({ corsOrigins: 'https://app.example' });
  const { http } = gateway;
  await fill(http, 'a', 1);
  const allowed = async (origin, path) =>
    (await http.get(path, { headers: { origin } })).headers.get('access-control-allow-origin');
  for (const path of ['/v1/topics/a/messages', '/v1/topics/missing', '/v1/export?topics=a', '/nothing']) {
    expect(await allowed('https://app.example', path)).toBe('https://app.example');
    expect(await allowed('https://other.example', path)).toBeNull();
  }
  const asked = {
    'access-control-request-method': 'DELETE',
    'access-control-request-headers': 'authorization,topicmux-header-a',
  };
  const preflight = await http
    .as(null)
    .request('OPTIONS', '/v1/topics/a', undefined, { headers: { origin: 'https://app.example', ...asked } });
  expect(preflight.status).toBe(204);
  expect(preflight.headers.get('access-control-allow-methods')).toContain('DELETE');
  expect(preflight.headers.get('access-control-allow-headers')).toContain('topicmux-header-a');
  expect(preflight.headers.get('access-control-allow-credentials')).toBeNull();

  await gateway.restart({ corsOrigins: 'none' });
  expect(await allowed('https://app.example', '/healthz')).toBeNull();
});

test('by default every origin is admitted, on answers, failures and preflights', async () => {
  const { http } = await startTestGateway();
  await fill(http, 'a', 1);
  const headers = { origin: 'https://app.example', 'access-control-request-headers': 'authorization' };
  const preflight = await http.as(null).request('OPTIONS', '/v1/topics/a/messages', undefined, { headers });
  expect([preflight.status, preflight.headers.get('access-control-allow-headers')]).toEqual([204, 'authorization']);
  const answers = [preflight, await http.post('/v1/topics/a/messages', 'x', { headers })];
  for (const path of ['/v1/topics/a/messages', '/v1/topics/missing', '/healthz', '/nothing'])
    answers.push(await http.get(path, { headers }));
  for (const answer of answers) {
    expect(answer.headers.get('access-control-allow-origin')).toBe('*');
    expect(answer.headers.get('access-control-expose-headers')).toBe('Retry-After, X-Request-Id');
  }
});

test("a revoked key's unfinished request is cut off, wherever it is among its connection's requests", async () => {
  const { http, url } = await startTestGateway();
  const { id, key } = (await http.post('/v1/tenants/default/keys', {})).body;
  const finished = requestHead('GET /v1/topics');
  const unfinished = `POST /v1/topics/a/messages HTTP/1.1\r\nhost: test\r\nauthorization: Bearer ${key}\r\ncontent-length: 9\r\n\r\n`;
  const [reused, pipelined, other] = await Promise.all([1, 2, 3].map(() => rawSocket(url)));
  reused.socket.write(finished);
  pipelined.socket.write(finished + unfinished);
  other.socket.write(`GET /v1/topics HTTP/1.1\r\nhost: test\r\nauthorization: Bearer ${key}\r\n\r\n`);
  await expect.poll(() => [reused, pipelined, other].every(({ text }) => text.includes(' 200 '))).toBe(true);
  reused.socket.write(unfinished);
  await http.get('/healthz');
  await http.delete(`/v1/tenants/default/keys/${id}`);
  await expect.poll(() => [reused.closed, pipelined.closed]).toEqual([true, true]);
  expect(other.closed).toBe(false);
});
