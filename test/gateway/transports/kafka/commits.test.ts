import { expect, test } from 'vitest';
import { DELETE_TOPICS } from '../../../../gateway/transports/kafka/wire/admin-apis.js';
import { OFFSET_DELETE } from '../../../../gateway/transports/kafka/wire/group-apis.js';
import { nodeDisk } from '../../../../storage/platform/disk.js';
import { freePort } from '../../../kafka/support/broker.js';
import { startCli } from '../../../support/cli.js';
import { JumpingClock } from '../../../support/clock.js';
import { run } from '../../../support/damage.js';
import { filesContaining, removeCheckpoints, temporaryFolder } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connectKafka } from '../../../support/kafka-client.js';
import { consumerOf, groupNames, named } from '../../../support/kafka-groups.js';
import { fetchFrom, listOffset } from '../../../support/kafka-records.js';
import { SMALL_STORE } from '../../../support/markers.js';
import { spawnGateway } from '../../../support/process.js';
import { DAY, erased, makeTenant, makeToken, ok, publish } from '../../../support/requests.js';

const UNKNOWN = 'UNKNOWN_TOPIC_OR_PARTITION';
const start = (options = {}) => startTestGateway({ kafkaApiPort: 0, partitions: 2, ...options });
const fill = (http, topic, count) =>
  publish(
    http,
    Array.from({ length: count }, (_, data) => ({ topic, data })),
  );
const bytesAppended = async (http) =>
  Number(/^topicmux_appended_bytes_total (\d+)/m.exec((await http.get('/metrics')).text)[1]);

test('a consumer that only commits gets back its offsets and metadata, and its lag is shown', async () => {
  const gateway = await start();
  await Promise.all([fill(gateway.http, 'a', 10), fill(gateway.http, 'b', 5), fill(gateway.http, 'c', 1)]);
  const consumer = await consumerOf(gateway, 'g');
  expect(await consumer.commit({ a: 2, b: 4, 'b/1': 1, none: 1, 'a..b': 1 }, 'é "note"')).toEqual([
    'NONE',
    'NONE',
    UNKNOWN,
    UNKNOWN,
    UNKNOWN,
  ]);
  expect(await consumer.commit({ a: 3 }, 'x'.repeat(4097))).toEqual(['OFFSET_METADATA_TOO_LARGE']);
  expect(await consumer.committed(['a', 'c', 'none'])).toEqual({ a: 2, c: -1, none: -1 });
  expect((await consumer.fetchOffsets(['b'])).topics[0].partitions).toMatchObject([
    { offset: 4, metadata: 'é "note"' },
  ]);

  await ok(gateway.http.delete('/v1/topics/a/messages?before=6'));
  const summary = { group: 'g', state: 'Empty', memberCount: 0, lag: 5 };
  expect(await ok(gateway.http.get('/v1/kafka-groups'))).toEqual({ groups: [summary], next: null });
  const page = await ok(gateway.http.get('/v1/kafka-groups/g?limit=1'));
  expect(page).toMatchObject({ ...summary, offsets: [{ topic: 'a', offset: 2, nextOffset: 10, lag: 4 }] });
  const rest = await ok(gateway.http.get(`/v1/kafka-groups/g?after=${page.next}`));
  expect(rest).toMatchObject({ offsets: [{ topic: 'b', lag: 1 }], next: null });

  consumer.settings.topics = ['a'];
  await consumer.rebalance();
  const topics = ['a', 'b'].map((name) => ({ name, partitions: [0] }));
  const removed = await consumer.client.send(OFFSET_DELETE, 0, { groupId: 'g', topics });
  expect(removed.topics.map(({ partitions }) => named(partitions[0]))).toEqual(['GROUP_SUBSCRIBED_TO_TOPIC', 'NONE']);
  expect([await consumer.committed(), await consumer.delete()]).toEqual([{ a: 2 }, 'NON_EMPTY_GROUP']);
  expect(await groupNames(consumer.client, { states: ['stable'] })).toEqual(['g']);
  expect(await groupNames(consumer.client, { states: ['Empty'] })).toEqual([]);
  await consumer.leave();
  expect([await consumer.delete(), await consumer.committed(), await groupNames(consumer.client)]).toEqual([
    'NONE',
    {},
    [],
  ]);
});

