import { expect, test } from 'vitest';
import { startTestGateway } from '../support/gateway.js';
import { collect, connectTo, outcomeOf, range, startRelay, take, texts } from '../support/sdk.js';

test('a subscription starts at the latest message, and waits for a topic that does not exist', async () => {
  const client = await connectTo(await startTestGateway());
  await client.publish('chat.a', 'old');
  const subscriptions = ['chat.a', 'chat.b', 'chat.*', ['chat.b', 'other.**']].map((each) => client.subscribe(each));
  await Promise.all(subscriptions.map(({ ready }) => ready));
  await client.publish('chat.a', 'a');
  await client.publish('chat.b', 'b');
  const [a, b, pattern, list] = subscriptions;
  const received = await Promise.all([take(a, 1), take(b, 1), take(pattern, 2), take(list, 1)]);
  expect(received.map((messages) => texts(messages).sort())).toEqual([['a'], ['b'], ['a', 'b'], ['b']]);
});

test('a copy of a message keeps its cursor', async () => {
  const client = await connectTo(await startTestGateway());
  await Promise.all(['a', 'b', 'c'].map((text) => client.publish('t', text)));
  const [, message] = await take(client.subscribe('t', { from: 'earliest' }), 2);
  for (const { cursor } of [{ ...message }, structuredClone(message), JSON.parse(JSON.stringify(message))]) {
    expect(texts((await client.read('t', { cursor })).messages)).toEqual(['c']);
  }
});

test.each(['t.0', 't.*'])('%s gets each message once between history and live, while writes go on', async (topics) => {
  const gateway = await startTestGateway();
  const [writer, reader] = [await connectTo(gateway), await connectTo(gateway)];
  const count = topics === 't.0' ? 1 : 5;
  const write = (round) => Promise.all(range(100).map((n) => writer.publish(`t.${n % count}`, round * 100 + n)));
  for (const round of range(30)) await write(round);
  const received = take(reader.subscribe(topics, { from: 'earliest', bufferBytes: 4096 }), 6000);
  for (const round of range(30)) await write(30 + round);

  const messages = await received;
  for (const n of range(count)) {
    const own = messages.filter(({ topic }) => topic === `t.${n}`).map((message) => message.json());
    expect(own).toEqual(range(6000).filter((value) => value % count === n));
  }
});

test.each(['t.0', 't.*'])("each message's cursor continues %s just after it, over HTTP too", async (topics) => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  await Promise.all(range(12).map((n) => client.publish(topics === 't.0' ? topics : `t.${n % 6}`, `${n}`)));
  const messages = await take(client.subscribe(topics, { from: 'earliest' }), 12);
  const path = topics === 't.0' ? '/v1/topics/t.0/messages?' : '/v1/messages?topics=t.*&';
  for (const index of [7, 2, 3, 11, 0]) {
    const { cursor } = messages[index];
    const rest = texts(messages.slice(index + 1)).sort();
    expect(texts(await take(client.subscribe(topics, { cursor }), rest.length)).sort()).toEqual(rest);
    const { body } = await gateway.http.get(`${path}cursor=${cursor}`);
    expect(body.messages.map(({ data }) => data).sort()).toEqual(rest);
  }
});

test('from, last, lastPerTopic and filter choose what arrives', async () => {
  const client = await connectTo(await startTestGateway());
  await Promise.all(range(6).map((n) => client.publish(`t.${n % 2}`, { n })));
  const first = async (topics, options, count) =>
    (await take(client.subscribe(topics, options), count)).map((message) => message.json().n).sort();
  expect(await first('t.0', { from: 1, cursor: null }, 2)).toEqual([2, 4]);
  expect(await first('t.0', { from: new Date(0) }, 3)).toEqual([0, 2, 4]);
  expect(await first('t.1', { last: 2 }, 2)).toEqual([3, 5]);
  expect(await first('t.*', { lastPerTopic: 1 }, 2)).toEqual([4, 5]);
  expect(await first('t.*', { from: 'earliest', filter: 'data.n % 3 == 0' }, 2)).toEqual([0, 3]);
});

