/** A node that has been drained holds no copy of any data partition, so all that it serves comes from the owners. */
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startTestGateway } from '../support/gateway.js';
import { exactExport, fillTenant, jobsLeft, viewOf } from '../support/history.js';
import { connectKafka, kafkaAddressOf } from '../support/kafka-client.js';
import { fetchFrom, produce } from '../support/kafka-records.js';
import { ViewConsumer } from '../support/kafka-views.js';
import { addMember, memberToken, removeMember } from '../support/members.js';
import type { GatewayProcess } from '../support/process.js';
import { makeToken, outcome, publish } from '../support/requests.js';
import { range, take, texts } from '../support/sdk.js';
import {
  connectTo,
  controlOwnerFirst,
  listNodes,
  ok,
  partitionFolders,
  startCluster,
  topicOwnedBy,
  untilPlaced,
} from './support/cluster.js';

const MIB = 2 ** 20;

async function startWithFront(owners: number, options = {}) {
  const { nodes } = await startCluster(owners + 1, { standbys: 1, ...options });
  const front = nodes.pop();
  const { id } = (await listNodes(front)).find(({ self }) => self);
  await ok(front.http.post(`/v1/nodes/${id}/drain`));
  await untilPlaced(nodes, 4);
  await expect.poll(() => partitionFolders(front)).toEqual([]);
  return { front, nodes };
}