test('after kill -9 the commits are there, and a member commits what it had read before it joins again', async () => {
  const kafkaApiPort = await freePort();
  const gateway = await spawnGateway({ kafkaApiPort, partitions: 2 });
  const address = { kafkaAddress: `127.0.0.1:${kafkaApiPort}` };
  await Promise.all([fill(gateway.http, 'a', 9), fill(gateway.http, 'b', 9)]);
  const member = await consumerOf(address, 'g');
  await member.rebalance();
  await member.commit({ a: 3, b: 4 }, 'note');
  await gateway.kill();
  removeCheckpoints(gateway.data);
  await gateway.restart();

  const newcomer = await consumerOf(address, 'g');
  expect((await newcomer.fetchOffsets()).topics).toMatchObject([
    { name: 'a', partitions: [{ offset: 3, metadata: 'note' }] },
    { name: 'b', partitions: [{ offset: 4 }] },
  ]);
  const joining = newcomer.rebalance(['a', 'b']);
  member.client = await connectKafka(address);
  await expect.poll(async () => (await member.describe()).members.length).toBe(2);
  expect([await member.heartbeat(), ...(await member.commit({ a: 7 }))]).toEqual(['REBALANCE_IN_PROGRESS', 'NONE']);
  expect([await member.rebalance(['a', 'b']), await joining]).toEqual([['a'], ['b']]);
  expect([member.generation, await newcomer.committed()]).toEqual([2, { a: 7, b: 4 }]);
});

test('a restore brings back the commits of its backup, but for topics that were deleted since', async () => {
  const gateway = await start({ embedded: true });
  await Promise.all([fill(gateway.http, 'a', 9), fill(gateway.http, 'b', 9)]);
  const consumer = await consumerOf(gateway, 'g');
  await consumer.commit({ a: 3 }, 'note');
  await consumer.commit({ b: 4 }, 'DOOMED-note');
  const [backup, data] = [temporaryFolder(), temporaryFolder()];
  expect(await run('backup', backup, '--data', gateway.data)).toMatchObject({ code: 0 });
  await consumer.commit({ a: 8 });
  const { id } = await ok(gateway.http.delete('/v1/topics/b'));
  await gateway.close();
  expect(await run('restore', backup, '--data', data, '--deletions-from', gateway.data)).toMatchObject({ code: 0 });

  const restored = await start({ data, embedded: true });
  expect((await (await consumerOf(restored, 'g')).fetchOffsets()).topics).toMatchObject([
    { name: 'a', partitions: [{ offset: 3, metadata: 'note' }] },
  ]);
  await erased(restored.http, id);
  expect(filesContaining(data, 'DOOMED')).toEqual([]);
});

test('on a full disk a group still forms and reads its offsets, and a commit is told to try again', async () => {
  let freeBytes = 2 ** 40;
  const disk = { ...nodeDisk, space: () => ({ freeBytes, totalBytes: 2 ** 40 }) };
  const kafkaApiPort = await freePort();
  const gateway = await start({ disk, kafkaApiPort, embedded: true, logLevel: 'silent' });
  await Promise.all([fill(gateway.http, 'a', 9), fill(gateway.http, 'b', 9)]);
  await (await consumerOf(gateway, 'g')).commit({ a: 3 });
  freeBytes = 2 ** 22;
  await gateway.restart();
  const member = await consumerOf(gateway, 'g');
  expect(await member.rebalance()).toEqual(['all']);
  for (const offsets of [{ a: 4 }, { b: 1 }])
    expect(await member.commit(offsets)).toEqual(['COORDINATOR_NOT_AVAILABLE']);
  expect([await member.commit({ a: 3 }), await member.committed()]).toEqual([['NONE'], { a: 3 }]);
});

test('the command line shows groups and their lag', async () => {
  const { gateway, ok } = await startCli({ kafkaApiPort: 0 });
  await fill(gateway.http, 'orders', 5);
  await (await consumerOf(gateway, 'billing/eu')).commit({ orders: 2 });
  expect(await ok('kafka-groups')).toMatch(/^billing\/eu +Empty +0 +3$/m);
  expect(await ok('kafka-groups', 'offsets', 'billing/eu')).toMatch(/^orders +0 +2 +5 +3$/m);
});

