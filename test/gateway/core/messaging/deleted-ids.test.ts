import { expect, test } from 'vitest';
import { removeDerivedFiles } from '../../../support/damage.js';
import { startTestGateway } from '../../../support/gateway.js';
import { publishAll, range } from '../../../support/http-clients.js';
import { ok } from '../../../support/requests.js';

const message = (n) => ({ topic: 't', id: `m${n}`, key: `k${n}`, publisher: `p${n}`, data: n });
const again = async (http, n) => (await http.post('/v1/messages', [message(n)])).body.results[0];
const REFUSED = { error: { code: 'conflict', message: expect.stringContaining('has since been deleted') } };

test.each([
  ['offset', '/v1/topics/t/messages/1'],
  ['age', '/v1/topics/t/messages?before=2'],
  ['age, too many to delete on the spot', '/v1/topics/t/messages?before=290'],
  ['key', '/v1/messages?topics=t&key=k1'],
  ['publisher', '/v1/messages?topics=t&publisher=p1'],
])("the id of a message deleted by %s is refused, and its neighbour's is still a duplicate", async (_, path) => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  await publishAll(http, range(300).map(message));
  const check = async () => {
    expect(await again(http, 1)).toMatchObject(REFUSED);
    expect(await again(http, 299)).toMatchObject({ offset: 299, duplicate: true });
    expect(await ok(http.get('/v1/topics/t'))).toMatchObject({ nextOffset: 300 });
  };
  await ok(http.delete(path));
  await check();
  await gateway.restart();
  await check();
});

test('a deleted id is still refused after erasure and a rebuild from the log', async () => {
  const gateway = await startTestGateway({ embedded: true });
  const { http } = gateway;
  await publishAll(http, range(3).map(message));
  const { id } = await ok(http.delete('/v1/topics/t/messages/1?erase=now'));
  expect(await ok(http.get(`/v1/deletions/${id}?wait=60s`))).toMatchObject({ state: 'erased' });
  expect(await again(http, 1)).toMatchObject(REFUSED);
  await gateway.close();
  removeDerivedFiles(gateway.data);
  await gateway.restart();
  expect(await again(http, 1)).toMatchObject(REFUSED);
});

test('a retry of a message that retention has taken is a duplicate', async () => {
  const { http } = await startTestGateway();
  await ok(http.put('/v1/topics/t', { retention: { maxMessages: 1 } }));
  await publishAll(http, range(3).map(message));
  expect(await ok(http.get('/v1/topics/t'))).toMatchObject({ firstOffset: 2 });
  expect(await again(http, 0)).toMatchObject({ offset: 0, duplicate: true });
});

test('a message that retention takes before or after the deletion of another is still a duplicate', async () => {
  const { http } = await startTestGateway();
  await ok(http.put('/v1/topics/t', { retention: { maxMessages: 4 } }));
  await publishAll(http, range(5).map(message));
  await ok(http.delete('/v1/topics/t/messages/3'));
  await publishAll(http, [5, 6, 7, 8].map(message));
  expect(await ok(http.get('/v1/topics/t'))).toMatchObject({ firstOffset: 5 });
  for (const offset of [0, 1, 2, 4]) expect(await again(http, offset)).toMatchObject({ offset, duplicate: true });
  expect(await again(http, 3)).toMatchObject(REFUSED);
});

test('every deleted id is refused, however many separate deletions its topic has had', async () => {
  const { http } = await startTestGateway();
  await publishAll(http, range(40).map(message));
  for (const n of range(20)) await ok(http.delete(`/v1/topics/t/messages/${2 * n}`));
  for (const offset of range(40)) {
    expect(await again(http, offset)).toMatchObject(offset % 2 ? { offset, duplicate: true } : REFUSED);
  }
});
