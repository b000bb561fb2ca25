import { expect, test } from 'vitest';
import { filesContaining, removeCheckpoints } from '../../../support/files.js';
import { groupAt, labels, names, startGroup } from '../../../support/groups.js';
import { erased, HOUR, makeKey, makeTenant, ok, outcome, publish, readAll } from '../../../support/requests.js';
import { connectTo } from '../../../support/sdk.js';

const LETTERS = { deadLetter: 'failed' };
const redrive = async (http, body = {}, query = '') =>
  (await ok(http.post(`/v1/groups/workers/redrive${query}`, body))).redriven;
const free = (http, verb, name, query = '') => http.post(`/v1/groups/workers/topics/orders.${name}/${verb}${query}`);

/** Makes a dead letter of everything that the group has. */
async function giveUp(group, reason = 'Broken') {
  for (let jobs = await group.pull({ limit: 1000 }); jobs.length > 0; jobs = await group.pull({ limit: 1000 })) {
    await group.nack(jobs, { terminal: true, reason });
  }
}

test("a retry ends one topic's pause, keeps its attempts, and wakes a pull", async () => {
  const { group, fill, http } = await startGroup({ backoff: ['1d'] });
  await fill(['a', 'b'], 2);
  await group.nack(await group.pull());
  const waiting = group.pull({ wait: '30s' });
  expect(await ok(free(http, 'retry', 'a'))).toEqual({ topic: 'orders.a', offset: 0 });
  const jobs = await waiting;
  expect(labels(jobs)).toEqual(['a0#2']);
  await group.nack(jobs);
  expect(await group.pull()).toEqual([]);
  expect(await outcome(free(http, 'retry', 'healthy'))).toBe('409 conflict');
});

test('a skip finishes the failed message for this group alone, also while a worker holds it', async () => {
  const { group, fill, http, restart } = await startGroup({ backoff: ['0s', '1d'] });
  const other = groupAt(http, 'other');
  await other.put({});
  await fill('a', 3);
  await group.nack(await group.pull());
  const held = await group.pull();
  expect(await outcome(free(http, 'skip', 'a', '?offset=1'))).toBe('409 conflict');
  expect(await ok(free(http, 'skip', 'a', '?offset=0'))).toEqual({ topic: 'orders.a', offset: 0 });
  expect(await outcome(free(http, 'skip', 'a'))).toBe('409 conflict');
  expect(await group.ack(held)).toEqual(['delivery_expired']);
  await restart();
  expect(labels(await group.drain())).toEqual(['a1', 'a2']);
  expect(labels(await other.drain())).toEqual(['a0', 'a1', 'a2']);
  expect((await ok(http.get('/v1/audit'))).entries.at(-1)).toMatchObject({ action: 'groups.skip' });
});

test('a skipped message becomes a dead letter with its last reason, if the group has them', async () => {
  const { group, fill, http } = await startGroup({ ...LETTERS, backoff: ['1d'] });
  await fill('a', 2);
  await group.nack(await group.pull(), { reason: 'No such card' });
  await ok(free(http, 'skip', 'a'));
  const headers = { 'topicmux-reason': 'No such card', 'topicmux-attempts': '1' };
  expect(await readAll(http, 'failed')).toMatchObject([{ headers }]);
  expect(labels(await group.drain())).toEqual(['a1']);
});

test('a redrive gives a group its own dead letters once, as they first came, and nobody else anything', async () => {
  const { group, http, restart, close, data } = await startGroup(LETTERS);
  const [other, auditor] = [groupAt(http, 'other'), groupAt(http, 'auditor')];
  await other.put(LETTERS);
  await auditor.put({ topics: ['**'] });
  const message = { topic: 'orders.a', key: 'k', headers: { trace: 't' }, data: { n: 1 } };
  await publish(http, [message, message, { topic: 'orders.b', data: 2 }, { topic: 'failed', data: 'no letter' }]);
  const first = await group.pull();
  await group.release(first);
  await Promise.all([giveUp(group), giveUp(other)]);
  await auditor.drain();
  const before = await readAll(http);

  expect(await redrive(http)).toBe(3);
  expect(await redrive(http)).toBe(0);
  await close();
  removeCheckpoints(data);
  await restart();
  expect(await group.info()).toMatchObject({ lag: 3 });
  const again = await group.drain();
  expect(labels(again)).toEqual(['a0', 'a1', 'b0']);
  for (const job of first) expect(again).toContainEqual({ ...job, delivery: expect.any(String) });
  expect(await redrive(http)).toBe(0);
  expect([await other.pull(), await auditor.pull()]).toEqual([[], []]);
  expect(await readAll(http)).toEqual(before);
});

test('a redrive selects by original topic and by filter, and leaves the rest for later', async () => {
  const { group, fill, http } = await startGroup(LETTERS);
  await fill(['a', 'b'], 3);
  await giveUp(group);
  await fill('c');
  await giveUp(group, 'Timed out');
  expect(await redrive(http, { topics: ['orders.a'], filter: 'data == 2' })).toBe(1);
  const held = await group.pull();
  expect(await redrive(http, { filter: 'topic == "orders.a"' })).toBe(2);
  expect(await group.pull()).toEqual([]);
  await group.ack(held);
  expect(labels([...held, ...(await group.drain())])).toEqual(['a2', 'a0', 'a1']);
  expect(await redrive(http, { filter: 'headers["topicmux-reason"] == "Timed out"' })).toBe(1);
  expect(await redrive(http)).toBe(3);
  expect(labels(await group.drain())).toEqual(['b0', 'b1', 'b2', 'c0']);
  expect(await outcome(http.post(`${group.path}/redrive`, { filter: 'data ==' }))).toBe('400 invalid_filter');
});

