import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { removeCheckpoints } from '../../../support/files.js';
import { ADMIN_KEY, startTestGateway } from '../../../support/gateway.js';
import {
  connectClient,
  DAY,
  endOf,
  erased,
  HOUR,
  listAll,
  MINUTE,
  offsetsOf,
  ok,
  openStream,
  outcome,
  publish,
  readAll,
  topicNames,
} from '../../../support/requests.js';

const fill = (http, ...topics) =>
  publish(
    http,
    topics.map((topic) => ({ topic, data: 1, key: 'k' })),
  );

test('a deleted topic is gone at once, and its name comes back as a new generation', async () => {
  const { http } = await startTestGateway();
  const [{ generation }] = await fill(http, 'a', 'a', 'b');
  const { cursor } = await ok(http.get('/v1/topics/a/messages?limit=1'));

  const { status, body: receipt } = await http.delete('/v1/topics/a');
  expect(status).toBe(202);
  expect(receipt).toEqual({
    id: expect.any(String),
    tenant: 'default',
    topics: null,
    messages: null,
    target: { kind: 'topic', topic: 'a', generation },
    state: 'tombstoned',
    requestedBy: 'admin',
    requestedAt: expect.any(Number),
    eraseBy: receipt.requestedAt + DAY,
    erasedAt: null,
    overdue: false,
    progress: 0,
    bytesReclaimed: 0,
  });
  expect(await ok(http.get(`/v1/deletions/${receipt.id}?wait=50ms`))).toEqual(receipt);
  expect(await outcome(http.get('/v1/topics/a/messages'))).toBe('404 topic_not_found');
  expect(await outcome(http.delete('/v1/topics/a'))).toBe('404 topic_not_found');
  expect(await topicNames(http)).toEqual(['b']);

  expect(await outcome(http.put('/v1/topics/a'))).toBe('201');
  const [again] = await fill(http, 'a');
  expect(again.offset).toBe(0);
  expect(again.generation).not.toBe(generation);
  expect(await outcome(http.get(`/v1/topics/a/messages?cursor=${cursor}`))).toBe('410 topic_deleted');
  expect(await outcome(http.post(`/v1/topics/a/messages?generation=${generation}`, 'x'))).toBe('410 topic_deleted');
});

test('the guard stops a straggler, for names that never existed too, across erasure and a rebuild', async () => {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock });
  const send = (topic) => outcome(gateway.http.post(`/v1/topics/${topic}/messages`, 'x'));
  await fill(gateway.http, 'one', 'unguarded', 'user.42.a');
  await ok(gateway.http.delete('/v1/topics/one'));
  await ok(gateway.http.delete('/v1/topics/unguarded?guard=0s'));
  await erased(gateway.http, (await ok(gateway.http.delete('/v1/topics?match=user.42.**&guard=1h&erase=now'))).id);
  await gateway.close();
  removeCheckpoints(gateway.data);
  await gateway.restart();

  for (const topic of ['one', 'user.42', 'user.42.a', 'user.42.new'])
    expect(await send(topic)).toBe('410 topic_deleted');
  for (const topic of ['unguarded', 'user.420']) expect(await send(topic)).toBe('201');
  clock.jump(6 * MINUTE);
  expect([await send('one'), await send('user.42.a')]).toEqual(['201', '410 topic_deleted']);
  clock.jump(HOUR);
  expect(await send('user.42.a')).toBe('201');
});

test('a live subscriber by name stops a deletion unless it is forced, and is then told', async () => {
  const { http, url } = await startTestGateway();
  await fill(http, 'room.1', 'room.2', 'other');
  const client = await connectClient(url, { key: ADMIN_KEY });
  const subscriptions = ['room.1', '**', 'other.waiting'].map((topics) => client.subscribe(topics));
  await Promise.all(subscriptions.map(({ ready }) => ready));
  const stream = await openStream(url, '/v1/topics/room.2/messages', ADMIN_KEY);

  for (const path of ['/room.1', '/room.2?force=false', '?match=room.*']) {
    expect(await outcome(http.delete(`/v1/topics${path}`))).toBe('409 topic_in_use');
  }
  expect(await outcome(http.delete('/v1/topics?match=other.**'))).toBe('202');
  expect(await topicNames(http)).toEqual(['room.1', 'room.2']);

  await ok(http.delete('/v1/topics/room.1?force=true'));
  expect(await endOf(subscriptions[0])).toBe('topic_deleted');
  await ok(http.delete('/v1/topics?match=room.*&force=true'));
  expect(await stream.ended).toContain('"code":"topic_deleted"');
});

