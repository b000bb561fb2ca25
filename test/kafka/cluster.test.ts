import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { groupAt } from '../support/groups.js';
import {
  connectTo,
  dataOf,
  listNodes,
  ok,
  startCluster,
  startNode,
  topicOwnedBy,
  untilErased,
} from './support/cluster.js';
import { partitionsOf, readPhysical, topicConfig } from './support/physical.js';

test('two flags make a compacted topic, whose messages a plain consumer can pick out by header', async () => {
  const { place, nodes } = await startCluster(1, { partitions: undefined });
  const headers = { 'topicmux-header-colour': 'red' };
  await ok(nodes[0].http.post('/v1/topics/orders.eu/messages?key=k1', '{"n": 9007199254740993}', { headers }));
  await ok(nodes[0].http.post('/v1/topics/orders.us/messages', 'other'));

  const found = (await readPhysical(place)).filter(({ headers }) => headers['topicmux-topic'] === 'orders.eu');
  expect(found).toMatchObject([
    {
      value: '{"n": 9007199254740993}',
      headers: { 'topicmux-tenant': 'default', 'topicmux-offset': '0', 'topicmux-key': 'k1', colour: 'red' },
    },
  ]);
  expect((await topicConfig(place))['cleanup.policy']).toBe('compact');
  expect((await partitionsOf(place)).map(({ replicas }) => replicas.length)).toEqual(Array(17).fill(1));
  // A node is ready before it serves its last partition, and a listing waits for them all.
  await ok(nodes[0].http.get('/v1/topics'));
  expect(await nodes[0].stop()).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/warn|error/i) });
});

test('any node takes any request, and sees at once what another has acknowledged', async () => {
  const { nodes } = await startCluster(2);
  for (const [round, [one, other]] of [nodes, nodes.toReversed()].entries()) {
    const tenant = `acme-${round}`;
    await ok(one.http.put(`/v1/tenants/${tenant}`, {}));
    const { id, key } = await ok(other.http.post(`/v1/tenants/${tenant}/keys`, {}));
    const grants = { publish: ['**'], subscribe: ['**'] };
    const { token } = await ok(one.http.as(key).post('/v1/tokens', { subject: 'ana', ttl: '1h', grants }));
    const messages = Array.from({ length: 20 }, (_, index) => ({ topic: `chat.${index}`, data: index }));
    await ok(other.http.as(token).post('/v1/messages', { messages }));

    const first = await ok(one.http.as(token).get('/v1/messages?topics=chat.*&limit=8'));
    const rest = await ok(other.http.as(token).get(`/v1/messages?topics=chat.*&cursor=${first.cursor}`));
    const read = [...first.messages, ...rest.messages].map(({ data }) => data);
    expect(read.sort((a, b) => a - b)).toEqual(messages.map(({ data }) => data));

    await ok(one.http.as(key).delete('/v1/topics/chat.3'));
    expect((await other.http.as(token).get('/v1/topics/chat.3/messages')).status).toBe(404);
    await ok(one.http.delete(`/v1/tenants/${tenant}/keys/${id}`));
    expect((await other.http.as(token).get('/v1/topics/chat.4/messages')).status).toBe(401);
  }
});

test("a quota counts what other nodes' partitions have acknowledged", async () => {
  const { nodes } = await startCluster(2);
  for (const quota of [1, 2, 3, 4, 5, 6]) {
    await ok(nodes[0].http.put(`/v1/tenants/t${quota}`, { quotas: { topics: quota } }));
    const statuses = [];
    for (let index = 0; index < quota + 2; index++) {
      const http = nodes[index % 2].http.as(nodes[0].adminKey, `t${quota}`);
      statuses.push((await http.post(`/v1/topics/topic-${index}/messages`, 'x')).status);
    }
    expect(statuses).toEqual([...Array(quota).fill(201), 403, 403]);
  }
});

test('a subscriber on one node gets what is published on another, and holds off its deletion', async () => {
  const { nodes } = await startCluster(2);
  for (const [round, [here, there]] of [nodes, nodes.toReversed()].entries()) {
    const topic = await topicOwnedBy(there, `live${round}`);
    const subscription = (await connectTo([here])).subscribe(topic);
    await subscription.ready;
    const messages = subscription[Symbol.asyncIterator]();
    for (const text of ['one', 'two']) {
      await ok(there.http.post(`/v1/topics/${topic}/messages`, text));
      expect((await messages.next()).value.text()).toBe(text);
    }

    for (const path of [`/v1/topics/${topic}`, `/v1/topics?match=live${round}.*`]) {
      expect((await there.http.delete(path)).body.error.code).toBe('topic_in_use');
    }
    await ok(there.http.delete(round === 0 ? `/v1/topics/${topic}?force=true` : '/v1/topics?match=live1.*&force=true'));
    await expect(messages.next()).rejects.toMatchObject({ code: 'topic_deleted' });
  }
});

