import { expect, test } from 'vitest';
import { filesContaining } from '../../../support/files.js';
import { groupAt, labels, names, startGroup } from '../../../support/groups.js';
import { erased, HOUR, makeTenant, ok, outcome, publish, readAll } from '../../../support/requests.js';

const erase = async (http, path) =>
  erased(http, (await ok(http.delete(`${path}${path.includes('?') ? '&' : '?'}erase=now`))).id);

test('after 100 acks, a deletion and a re-creation, all 5 new messages arrive', async () => {
  const { group, fill, http } = await startGroup({ maxInFlightPerTopic: 25 });
  await fill('a', 100);
  expect(await group.drain()).toHaveLength(100);
  await ok(http.delete('/v1/topics/orders.a'));
  await ok(http.put('/v1/topics/orders.a'));
  await fill('a', 5);
  expect(labels(await group.drain())).toEqual(['a0', 'a1', 'a2', 'a3', 'a4']);
});

test('a held topic is in use, and after a forced deletion its old lease holds up nothing', async () => {
  const { group, fill, http, clock } = await startGroup({ ackWait: '1h' });
  await fill(['a', 'b'], 2);
  const held = await group.pull();
  expect(await outcome(http.delete('/v1/topics/orders.a'))).toBe('409 topic_in_use');
  expect(await outcome(http.delete('/v1/topics?match=orders.*'))).toBe('409 topic_in_use');
  expect(await outcome(http.delete('/v1/topics?match=other.*'))).toBe('202');
  await ok(http.delete('/v1/topics/orders.a?force=true&guard=0s'));
  expect(await group.info()).toMatchObject({ lag: 2, inFlight: 1 });
  await fill('a', 2);
  const fresh = await group.pull();
  await group.ack(held.find(({ topic }) => topic === 'orders.a'));
  expect(await group.pull()).toEqual([]);
  expect(await group.ack(fresh)).toEqual(['ok']);
  expect(labels(await group.drain())).toEqual(['a1']);
  clock.jump(HOUR);
  expect(await outcome(http.delete('/v1/topics/orders.b'))).toBe('202');
});

test('deleting the message that a topic waits on lets the topic go on at once', async () => {
  const { group, fill, http } = await startGroup({ backoff: ['1d'] });
  await fill('a', 2);
  await group.nack(await group.pull());
  expect(await group.pull()).toEqual([]);
  await ok(http.delete('/v1/topics/orders.a/messages/0'));
  expect(await group.stuck()).toEqual([]);
  expect(labels(await group.pull())).toEqual(['a1']);
});

test('what expires or is trimmed leaves the group, and the lag is corrected', async () => {
  const { group, fill, http, clock } = await startGroup({ backoff: ['1d'] });
  await ok(http.put('/v1/topics/orders.aged', { retention: { maxAge: '1h' } }));
  await ok(http.put('/v1/topics/orders.short', { retention: { maxMessages: 50 } }));
  await fill(['aged', 'short'], 50);
  await group.nack(await group.pull());
  expect(await group.info()).toMatchObject({ lag: 100, stuck: 2 });
  await fill('short', 48);
  clock.jump(2 * HOUR);
  expect(await group.info()).toMatchObject({ lag: 50, inFlight: 0, stuck: 0 });
  expect(labels(await group.pull())).toEqual(['short48']);
});

test('a topic goes on behind a message whose record has been erased, after a restart too', async () => {
  const { group, fill, http, restart } = await startGroup({ backoff: ['1d'] });
  await fill(['a', 'b'], 3);
  await group.nack(await group.pull(), { reason: 'MARKER quotes the payload' });
  await erase(http, '/v1/topics/orders.a/messages/0');
  await erase(http, '/v1/topics/orders.b');
  await fill('a');
  await restart();
  expect(labels(await group.drain())).toEqual(['a1', 'a2', 'a3']);
});

test.each([
  ['topic', '/v1/topics/orders.MARKER-name?force=true', ['name', 'payload', 'key', 'person', 'reason']],
  ['pattern', '/v1/topics?match=orders.*&force=true', ['name', 'payload', 'key', 'person', 'reason']],
  ['key', '/v1/messages?topics=orders.*&key=MARKER-key', ['payload', 'key', 'person', 'reason']],
  ['publisher', '/v1/messages?topics=orders.*&publisher=MARKER-person', ['payload', 'key', 'person', 'reason']],
  ['offset', '/v1/topics/orders.MARKER-name/messages?before=3', ['payload', 'key', 'person', 'reason']],
])('erasing by %s takes dead letters, their copies and nack reasons', async (kind, path, parts) => {
  const { group, http, data } = await startGroup({ deadLetter: 'dead', maxInFlightPerTopic: 3 });
  const second = groupAt(http, 'second');
  await second.put({ topics: ['dead'], deadLetter: 'deader' });
  const message = {
    topic: 'orders.MARKER-name',
    data: 'MARKER-payload',
    key: 'MARKER-key',
    publisher: 'MARKER-person',
  };
  await publish(http, [message, message, message]);
  const [dead, held, stuck] = await group.pull();
  await group.nack(stuck, { reason: 'MARKER-reason', delay: '1d' });
  await group.release(held);
  await group.nack(dead, { reason: 'MARKER-reason', terminal: true });
  await second.nack(await second.pull(), { terminal: true });
  const late = await group.pull();
  expect(await readAll(http, 'dead,deader')).toHaveLength(2);
  for (const part of parts) expect(filesContaining(data, `MARKER-${part}`)).not.toEqual([]);

  await erase(http, path);
  expect(await group.nack(late, { reason: 'MARKER-reason', terminal: true })).toEqual(['ok']);
  expect(await readAll(http, 'dead,deader')).toEqual([]);
  // A receipt keeps the name that its request gave.
  for (const part of parts.slice(kind === 'topic' ? 1 : 0))
    expect(filesContaining(data, `MARKER-${part}`), part).toEqual([]);
});

test('deleting a group or a tenant, or a seek, leaves none of its facts', async () => {
  const { http, data, fill } = await startGroup({}, { partitions: 2 });
  const acme = await makeTenant(http, 'acme');
  await publish(
    acme.http,
    names(300).map((name) => ({ topic: `orders.${name}`, data: 0 })),
  );
  await fill(names(300));
  const groups = [groupAt(acme.http, 'MARKER-group'), groupAt(http, 'gone'), groupAt(http, 'moved')];
  for (const group of groups) {
    await group.put({ deadLetter: 'dead' });
    const [first, ...rest] = await group.pull({ limit: 300 });
    await group.nack(first, { terminal: true });
    await group.nack(rest, { reason: 'MARKER-reason', delay: '1d' });
  }
  const markers = ['MARKER-', '/topics/0', '/letters/', '/scan'];
  const logsWith = (marker) => filesContaining(data, marker).filter((file) => file.endsWith('.log'));
  for (const marker of markers) expect(logsWith(marker), marker).not.toEqual([]);
  await ok(http.delete(groups[1].path));
  await ok(http.post(`${groups[2].path}/seek`, { from: 'latest' }));
  await erase(http, '/v1/tenants/acme');
  for (const marker of markers) expect(filesContaining(data, marker), marker).toEqual([]);
});
