/** Authentication in a cluster: what it waits for, what a revocation waits for, and what crosses the links. */
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startGateway } from '../../gateway/index.js';
import { ClientFrame } from '../../sdk/protocol/frames.js';
import { PhysicalTopic } from '../../storage/kafka/topic.js';
import { temporaryFolder } from '../support/files.js';
import { ADMIN_KEY, Http } from '../support/http.js';
import { createTenant, EventStream, mintToken, range } from '../support/http-clients.js';
import { startProvider } from '../support/identity-provider.js';
import { kafkaAddressOf } from '../support/kafka-client.js';
import { consumerOf } from '../support/kafka-groups.js';
import { batch, draft, json, openGreeted, text } from '../support/raw-websocket.js';
import { freePort } from './support/broker.js';
import { connectTo, controlOwnerFirst, dataOf, ok, startCluster, startNode, topicOwnedBy } from './support/cluster.js';
import { newPlace } from './support/physical.js';

test('requests are authenticated without asking Kafka, and by a key that another node has just made', async () => {
  const { place, nodes } = await startCluster(1, { partitions: 1 });
  const options = { port: 0, adminKey: ADMIN_KEY, logLevel: 'silent' as const, data: temporaryFolder() };
  const gateway = await startGateway({ ...place, ...options });
  onTestFinished(() => gateway.close());
  const { key } = await ok(nodes[0].http.post('/v1/tenants/default/keys', {}));
  const http = new Http(gateway.url).as(key);
  const asked = vi.spyOn(PhysicalTopic.prototype, 'endOffset');
  onTestFinished(() => asked.mockRestore());

  const questionsFor50Requests = async () => {
    asked.mockClear();
    for (const _ of range(50)) await mintToken(http, { subscribe: ['news'] });
    return asked.mock.calls.length;
  };
  await expect.poll(questionsFor50Requests).toBeLessThan(25);
});

test('a revocation holds on a node that slept through it, for its open sockets and streams too', async () => {
  // The session outlasts the test, so the sleeper keeps its partitions and its place in the group.
  const [owner, sleeper] = await controlOwnerFirst((await startCluster(2, { kafkaSessionTimeout: '10m' })).nodes);
  const topic = await topicOwnedBy(owner, 'room');
  const path = `/v1/topics/${topic}/messages`;
  const { id, key } = await ok(owner.http.post('/v1/tenants/default/keys', {}));
  const stream = await EventStream.open(sleeper.url + path, { key });
  await ok(sleeper.http.as(key).post(path, 'before'));
  await expect.poll(() => stream.messages.length).toBe(1);
  const frames = [
    batch(1, [draft(topic, 'revoked')]),
    json(ClientFrame.Read, 1, { topics: topic, from: 'earliest' }),
    json(ClientFrame.Request, 1, { operation: 'topics.list' }),
    json(ClientFrame.Request, 1, { operation: 'tokens.create', body: { subject: 'a', ttl: '1h', member: true } }),
    Buffer.from([ClientFrame.Signal, 1, ...draft(topic, 'revoked')]),
    Buffer.from([ClientFrame.Enter, 1, ...text(topic), ...text('')]),
  ];
  const listening = (await connectTo([sleeper])).subscribe(topic, { signals: true });
  const signals = [];
  listening.onSignal((signal) => signals.push(signal));
  await listening.ready;
  const sockets = await Promise.all(frames.map(() => openGreeted(sleeper, { credential: key })));

  process.kill(sleeper.pid(), 'SIGSTOP');
  await ok(owner.http.delete(`/v1/tenants/default/keys/${id}`));
  await ok(owner.http.post(path, 'after'));
  // These wait in the paused node's sockets, and are the first thing that it sees.
  for (const [index, socket] of sockets.entries()) socket.send(frames[index]);
  const request = sleeper.http.as(key).post(path, 'revoked');
  await ok(owner.http.get('/healthz'));
  process.kill(sleeper.pid(), 'SIGCONT');

  expect((await request).status).toBe(401);
  for (const socket of sockets) {
    let frame = await socket.next();
    if (frame.type === 'Acks') frame = await socket.next();
    expect(frame).toMatchObject({ type: 'Goodbye', body: { code: 'unauthorized' } });
  }
  await expect.poll(() => stream.closed).toBe(true);
  expect(stream.messages).toHaveLength(1);
  expect(signals).toEqual([]);
  expect(await dataOf(owner, topic)).toEqual(['before', 'after']);
});

