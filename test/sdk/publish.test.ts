import { expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { deferred } from '../../sdk/connection/waiting.js';
import { segment, TopicmuxError, unsegment } from '../../sdk/index.js';
import { ClientFrame, ServerFrame } from '../../sdk/protocol/frames.js';
import { startTestGateway } from '../support/gateway.js';
import { collect, connectTo, outcomeOf, range, startRelay, texts } from '../support/sdk.js';

test('bytes, text and JSON are stored with their types, and HTTP reads the same', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  const options = { key: 'ana', id: 'm1', publisher: 'app', headers: { Type: 'tëxt' } };
  const ack = await client.publish('chat.room-7', { text: 'hi' }, options);
  await client.publish('chat.room-7', '\ufeff你好');
  await client.publish('chat.room-7', new Uint16Array([0xff00, 1, 2]).subarray(0, 2));
  await client.publish('chat.room-7', null);
  await client.publish('chat.room-7', '');

  const { generation } = await client.topics.describe('chat.room-7');
  expect(ack).toEqual({ topic: 'chat.room-7', offset: 0, generation, duplicate: false });
  const { messages } = await client.read('chat.room-7');
  expect(messages[0]).toMatchObject({ ...options, generation, offset: 0, contentType: 'application/json' });
  expect(messages[0].json()).toEqual({ text: 'hi' });
  expect([messages[1].text(), messages[1].contentType, messages[1].headers]).toEqual(['\ufeff你好', 'text/plain', {}]);
  expect([messages[2].data, messages[2].contentType]).toEqual([
    Uint8Array.of(0, 255, 1, 0),
    'application/octet-stream',
  ]);
  expect(texts(messages.slice(3))).toEqual(['null', '']);

  const { body } = await gateway.http.get('/v1/topics/chat.room-7/messages?encoding=base64');
  expect(body.messages).toEqual(
    messages.map(({ data, cursor, ...rest }) => ({
      ...rest,
      cursor,
      dataBase64: Buffer.from(data).toString('base64'),
    })),
  );
});

test('9007199254740993 is intact over the socket, in a filter too', async () => {
  const client = await connectTo(await startTestGateway());
  for (const id of ['9007199254740992', '9007199254740993']) {
    await client.publish('ids', `{"id":${id}}`, { contentType: 'application/json' });
  }
  const page = await client.read('ids', { filter: 'data.id == 9007199254740993' });
  expect(texts(page.messages)).toEqual(['{"id":9007199254740993}']);
});

test('each publish of a batch succeeds or fails alone', async () => {
  const client = await connectTo(await startTestGateway({ maxPayloadSize: 100 }));
  const cyclic = {};
  cyclic.self = cyclic;
  const cases = [
    ['stored', 't', 'first'],
    ['invalid_topic', 'a b', 'x'],
    ['invalid_topic', 'a.*', 'x'],
    ['invalid_topic', '$deletions', 'x'],
    ['invalid_topic', undefined, 'x'],
    ['invalid_request', 't', undefined],
    ['invalid_request', 't', cyclic],
    ['invalid_request', 't', { id: 1n }],
    ['invalid_request', 't', Promise.resolve('forgot to await')],
    ['invalid_request', 't', new Map([['a', 1]])],
    ['invalid_request', 't', new Blob(['bytes'])],
    ['invalid_request', 't', new Error('its message is not a JSON field')],
    ['invalid_request', 't', new Response('forgot to read')],
    ['invalid_request', 't', new Date('soon')],
    ['invalid_request', 't', Number.NaN],
    ['invalid_request', 't', '{', { contentType: 'application/json' }],
    ['invalid_request', 't', 'x', { expectedOfset: 0 }],
    ['invalid_request', 't', 'x', { expectedOffset: -1 }],
    ['invalid_request', 't', 'x', { key: 7 }],
    ['invalid_request', 't', 'x', { key: '\ud800' }],
    ['invalid_request', 't', 'cut: \ud83d'],
    ['invalid_request', 't', 'x', { headers: { n: 1 } }],
    ['invalid_request', 't', 'x', { headers: new Map([['a', 'b']]) }],
    ['invalid_request', 't', 'x', { headers: { 'topicmux-origin': 'x' } }],
    ['too_large', 't', 'x', { headers: Object.fromEntries(range(500).map((n) => [`h${n}`, ''])) }],
    ['too_large', 't', 'x'.repeat(101)],
    ['too_large', 't', 'é'.repeat(51)],
    ['too_large', 't', 'x', { key: 'k'.repeat(17 * 2 ** 20) }],
    ['offset_conflict', 't', 'x', { expectedOffset: 5 }],
    ['stored', 't', 'last', { expectedOffset: 1, final: true }],
    ['topic_sealed', 't', 'x'],
  ];
  const outcomes = await Promise.all(cases.map(([, ...call]) => outcomeOf(client.publish(...call))));
  expect(outcomes).toEqual(cases.map(([expected]) => expected));
  expect(texts((await client.read('t')).messages)).toEqual(['first', 'last']);
});

