import { expect, test } from 'vitest';
import { filesContaining } from '../support/files.js';
import { makeToken } from '../support/requests.js';
import { range } from '../support/sdk.js';
import { connectTo, ok, startCluster, startNode } from './support/cluster.js';

const subjectsOf = (members) => members.map(({ subject }) => subject).sort();

test("signals and presence cross nodes, reach a new node, and a dead node's subjects leave", async () => {
  const { nodes, place } = await startCluster(2);
  const [near, far] = nodes;
  const user = async (subject, at) => {
    const token = await makeToken(near.http, subject, { publish: ['chat.*'], subscribe: ['chat.*'] });
    return connectTo(at, { key: undefined, token });
  };
  const ana = await user('ana', [near]);
  const heard = [];
  const subscription = ana.subscribe('chat.*', { signals: true });
  subscription.onSignal((signal) => heard.push([signal.publisher, signal.json().n]));
  await subscription.ready;
  const room = await ana.presence('chat.a');
  const left = [];
  room.onChange((_, change) => left.push(...subjectsOf(change.left)));

  const bob = await user('bob', [far]);
  await Promise.all(range(500).map((n) => bob.signal('chat.a', { n, text: 'FLEETING' })));
  await expect.poll(() => heard).toEqual(range(500).map((n) => ['bob', n]));
  await (await bob.presence('chat.a', 'FLEETING')).update('busy');
  await expect.poll(() => room.members).toEqual([{ subject: 'ana' }, { subject: 'bob', data: 'busy' }]);
  await (await user('ana', [far])).presence('chat.a');
  await (await user('moves', [far, near])).presence('chat.a');

  await ok(near.http.put('/v1/subjects/member/topics/chat.a', {}));
  const { token } = await ok(near.http.post('/v1/tokens', { subject: 'member', member: true, ttl: '1h' }));
  const member = await (await connectTo([far], { key: undefined, token })).presence('chat.a');
  await expect.poll(() => subjectsOf(room.members)).toContain('member');
  await ok(near.http.delete('/v1/subjects/member/topics/chat.a'));
  expect((await member.closed).code).toBe('forbidden');
  await expect.poll(() => left).toEqual(['member']);

  const late = await startNode(place);
  const listed = async () => subjectsOf((await ok(late.http.get('/v1/topics/chat.a/presence'))).present);
  await expect.poll(listed).toEqual(['ana', 'bob', 'moves']);

  await far.kill();
  await expect.poll(listed).toEqual(['ana', 'moves']);
  await expect.poll(() => subjectsOf(room.members)).toEqual(['ana', 'moves']);
  expect(left.filter((subject) => subject !== 'moves')).toEqual(['member', 'bob']);
  expect([near, far, late].flatMap(({ data }) => filesContaining(data, 'FLEETING'))).toEqual([]);
});
