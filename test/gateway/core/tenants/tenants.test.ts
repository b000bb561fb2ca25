import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { filesContaining, removeCheckpoints } from '../../../support/files.js';
import { ADMIN_KEY, startTestGateway } from '../../../support/gateway.js';
import { DOOMED, inBatches, message, SMALL_STORE } from '../../../support/markers.js';
import {
  connectClient,
  erased,
  listAll,
  makeKey,
  makeTenant,
  ok,
  openStream,
  outcome,
  publish,
  readAll,
  topicNames,
} from '../../../support/requests.js';

const send = (http, topic = 'a', body = 'x') => outcome(http.post(`/v1/topics/${topic}/messages`, body));
const actionsOf = async (http, query = '') =>
  (await listAll(http, `/v1/audit?limit=2${query}`, 'entries')).items.map(({ action }) => action);

test('tenants are created, replaced and listed, and bad ones refused', async () => {
  const { http } = await startTestGateway();
  const created = await http.put('/v1/tenants/acme', { quotas: { storedBytes: '1KiB', topics: null } });
  expect(created).toMatchObject({ status: 201, body: { tenant: 'acme', suspended: false } });
  expect(created.body.quotas).toEqual({ storedBytes: 1024 });
  const replaced = await http.put('/v1/tenants/acme', { suspended: true });
  expect([replaced.status, replaced.body]).toEqual([200, { ...created.body, quotas: {}, suspended: true }]);

  const racing = await Promise.all(['z', 'z', 'z', '0'].map((name) => outcome(http.put(`/v1/tenants/${name}`))));
  expect(racing.sort()).toEqual(['200', '200', '201', '201']);
  const { items } = await listAll(http, '/v1/tenants?limit=3', 'tenants');
  expect(items.map(({ tenant }) => tenant)).toEqual(['0', 'acme', 'default', 'z']);

  for (const name of ['Acme', '-a', 'a_b', 'a'.repeat(64)])
    expect(await outcome(http.put(`/v1/tenants/${name}`))).toBe('400 invalid_request');
  expect(await outcome(http.put('/v1/tenants/a', { quotas: { topic: 1 } }))).toBe('400 invalid_request');
  expect(await outcome(http.get('/v1/topics', { tenant: 'missing' }))).toBe('404 not_found');
  expect(await outcome(http.delete('/v1/tenants/default'))).toBe('409 conflict');
});

test("two tenants with the same names never see each other's messages, counts, cursors or receipts", async () => {
  const { http, url } = await startTestGateway();
  const [one, two] = [await makeTenant(http, 'one'), await makeTenant(http, 'two')];
  const stream = await openStream(url, '/v1/messages?topics=**', two.key);
  await ok(one.http.put('/v1/policies/**', { retention: { maxMessages: 3 } }));
  await publish(
    one.http,
    [0, 1, 2].map((index) => message('room', 'one', index, { id: `id-${index}`, publisher: 'p', key: 'k' })),
  );
  const acks = await publish(
    two.http,
    [0, 1, 2, 3].map((index) => message('room', 'two', index, { id: `id-${index}`, publisher: 'p', key: 'k' })),
  );
  expect(acks.map(({ offset, duplicate }) => [offset, duplicate])).toEqual(
    [0, 1, 2, 3].map((offset) => [offset, false]),
  );
  expect((await ok(http.get('/v1/tenants/one'))).usage.topics).toBe(1);

  for (const path of ['/v1/topics/room/messages?limit=1', '/v1/messages?topics=**']) {
    const { cursor } = await ok(one.http.get(path));
    expect(await outcome(two.http.get(`${path}&cursor=${cursor}`))).toBe('400 invalid_cursor');
  }
  const theirs = await readAll(two.http);
  const { id } = await ok(one.http.delete('/v1/messages?topics=**&key=k'));
  await erased(one.http, (await ok(one.http.delete('/v1/topics?match=**&erase=now'))).id);

  expect(await readAll(two.http)).toEqual(theirs);
  expect(await ok(two.http.get('/v1/topics/room'))).toMatchObject({ messages: 4 });
  expect(await outcome(two.http.get(`/v1/deletions/${id}`))).toBe('404 not_found');
  expect(await outcome(two.http.get(`/v1/deletions?after=${id}`))).toBe('400 invalid_request');
  expect((await ok(two.http.get('/v1/deletions'))).deletions).toEqual([]);
  expect(await readAll(two.http, '$deletions')).toEqual([]);
  expect(await actionsOf(two.http)).toEqual(['tenants.put', 'keys.create']);
  expect(await actionsOf((await makeKey(http, 'default')).http)).toEqual(['keys.create']);
  expect(await send(two.http, 'unguarded')).toBe('201');
  await expect.poll(stream.text).toContain('unguarded');
  expect(stream.text()).not.toContain('one-payload');
});

