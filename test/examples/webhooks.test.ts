import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Webhook } from 'standardwebhooks';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../support/files.js';
import { startTestGateway } from '../support/gateway.js';
import { createTenant, publishAll } from '../support/http-clients.js';

const EXAMPLE = fileURLToPath(new URL('../../examples/webhooks.js', import.meta.url));
const NO_ANSWER = -1;

/** Answers each tenant's requests with its statuses in turn, and then with 204. A status of 0 drops the connection. */
async function startReceiver(statuses: Record<string, number[]>) {
  const requests = Object.fromEntries(Object.keys(statuses).map((tenant) => [tenant, []]));
  const server = createServer(async (request, response) => {
    const tenant = request.url.slice(1);
    requests[tenant].push({ headers: request.headers, body: await text(request), atMs: performance.now() });
    const status = statuses[tenant].shift() ?? 204;
    if (status === 0) response.destroy();
    else if (status !== NO_ANSWER) response.writeHead(status, status === 429 ? { 'retry-after': '2' } : {}).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}

test("the webhook example delivers each tenant's events, signed with its secret, in order and with retries", async () => {
  const { url, adminKey, http } = await startTestGateway();
  const receiver = await startReceiver({ acme: [500], globex: [0], initech: [429], gone: [410] });
  const { requests } = receiver;
  const endpoints = {};
  const tenants = {};
  for (const name of [...Object.keys(requests), 'no-webhook']) {
    if (requests[name]) {
      endpoints[name] = { url: `${receiver.url}/${name}`, secret: `whsec_${randomBytes(32).toString('base64')}` };
    }
    tenants[name] = await createTenant(http, name);
    const events = [1, 2].map((n) => ({ topic: 'events.invoice.paid', data: { n, note: `Für ${name}` } }));
    await publishAll(tenants[name], [...events, { topic: 'private', data: 0 }]);
  }
  const json = { headers: { 'content-type': 'application/json' } };
  await tenants.acme.post('/v1/topics/events.invoice.paid/messages', '{"n":9007199254740993}', json);
  await tenants.acme.post('/v1/topics/events.invoice.paid/messages', 'Not JSON');
  const file = join(temporaryFolder(), 'endpoints.json');
  writeFileSync(file, JSON.stringify(endpoints));

  const running = promisify(execFile)(process.execPath, [EXAMPLE, file], {
    env: { TOPICMUX_URL: url, TOPICMUX_KEY: adminKey },
  });
  onTestFinished(() => void running.child.kill('SIGKILL'));
  const counts = () => Object.values(requests).map(({ length }) => length);
  await Promise.race([running, expect.poll(counts).toEqual([4, 3, 3, 2])]);
  await expect.poll(async () => (await http.get('/v1/groups/webhooks')).body.lag).toBe(0);
  running.child.kill('SIGTERM');
  expect(await running).toEqual({ stdout: '', stderr: '' });

  const verified = (name, { body, headers }) => new Webhook(endpoints[name].secret).verify(body, headers);
  const numbers = (name) => requests[name].map((request) => verified(name, request).data.n);
  expect(Object.keys(requests).map(numbers)).toEqual([
    [1, 1, 2, 2 ** 53],
    [1, 1, 2],
    [1, 1, 2],
    [1, 2],
  ]);
  expect(verified('acme', requests.acme[0])).toEqual({
    type: 'invoice.paid',
    timestamp: expect.stringMatching(/^\d{4}-.*Z$/),
    data: { n: 1, note: 'Für acme' },
  });
  expect(() => verified('globex', requests.acme[0])).toThrow('No matching signature');
  expect(requests.acme[3].body).toContain('9007199254740993');
  // Three of the twelve requests were retries, and only those repeat an id.
  const ids = Object.values(requests).flatMap((each) => each.map(({ headers }) => headers['webhook-id']));
  expect([ids[0] === ids[1], new Set(ids).size]).toEqual([true, 9]);
  expect(requests.initech[1].atMs - requests.initech[0].atMs).toBeGreaterThan(1900);

  const reasons = async (name) =>
    (await tenants[name].get('/v1/topics/webhooks.failed/messages')).body.messages.map(
      ({ headers }) => headers['topicmux-reason'],
    );
  expect([await reasons('acme'), await reasons('gone')]).toEqual([
    ['The event is not JSON'],
    ['The webhook answered 410'],
  ]);
});

test("a webhook that never answers leaves handlers for other tenants, and costs its tenant's waiting events no attempt", async () => {
  const { url, adminKey, http } = await startTestGateway();
  const receiver = await startReceiver({ slow: Array(100).fill(NO_ANSWER), quick: [] });
  const { slow, quick } = receiver.requests;
  const file = join(temporaryFolder(), 'endpoints.json');
  const endpointOf = (name) => ({ url: `${receiver.url}/${name}`, secret: 'whsec_AAAA' });
  writeFileSync(file, JSON.stringify({ slow: endpointOf('slow'), quick: endpointOf('quick') }));
  const events = Array.from({ length: 100 }, (_, n) => ({ topic: `events.${n}`, data: n }));
  await publishAll(await createTenant(http, 'slow'), events);
  const child = execFile(process.execPath, [EXAMPLE, file], { env: { TOPICMUX_URL: url, TOPICMUX_KEY: adminKey } });
  onTestFinished(() => void child.kill('SIGKILL'));

  await expect.poll(() => slow.length).toBeGreaterThanOrEqual(13);
  await publishAll(await createTenant(http, 'quick'), events.slice(0, 3));
  await expect.poll(() => quick.length).toBe(3);
  expect(slow).toHaveLength(13);
  expect((await http.get('/v1/groups/webhooks')).body.stuck).toBe(0);
});
