import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { ADMIN_KEY } from '../../../support/http.js';
import { range, rawSocket } from '../../../support/http-clients.js';
import { makeKey, makeTenant } from '../../../support/requests.js';

const one = (topic, body = 'x', query = '') => [`/v1/topics/${topic}/messages${query}`, body];

/** Sends the requests in one write, so that they arrive in one turn of the gateway's event loop. */
async function pipeline(url, key, requests) {
  const seen = await rawSocket(url);
  const head = (index) =>
    `host: test\r\nauthorization: Bearer ${key}${index === requests.length - 1 ? '\r\nconnection: close' : ''}`;
  seen.socket.write(
    requests
      .map(
        ([path, body], index) =>
          `POST ${path} HTTP/1.1\r\n${head(index)}\r\ncontent-length: ${body.length}\r\n\r\n${body}`,
      )
      .join(''),
  );
  await expect.poll(() => seen.closed).toBe(true);
  return seen.text
    .split('HTTP/1.1 ')
    .slice(1)
    .map((text) => ({ status: Number(text.slice(0, 3)), ...JSON.parse(text.split('\r\n\r\n')[1]) }));
}

test('requests that arrive together keep their order, and each gets its own answer', async () => {
  const { url, http } = await startTestGateway();
  const answers = await pipeline(url, ADMIN_KEY, [
    one('a'),
    one('a', 'x', '?expectedOffset=0'),
    one('a', 'x', '?delay=1h'),
    one('a..b'),
    one('a'),
    one('a', 'x'.repeat(5000)),
    one('a'),
    ['/v1/messages', '[{"topic":"a","data":1}]'],
  ]);
  expect(answers).toMatchObject([
    { status: 201, offset: 0 },
    { status: 409, error: { code: 'offset_conflict', nextOffset: 1 } },
    { status: 202, deliverAt: expect.any(Number) },
    { status: 400, error: { code: 'invalid_topic' } },
    { status: 201, offset: 1 },
    { status: 201, offset: 2 },
    { status: 201, offset: 3 },
    { status: 200, results: [{ offset: 4 }] },
  ]);

  const { key } = await makeKey(http, 'default', { publish: ['mine.*'] });
  const refusals = await pipeline(
    url,
    key,
    range(20).map((n) => one(`other.${n}`)),
  );
  expect(refusals.map(({ error }) => /other\.\d+/.exec(error.message)?.[0])).toEqual(
    range(20).map((n) => `other.${n}`),
  );
});

test('a rate and the limit on a batch apply to each of the requests that arrive together', async () => {
  const { url, http } = await startTestGateway({ maxBatchMessages: 8 });
  await makeTenant(http, 'slow', { quotas: { messagesPerSecond: 3 } });
  const { key } = await makeKey(http, 'slow');
  const answers = await pipeline(
    url,
    key,
    range(20).map(() => one('a')),
  );
  const statuses = answers.map(({ status }) => status);
  expect(statuses.slice(0, 3)).toEqual([201, 201, 201]);
  expect(new Set(statuses)).toEqual(new Set([201, 429]));
  const stored = (await http.as(key).get('/v1/topics/a')).body.messages;
  expect(stored).toBe(statuses.filter((status) => status === 201).length);
});
