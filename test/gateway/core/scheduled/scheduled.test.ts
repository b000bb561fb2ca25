import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { ADMIN_KEY, startTestGateway } from '../../../support/gateway.js';
import {
  DAY,
  HOUR,
  listAll,
  MINUTE,
  makeKey,
  makeTenant,
  makeToken,
  ok,
  outcome,
  publish,
} from '../../../support/requests.js';
import { connectTo, take } from '../../../support/sdk.js';

async function start(options = {}) {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock, ...options });
  const { http } = gateway;
  const dataOf = async (topic) => (await ok(http.get(`/v1/topics/${topic}/messages`))).messages.map(({ data }) => data);
  const listed = async (topic, as = http) => (await ok(as.get(`/v1/topics/${topic}/scheduled`))).scheduled;
  return { clock, gateway, http, dataOf, listed };
}

test('a scheduled message creates its topic, waits across a restart, and is then appended with all its fields', async () => {
  const { clock, gateway, http, dataOf, listed } = await start();
  const deliverAt = clock.now() + HOUR;
  const query = `deliverAt=${new Date(deliverAt).toISOString()}&key=k&publisher=ana`;
  const { status, body } = await http.post(`/v1/topics/remind/messages?${query}`, { text: 'hi' });
  expect({ status, body }).toEqual({ status: 202, body: { topic: 'remind', id: expect.any(String), deliverAt } });
  expect(await ok(http.get('/v1/topics/remind'))).toMatchObject({ nextOffset: 0, messages: 0 });
  const fields = { id: body.id, key: 'k', publisher: 'ana', data: { text: 'hi' } };
  await gateway.restart();
  clock.jump(59 * MINUTE);
  await publish(http, [{ topic: 'remind', data: 'first' }]);
  expect(await listed('remind')).toMatchObject([{ ...fields, deliverAt, state: 'waiting' }]);
  clock.jump(MINUTE);
  await expect.poll(() => dataOf('remind')).toHaveLength(2);
  const [, appended] = (await ok(http.get('/v1/topics/remind/messages'))).messages;
  expect(appended).toMatchObject({ ...fields, offset: 1 });
  expect(appended.timestamp).toBeGreaterThanOrEqual(deliverAt);
  expect(await listed('remind')).toEqual([]);
});

test('messages are listed and appended by their times, and those with one time in the order of scheduling', async () => {
  const { clock, http, dataOf } = await start();
  const now = clock.now();
  const messages = Array.from({ length: 50 }, (_, data) => ({
    topic: 't',
    data,
    deliverAt: now + (2 - (data % 2)) * HOUR,
  }));
  const results = await publish(http, [...messages, { topic: 't', data: 'now', expectedOffset: 0 }]);
  expect(new Set(results.slice(0, 50).map(({ id }) => id)).size).toBe(50);
  expect(results[50]).toMatchObject({ offset: 0 });
  const order = messages.toSorted((a, b) => a.deliverAt - b.deliverAt).map(({ data }) => data);
  const { items } = await listAll(http, '/v1/topics/t/scheduled?limit=7', 'scheduled');
  expect(items.map(({ data }) => data)).toEqual(order);
  expect(await outcome(http.get('/v1/topics/t/scheduled?after=x'))).toBe('400 invalid_request');
  expect(await outcome(http.get('/v1/topics/none/scheduled'))).toBe('404 topic_not_found');
  clock.jump(2 * HOUR);
  await expect.poll(() => dataOf('t')).toEqual(['now', ...order]);
});

test('an id replaces its waiting message, is free again afterwards, and makes a late retry harmless', async () => {
  const { clock, http, dataOf, listed } = await start();
  const schedule = async (data, when) => (await publish(http, [{ topic: 't', id: 'a/b c', data, ...when }]))[0];
  await schedule('old', { delay: '1m' });
  const { deliverAt } = await schedule('new', { delay: '2m' });
  expect(await listed('t')).toMatchObject([{ data: 'new' }]);
  clock.jump(2 * MINUTE);
  await expect.poll(() => dataOf('t')).toEqual(['new']);
  expect(await schedule('new', { deliverAt })).toEqual({ topic: 't', id: 'a/b c', deliverAt, duplicate: true });
  await schedule('next', { delay: '1m' });
  await schedule('sooner', { delay: '0s' });
  await expect.poll(() => dataOf('t')).toEqual(['new', 'sooner']);
  await schedule('never', { delay: '1m' });
  const path = `/v1/topics/t/scheduled/${encodeURIComponent('a/b c')}`;
  expect(await ok(http.delete(path))).toMatchObject({ topic: 't', id: 'a/b c' });
  expect(await outcome(http.delete(path))).toBe('404 not_found');
  await publish(http, [{ topic: 't', data: 'last', delay: '2m' }]);
  clock.jump(HOUR);
  await expect.poll(() => dataOf('t')).toEqual(['new', 'sooner', 'last']);
});