test('a suspension and its end hold on a node that slept through them, for its open sockets too', async () => {
  const [owner, sleeper] = await controlOwnerFirst((await startCluster(2, { kafkaSessionTimeout: '10m' })).nodes);
  const topic = await topicOwnedBy(owner, 'room');
  const { key } = await ok(owner.http.post('/v1/tenants/default/keys', {}));
  const socket = await openGreeted(sleeper, { credential: key });
  const publishAcrossSleep = async (suspended: boolean, numbers: number[]) => {
    process.kill(sleeper.pid(), 'SIGSTOP');
    await ok(owner.http.put('/v1/tenants/default', { suspended }));
    for (const number of numbers) socket.send(batch(number, [draft(topic, `batch ${number}`)]));
    await ok(owner.http.get('/healthz'));
    process.kill(sleeper.pid(), 'SIGCONT');
    const answers = [];
    for (const _ of numbers) answers.push(await socket.next());
    return answers;
  };

  const refused = { type: 'Refused', body: { code: 'forbidden' } };
  expect(await publishAcrossSleep(true, [1, 2])).toMatchObject([refused, refused]);
  expect(await publishAcrossSleep(false, [3, 4])).toMatchObject([{ type: 'Acks' }, { type: 'Acks' }]);
  expect(await dataOf(owner, topic)).toEqual(['batch 3', 'batch 4']);
});

test("a suspension and its end hold for a sleeping node's Kafka clients", async () => {
  const { nodes } = await startCluster(2, { kafkaSessionTimeout: '10m', kafkaApiPort: 0 });
  const [owner, sleeper] = await controlOwnerFirst(nodes);
  const { key } = await ok(owner.http.post('/v1/tenants/default/keys', {}));
  await ok(owner.http.post('/v1/topics/t/messages', 'a'));
  const consumer = await consumerOf(await kafkaAddressOf(sleeper), 'g', { password: key });
  expect(await consumer.commit({ t: 1 })).toEqual(['NONE']);
  const deleteAcrossSleep = async (suspended: boolean) => {
    process.kill(sleeper.pid(), 'SIGSTOP');
    await ok(owner.http.put('/v1/tenants/default', { suspended }));
    const deleting = consumer.delete();
    await ok(owner.http.get('/healthz'));
    process.kill(sleeper.pid(), 'SIGCONT');
    return deleting;
  };

  expect(await deleteAcrossSleep(true)).toBe('GROUP_AUTHORIZATION_FAILED');
  expect(await deleteAcrossSleep(false)).toBe('NONE');
});

/** A node that the others reach through a relay, which keeps every byte. Links on loopback are not masked. */
async function startOverheardNode(options: object, heard: Buffer[]) {
  const [port, relayPort] = [await freePort(), await freePort()];
  const relay = createServer((near) => {
    const far = connect(port, '127.0.0.1');
    near.pipe(far).pipe(near);
    for (const [one, other] of [
      [near, far],
      [far, near],
    ]) {
      one.on('data', (chunk) => heard.push(chunk)).on('error', () => other.destroy());
    }
  });
  await once(relay.listen(relayPort, '127.0.0.1'), 'listening');
  onTestFinished(() => void relay.close());
  return startNode({ ...options, port, advertise: `127.0.0.1:${relayPort}` });
}

test('no credential crosses a link, and the owner still applies the grants of each kind', async () => {
  const provider = await startProvider();
  const options = { ...newPlace(), ...provider.options, jwtGrants: '{"manage":["own.*"]}' };
  const heard: Buffer[] = [];
  const nodes = [await startOverheardNode(options, heard), await startOverheardNode(options, heard)];
  const credentials = [ADMIN_KEY];

  // One of the two forwards each of these.
  for (const [round, { http }] of nodes.entries()) {
    const grants = { manage: ['own.*'] };
    const { key } = await ok(http.post('/v1/tenants/default/keys', { grants }));
    const limited = [key, await mintToken(http.as(key), grants), await provider.sign()];
    for (const [index, credential] of limited.entries()) {
      await ok(http.as(credential).put(`/v1/topics/own.n${round}${index}`, {}));
      expect((await http.as(credential).put('/v1/topics/other', {})).status).toBe(403);
      expect((await http.as(credential).put('/v1/tenants/mine', {})).status).toBe(403);
    }
    await createTenant(http, `acme-${round}`);
    await ok(http.as(ADMIN_KEY, `acme-${round}`).put('/v1/topics/theirs', {}));
    expect((await http.get('/v1/topics/theirs')).status).toBe(404);
    credentials.push(...limited);
  }

  const sent = Buffer.concat(heard).toString('latin1');
  expect(sent).toContain('keys.create');
  expect(credentials.filter((credential) => sent.includes(credential.slice(-20)))).toEqual([]);
});
