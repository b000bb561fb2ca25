import { expect, test } from 'vitest';
import * as api from '../../../../gateway/transports/kafka/wire/group-apis.js';
import { JumpingClock } from '../../../support/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectKafka } from '../../../support/kafka-client.js';
import { consumerOf, groupNames, named, subscription } from '../../../support/kafka-groups.js';
import { MINUTE, makeTenant, makeToken, ok, outcome, publish } from '../../../support/requests.js';

const start = (options = {}) => startTestGateway({ kafkaApiPort: 0, partitions: 2, ...options });
const stateOf = async (consumer) => (await consumer.describe()).state;

/** Rebalances until all are in one generation, and gives each one's share. */
async function settle(consumers, work?) {
  const shares = [];
  let done = false;
  const run = async (consumer, index) => {
    do {
      if (consumer.generation < 0 || (await consumer.heartbeat()) !== 'NONE') {
        shares[index] = undefined;
        shares[index] = await consumer.rebalance(work);
      }
      done ||= consumers.every(({ generation }, at) => shares[at] && generation === consumer.generation);
    } while (!done);
  };
  await Promise.all(consumers.map(run));
  return shares;
}

test('members that join together are all known, and each topic has exactly one owner', async () => {
  const gateway = await start();
  const work = Array.from({ length: 24 }, (_, index) => `t${index}`).sort();
  const consumers = await Promise.all(Array.from({ length: 8 }, () => consumerOf(gateway, 'g')));
  const shares = await settle(consumers, work);
  expect(shares.map(({ length }) => length)).toEqual(Array(8).fill(3));
  expect(shares.flat().sort()).toEqual(work);

  const [leaver, ...rest] = consumers;
  expect(await leaver.leave()).toBe('NONE');
  expect(await leaver.heartbeat()).toBe('UNKNOWN_MEMBER_ID');
  expect(await rest[0].heartbeat()).toBe('REBALANCE_IN_PROGRESS');
  expect((await Promise.all(rest.map((each) => each.rebalance(work)))).flat().sort()).toEqual(work);
});

test('a rebalance fences the generation before it, and a changed subscription starts another', async () => {
  const gateway = await start();
  await publish(gateway.http, [{ topic: 'orders', data: 1 }]);
  const first = await consumerOf(gateway, 'g', { protocols: ['sticky', 'range'] });
  await first.rebalance();
  expect(await first.describe()).toMatchObject({ state: 'Stable', protocolType: 'consumer', protocol: 'sticky' });
  const stranger = await consumerOf(gateway, 'g', { protocols: ['other'] });
  expect(named(await stranger.join())).toBe('INCONSISTENT_GROUP_PROTOCOL');
  expect(named(await stranger.join({ memberId: 'made-up' }))).toBe('UNKNOWN_MEMBER_ID');
  expect(named(await stranger.join({ sessionTimeoutMs: 31 * MINUTE }))).toBe('INVALID_SESSION_TIMEOUT');

  const second = await consumerOf(gateway, 'g', { topics: ['orders', 'refunds'] });
  const joining = second.join();
  await expect.poll(() => first.heartbeat()).toBe('REBALANCE_IN_PROGRESS');
  expect(await first.commit({ orders: 1 }), 'before it gives its topics up').toEqual(['NONE']);
  const led = await first.join();
  expect(led).toMatchObject({ generation: 2, protocol: 'range', leader: first.memberId });
  expect(led.members.map(({ metadata }) => metadata)).toEqual([['orders'], ['orders', 'refunds']].map(subscription));
  expect(await joining).toMatchObject({ generation: 2, leader: first.memberId, members: [] });
  expect(await first.commit({ orders: 0 })).toEqual(['REBALANCE_IN_PROGRESS']);
  const syncing = second.sync();
  await first.sync({ [second.memberId]: 'orders' });
  expect(String((await syncing).assignment)).toBe('orders');
  first.generation = 1;
  expect([await first.heartbeat(), ...(await first.commit({ orders: 0 }))]).toEqual(
    Array(2).fill('ILLEGAL_GENERATION'),
  );
  const outsider = await consumerOf(gateway, 'g');
  expect(await outsider.commit({ orders: 0 })).toEqual(['UNKNOWN_MEMBER_ID']);
  expect(await outsider.committed()).toEqual({ orders: 1 });

  expect((await second.join()).generation, 'the same request again').toBe(2);
  // The second round of a cooperative rebalance starts like this.
  second.settings.topics = ['refunds'];
  const again = second.join();
  await expect.poll(() => stateOf(outsider)).toBe('PreparingRebalance');
  expect([(await first.join()).generation, (await again).generation]).toEqual([3, 3]);
});