test('with every folder removed, a new node serves the same tenants, topics, offsets and deletions', async () => {
  const { place, nodes } = await startCluster(2);
  const { http } = nodes[0];
  await ok(http.put('/v1/tenants/acme', { quotas: { topics: 100 } }));
  const { key } = await ok(http.post('/v1/tenants/acme/keys', {}));
  const { token } = await ok(
    http.as(key).post('/v1/tokens', { subject: 'a', ttl: '1h', grants: { subscribe: ['**'] } }),
  );
  await ok(http.as(key).put('/v1/policies/short.*', { retention: { maxMessages: 2 } }));
  const topics = ['kept', 'emptied', 'gone', 'short.a', ...Array.from({ length: 8 }, (_, index) => `user.${index}`)];
  const messages = topics.flatMap((topic) => [0, 1, 2].map((data) => ({ topic, data, id: `id-${data}` })));
  await ok(http.as(key).post('/v1/messages', { messages }));
  const { cursor } = await ok(http.as(key).get('/v1/topics/kept/messages?limit=1'));
  const { generation } = await ok(http.as(key).get('/v1/topics/gone'));
  await ok(http.as(key).delete('/v1/topics/emptied/messages?before=3'));
  await ok(http.as(key).delete('/v1/topics/gone'));
  await untilErased(nodes[1], await ok(http.as(key).delete('/v1/topics?match=user.*&erase=now')));
  const { id } = await ok(http.as(key).delete('/v1/topics/kept/messages/1'));
  // Cursors say where the logs end, so the announcement and the counts of deliveries must be in them first.
  const announced = async () => (await ok(http.as(key).get('/v1/topics/$deletions/messages'))).messages;
  await expect.poll(async () => (await announced()).map(({ key }) => key)).toContain(id);
  await ok(http.get('/v1/tenants/acme'));
  const paths = ['topics', 'policies', 'deletions', 'audit', 'messages?topics=short.*', 'topics/kept/messages'];
  const look = (node) => Promise.all(paths.map((path) => ok(node.http.as(key).get(`/v1/${path}`))));
  const before = await look(nodes[1]);

  for (const node of nodes) {
    await node.kill();
    rmSync(node.data, { recursive: true });
  }
  const node = await startNode(place);
  const acme = node.http.as(key);
  expect(await look(node)).toEqual(before);
  expect(await ok(node.http.as(token).get(`/v1/topics/kept/messages?cursor=${cursor}`))).toMatchObject({
    messages: [{ offset: 2 }],
  });
  expect(await ok(acme.post('/v1/topics/emptied/messages', 'x'))).toMatchObject({ offset: 3 });
  expect((await ok(acme.post('/v1/messages', [messages[0]]))).results).toMatchObject([{ offset: 0, duplicate: true }]);
  expect((await acme.post('/v1/topics/gone/messages', 'x')).body.error.code).toBe('topic_deleted');
  expect((await ok(acme.put('/v1/topics/gone', {}))).generation).not.toBe(generation);
});

test("a group's progress and dead letters cross nodes, and outlive every folder", async () => {
  const { place, nodes } = await startCluster(2);
  const [one, other] = nodes.map(({ http }) => groupAt(http));
  await one.put({ maxDeliveries: 1, deadLetter: 'failed' });
  const topics = Array.from({ length: 12 }, (_, index) => `orders.${index}`);
  await ok(
    nodes[0].http.post(
      '/v1/messages',
      [0, 1].flatMap((data) => topics.map((topic) => ({ topic, data }))),
    ),
  );
  const first = await one.pull({ limit: 100 });
  expect(first).toHaveLength(12);
  expect(await other.ack(first.slice(6))).toEqual(Array(6).fill('ok'));
  expect(await other.nack(first.slice(0, 6))).toEqual(Array(6).fill('ok'));
  await expect.poll(() => dataOf(nodes[0], 'failed').catch(() => [])).toHaveLength(6);

  for (const node of nodes) {
    await node.stop();
    rmSync(node.data, { recursive: true });
  }
  const node = await startNode(place);
  expect((await groupAt(node.http).drain()).map(({ data }) => data)).toEqual(Array(12).fill(1));
  expect(await dataOf(node, 'failed')).toHaveLength(6);
});

test('a generation is not used again when Kafka has dropped the last records of a partition', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 1, eraseWithin: '2s' });
  await ok(nodes[0].http.put('/v1/policies/idle', { idleTtl: '1s' }));
  await ok(nodes[0].http.post('/v1/topics/idle/messages', 'MARKER'));
  const { generation } = await ok(nodes[0].http.post('/v1/topics/idle/messages', 'MARKER'));
  await expect.poll(async () => JSON.stringify(await readPhysical(place)).includes('MARKER')).toBe(false);
  await nodes[0].stop();

  const node = await startNode(place);
  expect((await ok(node.http.post('/v1/topics/idle/messages', 'again'))).generation).not.toBe(generation);
});

test('a policy set while a node stood by still expires messages after it takes over', async () => {
  const { nodes } = await startCluster(2);
  const topic = await topicOwnedBy(nodes[0], 'old');
  await ok(nodes[0].http.post(`/v1/topics/${topic}/messages`, 'x'));
  await ok(nodes[0].http.put('/v1/policies/old.*', { retention: { maxAge: '4s' } }));
  await nodes[0].stop();
  await expect.poll(() => dataOf(nodes[1], topic)).toEqual([]);
});

test('the link between nodes refuses whoever has only an ordinary credential', async () => {
  const { nodes } = await startCluster(1);
  const [{ url }] = await listNodes(nodes[0]);
  const headers = { authorization: `Bearer ${nodes[0].adminKey}` };
  const socket = new WebSocket(`${url}/v1/cluster`, 'topicmux-link-2', { headers });
  const outcome = await new Promise((resolve) => socket.on('error', resolve).on('open', resolve));
  expect(String(outcome)).toContain('401');
});