/** What the process has read from sockets and files. */
function bytesRead(node: GatewayProcess) {
  return Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${node.pid()}/io`, 'utf8'))[1]);
}

function noticesOf(subscription) {
  const notices = [];
  subscription.onSignal(({ type, topic }) => notices.push(`${type} ${topic}`));
  return notices;
}

test("it serves a tenant's whole life, its figures, and Kafka's clients", async () => {
  const { front, nodes } = await startWithFront(1, { kafkaApiPort: 0 });
  const alone = await startTestGateway({ embedded: true });
  await fillTenant(alone.http);
  await ok(front.http.post('/v1/import', await exactExport(alone.http)));
  expect(await viewOf(front.http)).toEqual(await viewOf(alone.http));
  const back = await startTestGateway({ embedded: true });
  await ok(back.http.post('/v1/import', await exactExport(front.http)));
  expect(await viewOf(back.http)).toEqual(await viewOf(alone.http));
  expect(await jobsLeft(front.http)).toEqual(await jobsLeft(alone.http));

  const client = await connectTo([front]);
  const due = client.subscribe('later.*');
  await due.ready;
  await client.publish('later.a', 'due', { delay: '100ms' });
  expect(texts(await take(due, 1))).toEqual(['due']);
  await addMember(front.http, 'zoe', 'later.a');
  expect((await ok(front.http.get('/v1/subjects/zoe/topics'))).topics).toMatchObject([{ topic: 'later.a' }]);

  const listener = await kafkaAddressOf(front);
  await ok(front.http.put('/v1/views/all', { topics: ['fetched.*'] }));
  const waiting = fetchFrom(await connectKafka(listener), 'later.a', 1, { maxWaitMs: 60_000 });
  const producer = await connectKafka(listener);
  for (const topic of ['later.a', 'fetched.a']) await produce(producer, topic, ['x']);
  expect((await waiting).values).toEqual(['x']);
  const view = new ViewConsumer(await connectKafka(listener), 'all', 4);
  expect(await view.drain()).toHaveLength(1);

  const [here, there] = await Promise.all([front, nodes[0]].map(({ http }) => ok(http.get('/v1/stats'))));
  expect(there.topics).toBeGreaterThan(2);
  expect(here).toMatchObject({ ready: true, topics: there.topics });
  expect(here.partitions).toMatchObject(range(4).map(() => ({ elsewhere: true, refusing: null })));
  expect(await ok(nodes[0].http.get('/metrics'))).toContain('topicmux_log_bytes{');
  expect(await ok(front.http.get('/metrics'))).not.toContain('topicmux_log_bytes{');
  const usageAt = async ({ http }) => (await ok(http.get('/v1/tenants/default'))).usage.storedBytes;
  expect(await usageAt(front)).toBe(await usageAt(nodes[0]));
});

test('it is sent only the messages, signals and presence that its clients want, and each once', async () => {
  const { front, nodes } = await startWithFront(1);
  const [owner] = nodes;
  const client = await connectTo([front]);
  const member = await connectTo([front], { key: undefined, token: await memberToken(owner.http, 'ana') });
  await addMember(owner.http, 'ana', 'wanted.a');
  const subscriptions = [
    ...['wanted.a', 'wanted.*', 'wanted.**'].map((topics) => client.subscribe(topics, { signals: true })),
    member.subscribe('$mine', { signals: true }),
  ];
  const notices = subscriptions.map(noticesOf);
  await Promise.all(subscriptions.map(({ ready }) => ready));
  const token = await makeToken(owner.http, 'bob', { publish: ['**'], subscribe: ['**'] });
  const bob = await connectTo([owner], { key: undefined, token });
  const data = 'x'.repeat(4000);

  const before = bytesRead(front);
  await Promise.all(range(1000).map(() => bob.publish('other.a', data)));
  for (const _ of range(4)) await Promise.all(range(250).map(() => bob.signal('other.a', data)));
  await Promise.all(range(500).map((n) => bob.presence(`other.${n}`, data)));
  await bob.signal('wanted.a', 'typing');
  await expect.poll(() => notices).toEqual(subscriptions.map(() => ['signal wanted.a']));
  const between = bytesRead(front);
  expect(between - before).toBeLessThan(MIB);

  const taken = Promise.all(subscriptions.map((subscription) => take(subscription, 250)));
  for (const _ of range(250)) await bob.publish('wanted.a', data);
  await taken;
  expect(bytesRead(front) - between).toBeGreaterThan(250 * data.length);
  expect(bytesRead(front) - between).toBeLessThan(2 * 250 * data.length);

  expect((await ok(front.http.get('/v1/topics/other.7/presence'))).present).toEqual([{ subject: 'bob', data }]);
  expect((await client.presence('other.8')).members).toEqual([{ subject: 'bob', data }]);
});

test('its subscribers miss no message or notice, and get none that was deleted, across a pause, a death and a handover', async () => {
  const { front, nodes } = await startWithFront(2);
  const [first, second] = nodes;
  const rooms = [await topicOwnedBy(first, 'room.a'), await topicOwnedBy(second, 'room.b')];
  const late = [await topicOwnedBy(first, 'late.a'), await topicOwnedBy(second, 'late.b')];
  for (const topic of rooms) await addMember(first.http, 'ana', topic);
  const client = await connectTo([front]);
  const member = await connectTo([front], { key: undefined, token: await memberToken(first.http, 'ana') });
  const mine = member.subscribe('$mine', { signals: true });
  const notices = noticesOf(mine);
  const readers = [mine, client.subscribe('room.**'), client.subscribe(rooms)];
  const one = client.subscribe(rooms[1]);
  await Promise.all([...readers, one].map(({ ready }) => ready));
  const send = (node, data) =>
    publish(
      node.http,
      rooms.map((topic) => ({ topic, data })),
    );
  const expectNext = async (data) => {
    for (const reader of readers) expect((await take(reader, 2)).map((each) => each.json())).toEqual([data, data]);
    expect((await take(one, 1))[0].json()).toBe(data);
  };
  await send(first, 'before');
  await expectNext('before');

  process.kill(front.pid(), 'SIGSTOP');
  await send(first, 'deleted');
  await Promise.all(rooms.map((topic) => ok(first.http.delete(`/v1/topics/${topic}/messages/1`))));
  await addMember(first.http, 'ana', late[0]);
  await send(first, 'paused');
  process.kill(front.pid(), 'SIGCONT');
  await expectNext('paused');

  await second.kill();
  await expect.poll(() => outcome(first.http.get(`/v1/topics/${late[1]}`))).toMatch(/^200/);
  await addMember(first.http, 'ana', late[1]);
  await send(first, 'failed over');
  await expectNext('failed over');

  await second.restart();
  await untilPlaced(nodes, 4);
  await first.stop();
  await removeMember(second.http, 'ana', late[0]);
  await send(second, 'handed over');
  await expectNext('handed over');
  const ofLate = () => notices.filter((notice) => notice.includes('late'));
  await expect.poll(ofLate).toEqual([`joined ${late[0]}`, `joined ${late[1]}`, `left ${late[0]}`]);
});

test('writes that race to several owners fill a quota exactly, and a dead owner stops no other', async () => {
  const { nodes } = await startCluster(3, { standbys: 0 });
  await untilPlaced(nodes, 4, 0);
  const at = (index: number, tenant: string) => nodes[index % 3].http.as(nodes[0].adminKey, tenant);
  const stored = async (tenant: string, names: string[]) => {
    const sent = names.map((name, index) => at(index, tenant).post(`/v1/topics/${name}/messages`, 'x'.repeat(100)));
    const statuses = (await Promise.all(sent)).map(({ status }) => status);
    expect(statuses.filter((status) => status !== 201 && status !== 403)).toEqual([]);
    return statuses.filter((status) => status === 201).length;
  };
  const names = (prefix: string) => range(90).map((n) => `${prefix}.${n}`);
  // Any owner may win all the room in a race, so the survivor gets its topic first.
  const [doomed, survivor] = await controlOwnerFirst(nodes);
  const http = at(nodes.indexOf(survivor), 'few');
  await ok(nodes[0].http.put('/v1/tenants/few', {}));
  const topic = await topicOwnedBy({ ...survivor, http }, 'first');
  const made = (await ok(http.get('/v1/topics'))).topics.length;
  await ok(nodes[0].http.put('/v1/tenants/few', { quotas: { topics: made + 25 } }));
  expect(await stored('few', names('a'))).toBe(25);
  await ok(nodes[0].http.put('/v1/tenants/few', { quotas: { topics: made + 40 } }));
  expect(await stored('few', names('b'))).toBe(15);
  await ok(nodes[0].http.put('/v1/tenants/small', { quotas: { storedBytes: 5000 } }));
  await stored('small', names('a'));
  const { storedBytes } = (await ok(nodes[0].http.get('/v1/tenants/small'))).usage;
  expect(storedBytes).toBeGreaterThan(4800);
  expect(storedBytes).toBeLessThanOrEqual(5000);

  await doomed.kill();
  await ok(http.post(`/v1/topics/${topic}/messages`, 'x'));
  for (const name of names('c').slice(0, 8)) {
    await expect.poll(() => outcome(http.post(`/v1/topics/${name}/messages`, 'x'))).not.toMatch(/^503/);
  }
  await expect.poll(async () => (await http.get('/v1/topics')).body.topics?.length).toBe(made + 40);
});
