import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { createTenant, failure } from '../../../support/http-clients.js';

const PATH = '/v1/topics/a/messages';
const GZIP = { headers: { 'content-encoding': 'GZIP' } };
const LINE = '{"topic":"a","data":"é"}\n';

test('a message, a batch and settings can be sent as gzip', async () => {
  const { http } = await startTestGateway();
  expect((await http.put('/v1/topics/a', gzipSync('{"retention":{"maxMessages":9000}}'), GZIP)).status).toBe(201);
  expect((await http.post(PATH, gzipSync('héllo'), GZIP)).status).toBe(201);
  const members = Buffer.concat([gzipSync(LINE.repeat(4000)), gzipSync(LINE)]);
  expect((await http.post('/v1/messages', members, GZIP)).body.results).toHaveLength(4001);
  expect((await http.get(`${PATH}?limit=2`)).body.messages.map(({ data }) => data)).toEqual(['héllo', 'é']);
  expect((await http.delete('/v1/topics/a', GZIP)).status).toBe(202);
});

test('a damaged body, or another encoding, is refused and stores nothing', async () => {
  const { http } = await startTestGateway();
  const whole = gzipSync(LINE);
  const wrongSum = Buffer.from(whole).fill(0, whole.length - 8, whole.length - 4);
  const tails = [LINE, '\0\0x'].map((tail) => Buffer.concat([whole, Buffer.from(tail)]));
  for (const body of [LINE, whole.subarray(0, -1), wrongSum, ...tails]) {
    const answer = await http.post('/v1/messages', body, GZIP);
    expect([...failure(answer), answer.body.error.message]).toEqual([
      400,
      'invalid_request',
      expect.stringContaining('gzip'),
    ]);
  }
  expect(failure(await http.post(PATH, whole, { headers: { 'content-encoding': 'br' } }))).toEqual([
    400,
    'invalid_request',
  ]);
  expect((await http.get('/v1/topics')).body.topics).toEqual([]);
});

test('limits and rates go by the real size', async () => {
  const { http } = await startTestGateway({ maxPayloadSize: '64KiB', maxRequestSize: '256KiB' });
  const zipped = (bytes) => gzipSync(Buffer.alloc(bytes, ' '));
  expect((await http.post(PATH, zipped(2 ** 16), GZIP)).status).toBe(201);
  expect(failure(await http.post(PATH, zipped(2 ** 16 + 1), GZIP))).toEqual([413, 'too_large']);
  const bomb = Buffer.concat(Array(200).fill(zipped(2 ** 20)));
  expect(failure(await http.post('/v1/messages', bomb, GZIP))).toEqual([413, 'too_large']);

  const acme = await createTenant(http, 'acme', { quotas: { bytesPerSecond: 1000 } });
  expect((await acme.post(PATH, zipped(60_000), GZIP)).status).toBe(201);
  expect((await acme.post(PATH, 'x')).body.error.retryAfterMs).toBeGreaterThan(30_000);
});
