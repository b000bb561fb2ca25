import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { removeCheckpoints } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import {
  connectClient,
  HOUR,
  listAll,
  makeKey,
  makeTenant,
  makeToken,
  ok,
  outcome,
} from '../../../support/requests.js';

const membersOf = async (http, topic, query = '') =>
  (await listAll(http, `/v1/topics/${topic}/members${query}`, 'members')).items;
const topicsOf = async (http, subject) =>
  (await listAll(http, `/v1/subjects/${subject}/topics`, 'topics')).items.map(({ topic }) => topic);

test('a membership creates its topic, can be changed and removed, and is audited without names', async () => {
  const { http } = await startTestGateway();
  const subject = 'a/b ü*\0';
  const path = `/v1/subjects/${encodeURIComponent(subject)}/topics/room.1`;
  expect(await http.put(path)).toMatchObject({ status: 201, body: { subject, publish: true, history: true } });
  expect(await ok(http.get('/v1/topics/room.1'))).toMatchObject({ nextOffset: 0 });
  expect(await outcome(http.put(path, { publish: false }))).toBe('200');
  expect(await membersOf(http, 'room.1')).toEqual([{ subject, publish: false }]);
  expect(await outcome(http.delete(path))).toBe('200');
  expect(await outcome(http.delete(path))).toBe('404 not_found');
  expect(await membersOf(http, 'room.1')).toEqual([]);
  expect(await outcome(http.get('/v1/topics/room.2/members'))).toBe('404 topic_not_found');
  for (const topic of ['room.*', '$deletions']) {
    expect((await http.put(`/v1/subjects/ana/topics/${topic}`)).status).toBe(400);
  }

  const { entries } = await ok(http.get('/v1/audit'));
  const target = (added, removed) => ({ kind: 'memberships', added, removed, hash: expect.any(String) });
  expect(entries.slice(-3).map(({ id: _, at: __, ...entry }) => entry)).toEqual([
    { actor: 'admin', action: 'members.put', target: target(1, 0) },
    { actor: 'admin', action: 'members.put', target: target(1, 0) },
    { actor: 'admin', action: 'members.delete', target: target(0, 1) },
  ]);
});

test('a change takes a key with manage and each right that it confers, and in a batch each stands alone', async () => {
  const { http } = await startTestGateway();
  const key = await makeKey(http, 'default', { manage: ['a.*', 'b.*'], subscribe: ['a.*', 'c.*'], publish: ['a.1'] });
  await ok(http.put('/v1/subjects/ana/topics/b.2'));
  const add = [{ topic: 'a.1' }, { topic: 'a.2' }, { topic: 'a.3', publish: false }, { topic: 'b.1', publish: false }];
  const { status, body } = await key.http.post('/v1/memberships', {
    add: add.map((item) => ({ subject: 'ana', ...item })),
    remove: ['b.2', 'b.3', 'c.1'].map((topic) => ({ subject: 'ana', topic })),
  });
  expect([status, body.failed]).toEqual([207, 3]);
  expect(body.results.map(({ error, removed, publish }) => error?.code ?? removed ?? publish)).toEqual([
    ...[true, 'forbidden', false, 'forbidden'],
    ...[true, false, 'forbidden'],
  ]);
  expect(await topicsOf(http, 'ana')).toEqual(['a.1', 'a.3']);

  const token = http.as(await makeToken(http, 'ana', { manage: ['**'], subscribe: ['**'], publish: ['**'] }));
  expect(await outcome(token.put('/v1/subjects/ana/topics/a.9'))).toBe('403 forbidden');
  expect(await outcome(token.delete('/v1/subjects/ana/topics/a.1'))).toBe('403 forbidden');
  expect(await outcome(token.delete('/v1/subjects/ana'))).toBe('403 forbidden');

  const malformed = await http.post('/v1/memberships', {
    add: ['ok', 'a..b'].map((topic) => ({ subject: 'bo', topic })),
  });
  expect(malformed.body.error).toMatchObject({ code: 'invalid_topic', index: 1 });
  expect(await topicsOf(http, 'bo')).toEqual([]);
});

test('long listings come whole and in order, also after a rebuild from the log', async () => {
  const gateway = await startTestGateway({ partitions: 3, checkpointRecords: 500 });
  const client = await connectClient(gateway.url, { key: gateway.adminKey });
  const names = Array.from({ length: 600 }, (_, index) => `n${index}`).sort();
  const add = names.flatMap((name) => [
    { subject: name, topic: 'all' },
    { subject: 'ana', topic: name },
  ]);
  const remove = add.slice(200, 400);
  expect((await client.members.change({ add, remove })).failed).toBe(0);
  const left = names.toSpliced(100, 100);
  const check = async () => {
    for (const limit of [1000, 77]) {
      const members = await membersOf(gateway.http, 'all', `?limit=${limit}`);
      expect(members.map(({ subject }) => subject)).toEqual(left);
      const inbox = await listAll(gateway.http, `/v1/subjects/ana/topics?limit=${limit}`, 'topics');
      expect(inbox.items.map(({ topic }) => topic)).toEqual(left);
      expect(inbox.pages).toHaveLength(Math.ceil(left.length / limit));
    }
    return (await ok(gateway.http.get('/v1/tenants/default'))).usage.storedBytes;
  };
  const storedBytes = await check();
  await gateway.close();
  removeCheckpoints(gateway.data);
  await gateway.restart();
  expect(await check()).toBe(storedBytes);
});

test('memberships end with their topic, however it ends, and a new topic of that name has none', async () => {
  const clock = new JumpingClock();
  const { http } = await startTestGateway({ clock });
  const topics = ['kept', 'named', 'matched.1', 'idle'];
  await ok(http.put('/v1/policies/idle', { idleTtl: '1m' }));
  await ok(http.post('/v1/memberships', { add: topics.map((topic) => ({ subject: 'ana', topic })) }));
  await ok(http.delete('/v1/topics/named'));
  await ok(http.delete('/v1/topics?match=matched.*'));
  clock.jump(HOUR);
  expect(await topicsOf(http, 'ana')).toEqual(['kept']);
  for (const topic of topics.slice(1)) {
    await ok(http.put(`/v1/subjects/bob/topics/${topic}`));
    expect(await membersOf(http, topic)).toEqual([{ subject: 'bob', publish: true }]);
  }
  expect(await topicsOf(http, 'ana')).toEqual(['kept']);
});

test("memberships count toward the tenant's quotas until they end", async () => {
  const { http: admin } = await startTestGateway({ partitions: 2 });
  const { http } = await makeTenant(admin, 'acme', { quotas: { topics: 1, storedBytes: 1000 } });
  const usage = async () => (await ok(admin.get('/v1/tenants/acme'))).usage.storedBytes;
  const add = Array.from({ length: 20 }, (_, index) => ({ subject: `u${index + 10}`, topic: 'r' }));
  const { body } = await http.post('/v1/memberships', { add });
  expect([body.failed, body.results[19].error.code, await usage()]).toEqual([6, 'quota_exceeded', 14 * 68]);
  expect(await outcome(http.put('/v1/subjects/u10/topics/r', { publish: false }))).toBe('200');
  await ok(http.delete('/v1/subjects/u10/topics/r'));
  expect((await http.put('/v1/subjects/u10/topics/s')).body.error.message).toContain('1 topics');
  await ok(http.delete('/v1/topics/r'));
  await expect.poll(usage).toBe(0);
});
