import { expect, test } from 'vitest';
import { partitionOfTopic } from '../../../../storage/api/topic-hash.js';
import { filesContaining } from '../../../support/files.js';
import { groupAt, names, startGroup } from '../../../support/groups.js';
import {
  erased,
  listAll,
  makeKey,
  makeTenant,
  makeToken,
  ok,
  outcome,
  publish,
  readAll,
} from '../../../support/requests.js';
import { connectTo, range } from '../../../support/sdk.js';

const ALL = { tenants: '*' };
const orders = (topics: string[], data: unknown = 0) => topics.map((name) => ({ topic: `orders.${name}`, data }));
const places = (jobs) => jobs.map(({ tenant, topic, offset }) => `${tenant} ${topic} ${offset}`).sort();

test('four workers drain present and future tenants, in order within each topic', async () => {
  const gateway = await startGroup(ALL);
  const { http, group } = gateway;
  const { key } = await makeKey(http, 'default', { consumeAcrossTenants: ['workers'] });
  const seen = new Map<string, number[]>();
  const work = async () => {
    for await (const job of (await connectTo(gateway, { key })).group('workers').consume()) {
      const place = `${job.tenant} ${job.topic}`;
      seen.set(place, [...(seen.get(place) ?? []), job.json()]);
      job.ack();
    }
  };
  for (const _ of range(4)) work().catch(() => {});
  const tenants = names(30).map((name) => `${name}x`);
  await Promise.all(
    tenants.map(async (name) => {
      const messages = range(5).flatMap((data) => [...orders(['a', 'b'], data), { topic: 'other', data }]);
      await publish((await makeTenant(http, name)).http, messages);
    }),
  );
  await expect.poll(async () => (await group.info()).lag).toBe(0);
  const expected = tenants.flatMap((name) => ['a', 'b'].map((topic) => [`${name} orders.${topic}`, range(5)]));
  expect(Object.fromEntries(seen)).toEqual(Object.fromEntries(expected));
});

test("a tenant's new job comes in the next pull, beside another's backlog that survives a restart", async () => {
  const { http, group, restart } = await startGroup(ALL, { partitions: 2 });
  const [big, small] = [await makeTenant(http, 'big'), await makeTenant(http, 'small')];
  await publish(big.http, [...orders(names(1500), 0), ...orders(names(1500), 1)]);
  const done = [];
  for (const offset of range(3)) {
    await publish(small.http, orders(['new']));
    const jobs = await group.pull({ limit: 4 });
    expect(places(jobs)).toContain(`small orders.new ${offset}`);
    await group.ack(jobs);
    done.push(...jobs.filter(({ tenant }) => tenant === 'big'));
    expect((await group.info()).lag).toBe(3000 - done.length);
    if (offset === 1) await restart();
  }
  await publish(big.http, orders(names(1500), 2));
  done.push(...(await group.drain()));
  const byTopic = new Map<string, number[]>();
  for (const { topic, data } of done) byTopic.set(topic, [...(byTopic.get(topic) ?? []), data]);
  expect([...byTopic.values()]).toEqual(Array(1500).fill([0, 1, 2]));
  // The tenant has rejoined the scan, and wakes a pull that waits.
  const waiting = group.pull({ wait: '30s' });
  await publish(big.http, orders(['late']));
  expect(places(await waiting)).toEqual(['big orders.late 0']);
});

test('a tenant whose every topic is stuck leaves room for the others', async () => {
  // With this many partitions, the group has room for 8,192 unfinished topics in each.
  const { http, group } = await startGroup({ ...ALL, backoff: ['1d'] }, { partitions: 64, embedded: true });
  const [broken, healthy] = [await makeTenant(http, 'broken'), await makeTenant(http, 'healthy')];
  const inFirst = (tenant: number, count: number) =>
    names(count * 80)
      .filter((name) => partitionOfTopic(tenant, `orders.${name}`, 64) === 0)
      .slice(0, count);
  await publish(broken.http, orders(inFirst(2, 8500)));
  for (let jobs = await group.pull({ limit: 1000 }); jobs.length > 0; jobs = await group.pull({ limit: 1000 })) {
    await group.nack(jobs);
  }
  expect((await group.info()).stuck).toBe(4096);
  await publish(healthy.http, orders(inFirst(3, 5)));
  expect((await group.pull()).map(({ tenant }) => tenant)).toEqual(Array(5).fill('healthy'));
});

