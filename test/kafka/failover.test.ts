/** Gateways that die, pause and leave. How long each failover takes is measured by the benchmark. */
import { expect, test } from 'vitest';
import {
  controlOwnerFirst,
  dataOf,
  listNodes,
  ok,
  startCluster,
  topicOwnedBy,
  untilReady,
  untilShared,
} from './support/cluster.js';
import { startLoad } from './support/load.js';

test('after kill -9 of either node under load, every acknowledged message is there once and in order', async () => {
  const nodes = await controlOwnerFirst((await startCluster(2)).nodes);
  const load = await startLoad(nodes);
  for (const victim of nodes) {
    await load.flowing();
    await victim.kill();
    await load.flowing();
    await victim.restart();
    await untilReady(victim);
    await untilShared(nodes);
  }
  await load.flowing();
  await load.verify(nodes);
});

test('the same holds when an owner is paused and wakes, whether or not the clients are connected to it', async () => {
  const nodes = await controlOwnerFirst((await startCluster(2)).nodes);
  const load = await startLoad(nodes);
  for (const victim of nodes.toReversed()) {
    await load.flowing();
    process.kill(victim.pid(), 'SIGSTOP');
    await load.flowing();
    process.kill(victim.pid(), 'SIGCONT');
    await untilShared(nodes);
  }
  await load.flowing();
  await load.verify(nodes);
});

test('an owner that wakes neither serves what was deleted meanwhile nor writes from its old state', async () => {
  const [sleeper, other] = await controlOwnerFirst((await startCluster(2)).nodes);
  const [doomed, shared] = [await topicOwnedBy(sleeper, 'doomed'), await topicOwnedBy(sleeper, 'shared')];
  const { id, key } = await ok(sleeper.http.post('/v1/tenants/default/keys', {}));
  await ok(sleeper.http.post(`/v1/topics/${doomed}/messages`, 'secret'));
  process.kill(sleeper.pid(), 'SIGSTOP');
  await expect
    .poll(async () => (await listNodes(other)).find(({ self }) => self))
    .toMatchObject({ partitions: [0, 1, 2, 3], control: true });
  await ok(other.http.delete(`/v1/topics/${doomed}`));
  await ok(other.http.delete(`/v1/tenants/default/keys/${id}`));
  await ok(other.http.post(`/v1/topics/${shared}/messages`, 'first'));

  // These wait in the paused node's sockets, and are the first thing that it sees.
  const answers = Promise.all([
    sleeper.http.get(`/v1/topics/${doomed}/messages`),
    sleeper.http.as(key).get('/v1/topics'),
    sleeper.http.post(`/v1/topics/${shared}/messages?expectedOffset=0`, 'stale'),
  ]);
  await ok(other.http.get('/healthz'));
  process.kill(sleeper.pid(), 'SIGCONT');
  const [read, revoked, write] = await answers;
  expect([read.status, revoked.status]).toEqual([404, 401]);
  expect(['offset_conflict', 'unavailable']).toContain(write.body.error.code);
  for (const node of [sleeper, other]) expect(await dataOf(node, shared)).toEqual(['first']);
});

test('SIGTERM hands over without a time-out, and fails no request to the node that stays', async () => {
  // The session outlasts the test, so only a handover can move the partitions.
  const nodes = await controlOwnerFirst((await startCluster(2, { kafkaSessionTimeout: '10m' })).nodes);
  const [leaving, staying] = nodes;
  const topic = await topicOwnedBy(leaving, 'plain');
  const load = await startLoad(nodes);
  await load.flowing();

  let running = true;
  const stopped = leaving.stop().finally(() => {
    running = false;
  });
  const readiness = new Set<number>();
  const probing = (async () => {
    while (running) readiness.add((await staying.http.get('/readyz')).status);
  })();
  const sent = [];
  while (running) {
    sent.push({ number: sent.length });
    await ok(staying.http.post(`/v1/topics/${topic}/messages`, sent.at(-1)));
  }
  expect((await stopped).code).toBe(0);
  await probing;
  expect([...readiness]).toEqual([200]);
  await load.flowing();
  expect(await dataOf(staying, topic)).toEqual(sent);
  await ok(staying.http.put('/v1/tenants/later', {}));
  await load.verify([staying]);
});
