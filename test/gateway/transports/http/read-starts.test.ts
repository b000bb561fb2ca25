import { expect, test } from 'vitest';
import { connect } from '../../../../sdk/index.js';
import { startTestGateway } from '../../../support/gateway.js';
import { failure, fill, offsetsOf } from '../../../support/http-clients.js';

const PATH = '/v1/topics/t/messages';
const STREAM = { headers: { accept: 'text/event-stream' } };

test('a time that is given as a number is refused, not taken for an offset', async () => {
  const { http, url, adminKey } = await startTestGateway();
  await fill(http, 't', 3);
  const [{ timestamp }] = (await http.get(PATH)).body.messages;
  const seconds = Math.floor(timestamp / 1000);
  for (const query of [`from=${timestamp}`, `from=${seconds}&wait=5s`, 'from=20250601', `last=1&before=${timestamp}`]) {
    const { status, body } = await http.get(`${PATH}?${query}`);
    expect([status, body.error], query).toMatchObject([400, { code: 'invalid_request', nextOffset: 3 }]);
  }
  expect((await http.get(`${PATH}?from=3`)).body).toMatchObject({ messages: [], upToDate: true });
  expect(offsetsOf((await http.get(`${PATH}?before=3`)).body.messages)).toEqual([0, 1, 2]);
  expect(failure(await http.get(`${PATH}?from=${timestamp}`, STREAM))).toEqual([400, 'invalid_request']);
  expect(failure(await http.get(`/v1/topics/none/messages?from=${timestamp}&ifMissing=wait`))).toEqual([
    400,
    'invalid_request',
  ]);
  expect(failure(await http.get(`/v1/topics/none/messages?from=${timestamp}`))).toEqual([404, 'topic_not_found']);

  const client = await connect({ url, key: adminKey });
  await expect(client.read('t', { from: timestamp })).rejects.toThrow(/past the end of the topic.*RFC 3339/);
  await client.close();
});

test('a time in the future is refused', async () => {
  const { http } = await startTestGateway();
  await fill(http, 't', 1);
  const from = new Date(Date.now() + 3_600_000).toISOString();
  for (const path of [`${PATH}?from=${from}`, `/v1/messages?topics=*&from=${from}`]) {
    expect((await http.get(path)).body.error).toMatchObject({ message: expect.stringContaining('in the future') });
    expect(failure(await http.get(path, STREAM))).toEqual([400, 'invalid_request']);
  }
});

test.each([`${PATH}?`, '/v1/messages?topics=*&'])(
  'a time that is a moment ahead gives nothing from before it: %s',
  async (path) => {
    const { http } = await startTestGateway();
    await fill(http, 't', 1);
    const fromMs = Date.now() + 1000;
    const first = http.get(`${path}from=${new Date(fromMs).toISOString()}`);
    await fill(http, 't', 1);
    const { messages, cursor } = (await first).body;
    await fill(http, 't', 1);
    messages.push(...(await http.get(`${path}cursor=${cursor}`)).body.messages);
    const all = (await http.get(PATH)).body.messages;
    expect(offsetsOf(messages)).toEqual(offsetsOf(all.filter(({ timestamp }) => timestamp >= fromMs)));
    expect(offsetsOf(messages)).toContain(2);
  },
);