test("a token reaches only its own, and a key needs delete for a publisher's", async () => {
  const { gateway, http, listed } = await start();
  const as = async (subject) => http.as(await makeToken(http, subject, { publish: ['t'] }));
  const [ana, bob] = [await as('ana'), await as('bob')];
  const { http: writer } = await makeKey(http, 'default', { publish: ['t'] });
  for (const [data, who] of [ana, bob, writer].entries())
    await publish(who, [{ topic: 't', id: 'x', delay: '1h', data }]);
  expect(await listed('t', ana)).toMatchObject([{ publisher: 'ana', data: 0 }]);
  expect(await listed('t')).toMatchObject([{ data: 0 }, { data: 1 }, { data: 2 }]);
  const [own, ...others] = await listed('t', writer);
  expect([own.id, own.data, own.publisher, others]).toEqual(['x', undefined, undefined, []]);

  const path = '/v1/topics/t/scheduled/x';
  expect(await outcome(ana.delete(`${path}?publisher=bob`))).toBe('403 forbidden');
  expect(await outcome(writer.delete(`${path}?publisher=bob`))).toBe('403 forbidden');
  expect(await outcome(writer.delete(path))).toBe('200');
  expect(await outcome(writer.delete(path))).toBe('403 forbidden');
  expect(await outcome(http.delete(path))).toBe('409 conflict');
  expect(await ok(ana.delete(path))).toMatchObject({ publisher: 'ana' });
  expect(await outcome(ana.delete(path))).toBe('404 not_found');
  await gateway.restart({ allowDelete: false });
  expect(await outcome(http.delete(path))).toBe('403 deletion_disabled');
  await gateway.restart({ allowDelete: true });
  expect(await ok(http.delete(path))).toMatchObject({ publisher: 'bob' });
});

test("replacing a publisher's waiting message takes of a key what cancelling it does, but a retry is harmless", async () => {
  const { clock, gateway, http, listed } = await start();
  const { http: writer } = await makeKey(http, 'default', { publish: ['t'] });
  const deliverAt = clock.now() + HOUR;
  const send = (who, data, at) =>
    who.post('/v1/messages', { messages: [{ topic: 't', id: 'x', publisher: 'ana', data, deliverAt: at }] });
  const result = async (request) => (await request).body.results[0];
  await ok(send(writer, 'first', deliverAt));
  expect(await result(send(writer, 'again', deliverAt))).toMatchObject({ id: 'x', deliverAt, duplicate: true });
  expect(await result(send(writer, 'later', deliverAt + 1))).toMatchObject({ error: { code: 'forbidden' } });
  expect(await listed('t')).toMatchObject([{ data: 'first' }]);
  await ok(send(http, 'replaced', deliverAt + 1));
  await gateway.restart({ allowDelete: false });
  expect(await result(send(http, 'later', deliverAt + 2))).toMatchObject({ error: { code: 'forbidden' } });
  expect(await listed('t')).toMatchObject([{ data: 'replaced' }]);
});

test('an id that the gateway made replaces and cancels its message, like any other', async () => {
  const { http, listed } = await start();
  const [first, second] = await publish(
    http,
    [0, 1].map((data) => ({ topic: 't', data, delay: '1h' })),
  );
  await publish(http, [{ topic: 't', id: first.id, data: 2, delay: '2h' }]);
  await publish(http, [{ topic: 't', id: second.id, publisher: 'ana', data: 3, delay: '3h' }]);
  expect(await listed('t')).toMatchObject([{ data: 1 }, { data: 2 }, { data: 3 }]);
  for (const { id } of [first, second]) await ok(http.delete(`/v1/topics/t/scheduled/${id}`));
  expect(await listed('t')).toMatchObject([{ data: 3 }]);
});

test('a message whose topic is sealed by its time stays listed as failed', async () => {
  const { clock, gateway, http, dataOf, listed } = await start();
  await publish(http, [
    { topic: 't', id: 'late', data: 'late', delay: '1h' },
    { topic: 't', data: 'end', final: true },
    { topic: 'other', data: 'on time', delay: '2h' },
  ]);
  expect(await outcome(http.post('/v1/topics/t/messages?delay=1h', {}))).toBe('409 topic_sealed');
  clock.jump(2 * HOUR);
  await expect.poll(() => dataOf('other')).toEqual(['on time']);
  await gateway.restart();
  expect(await listed('t')).toMatchObject([{ state: 'failed', error: { code: 'topic_sealed' }, data: 'late' }]);
  expect(await dataOf('t')).toEqual(['end']);
  await ok(http.delete('/v1/topics/t/scheduled/late'));
  expect(await listed('t')).toEqual([]);
});