test("a subscription's own cursor and upToDate follow what has been handed out", async () => {
  const client = await connectTo(await startTestGateway());
  await Promise.all(['a', 'b'].map((text) => client.publish('t', text)));
  const subscription = client.subscribe('t', { from: 'earliest' });
  await subscription.ready;
  const rest = async () => texts((await client.read('t', { cursor: subscription.cursor })).messages);
  expect([await rest(), subscription.upToDate]).toEqual([['a', 'b'], false]);
  await take(subscription, 1);
  expect([await rest(), subscription.upToDate]).toEqual([['b'], false]);
  await take(subscription, 1);
  expect([await rest(), subscription.upToDate]).toEqual([[], true]);
});

test('a bad subscription fails in ready and in its loop, and disturbs nothing else', async () => {
  const client = await connectTo(await startTestGateway());
  const cases = [
    ['invalid_topic', 'a..b', {}],
    ['invalid_request', [], {}],
    ['invalid_request', 't', { form: 'earliest' }],
    ['invalid_request', 't', { from: 'yesterday' }],
    ['invalid_request', 't', { from: new Date(Number.NaN) }],
    ['invalid_request', 't', { from: Number.NaN }],
    ['invalid_request', 't', { bufferBytes: 0 }],
    ['invalid_cursor', 't', { cursor: 'nonsense' }],
    ['invalid_filter', 't', { filter: 'data.' }],
    ['too_large', 't', { filter: 'x'.repeat(2 ** 21) }],
    ['topic_not_found', 't', { ifMissing: 'fail' }],
  ];
  for (const [code, topics, options] of cases) {
    const subscription = client.subscribe(topics, options);
    expect([await outcomeOf(subscription.ready), await outcomeOf(collect(subscription))]).toEqual([code, code]);
  }
  expect((await client.publish('t', 'x')).offset).toBe(0);
});

test('break, close() and a signal each unsubscribe, and only the signal throws', async () => {
  const client = await connectTo(await startTestGateway({ maxSubscriptions: 3 }));
  await client.publish('t', 'x');
  const abort = new AbortController();
  const broken = client.subscribe('t', { from: 'earliest' });
  const [closed, aborted] = [client.subscribe('t'), client.subscribe('t', { signal: abort.signal })];
  await Promise.all([broken.ready, closed.ready, aborted.ready]);
  expect(await outcomeOf(client.subscribe('t').ready)).toBe('quota_exceeded');
  expect(await outcomeOf(client.topics.delete('t'))).toBe('topic_in_use');

  for await (const _ of broken) break;
  const [quiet, loud] = [collect(closed), collect(aborted)];
  closed.close();
  abort.abort(new Error('enough'));
  await expect(loud).rejects.toThrow('enough');
  expect(await quiet).toEqual([]);
  await expect(collect(client.subscribe('t', { signal: abort.signal }))).rejects.toThrow('enough');
  expect((await client.topics.delete('t')).target).toMatchObject({ topic: 't' });
});

test('a subscription ends after a final message, at once if it starts past it, and when the client closes', async () => {
  const client = await connectTo(await startTestGateway());
  const [job, open] = [client.subscribe('job'), client.subscribe('*')];
  await Promise.all([job.ready, open.ready]);
  await client.publish('job', 'working');
  await client.publish('job', 'done', { final: true });
  const messages = await collect(job);
  expect(messages.map((message) => [message.text(), message.final])).toEqual([
    ['working', undefined],
    ['done', true],
  ]);
  expect(await collect(client.subscribe('job', { cursor: messages[1].cursor }))).toEqual([]);
  await take(open, 2);
  const rest = collect(open);
  await client.close();
  expect(await rest).toEqual([]);
});

test('lost history is announced: topic_deleted, and cursor_expired with firstOffset', async () => {
  const client = await connectTo(await startTestGateway());
  await Promise.all(range(5).map((n) => client.publish('t', n)));
  const { cursor } = (await client.read('t', { limit: 1 })).messages[0];
  await client.topics.put('t', { retention: { maxMessages: 2 } });
  await client.publish('t', 5);
  const expired = collect(client.subscribe('t', { cursor }));
  await expect(expired).rejects.toMatchObject({ code: 'cursor_expired', firstOffset: 4 });

  const live = client.subscribe('t');
  await live.ready;
  await client.topics.delete('t', { force: true });
  await expect(collect(live)).rejects.toMatchObject({ code: 'topic_deleted' });
});

