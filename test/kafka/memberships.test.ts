import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { filesContaining } from '../support/files.js';
import { freePort } from './support/broker.js';
import {
  connectTo,
  controlOwnerFirst,
  dataOf,
  ok,
  startCluster,
  startNode,
  topicOwnedBy,
  untilErased,
  untilShared,
} from './support/cluster.js';
import { newPlace } from './support/physical.js';

test('memberships and marks are the same at each node, and a forgotten person is in the files of none', async () => {
  const nodes = await controlOwnerFirst((await startCluster(2)).nodes);
  const [owner, { http }] = nodes;
  const topics = [await topicOwnedBy(nodes[0], 'a'), await topicOwnedBy(nodes[1], 'b')];
  const add = ['DOOMED', 'bob'].flatMap((subject) => topics.map((topic) => ({ subject, topic })));
  expect((await ok(http.post('/v1/memberships', { add }))).failed).toBe(0);
  for (const topic of topics) {
    const messages = ['eve', 'eve', 'DOOMED'].map((publisher) => ({ topic, publisher, data: publisher }));
    await ok(http.post('/v1/messages', messages));
    await ok(http.put(`/v1/subjects/bob/topics/${topic}/read`, { offset: 0 }));
  }
  const expectInboxes = async (unread, data) => {
    for (const node of nodes) {
      const inbox = await ok(node.http.get('/v1/subjects/bob/topics'));
      expect(inbox.topics).toMatchObject(
        topics.map((topic) => ({ topic, readThrough: 0, unread, lastMessage: { data } })),
      );
    }
  };
  await expectInboxes(2, 'DOOMED');
  for (const { data } of nodes) expect(filesContaining(data, 'DOOMED')).not.toEqual([]);

  const receipt = await ok(http.delete('/v1/subjects/DOOMED?erase=now'));
  await expectInboxes(1, 'eve');
  expect((await ok(owner.http.get(`/v1/topics/${topics[1]}/members`))).members).toEqual([
    { subject: 'bob', publish: true },
  ]);
  await untilErased(owner, receipt);
  for (const { data } of nodes) expect(filesContaining(data, 'DOOMED')).toEqual([]);
});

/** Passes connections on to a port. While `holding` is set, it keeps back what is sent there. */
async function slowPath(port: number) {
  const held: [Socket, Buffer][] = [];
  const server = createServer((near) => {
    const far = connect(port, '127.0.0.1');
    near.on('data', (bytes) => (path.holding ? held.push([far, bytes]) : far.write(bytes)));
    near.on('close', () => far.destroy());
    far.pipe(near);
    for (const socket of [near, far]) socket.on('error', () => near.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const path = {
    url: `http://127.0.0.1:${(server.address() as { port: number }).port}`,
    holding: false,
    holds: (text: string) => held.some(([, bytes]) => bytes.includes(text)),
    release() {
      path.holding = false;
      for (const [far, bytes] of held.splice(0)) far.write(bytes);
    },
  };
  return path;
}

test('a message that is still on its way between nodes when its publisher is forgotten is not stored', async () => {
  const [place, port] = [newPlace(), await freePort()];
  const path = await slowPath(port);
  const owner = { ...(await startNode({ ...place, port, advertise: path.url })), url: path.url };
  const other = await startNode(place);
  await untilShared([owner, other]);
  expect((await controlOwnerFirst([owner, other]))[0].url).toBe(owner.url);
  const topic = await topicOwnedBy(owner, 'room');
  const { token } = await ok(owner.http.post('/v1/tokens', { subject: 'ana', ttl: '1h', grants: { publish: ['**'] } }));
  const ana = await connectTo([other], { token, key: undefined });
  await ana.publish(topic, 'first');

  path.holding = true;
  ana.publish(topic, 'LATE').catch(() => {});
  await expect.poll(() => path.holds('LATE')).toBe(true);
  await ok(owner.http.delete('/v1/subjects/ana'));
  path.release();
  // This follows the late message down the same lane.
  await ok(other.http.post(`/v1/topics/${topic}/messages`, 'kept'));
  expect(await dataOf(owner, topic)).toEqual(['kept']);
});