test('the quota on topics holds over all partitions, and a deletion frees it', async () => {
  const { http: admin } = await startTestGateway({ embedded: true });
  const { http } = await makeTenant(admin, 'acme', { quotas: { topics: 3 } });
  const outcomes = await Promise.all(Array.from({ length: 12 }, (_, index) => send(http, `t${index}`)));
  expect(outcomes.sort()).toEqual([...Array(3).fill('201'), ...Array(9).fill('403 quota_exceeded')]);
  expect(await outcome(http.put('/v1/topics/more'))).toBe('403 quota_exceeded');
  const [first] = await topicNames(http);
  expect(await send(http, first)).toBe('201');
  await erased(http, (await ok(http.delete(`/v1/topics/${first}?erase=now`))).id);
  expect(await send(http, 'more')).toBe('201');
});

test('the quota on stored bytes refuses what would pass it, and a deletion frees it', async () => {
  const { http: admin } = await startTestGateway();
  const { http } = await makeTenant(admin, 'acme', { quotas: { storedBytes: 2500 } });
  const outcomes = [];
  for (const topic of ['a', 'b', 'c']) outcomes.push(await send(http, topic, 'x'.repeat(1000)));
  expect(outcomes).toEqual(['201', '201', '403 quota_exceeded']);
  const [a, b] = (await ok(http.get('/v1/topics'))).topics;
  expect(a.bytes).toBeGreaterThanOrEqual(1000);
  const [published, delivered] = [2, 0].map((messages) => ({ messages, bytes: 1000 * messages }));
  const usage = { topics: 2, storedBytes: a.bytes + b.bytes, connections: 0, published, delivered };
  expect((await ok(admin.get('/v1/tenants/acme'))).usage).toEqual(usage);
  await erased(http, (await ok(http.delete('/v1/topics?match=*&guard=0s&erase=now'))).id);
  expect(await send(http, 'c', 'x'.repeat(1000))).toBe('201');
});

test.each([
  ['messages', { messagesPerSecond: 10 }],
  ['bytes', { bytesPerSecond: 1000 }],
])('a batch past the rate of %s is paid for afterwards, and Retry-After says for how long', async (_, quotas) => {
  const clock = new JumpingClock();
  const { http: admin } = await startTestGateway({ clock });
  const { http } = await makeTenant(admin, 'acme', { quotas });
  await publish(http, Array(6000).fill({ topic: 'a', data: 'x'.repeat(100), contentType: 'text/plain' }));

  const { status, headers, body } = await http.post('/v1/topics/a/messages', 'x');
  expect([status, body.error.code, body.error.retryable]).toEqual([429, 'rate_limited', true]);
  expect(Number(headers.get('retry-after'))).toBeGreaterThan(480);
  expect(await send(admin)).toBe('201');
  clock.jump(body.error.retryAfterMs - 120_000);
  expect(await send(http)).toBe('429 rate_limited');
  clock.jump(120_000);
  expect(await send(http)).toBe('201');
});

test('sockets and streams share the quota on connections, and give their places back', async () => {
  const { http: admin, url } = await startTestGateway();
  const { key } = await makeTenant(admin, 'acme', { quotas: { connections: 2 } });
  const client = await connectClient(url, { key });
  const stream = await openStream(url, '/v1/messages?topics=**', key);
  await expect(connectClient(url, { key })).rejects.toMatchObject({ code: 'quota_exceeded' });
  stream.close();
  await client.close();
  await expect.poll(async () => (await ok(admin.get('/v1/tenants/acme'))).usage.connections).toBe(0);
  await connectClient(url, { key });
});

test("the admin's connections take none of a tenant's quota, and a full tenant does not refuse them", async () => {
  const { http: admin, url } = await startTestGateway();
  const { key } = await makeTenant(admin, 'acme', { quotas: { connections: 1 } });
  await connectClient(url, { key: ADMIN_KEY, tenant: 'acme' });
  await connectClient(url, { key });
  await connectClient(url, { key: ADMIN_KEY, tenant: 'acme' });
  expect((await ok(admin.get('/v1/tenants/acme'))).usage.connections).toBe(1);
  expect((await ok(admin.get('/v1/stats'))).connections).toBe(3);
});

test("the admin can still erase a suspended tenant's data", async () => {
  const { http: admin } = await startTestGateway();
  await send((await makeTenant(admin, 'acme')).http);
  await ok(admin.put('/v1/tenants/acme', { suspended: true }));
  expect(await send(admin.as(ADMIN_KEY, 'acme'))).toBe('403 forbidden');
  expect(await outcome(admin.delete('/v1/topics/a', { tenant: 'acme' }))).toBe('202');
});