test('a redriven message has fresh attempts, can be stuck and skipped, and can be redriven again', async () => {
  const { group, fill, http, restart } = await startGroup({ ...LETTERS, backoff: ['1d'] });
  await fill('a', 2);
  await giveUp(group);
  await redrive(http);
  await group.nack(await group.pull(), { reason: 'Still broken' });
  await restart();
  expect(await group.stuck()).toMatchObject([{ topic: 'orders.a', offset: 0, attempts: 1, reason: 'Still broken' }]);
  await ok(free(http, 'skip', 'a'));
  expect(labels(await group.drain())).toEqual(['a1']);
  const headers = { 'topicmux-origin-topic': 'orders.a', 'topicmux-origin-offset': '0' };
  expect((await readAll(http, 'failed'))[2]).toMatchObject({ headers });
  expect(await redrive(http)).toBe(1);
  expect(labels(await group.drain())).toEqual(['a0']);
});

test('a dead letter is redriven after its original has expired, but not after that was deleted', async () => {
  const { group, http, clock, data } = await startGroup({ ...LETTERS, backoff: ['1d'] });
  await ok(http.put('/v1/topics/orders.aged', { retention: { maxAge: '1h' } }));
  await publish(http, [
    { topic: 'orders.aged', data: 'kept' },
    { topic: 'orders.gone', data: 'MARKER' },
    { topic: 'orders.gone', data: 'MARKER' },
  ]);
  await giveUp(group);
  clock.jump(2 * HOUR);
  expect(await readAll(http, 'orders.aged')).toEqual([]);
  expect(await redrive(http)).toBe(3);
  const jobs = await group.pull();
  await group.nack(jobs, { reason: 'Later', delay: '0s' });
  await erased(http, (await ok(http.delete('/v1/topics/orders.gone?erase=now'))).id);
  expect(filesContaining(data, 'MARKER')).toEqual([]);
  expect(await group.drain()).toMatchObject([{ topic: 'orders.aged', data: 'kept' }]);
  expect(await group.info()).toMatchObject({ lag: 0, stuck: 0 });
});

test('a redrive of thousands delivers each once, and in order within its topic', async () => {
  const { group, fill, http } = await startGroup({ ...LETTERS, maxInFlightPerTopic: 10 });
  await fill(names(300), 5);
  await giveUp(group);
  expect(await redrive(http)).toBe(1500);
  expect((await group.info()).lag).toBe(1500);
  const expected = names(300).flatMap((name) => [0, 1, 2, 3, 4].map((offset) => ({ topic: `orders.${name}`, offset })));
  expect(labels(await group.drain())).toEqual(labels(expected));
});

test('over all tenants, each acts on the tenant that is named, and a namesake group keeps its own letters', async () => {
  const gateway = await startGroup({ ...LETTERS, tenants: '*', backoff: ['1d'] });
  const { group, http, adminKey } = gateway;
  const tenants = [await makeTenant(http, 'acme'), await makeTenant(http, 'zenith'), await makeTenant(http, 'third')];
  const namesake = groupAt(tenants[0].http);
  await namesake.put(LETTERS);
  for (const tenant of tenants) await publish(tenant.http, [{ topic: 'orders.a', data: 0 }]);
  await group.nack(await group.pull());
  const { groups } = await connectTo(gateway);
  expect(await outcome(free(http, 'skip', 'a'))).toBe('400 invalid_request');
  await groups.retry('workers', 'orders.a', { tenant: 'acme' });
  expect(await group.pull()).toMatchObject([{ tenant: 'acme', attempt: 2 }]);
  for (const tenant of ['acme', 'third']) await groups.skip('workers', 'orders.a', { tenant, offset: 0 });
  await ok(free(http.as(adminKey, 'zenith'), 'skip', 'a'));

  expect(await redrive(tenants[0].http)).toBe(0);
  expect(await outcome(tenants[0].http.post(`${group.path}/redrive?tenant=zenith`))).toBe('400 invalid_request');
  expect(await outcome(tenants[1].http.post(`${group.path}/redrive`))).toBe('404 not_found');
  const worker = await makeKey(http, 'default', { consumeAcrossTenants: ['workers'] });
  expect(await outcome(worker.http.post(`${group.path}/redrive`))).toBe('403 forbidden');
  expect(await groups.redrive('workers', { tenant: 'zenith', topics: ['orders.*'] })).toEqual({ redriven: 1 });
  expect(await group.drain()).toMatchObject([{ tenant: 'zenith', topic: 'orders.a', attempt: 1 }]);
  expect(await groups.redrive('workers')).toEqual({ redriven: 2 });
  expect((await group.drain()).map(({ tenant }) => tenant).sort()).toEqual(['acme', 'third']);
});

test("an SDK worker that nacks a redriven message loses none of its topic's newer ones", async () => {
  const gateway = await startGroup({ ...LETTERS, ackWait: '1h' }, { partitions: 1 });
  const { group, fill, http } = gateway;
  await fill('a');
  await giveUp(group);
  await redrive(http);
  await fill('a');
  const jobs = (await connectTo(gateway)).group('workers').consume({ prefetch: 10 });
  const { value: first } = await jobs.next();
  await first.nack({ delay: '1d' });
  const { value: second } = await jobs.next();
  expect(labels([first, second])).toEqual(['a0', 'a1']);
});