test('retention takes what an idle topic holds, but neither its scheduled messages nor the topic until they are gone', async () => {
  const { clock, http, dataOf } = await start();
  await ok(http.put('/v1/policies/*', { idleTtl: '1h', retention: { maxAge: '2h' } }));
  await publish(http, [
    { topic: 't', data: 'old' },
    { topic: 't', data: 'later', delay: '1d' },
    { topic: 'u', id: 'x', data: 'never', delay: '2d' },
  ]);
  clock.jump(90 * MINUTE);
  expect(await dataOf('t')).toEqual([]);
  clock.jump(DAY - 90 * MINUTE);
  await expect.poll(() => dataOf('t')).toEqual(['later']);
  await ok(http.delete('/v1/topics/u/scheduled/x'));
  expect(await outcome(http.get('/v1/topics/u'))).toBe('404 topic_not_found');
  clock.jump(HOUR + MINUTE);
  expect(await outcome(http.get('/v1/topics/t'))).toBe('404 topic_not_found');
});

test('a waiting message takes quota once, and gives it back when it is cancelled', async () => {
  const { clock, http: admin } = await start();
  const { http } = await makeTenant(admin, 'acme', { quotas: { storedBytes: 1500, topics: 1 } });
  const stored = async () => (await ok(admin.get('/v1/tenants/acme'))).usage.storedBytes;
  const schedule = async (id, topic = 't') =>
    (await http.post('/v1/messages', [{ topic, id, delay: '1h', data: 'x'.repeat(1000) }])).body.results[0].error?.code;
  expect(await schedule('a')).toBeUndefined();
  const bytes = await stored();
  expect(bytes).toBeGreaterThan(1000);
  expect([await schedule('b'), await schedule('a', 'u')]).toEqual(['quota_exceeded', 'quota_exceeded']);
  expect(await schedule('a')).toBeUndefined();
  await ok(http.delete('/v1/topics/t/scheduled/a'));
  expect(await stored()).toBe(0);
  expect(await schedule('b')).toBeUndefined();
  clock.jump(HOUR);
  await expect.poll(async () => (await ok(http.get('/v1/topics/t'))).messages).toBe(1);
  expect(await stored()).toBe(bytes);
});

test('a listing shows bytes, and JSON that it could not parse exactly, as base64', async () => {
  const { http, listed } = await start();
  const payloads = { 'application/json': '{"n":12345678901234567890}', 'image/png': 'png' };
  const batch = Object.entries(payloads).map(([contentType, text]) => ({ contentType, dataBase64: btoa(text) }));
  await publish(
    http,
    batch.map((message) => ({ ...message, topic: 't', delay: '1h' })),
  );
  expect(await listed('t')).toMatchObject(batch);
});

test('the SDK schedules, lists and cancels, and a subscriber gets the message when it is due', async () => {
  const { clock, gateway } = await start();
  const client = await connectTo(gateway);
  const first = await client.publish('t', 'cancelled', { delay: '1m' });
  const deliverAt = new Date(clock.now() + HOUR);
  const { results } = await client.publishBatch([
    { topic: 't', data: 'later', id: 'x', deliverAt },
    { topic: 't', data: 'now' },
  ]);
  expect(results).toEqual([
    { topic: 't', id: 'x', deliverAt: deliverAt.getTime() },
    expect.objectContaining({ offset: 0 }),
  ]);
  expect((await client.scheduled.list('t')).scheduled).toMatchObject([first, { id: 'x' }]);
  expect(await client.scheduled.cancel('t', first.id)).toEqual(first);
  const subscription = await client.subscribe('t', { from: 'earliest' });
  clock.jump(HOUR);
  expect((await take(subscription, 2)).map((message) => message.text())).toEqual(['now', 'later']);
});

test('what a member has scheduled is dropped if it may not publish when that is due, in a moved tenant too', async () => {
  const { clock, gateway, http, dataOf, listed } = await start();
  const subjects = ['removed', 'muted', 'stays', 'granted'];
  for (const subject of subjects) {
    await ok(http.put(`/v1/subjects/${subject}/topics/room`));
    const grants = subject === 'granted' ? { publish: ['room'] } : undefined;
    const { token } = await ok(http.post('/v1/tokens', { subject, ttl: '1h', member: true, grants }));
    await publish(http.as(token), [{ topic: 'room', data: subject, delay: '1h' }]);
  }
  await publish(http, [{ topic: 'room', data: 'by a key', publisher: 'removed', delay: '1h' }]);
  for (const subject of ['removed', 'granted']) await ok(http.delete(`/v1/subjects/${subject}/topics/room`));
  await ok(http.put('/v1/subjects/muted/topics/room', { publish: false }));
  await ok(http.put('/v1/tenants/moved', {}));
  const moved = http.as(ADMIN_KEY, 'moved');
  await ok(moved.post('/v1/import', (await http.get('/v1/export?exact=true')).text));
  await gateway.restart();

  clock.jump(2 * HOUR);
  await expect.poll(async () => [...(await listed('room')), ...(await listed('room', moved))]).toEqual([]);
  expect(await dataOf('room')).toEqual(['stays', 'granted', 'by a key']);
  const { messages } = await ok(moved.get('/v1/topics/room/messages'));
  expect(messages.map(({ data }) => data)).toEqual(['stays', 'granted', 'by a key']);
});