test('a member is removed when it goes silent, does not join again, or leads without assigning', async () => {
  const clock = new JumpingClock();
  const gateway = await start({ clock, embedded: true });
  const watcher = await consumerOf(gateway, 'g');
  const silent = await consumerOf(gateway, 'g', { sessionTimeoutMs: MINUTE });
  const [stuck, leader] = [await consumerOf(gateway, 'g'), await consumerOf(gateway, 'g')];
  await settle([silent, stuck]);
  clock.jump(MINUTE);
  await expect.poll(() => stuck.heartbeat()).toBe('REBALANCE_IN_PROGRESS');
  expect(await silent.heartbeat()).toBe('UNKNOWN_MEMBER_ID');

  const joining = leader.join();
  await expect.poll(async () => (await watcher.describe()).members.length).toBe(2);
  clock.jump(5 * MINUTE);
  expect((await joining).members).toHaveLength(1);
  expect(await stuck.heartbeat()).toBe('UNKNOWN_MEMBER_ID');
  clock.jump(5 * MINUTE);
  await expect.poll(() => stateOf(watcher)).toBe('Empty');
  clock.jump(21 * MINUTE);
  await expect.poll(() => stateOf(watcher), { message: 'it never committed' }).toBe('Dead');
});

test('a static member restarts without a rebalance, and fences its earlier process', async () => {
  const gateway = await start();
  const members = [
    await consumerOf(gateway, 'g', { instanceId: 'a' }),
    await consumerOf(gateway, 'g', { instanceId: 'b' }),
  ];
  const shares = await settle(members, ['x', 'y']);
  for (const version of [5, 9]) {
    const told = [];
    for (const [index, old] of [...members].entries()) {
      members[index] = await consumerOf(gateway, 'g', { instanceId: old.instanceId, version });
      const { leader, memberId, skipAssignment, generation } = await members[index].join();
      if (leader === memberId) told.push({ skipAssignment });
      expect([generation, String((await members[index].sync()).assignment)]).toEqual([
        old.generation,
        ...shares[index],
      ]);
      expect([await old.heartbeat(), named(await old.join())]).toEqual(['FENCED_INSTANCE_ID', 'FENCED_INSTANCE_ID']);
    }
    expect(told, 'the leader is not asked to assign').toEqual(version < 9 ? [] : [{ skipAssignment: true }]);
  }
  expect(await members[0].heartbeat()).toBe('NONE');

  const changed = await consumerOf(gateway, 'g', { instanceId: 'b', topics: ['refunds'] });
  const joining = changed.rebalance(['x']);
  await expect.poll(() => members[0].heartbeat()).toBe('REBALANCE_IN_PROGRESS');
  members[0].memberId = '';
  expect(await members[0].leave(), 'by its instance id alone').toBe('NONE');
  expect(await joining).toEqual(['x']);
});

test('a static member that restarts with another favourite assignor starts a rebalance', async () => {
  const gateway = await start();
  await (await consumerOf(gateway, 'g', { instanceId: 'a' })).rebalance();
  const upgraded = await consumerOf(gateway, 'g', { instanceId: 'a', protocols: ['cooperative-sticky', 'range'] });
  expect(await upgraded.join()).toMatchObject({ generation: 2, protocol: 'cooperative-sticky', skipAssignment: false });
});