test('a name in a list stops a deletion too, and once forced the list carries on with the rest', async () => {
  const { http, url } = await startTestGateway();
  await fill(http, 'room.1', 'room.2', 'hall.1');
  const client = await connectClient(url, { key: ADMIN_KEY });
  const list = client.subscribe(['room.1', 'room.3', 'hall.*']);
  await list.ready;
  await openStream(url, '/v1/messages?topics=room.2', ADMIN_KEY);

  for (const path of ['/room.1', '/room.2', '?match=*.2']) {
    expect(await outcome(http.delete(`/v1/topics${path}`))).toBe('409 topic_in_use');
  }
  expect(await outcome(http.delete('/v1/topics/hall.1'))).toBe('202');
  await ok(http.delete('/v1/topics/room.1?force=true'));
  await fill(http, 'room.3');
  for await (const message of list) {
    expect(message.topic).toBe('room.3');
    break;
  }
  await expect.poll(() => outcome(http.delete('/v1/topics/room.3'))).toBe('202');
});

test('a mistyped selector is refused, and deletes nothing', async () => {
  const { http } = await startTestGateway();
  await fill(http, 'a.b', 'a.b');
  const before = await readAll(http);
  const refusals = {
    '400 invalid_request': [
      'topics',
      'topics?match=',
      'topics?macth=a.*',
      'topics?match=a.*&match=**',
      'topics?match=**&prefix=z',
      'topics/',
      'topics/a.b?key=k',
      'topics/a.b?erase=soon',
      'topics/a.b?force=maybe',
      'topics/a.b?guard=5',
      'messages?key=k',
      'messages?topics=**',
      'messages?topics=**&key=',
      'messages?topics=**&key=k&publisher=p',
      'messages?topics=**&Key=k',
      'topics/a.b/messages',
      'topics/a.b/messages?before=',
      'topics/a.b/messages?before=-1',
      'topics/a.b/messages?before=1.5',
      'topics/a.b/messages/first',
      'topics/a.b/messages/0?before=2',
    ],
    '400 invalid_topic': [
      'topics/a.*',
      'topics/$deletions',
      'topics?match=a*',
      'topics?match=a..b',
      'messages?topics=a.b,&key=k',
    ],
    '404 topic_not_found': ['topics/A.b', 'topics?match=a', 'messages?topics=a.c&key=k', 'topics/a.c/messages/0'],
    '404 not_found': ['topics/a.b/messages/2'],
  };
  for (const [expected, paths] of Object.entries(refusals)) {
    for (const path of paths) {
      // Without a name, the router may take it for the pattern route or for a name that is empty.
      expect(await outcome(http.delete(`/v1/${path}`)), path).toMatch(path === 'topics/' ? /^40[04] / : expected);
    }
  }
  expect(await outcome(http.request('DELETE', '/v1/topics/a.b', { key: 'k' }))).toBe('400 invalid_request');
  expect(await readAll(http)).toEqual(before);
  expect((await ok(http.get('/v1/deletions'))).deletions).toEqual([]);
});

test('--allow-delete=false refuses every kind of deletion', async () => {
  const { http } = await startTestGateway({ allowDelete: false });
  await fill(http, 'a');
  await ok(http.put('/v1/tenants/acme'));
  const paths = [
    'topics/a',
    'topics?match=**',
    'messages?topics=a&key=k',
    'topics/a/messages/0',
    'topics/a/messages?before=1',
  ];
  for (const path of [...paths, 'tenants/acme']) {
    expect(await outcome(http.delete(`/v1/${path}`)), path).toBe('403 deletion_disabled');
  }
});