test("after offboarding, the tenant's markers are in no file, and its neighbour is intact", async () => {
  const gateway = await startTestGateway(SMALL_STORE);
  const { http: admin, data } = gateway;
  const [leaving, staying] = [await makeTenant(admin, 'leaving'), await makeTenant(admin, 'staying')];
  await ok(admin.post('/v1/tenants/leaving/keys', { name: DOOMED, grants: { publish: [`${DOOMED}.*`] } }));
  await ok(leaving.http.put(`/v1/policies/${DOOMED}.*`, { retention: { maxAge: '30d' } }));
  await ok(leaving.http.put(`/v1/topics/${DOOMED}.empty`));
  await ok(leaving.http.delete(`/v1/tokens?subject=${DOOMED}`));
  for (const batch of inBatches(Array.from({ length: 48 }, (_, index) => index))) {
    await publish(
      leaving.http,
      batch.map((index) => message(index % 2 ? `${DOOMED}.${index}` : 'room', DOOMED, index)),
    );
    await publish(
      staying.http,
      batch.map((index) => message('room', 'kept', index)),
    );
  }
  await gateway.restart();
  const kept = await readAll(staying.http);
  expect(filesContaining(data, DOOMED)).not.toEqual([]);

  const { status, body: receipt } = await admin.delete('/v1/tenants/leaving?erase=now');
  expect([status, receipt.target]).toEqual([202, { kind: 'tenant', tenant: 'leaving' }]);
  expect(await send(leaving.http)).toBe('401 unauthorized');
  expect((await erased(admin, receipt.id)).bytesReclaimed).toBeGreaterThan(4800);
  expect(filesContaining(data, DOOMED)).toEqual([]);
  expect(await readAll(staying.http)).toEqual(kept);

  await gateway.close();
  removeCheckpoints(data);
  await gateway.restart();
  expect(await readAll(staying.http)).toEqual(kept);
  expect(await outcome(admin.get('/v1/tenants/leaving'))).toBe('404 not_found');
  expect(filesContaining(data, DOOMED)).toEqual([]);
});

test("the admin can read a deleted tenant's trail, and a new tenant of that name inherits nothing", async () => {
  const { http: admin } = await startTestGateway();
  const first = await makeTenant(admin, 'acme');
  await ok(first.http.put('/v1/policies/**', { autoCreate: false }));
  await ok(first.http.put('/v1/topics/a'));
  await ok(first.http.delete('/v1/topics?match=b.*'));
  const { id } = await ok(admin.delete('/v1/tenants/acme'));

  const trail = ['tenants.put', 'keys.create', 'policies.put', 'topics.put', 'topics.deleteMatching', 'tenants.delete'];
  const former = admin.as(ADMIN_KEY, 'acme');
  expect(await actionsOf(former)).toEqual(trail);
  expect((await ok(former.get('/v1/deletions'))).deletions).toHaveLength(2);
  for (const request of [
    former.get('/v1/topics'),
    former.put('/v1/policies/a'),
    former.post('/v1/topics/a/messages', 'x'),
  ]) {
    expect(await outcome(request)).toBe('404 not_found');
  }

  const second = await makeTenant(admin, 'acme');
  expect(await send(second.http, 'b.1')).toBe('201');
  expect(await topicNames(second.http)).toEqual(['b.1']);
  expect(await actionsOf(second.http)).toEqual(['tenants.put', 'keys.create']);
  expect(await outcome(second.http.get(`/v1/deletions/${id}`))).toBe('404 not_found');
  expect(await outcome(second.http.get(`/v1/audit?deletedTenant=${id}`))).toBe('403 forbidden');
  expect(await actionsOf(admin, `&deletedTenant=${id}&order=newest`)).toEqual(trail.toReversed());
  expect((await ok(admin.get('/v1/deletions'))).deletions).toMatchObject([{ id }]);
  expect(await actionsOf(admin)).toEqual([
    'tenants.put',
    'keys.create',
    'tenants.delete',
    'tenants.put',
    'keys.create',
  ]);
});

test('the audit trail says who did what, and forgets the name of a topic that is gone', async () => {
  const { http: admin } = await startTestGateway();
  const { id: keyId, http } = await makeTenant(admin, 'acme');
  const { generation } = await ok(http.put('/v1/topics/user.1', { idleTtl: '7d' }));
  await ok(http.put('/v1/policies/user.*', { compact: false }));
  const entries = async () => (await ok(http.get('/v1/audit'))).entries.slice(2);
  const common = { id: expect.any(String), at: expect.any(Number), actor: `key:${keyId}` };
  const put = { ...common, action: 'topics.put', settings: { idleTtl: '7d' } };
  const policy = {
    ...common,
    action: 'policies.put',
    target: { kind: 'policy', pattern: 'user.*' },
    settings: { compact: false },
  };
  expect(await entries()).toEqual([{ ...put, target: { kind: 'topic', topic: 'user.1', generation } }, policy]);

  const receipt = await ok(http.delete('/v1/topics?match=user.*'));
  expect(await entries()).toEqual([
    { ...put, target: { kind: 'topic', topic: null, generation } },
    policy,
    { ...common, action: 'topics.deleteMatching', target: receipt.target, receipt: receipt.id },
  ]);
});