test("a re-created topic starts clean, and a running member's stale commit is refused", async () => {
  const gateway = await start();
  const recreate = async (count) => {
    await ok(gateway.http.delete('/v1/topics/orders?guard=0s&force=true'));
    await fill(gateway.http, 'orders', count);
  };
  await fill(gateway.http, 'orders', 6);
  const [member, watcher] = [await consumerOf(gateway, 'g'), await consumerOf(gateway, 'g')];
  await member.rebalance();
  await member.commit({ orders: 4 });
  await recreate(9);
  expect([await watcher.committed(), await watcher.committed(['orders'])]).toEqual([{}, { orders: -1 }]);
  expect(await member.commit({ orders: 6 })).toEqual([UNKNOWN]);
  member.client = await connectKafka(gateway);
  expect(await member.commit({ orders: 6 }), 'on a new connection').toEqual([UNKNOWN]);
  expect(await watcher.committed()).toEqual({});
  expect([await member.commit({ orders: 8 }), await watcher.committed()], 'it has read on').toEqual([
    ['NONE'],
    { orders: 8 },
  ]);

  await recreate(8);
  expect([await member.commit({ orders: 8 }), await watcher.committed()], 'a repeat').toEqual([['NONE'], {}]);
});

test("after a restart, a member's commit is refused if its topic may have been created again", async () => {
  const clock = new JumpingClock();
  const gateway = await start({ clock });
  const topics = ['orders', 'steady', 'young'];
  for (const topic of ['orders', 'steady']) await fill(gateway.http, topic, 6);
  const member = await consumerOf(gateway, 'g', { topics });
  await member.rebalance();
  await member.commit({ orders: 4 });
  clock.jump(1000);
  await ok(gateway.http.delete('/v1/topics/orders?guard=0s&force=true'));
  for (const topic of ['orders', 'young']) await fill(gateway.http, topic, 9);
  await member.commit({ young: 2 });
  await gateway.restart();

  member.client = await connectKafka(gateway);
  expect(await member.commit({ orders: 6, steady: 5, young: 3 })).toEqual(['REBALANCE_IN_PROGRESS', 'NONE', 'NONE']);
  await member.rebalance();
  expect(await member.committed(topics)).toEqual({ orders: -1, steady: 5, young: 3 });
  expect([await member.commit({ orders: 1 }), await member.committed(['orders'])]).toEqual([['NONE'], { orders: 1 }]);
});

test.each(['a member', 'a consumer that only commits'])(
  'the commits of %s count again once it has found its place in the re-created topic',
  async (kind) => {
    const gateway = await start();
    await fill(gateway.http, 'orders', 6);
    const [consumer, fetcher] = [await consumerOf(gateway, 'g'), await connectKafka(gateway)];
    if (kind === 'a member') await consumer.rebalance();
    await fetchFrom(fetcher, 'orders', 0);
    await consumer.commit({ orders: 2 });
    await ok(gateway.http.delete('/v1/topics/orders?guard=0s&force=true'));
    await fill(gateway.http, 'orders', 9);
    for (const orders of [3, 4, 1]) expect(await consumer.commit({ orders })).toEqual([UNKNOWN]);
    expect(await consumer.committed()).toEqual({});

    expect(named(await fetchFrom(fetcher, 'orders', 6))).toBe('OFFSET_OUT_OF_RANGE');
    await fetchFrom(fetcher, 'orders', (await listOffset(fetcher, 'orders', -2)).offset);
    expect([await consumer.commit({ orders: 2 }), await consumer.committed()]).toEqual([['NONE'], { orders: 2 }]);
  },
);

test('a commit of 0 in a topic that is only shown is kept, without creating it or storing its name', async () => {
  const gateway = await start({ embedded: true });
  const [one, two, three] = ['EARLY.one', 'EARLY.two', 'EARLY.three'];
  let consumer = await consumerOf(gateway, 'g');
  expect(await consumer.commit({ [one]: 0, [two]: 0, [three]: 0 })).toEqual(['NONE', 'NONE', 'NONE']);
  expect(await consumer.commit({ noted: 0 }, 'note')).toEqual([UNKNOWN]);
  const password = await makeToken(gateway.http, 'ana', { consume: ['g'], subscribe: ['**'] });
  expect(await (await consumerOf(gateway, 'g', { password })).commit({ unshown: 0 })).toEqual([UNKNOWN]);
  expect([await consumer.committed([one, 'noted']), await consumer.committed()]).toEqual([{ [one]: 0, noted: -1 }, {}]);
  const removed = await consumer.client.send(OFFSET_DELETE, 0, {
    groupId: 'g',
    topics: [{ name: three, partitions: [0] }],
  });
  expect(named(removed.topics[0].partitions[0])).toBe('NONE');
  await gateway.restart();
  expect(filesContaining(gateway.data, 'EARLY')).toEqual([]);

  await fill(gateway.http, one, 3);
  consumer = await consumerOf(gateway, 'g');
  expect(await consumer.committed([one, two, three])).toEqual({ [one]: 0, [two]: 0, [three]: -1 });
  expect([await consumer.commit({ [one]: 2 }), await consumer.committed([one])]).toEqual([['NONE'], { [one]: 2 }]);
  await ok(gateway.http.delete(`/v1/topics/${one}?guard=0s`));
  expect(await consumer.committed([one]), 'a later life starts clean').toEqual({ [one]: -1 });
  await consumer.delete();
  await consumer.commit({ other: 0 });
  expect(await consumer.committed([two])).toEqual({ [two]: -1 });
});

