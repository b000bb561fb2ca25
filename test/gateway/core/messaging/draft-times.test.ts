import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { ok } from '../../../support/requests.js';
import { connectTo } from '../../../support/sdk.js';

const LATER = '2999-01-01T00:00:00Z';
const MISTAKES = [
  [{ timestamp: LATER }, /"timestamp" is in the future/],
  [{ timestamp: 1_700_000_000 }, /looks like seconds/],
  [{ timestamp: '2024-02-31T00:00:00Z' }, /"timestamp" must be a time/],
  [{ timestamp: '2024-02-01T00:00:00' }, /with its zone/],
  [{ timestamp: -1 }, /from 1970 on/],
  [{ deliverAt: 'tomorrow' }, /"deliverAt" must be a time/],
  [{ delay: '5' }, /"delay" must be a duration with its unit/],
  [{ delay: '5s', deliverAt: LATER }, /Give one/],
  [{ delay: '5s', final: true }, /cannot have "final"/],
  [{ delay: '5s', expectedOffset: 0 }, /cannot have "expectedOffset"/],
  [{ deliverAt: LATER, replaces: 0 }, /cannot have "replaces"/],
  [{ deliverAt: LATER, timestamp: 0 }, /cannot have "timestamp"/],
  [{ replaces: -1 }, /replaces.* must be/],
] as const;

test('a mistaken time or offset is refused in the same words on every way in, and nothing is stored', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const client = await connectTo(gateway);
  for (const [fields, words] of MISTAKES) {
    const error = { code: 'invalid_request', message: expect.stringMatching(words) };
    const query = new URLSearchParams(Object.entries(fields).map(([name, value]) => [name, String(value)]));
    expect((await http.post(`/v1/topics/t/messages?${query}`, 1)).body).toMatchObject({ error });
    expect((await http.post('/v1/messages', [{ topic: 't', data: 1, ...fields }])).body).toMatchObject({ error });
    await expect(client.publish('t', 1, fields)).rejects.toMatchObject(error);
  }
  expect(await ok(http.get('/v1/topics'))).toMatchObject({ topics: [] });
});