test('the oldest versions of the requests form a group, and transactions are refused at once', async () => {
  const gateway = await start();
  const client = await connectKafka(gateway);
  const { host, port } = await client.send(api.FIND_COORDINATOR, 0, { key: 'g' });
  expect(`${host}:${port}`).toBe(gateway.kafkaAddress);
  const refused = await client.send(api.FIND_COORDINATOR, 3, { key: 'tx', keyType: 1 });
  expect(named(refused)).toBe('TRANSACTIONAL_ID_AUTHORIZATION_FAILED');

  const join = { groupId: 'g', sessionTimeoutMs: MINUTE, protocolType: 'connect', protocols: [{ name: 'p' }] };
  expect(named(await client.send(api.JOIN_GROUP, 0, { ...join, groupId: '' }))).toBe('INVALID_GROUP_ID');
  const claim = { ...(await client.send(api.JOIN_GROUP, 0, join)), groupId: 'g' };
  const assignments = [{ memberId: claim.memberId, assignment: Buffer.from('all') }];
  expect(String((await client.send(api.SYNC_GROUP, 0, { ...claim, assignments })).assignment)).toBe('all');
  expect(named(await client.send(api.HEARTBEAT, 0, claim))).toBe('NONE');
  await publish(gateway.http, [{ topic: 'orders', data: 1 }]);
  await client.send(api.OFFSET_COMMIT, 1, { ...claim, topics: [{ name: 'orders', partitions: [{ offset: 1 }] }] });
  const twice = [{ name: 'orders', partitions: [0, 0] }];
  expect((await client.send(api.OFFSET_FETCH, 0, { ...claim, topics: twice })).topics).toMatchObject([
    { partitions: [{ offset: 1 }] },
  ]);
  expect(named(await client.send(api.LEAVE_GROUP, 0, claim))).toBe('NONE');
  expect(named(await client.send(api.LEAVE_GROUP, 0, claim))).toBe('UNKNOWN_MEMBER_ID');
});

test('a shutdown does not wait for a rebalance', async () => {
  const gateway = await start({ drainTimeout: '1h' });
  const [first, second] = [await consumerOf(gateway, 'g'), await consumerOf(gateway, 'g')];
  await first.rebalance();
  const joining = second.join();
  await expect.poll(() => first.heartbeat()).toBe('REBALANCE_IN_PROGRESS');
  await gateway.close();
  expect(named(await joining)).toBe('NOT_COORDINATOR');
});