test('a commit of 0 is kept from a consumer that has not noticed a new life, and its later ones are not', async () => {
  const gateway = await start();
  await fill(gateway.http, 'orders', 6);
  const [member, fetcher] = [await consumerOf(gateway, 'g'), await connectKafka(gateway)];
  await member.rebalance();
  await fetchFrom(fetcher, 'orders', 0);
  await ok(gateway.http.delete('/v1/topics/orders?guard=0s&force=true'));
  await fill(gateway.http, 'orders', 9);
  expect([await member.commit({ orders: 0 }), await member.commit({ orders: 6 })]).toEqual([['NONE'], [UNKNOWN]]);
  expect(await member.committed()).toEqual({ orders: 0 });
});

test("a tool's commit is about the topic as it is now", async () => {
  const gateway = await start();
  await fill(gateway.http, 'orders', 6);
  const tool = await consumerOf(gateway, 'g');
  await tool.commit({ orders: 4 });
  await ok(gateway.http.delete('/v1/topics/orders?guard=0s'));
  await fill(gateway.http, 'orders', 9);
  expect([await tool.commit({ orders: 4 }), await tool.committed()]).toEqual([['NONE'], { orders: 4 }]);
});

test('a commit of many topics writes little, and nothing if it changes nothing', async () => {
  const gateway = await start({ embedded: true });
  const names = Array.from({ length: 2000 }, (_, index) => `topic.${index}`);
  await publish(
    gateway.http,
    names.map((topic) => ({ topic, data: 1 })),
  );
  const consumer = await consumerOf(gateway, 'g');
  const offsets = (offset) => Object.fromEntries(names.map((name) => [name, offset]));
  const written = async (commits) => {
    const before = await bytesAppended(gateway.http);
    expect(new Set(await consumer.commit(commits))).toEqual(new Set(['NONE']));
    return (await bytesAppended(gateway.http)) - before;
  };
  await written(offsets(0));
  expect(await written(offsets(1))).toBeLessThan(20 * names.length);
  // An idle log may be given a mark meanwhile.
  expect(await written(offsets(1))).toBeLessThan(200);
  expect(await written({ [names[0]]: 2 })).toBeLessThan(1000);
  expect(await consumer.committed()).toEqual({ ...offsets(1), [names[0]]: 2 });

  const password = await makeToken(gateway.http, 'ana', { consume: ['**'], subscribe: ['**'] });
  const limited = await consumerOf(gateway, 'own', { password });
  const codes = await limited.commit(
    Object.fromEntries(names.slice(0, 600).map((name) => [name, 1])),
    'x'.repeat(4096),
  );
  expect(new Set(codes)).toEqual(new Set(['NONE', 'INVALID_COMMIT_OFFSET_SIZE']));
  expect(Object.keys(await limited.committed()).sort()).toEqual(names.filter((_, at) => codes[at] === 'NONE').sort());
});

test('offsets expire when their group has been idle, and not while it has a member or commits', async () => {
  const clock = new JumpingClock();
  const gateway = await start({ clock, embedded: true, kafkaApiGroupRetention: '10m' });
  await fill(gateway.http, 'orders', 1);
  const [idle, committing] = [await consumerOf(gateway, 'idle'), await consumerOf(gateway, 'committing')];
  const member = await consumerOf(gateway, 'member', { sessionTimeoutMs: 1_800_000 });
  await member.rebalance();
  for (const each of [idle, committing, member]) await each.commit({ orders: 1 }, `${each.groupId}-NOTE`);
  for (let step = 0; step < 5; step++) {
    clock.jump(300_000);
    expect(await member.heartbeat()).toBe('NONE');
    await committing.commit({ orders: 1 }, 'committing-NOTE');
  }
  await expect.poll(() => groupNames(idle.client)).toEqual(['committing', 'member']);
  expect([await idle.committed(), await member.committed()]).toEqual([{}, { orders: 1 }]);
  await member.leave();
  await gateway.restart();
  clock.jump(DAY);
  await expect.poll(async () => (await ok(gateway.http.get('/v1/kafka-groups'))).groups).toEqual([]);
  await erased(gateway.http, (await ok(gateway.http.delete('/v1/topics/orders/messages/0?erase=now'))).id);
  clock.jump(DAY);
  await expect.poll(() => filesContaining(gateway.data, '-NOTE')).toEqual([]);
});