test('a subscription whose filter passes nothing still resumes after retention has moved on', async () => {
  const gateway = await startTestGateway({ heartbeat: '200ms' });
  const relay = await startRelay(gateway);
  const [writer, reader] = [await connectTo(gateway), await connectTo(relay, { heartbeatMs: 200 })];
  await writer.topics.put('t', { retention: { maxMessages: 5 } });
  const subscription = reader.subscribe('t', { filter: 'has(headers.wanted)' });
  await expect.poll(() => subscription.upToDate).toBe(true);
  for (const n of range(20)) await writer.publish('t', n);
  const unread = () =>
    writer.read('t', { cursor: subscription.cursor }).then(({ messages }) => messages.length, String);
  await expect.poll(unread).toBe(0);
  relay.cut();
  await writer.publish('t', 'this one', { headers: { wanted: 'yes' } });
  expect(texts(await take(subscription, 1))).toEqual(['this one']);
});

test('a consumer that does not consume is sent only its buffer, holds up no other, and then catches up', async () => {
  const gateway = await startTestGateway();
  const relay = await startRelay(gateway);
  const [writer, reader] = [await connectTo(gateway), await connectTo(relay)];
  const [slow, other] = [reader.subscribe('big', { bufferBytes: 50_000 }), reader.subscribe('small')];
  await Promise.all([slow.ready, other.ready]);
  await Promise.all(range(2000).map(() => writer.publish('big', new Uint8Array(2000))));
  await writer.publish('small', 'through');
  expect(texts(await take(other, 1))).toEqual(['through']);
  expect(relay.bytesToClients).toBeLessThan(60_000);
  expect((await take(slow, 2000)).map(({ offset }) => offset)).toEqual(range(2000));
});

test('one connection carries 10,000 subscriptions', async () => {
  const client = await connectTo(await startTestGateway());
  const { signal } = new AbortController();
  const subscriptions = range(10_000).map((n) => client.subscribe(`t.${n}`, { signal }));
  await Promise.all(subscriptions.map(({ ready }) => ready));
  await Promise.all(range(10_000).map((n) => client.publish(`t.${n}`, n)));
  const received = await Promise.all(subscriptions.map((subscription) => take(subscription, 1)));
  expect(received.map(([message]) => message.json())).toEqual(range(10_000));
});

test('read pages forwards, backwards and by waiting', async () => {
  const client = await connectTo(await startTestGateway());
  expect(await outcomeOf(client.read('t'))).toBe('topic_not_found');
  await Promise.all(range(5).map((n) => client.publish('t', n)));
  const first = await client.read('t', { limit: 3, cursor: null });
  expect([texts(first.messages), first.upToDate, first.before]).toEqual([['0', '1', '2'], false, undefined]);
  const newest = await client.read('t', { last: 3 });
  expect([texts(newest.messages), newest.before]).toEqual([['2', '3', '4'], 2]);
  const oldest = await client.read('t', { last: 3, before: newest.before });
  expect([texts(oldest.messages), oldest.before]).toEqual([['0', '1'], null]);

  const { cursor } = newest;
  expect(await client.read('t', { cursor, wait: 20 })).toMatchObject({ messages: [], upToDate: true });
  const waiting = client.read('t', { cursor, wait: '60s' });
  await client.publish('t', 'end', { final: true });
  expect([texts((await waiting).messages), (await waiting).ended]).toEqual([['end'], true]);
  expect(await outcomeOf(client.read('t', { lats: 1 }))).toBe('invalid_request');
});

test('aborting a long-poll ends it in the gateway too', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  await client.topics.put('t');
  const waiting = client.read('t', { wait: '60s', signal: AbortSignal.timeout(200) });
  await expect(waiting).rejects.toMatchObject({ name: 'TimeoutError' });
  await expect.poll(async () => (await gateway.http.delete('/v1/topics/t')).status).toBe(202);
});