test('a refusal is a TopicmuxError with its details, and a repeated id gives the first offset', async () => {
  const client = await connectTo(await startTestGateway());
  await client.publish('t', 'a', { id: 'once' });
  expect(await client.publish('t', 'b', { id: 'once' })).toMatchObject({ offset: 0, duplicate: true });
  const error = await client.publish('t', 'c', { expectedOffset: 0 }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(TopicmuxError);
  expect(error).toMatchObject({ code: 'offset_conflict', nextOffset: 1, retryable: false });
});

test('names in NFD and NFC are one topic, but segments made from them are two', async () => {
  const client = await connectTo(await startTestGateway());
  await client.publish('caf\u00e9', 'a');
  expect(await client.publish('cafe\u0301', 'b')).toMatchObject({ topic: 'caf\u00e9', offset: 1 });
  const ids = ['caf\u00e9', 'cafe\u0301', 'a.b', '*', ''];
  await Promise.all(ids.map((id) => client.publish(`inbox.${segment(id)}`, 'x')));
  const { messages } = await client.read('inbox.*');
  expect(messages.map(({ topic }) => unsegment(topic.split('.')[1])).sort()).toEqual(ids.sort());
});

test('a lone publish leaves before any timer, and those of one tick share a frame', async () => {
  let frames = 0;
  class Counting extends WebSocket {
    send(frame) {
      if (frame[0] === ClientFrame.Publish) frames++;
      super.send(frame);
    }
  }
  const client = await connectTo(await startTestGateway(), { WebSocket: Counting });
  const lone = client.publish('t', 'x');
  await Promise.resolve();
  expect(frames).toBe(1);
  await lone;
  await Promise.all(range(1000).map((n) => client.publish('t', n)));
  expect(frames).toBe(2);
});

test("batches split to fit the gateway's limits, and keep their order", async () => {
  const client = await connectTo(await startTestGateway({ maxRequestSize: '2KiB', maxBatchMessages: 7 }));
  const acks = await Promise.all(range(500).map((n) => client.publish('t', 'x'.repeat(n % 50 === 0 ? 1900 : n))));
  expect(acks.map((ack) => ack.offset)).toEqual(range(500));
});

test('a payload is copied when it is published, so its buffer can be used again', async () => {
  const client = await connectTo(await startTestGateway());
  const buffer = new Uint8Array(1);
  await Promise.all(range(3).map((n) => client.publish('t', buffer.fill(n))));
  expect((await client.read('t')).messages.map(({ data }) => data[0])).toEqual([0, 1, 2]);
});

test('publishes over a rate quota are retried in order', async () => {
  const gateway = await startTestGateway({ maxBatchMessages: 50 });
  await (await connectTo(gateway)).tenants.put('slow', { quotas: { messagesPerSecond: 400 } });
  const client = await connectTo(gateway, { tenant: 'slow' });
  const acks = await Promise.all(range(1000).map((n) => client.publish('t', n)));
  expect(acks.map((ack) => ack.offset)).toEqual(range(1000));
  expect((await client.topics.describe('t')).messages).toBe(1000);
});

test('batches shrink after a rate limit, and grow again ten seconds later', async () => {
  // The gateway and the client share this clock, which moves only when it is told to.
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const gateway = await startTestGateway({ embedded: true });
  const admin = await connectTo(gateway);
  await admin.tenants.put('slow');
  const frameBytes: number[] = [];
  const refused = deferred();
  class Watched extends WebSocket {
    constructor(url: string) {
      super(url);
      this.on('message', (frame: ArrayBuffer) => {
        if (new Uint8Array(frame)[0] === ServerFrame.Retry) refused.resolve();
      });
    }
    send(frame: Uint8Array) {
      if (frame[0] === ClientFrame.Publish) frameBytes.push(frame.length);
      super.send(frame);
    }
  }
  const client = await connectTo(gateway, { tenant: 'slow', WebSocket: Watched });
  const largestBatchKiB = async () => {
    // An answer is what makes the client look at its clock.
    const { offset } = await client.publish('t', 'first');
    frameBytes.length = 0;
    const acks = await Promise.all(range(1000).map(() => client.publish('t', new Uint8Array(500))));
    expect(acks.map((ack) => ack.offset)).toEqual(range(1000).map((n) => offset + 1 + n));
    return Math.floor(Math.max(...frameBytes) / 1024);
  };
  expect(await largestBatchKiB()).toBe(256);

  await admin.tenants.put('slow', { quotas: { messagesPerSecond: 100 } });
  await Promise.all(range(100).map((n) => client.publish('t', n)));
  const overRate = client.publish('t', 'one too many');
  await refused.promise;
  await admin.tenants.put('slow');
  await overRate;
  expect(await largestBatchKiB()).toBe(64);
  vi.advanceTimersByTime(9000);
  expect(await largestBatchKiB()).toBe(64);
  vi.advanceTimersByTime(1000);
  expect(await largestBatchKiB()).toBe(256);
});

test('an unknown option is refused by the calls that the gateway never sees', async () => {
  const client = await connectTo(await startTestGateway());
  const calls = [
    client.publishBatch([{ topic: 't', data: 1 }], { key: 'k' }),
    client.publishBatch([{ topic: 't', data: 1 }], null),
    client.flush({ timeoutMs: 1 }),
    client.writable({ timeoutMs: 1 }),
    collect(client.export('t', { from: 'latest' })),
    client.close({ timeout: 1 }),
  ];
  expect(await Promise.all(calls.map(outcomeOf))).toEqual(calls.map(() => 'invalid_request'));
  expect((await client.publish('t', 1)).offset).toBe(0);
});

test('the buffer of unanswered publishes is bounded, and writable() waits for room in it', async () => {
  const relay = await startRelay(await startTestGateway());
  const client = await connectTo(relay, { maxBufferedBytes: 100_000 });
  relay.freeze();
  const outcomes = range(150).map(() => outcomeOf(client.publish('t', new Uint8Array(995))));
  expect(await outcomes[149]).toBe('rate_limited');
  expect(client.bufferedBytes).toBeLessThan(102_000);
  await expect(client.writable({ signal: AbortSignal.timeout(50) })).rejects.toMatchObject({ name: 'TimeoutError' });

  relay.cut();
  await client.writable();
  await client.flush();
  expect(client.bufferedBytes).toBe(0);
  expect(await Promise.all(outcomes)).toEqual([...Array(100).fill('stored'), ...Array(50).fill('rate_limited')]);
});

test("publishBatch stores a topic's messages together or not at all", async () => {
  const client = await connectTo(await startTestGateway());
  const { results, failed } = await client.publishBatch([
    { topic: 'a', data: 1 },
    { topic: 'b', data: 2 },
    { topic: 'a', data: 3, expectedOffset: 9 },
  ]);
  expect(results.map((result) => result.error?.code ?? result.offset)).toEqual(['conflict', 0, 'offset_conflict']);
  expect(failed).toBe(2);
  // The client finds the first fault, and the gateway the second.
  for (const topic of ['a b', '$a']) {
    const batch = client.publishBatch(['c', topic].map((name) => ({ topic: name, data: 1 })));
    await expect(batch).rejects.toMatchObject({ code: 'invalid_topic', index: 1 });
  }
  expect(await client.publishBatch([])).toEqual({ results: [], failed: 0 });
  expect((await client.topics.list()).topics.map(({ topic }) => topic)).toEqual(['b']);
});

test('an export, published to another tenant, gives the same messages', async () => {
  const gateway = await startTestGateway();
  const source = await connectTo(gateway);
  await source.tenants.put('copy');
  const target = await connectTo(gateway, { tenant: 'copy' });
  const payloads = [{ a: 1 }, 'text', Uint8Array.of(255)];
  await Promise.all(
    range(2500).map((n) => source.publish('t', payloads[n % 3], { key: `k${n}`, headers: { n: `${n}` } })),
  );

  const exported = await collect(source.export());
  expect(exported.map(({ key }) => key)).toEqual(range(2500).map((n) => `k${n}`));
  expect((await target.publishBatch(exported)).failed).toBe(0);
  expect(await collect(target.export('t'))).toEqual(exported);
});

test('an export ends where the topics did when it began, even as it is published back into them', async () => {
  const client = await connectTo(await startTestGateway());
  await Promise.all(range(2500).map((n) => client.publish(`t.${n % 5}`, n)));
  let count = 0;
  for await (const { topic, data } of client.export()) {
    const stored = client.publish(topic, data);
    if (++count % 500 === 0) await stored;
    if (count > 2500) break;
  }
  expect(count).toBe(2500);
});

test('close() waits for the publishes made so far, and refuses later calls', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  const outcomes = range(5000).map((n) => outcomeOf(client.publish('t', n)));
  const closed = client.close();
  expect(await outcomeOf(client.publish('t', 'late'))).toBe('closed');
  await closed;
  await client.close();
  expect(new Set(await Promise.all(outcomes))).toEqual(new Set(['stored']));
  const later = [client.read('t'), client.topics.list(), client.subscribe('t').next()];
  expect(await Promise.all(later.map(outcomeOf))).toEqual(['closed', 'closed', 'closed']);
  expect((await gateway.http.get('/v1/topics/t')).body.messages).toBe(5000);
});