test('a view has an offset in each partition, for as long as it lasts', async () => {
  const gateway = await start();
  await ok(gateway.http.put('/v1/views/all', { topics: ['a.*', 'b.*'] }));
  const consumer = await consumerOf(gateway, 'g');
  expect(await consumer.commit({ all: 5, 'all/1': 7, 'all/2': 1 })).toEqual(['NONE', 'NONE', UNKNOWN]);
  expect([await consumer.committed(), await consumer.committed(['all'])]).toEqual([{ all: 5, 'all/1': 7 }, { all: 5 }]);
  expect((await ok(gateway.http.get('/v1/kafka-groups/g'))).offsets[1]).toMatchObject({ partition: 1, lag: 0 });
  const password = await makeToken(gateway.http, 'ana', { consume: ['g'], subscribe: ['all', 'a.*'] });
  const narrow = await consumerOf(gateway, 'g', { password });
  expect([await narrow.commit({ all: 9 }), await narrow.committed()]).toEqual([['TOPIC_AUTHORIZATION_FAILED'], {}]);
  await ok(gateway.http.delete('/v1/views/all'));
  await ok(gateway.http.put('/v1/views/all', { topics: ['a.*'] }));
  expect([await consumer.committed(), await consumer.committed(['all'])]).toEqual([{}, { all: -1 }]);
});

test("erasure leaves nothing of a topic in a group's commits, subscriptions or assignments, nor of a tenant's groups", async () => {
  const gateway = await start({ ...SMALL_STORE, embedded: true });
  const acme = await makeTenant(gateway.http, 'acme');
  const topics = ['user.DOOMED-name', 'named-in-receipt', 'kept'];
  await publish(
    acme.http,
    topics.map((topic) => ({ topic, data: topic === 'kept' ? 1 : 'DOOMED-payload' })),
  );
  const member = await consumerOf(gateway, 'TENANT-group', {
    user: 'acme',
    password: acme.key,
    topics,
    instanceId: 'TENANT-host',
  });
  await member.rebalance(topics);
  const gone = await consumerOf(gateway, 'gone', { user: 'acme', password: acme.key });
  await gone.commit({ [topics[0]]: 1 }, 'DOOMED-in-deleted-group');
  await gone.delete();
  await member.commit({ [topics[0]]: 0 }, 'DOOMED-replaced');
  // These lie in segments that hold none of the deleted messages.
  for (let round = 0; round < 4; round++) {
    await fill(acme.http, 'kept', 200);
    await member.commit({ [topics[1]]: 0 }, `DOOMED-replaced-${round}`);
  }
  await member.commit({ [topics[0]]: 1, [topics[1]]: 1 }, 'DOOMED-note');
  await member.commit({ kept: 1 }, 'TENANT-note');
  expect(filesContaining(gateway.data, 'DOOMED-note')).not.toEqual([]);

  expect(named((await member.client.send(DELETE_TOPICS, 5, { topics: [topics[1]] })).results[0])).toBe('NONE');
  await ok(acme.http.delete('/v1/topics?match=user.*&erase=now'));
  const { deletions } = await ok(acme.http.get('/v1/deletions'));
  for (const { id } of deletions) expect(await erased(acme.http, id)).toMatchObject({ topics: 1, messages: 1 });
  expect([deletions.length, filesContaining(gateway.data, 'DOOMED')]).toEqual([2, []]);
  expect(await member.committed()).toEqual({ kept: 1 });

  expect(filesContaining(gateway.data, 'TENANT-host')).not.toEqual([]);
  await erased(gateway.http, (await ok(gateway.http.delete('/v1/tenants/acme?erase=now'))).id);
  expect(filesContaining(gateway.data, 'TENANT-')).toEqual([]);
});