test('a deletion of messages covers only what came before it', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  await fill(http, 'keyed', 'oldest', 'oldest', 'one', 'one');
  await ok(http.delete('/v1/messages?topics=keyed&key=k'));
  expect((await ok(http.delete('/v1/topics/oldest/messages?before=1000'))).target.before).toBe(2);
  await ok(http.delete('/v1/topics/one/messages/1'));
  expect(await outcome(http.delete('/v1/topics/one/messages/1'))).toBe('404 not_found');
  await fill(http, 'keyed', 'oldest', 'one');

  const offsets = () => Promise.all(['keyed', 'oldest', 'one'].map((topic) => offsetsOf(http, topic)));
  expect(await offsets()).toEqual([[1], [2], [0, 2]]);
  await gateway.close();
  removeCheckpoints(gateway.data);
  await gateway.restart();
  expect(await offsets()).toEqual([[1], [2], [0, 2]]);
});

test('concurrent and overlapping deletions each get a receipt that is erased', async () => {
  const { http } = await startTestGateway();
  const names = Array.from({ length: 20 }, (_, index) => `t.${index}`);
  await fill(http, 'kept', ...names);
  const paths = [...names, ...names].map((name) => `/v1/topics/${name}?erase=now`);
  const answers = await Promise.all([...paths, '/v1/topics?match=t.*&erase=now'].map((path) => http.delete(path)));

  expect(answers.filter(({ status }) => status !== 202 && status !== 404)).toEqual([]);
  const ids = answers.filter(({ status }) => status === 202).map(({ body }) => body.id);
  for (const id of ids) await erased(http, id);
  const { items } = await listAll(http, '/v1/deletions?limit=7', 'deletions');
  expect(items.map(({ id }) => id).sort()).toEqual(ids.sort());
  expect(await topicNames(http)).toEqual(['kept']);
});

test('$deletions gets each receipt at each of its states, in order', async () => {
  const { http, url } = await startTestGateway();
  await fill(http, 'a');
  const subscription = (await connectClient(url, { key: ADMIN_KEY })).subscribe('$deletions');
  await subscription.ready;
  const receipt = await ok(http.delete('/v1/topics/a?erase=now'));
  const seen = [];
  for await (const message of subscription) if (seen.push(message.json()) === 3) break;

  expect(seen).toEqual([receipt, { ...receipt, state: 'erasing' }, await erased(http, receipt.id)]);
  expect(await readAll(http, '**')).toEqual([]);
  expect(await topicNames(http)).toEqual([]);
});

test('a receipt outlasts its erasure by the retention, and no longer', async () => {
  const clock = new JumpingClock();
  const { http } = await startTestGateway({ clock, receiptRetention: '1h' });
  await fill(http, 'a');
  const { id } = await ok(http.delete('/v1/topics/a'));
  clock.jump(2 * HOUR);
  expect((await ok(http.get(`/v1/deletions/${id}`))).state).toBe('tombstoned');
  expect((await ok(http.get('/v1/audit'))).entries).toEqual([]);
  clock.jump(11 * HOUR);
  await erased(http, id);
  // The announcement follows the receipt, and its retention counts from its own timestamp.
  const announced = async () => (await ok(http.get('/v1/topics/$deletions/messages'))).messages;
  await expect.poll(async () => (await announced()).at(-1)?.data.state).toBe('erased');
  clock.jump(2 * HOUR);
  expect(await outcome(http.get(`/v1/deletions/${id}`))).toBe('404 not_found');
  await expect.poll(() => readAll(http, '$deletions')).toEqual([]);
});

test('a page of receipts or audit entries is bounded in bytes, and the pages leave none out', async () => {
  const { http } = await startTestGateway();
  const topics = Array.from({ length: 1000 }, (_, index) => `${'n'.repeat(200)}${index}`).join();
  const ids = [];
  for (let index = 0; index < 12; index++) {
    ids.push((await ok(http.delete(`/v1/messages?topics=${topics}&key=k`))).id);
    if (index % 4 > 0) continue;
    await ok(http.put('/v1/tenants/other'));
    ids.push((await ok(http.delete('/v1/tenants/other'))).id);
  }
  for (const [path, field] of [
    ['deletions?order=oldest', 'deletions'],
    ['audit?order=newest', 'entries'],
  ]) {
    const { items, pages } = await listAll(http, `/v1/${path}`, field);
    const found = items.filter(({ action }) => action !== 'tenants.put').map(({ id }) => id);
    expect(found).toEqual(field === 'entries' ? ids.toReversed() : ids);
    expect(Math.max(...pages.map(({ length }) => length))).toBeLessThan(1.5 * 2 ** 20);
  }
});