test('a group belongs to its tenant, is apart from our own, and needs grants', async () => {
  const gateway = await start();
  const acme = await makeTenant(gateway.http, 'acme');
  for (const http of [gateway.http, acme.http]) {
    await publish(
      http,
      ['open.a', 'secret.a'].map((topic) => ({ topic, data: 1 })),
    );
  }
  await ok(acme.http.put('/v1/groups/team.g', { topics: ['**'] }));
  const login = { user: 'acme', password: acme.key };
  for (const group of ['team.g', 'any name/at all']) {
    expect(await (await consumerOf(gateway, group, login)).commit({ 'open.a': 1, 'secret.a': 1 })).toEqual([
      'NONE',
      'NONE',
    ]);
  }
  expect((await ok(acme.http.get('/v1/groups/team.g'))).lag).toBe(2);
  const neighbour = await consumerOf(gateway, 'team.g');
  expect([await neighbour.committed(), await groupNames(neighbour.client)]).toEqual([{}, []]);
  expect([await stateOf(neighbour), await neighbour.delete()]).toEqual(['Dead', 'GROUP_ID_NOT_FOUND']);

  const password = await makeToken(acme.http, 'ana', { consume: ['team.*'], subscribe: ['open.*'] });
  const narrow = await consumerOf(gateway, 'team.g', { user: 'acme', password });
  expect(await groupNames(narrow.client)).toEqual(['team.g']);
  expect(await narrow.committed()).toEqual({ 'open.a': 1 });
  const refused = 'TOPIC_AUTHORIZATION_FAILED';
  expect(await narrow.commit({ 'open.a': 0, 'secret.a': 0, 'secret.none': 0 })).toEqual(['NONE', refused, refused]);
  const [hidden] = (await narrow.fetchOffsets(['secret.a'])).topics[0].partitions;
  expect([named(hidden), hidden.offset]).toEqual([refused, -1]);
  const shown = await ok(acme.http.as(password).get('/v1/kafka-groups/team.g'));
  expect(shown.offsets.map(({ topic }) => topic)).toEqual(['open.a']);
  expect(await narrow.delete(), 'it has offsets in a hidden topic').toBe('GROUP_AUTHORIZATION_FAILED');
  const members = ['open.a', 'secret.a'].map((topic) => consumerOf(gateway, 'team.g', { ...login, topics: [topic] }));
  await settle(await Promise.all(members), ['one', 'other']);
  const sizes = ({ members }) => members.map(({ metadata, assignment }) => [metadata.length, assignment.length > 0]);
  expect(sizes(await narrow.describe()).sort()).toEqual([
    [0, false],
    [subscription(['open.a']).length, true],
  ]);

  const barred = await consumerOf(gateway, 'any name/at all', { user: 'acme', password });
  const answers = [
    named(await barred.client.send(api.FIND_COORDINATOR, 3, { key: barred.groupId })),
    ...[await barred.join(), await barred.sync(), await barred.fetchOffsets(), await barred.describe()].map(named),
    ...[await barred.heartbeat(), await barred.delete(), ...(await barred.commit({ 'open.a': 0 }))],
  ];
  expect(answers).toEqual(Array(8).fill('GROUP_AUTHORIZATION_FAILED'));
  const path = `/v1/kafka-groups/${encodeURIComponent(barred.groupId)}`;
  expect([await outcome(acme.http.as(password).get(path)), await outcome(acme.http.get(path))]).toEqual([
    '403 forbidden',
    '200',
  ]);

  await ok(gateway.http.put('/v1/tenants/acme', { suspended: true }));
  const suspended = await consumerOf(gateway, barred.groupId, login);
  expect([await suspended.commit({ 'open.a': 0 }), await suspended.delete()]).toEqual([
    ['NONE'],
    'GROUP_AUTHORIZATION_FAILED',
  ]);
});

test("one subject's groups and metadata are bounded, and leave room for the others", async () => {
  const gateway = await start();
  await publish(gateway.http, [{ topic: 'orders', data: 1 }]);
  const tokenFor = (subject) => makeToken(gateway.http, subject, { consume: ['**'], subscribe: ['**'] });
  const [password, others] = [await tokenFor('greedy'), await tokenFor('modest')];
  const client = await connectKafka(gateway, { password });
  const topics = [{ name: 'orders', partitions: [{ offset: 1 }] }];
  const commit = async (groupId) =>
    named((await client.send(api.OFFSET_COMMIT, 8, { groupId, topics })).topics[0].partitions[0]);
  const codes = await Promise.all(Array.from({ length: 101 }, (_, index) => commit(`g${index}`)));
  expect(codes).toEqual([...Array(100).fill('NONE'), 'POLICY_VIOLATION']);
  await client.send(api.DELETE_GROUPS, 2, { groups: ['g99'] });
  expect(await commit('g100')).toBe('NONE');

  const protocols = [{ name: 'range', metadata: Buffer.alloc(7 * 2 ** 20) }];
  const join = async (group, password) =>
    named(await (await consumerOf(gateway, group, { password })).join({ protocols }));
  const joins = await Promise.all(Array.from({ length: 9 }, (_, index) => join(`g${index}`, password)));
  expect(joins.sort()).toEqual(['GROUP_MAX_SIZE_REACHED', ...Array(8).fill('NONE')]);
  expect(await join('new', others)).toBe('NONE');
});
