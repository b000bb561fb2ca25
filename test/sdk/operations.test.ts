import { expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { ClientFrame } from '../../sdk/protocol/frames.js';
import { filesContaining } from '../support/files.js';
import { startTestGateway } from '../support/gateway.js';
import { connectTo, outcomeOf, range, texts } from '../support/sdk.js';

test('topics and policies are put, described, listed and deleted', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  expect(await client.policies.put('a.**', { idleTtl: '7d' })).toMatchObject({ pattern: 'a.**', idleTtl: '7d' });
  const created = await client.topics.put('a.1', { retention: { maxBytes: '1KiB' } });
  expect(created.effectiveConfig).toMatchObject({ retention: { maxBytes: 1024 }, idleTtl: '7d' });
  expect(await client.topics.describe('a.1')).toEqual((await gateway.http.get('/v1/topics/a.1')).body);
  for (const topic of ['a.2', 'a.3', 'b']) await client.topics.put(topic);
  const names = async (query) => (await client.topics.list(query)).topics.map(({ topic }) => topic);
  expect(await names({ prefix: 'a.', after: (await client.topics.list({ limit: 1 })).next })).toEqual(['a.2', 'a.3']);

  expect((await client.policies.list()).policies).toEqual([await client.policies.get('a.**')]);
  await client.policies.delete('a.**');
  expect(await outcomeOf(client.policies.get('a.**'))).toBe('not_found');
  await client.topics.deleteMatching('a.*');
  await expect.poll(names).toEqual(['b']);
});

test('once deletions.wait resolves, the marker is in no file', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  await client.publish('secret', 'MARKER-7f3a');
  await client.publish('kept', 'neighbour');
  // In a cluster this gateway may be a standby, which gets its copy later.
  await expect.poll(() => filesContaining(gateway.data, 'MARKER-7f3a')).not.toEqual([]);
  const { id } = await client.topics.delete('secret', { erase: 'now' });
  const receipt = await client.deletions.wait(id);
  expect(receipt).toMatchObject({ id, state: 'erased', target: { kind: 'topic', topic: 'secret' } });
  expect(filesContaining(gateway.data, 'MARKER-7f3a')).toEqual([]);
  expect(texts((await client.read('kept')).messages)).toEqual(['neighbour']);
  expect((await client.deletions.list()).deletions).toEqual([await client.deletions.get(id, { wait: 10 })]);
  expect((await client.audit.list()).entries).toContainEqual(expect.objectContaining({ receipt: id }));
  expect(await outcomeOf(client.publish('secret', 'straggler'))).toBe('topic_deleted');
});

test('messages are deleted by key, by publisher, by offset and from the oldest', async () => {
  const client = await connectTo(await startTestGateway());
  await Promise.all(range(7).map((n) => client.publish('room.1', n, { key: `k${n}`, publisher: `p${n}` })));
  await client.messages.deleteOldest('room.1', { before: 2 });
  await client.messages.deleteOne('room.1', 3);
  await client.messages.deleteMatching('room.*', { key: 'k4' });
  await client.messages.deleteMatching(['room.1', 'room.2'], { publisher: 'p5' });
  expect(texts((await client.read('room.1')).messages)).toEqual(['2', '6']);
});

test('a mistyped selector or setting is refused, and deletes nothing', async () => {
  const client = await connectTo(await startTestGateway());
  await client.publish('a', 'x', { key: 'k' });
  const calls = [
    client.messages.deleteMatching('a', { kye: 'k' }),
    client.messages.deleteMatching('a', { key: undefined }),
    client.messages.deleteOldest('a', {}),
    client.topics.delete('a', { earse: 'now' }),
    client.topics.delete('a', true),
    client.topics.delete(undefined),
    client.topics.put('a', { retention: { maxMessages: Number.NaN } }),
  ];
  expect(await Promise.all(calls.map(outcomeOf))).toEqual(calls.map(() => 'invalid_request'));
  expect(await outcomeOf(client.messages.deleteMatching(['b,a'], { key: 'k' }))).toBe('invalid_topic');
  expect(await outcomeOf(client.topics.delete('*'))).toBe('invalid_topic');
  expect(texts((await client.read('a')).messages)).toEqual(['x']);
});

test('tenants, keys and tokens are managed', async () => {
  const gateway = await startTestGateway();
  const admin = await connectTo(gateway);
  await admin.tenants.put('acme', { quotas: { topics: 5 } });
  const { id, key } = await admin.keys.create('acme', { name: 'backend' });
  const backend = await connectTo(gateway, { key: `${key}\r\n` });
  const { token } = await backend.tokens.create({ subject: 'ana', ttl: '1h', grants: { publish: ['t'] } });
  const user = await connectTo(gateway, { token });
  await user.publish('t', 'hi');
  expect(await user.credential.get()).toEqual({ kind: 'token', tenant: 'acme', grants: { publish: ['t'] } });
  expect((await backend.read('t')).messages[0].publisher).toBe('ana');
  expect(await backend.credential.get()).toEqual({ kind: 'key', tenant: 'acme', grants: null });
  expect(await outcomeOf(admin.read('t'))).toBe('topic_not_found');
  expect(await outcomeOf(backend.tenants.list())).toBe('forbidden');
  expect((await admin.tenants.get('acme')).usage).toMatchObject({ topics: 1, connections: 2 });
  expect((await admin.keys.list('acme')).keys).toMatchObject([{ id, name: 'backend' }]);

  await backend.tokens.revoke('ana');
  expect(await outcomeOf(connectTo(gateway, { token }))).toBe('unauthorized');
  await admin.keys.revoke('acme', id);
  expect(await outcomeOf(connectTo(gateway, { key }))).toBe('unauthorized');
  await admin.tenants.delete('acme');
  expect((await admin.tenants.list()).tenants.map(({ tenant }) => tenant)).toEqual(['default']);
});

test('more requests than the gateway takes at once wait their turn in the client', async () => {
  let sent = 0;
  class Counting extends WebSocket {
    send(frame) {
      if (frame[0] === ClientFrame.Request) sent++;
      super.send(frame);
    }
  }
  const client = await connectTo(await startTestGateway(), { WebSocket: Counting });
  await client.publish('t', 'x');
  const answers = Promise.all(range(3000).map(() => client.topics.describe('t')));
  expect(sent).toBe(1024);
  expect((await answers).filter(({ messages }) => messages === 1)).toHaveLength(3000);
  expect(sent).toBe(3000);
});