test('no credential but the admin key and the spelled-out grant can pull, see or seek the group', async () => {
  const { http, group } = await startGroup(ALL);
  const acme = await makeTenant(http, 'acme');
  await publish(acme.http, orders(['a']));
  const everything = { publish: ['**'], subscribe: ['**'], manage: ['**'], delete: ['**'], consume: ['**'] };
  const owner = await makeKey(http, 'default');
  const outsiders = [
    acme.http,
    owner.http,
    (await makeKey(http, 'default', everything)).http,
    (await makeKey(http, 'default', { ...everything, consumeAcrossTenants: ['other'] })).http,
    http.as(await makeToken(http, 'ann', everything)),
  ];
  const [job] = await group.pull();
  for (const outsider of outsiders) {
    const answers = [
      outsider.get(group.path),
      outsider.get(`${group.path}/topics`),
      outsider.post(`${group.path}/pull`),
      outsider.post(`${group.path}/ack`, { deliveries: [job.delivery] }),
      outsider.post(`${group.path}/seek`, { from: 'earliest' }),
      outsider.delete(group.path),
    ];
    expect(await Promise.all(answers.map(outcome))).toEqual(Array(6).fill('404 not_found'));
    expect((await ok(outsider.get('/v1/groups'))).groups).toEqual([]);
    expect(await outcome(outsider.put('/v1/groups/mine', { ...ALL, topics: ['**'] }))).toBe('403 forbidden');
  }
  const token = { subject: 'ann', ttl: '1h', grants: { consumeAcrossTenants: ['workers'] } };
  expect(await outcome(owner.http.post('/v1/tokens', token))).toBe('403 forbidden');
  expect((await owner.http.get('/v1/audit')).text).not.toContain('workers');
  expect((await http.get('/v1/audit')).text).toContain('workers');

  const worker = (await makeKey(http, 'default', token.grants)).http;
  expect(await groupAt(worker).release(job)).toEqual(['ok']);
  expect(places(await groupAt(worker).pull())).toEqual(['acme orders.a 0']);
  expect((await ok(worker.get('/v1/groups'))).groups).toMatchObject([{ group: 'workers', tenants: '*' }]);
  expect(await outcome(worker.post(`${group.path}/seek`, { from: 'latest' }))).toBe('403 forbidden');
  const mover = (await makeKey(http, 'default', { ...token.grants, subscribe: ['orders.*'] })).http;
  expect(await outcome(mover.post(`${group.path}/seek`, { from: 'latest' }))).toBe('200');
  expect(await outcome(mover.put(group.path, { topics: ['orders.*'] }))).toBe('403 forbidden');
  expect(await outcome(mover.delete(group.path))).toBe('403 forbidden');
});

test("a tenant's own group of the same name is another group, and neither kind turns into the other", async () => {
  const { http, group, fill } = await startGroup(ALL);
  const acme = await makeTenant(http, 'acme');
  await groupAt(acme.http).put({});
  await publish(acme.http, orders(['a']));
  await fill('b');
  expect(places(await groupAt(acme.http).drain())).toEqual(['undefined orders.a 0']);
  expect(places(await group.drain())).toEqual(['acme orders.a 0', 'default orders.b 0']);
  expect(await outcome(http.put(group.path, { topics: ['orders.*'] }))).toBe('409 conflict');
  for (const name of ['a', 'x']) await groupAt(http, name).put({});
  expect(await outcome(http.put('/v1/groups/a', { ...ALL, topics: ['orders.*'] }))).toBe('409 conflict');
  const { items } = await listAll(http, '/v1/groups?limit=1', 'groups');
  expect(items.map(({ group, tenants = '' }) => group + tenants)).toEqual(['a', 'workers*', 'x']);
});

test('a dead letter stays in its tenant, waits for no other tenant, and is erased with its original', async () => {
  const { http, group, data, restart } = await startGroup({ ...ALL, deadLetter: 'failed' }, { partitions: 2 });
  const [sealed, open] = [await makeTenant(http, 'sealed'), await makeTenant(http, 'open')];
  await publish(sealed.http, [{ topic: 'failed', data: 'end', final: true }, ...orders(names(8), 'kept')]);
  await group.nack(await group.pull(), { terminal: true });
  await publish(open.http, orders(names(8), 'MARKER'));
  await group.nack(await group.pull(), { terminal: true });
  expect(await readAll(open.http, 'failed')).toHaveLength(8);
  expect(await readAll(http, 'failed')).toEqual([]);
  expect(await group.stuck()).toMatchObject(Array(8).fill({ tenant: 'sealed', state: 'deadLettering' }));

  await ok(sealed.http.delete('/v1/topics/failed?guard=0s'));
  await restart();
  await expect.poll(() => readAll(sealed.http, 'failed')).toHaveLength(8);
  const receipts = names(8).map((name) => ok(open.http.delete(`/v1/topics/orders.${name}?erase=now`)));
  for (const { id } of await Promise.all(receipts)) await erased(open.http, id);
  expect(filesContaining(data, 'MARKER')).toEqual([]);
});

test.each(['loaded', 'not loaded'])('deleting a tenant takes it out of a group that is %s', async (condition) => {
  const { http, group, data, restart } = await startGroup({ ...ALL, backoff: ['1d'] }, { partitions: 1 });
  const [leaving, staying] = [await makeTenant(http, 'leaving'), await makeTenant(http, 'staying')];
  await publish(leaving.http, orders(names(1000), 'MARKER'));
  const [failing, held] = await group.pull({ limit: 2 });
  await group.nack(failing, { reason: 'Could not handle MARKER' });
  expect(await outcome(leaving.http.delete(`/v1/topics/${held.topic}`))).toBe('409 topic_in_use');
  await publish(staying.http, orders(['a']));
  if (condition === 'not loaded') await restart();
  await erased(http, (await ok(http.delete('/v1/tenants/leaving?erase=now'))).id);
  expect(filesContaining(data, 'MARKER')).toEqual([]);
  expect(await group.info()).toMatchObject({ lag: 1, inFlight: 0, stuck: 0 });
  expect(await group.ack(held)).toEqual(['delivery_expired']);
  await publish((await makeTenant(http, 'leaving')).http, orders(['again']));
  expect(places(await group.drain())).toEqual(['leaving orders.again 0', 'staying orders.a 0']);
});

test('an SDK loop takes the tenants in its buffer in turns', async () => {
  const gateway = await startGroup(ALL, { partitions: 1 });
  const [big, small] = [await makeTenant(gateway.http, 'big'), await makeTenant(gateway.http, 'small')];
  await publish(big.http, orders(names(20)));
  const jobs = (await connectTo(gateway)).group('workers').consume({ prefetch: 100 });
  await jobs.next();
  await publish(small.http, orders(['a']));
  await expect.poll(async () => (await gateway.group.info()).inFlight).toBe(21);
  await expect.poll(async () => (await jobs.next()).value.tenant, { interval: 100 }).toBe('small');
  expect((await jobs.next()).value.tenant).toBe('big');
});
