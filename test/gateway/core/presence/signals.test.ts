import { expect, test } from 'vitest';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { EventStream } from '../../../support/http-clients.js';
import { json, openGreeted } from '../../../support/raw-websocket.js';
import { makeTenant, makeToken, ok, outcome } from '../../../support/requests.js';
import { connectTo, outcomeOf, range, startRelay, take, texts } from '../../../support/sdk.js';

const CHAT = { publish: ['chat.*'], subscribe: ['chat.*'] };

async function listen(client, topics, options = {}) {
  const subscription = client.subscribe(topics, { signals: true, ...options });
  const heard = [];
  subscription.onSignal((signal) => heard.push(signal));
  await subscription.ready;
  return { subscription, heard };
}

test('a signal reaches, once and in order, only those who asked for it, and is stored nowhere', async () => {
  const gateway = await startTestGateway();
  const admin = await connectTo(gateway);
  const ana = await connectTo(gateway, { token: await makeToken(gateway.http, 'ana', CHAT) });
  const stranger = await connectTo(gateway, { key: (await makeTenant(gateway.http, 'other')).key });
  const overlapping = await listen(admin, ['chat.a', 'chat.*', '**'], { filter: 'false' });
  const unasked = admin.subscribe('chat.a');
  expect(() => unasked.onSignal(() => {})).toThrow('signals: true');
  const heard = [];
  // The SDK refuses a listener, so this one is added directly, to show that the gateway sends nothing.
  Reflect.get(unasked, 'listeners').add((signal) => heard.push(signal), []);
  await unasked.ready;
  const deaf = [{ heard }, await listen(admin, 'chat.b'), await listen(stranger, 'chat.a')];

  await Promise.all(range(200).map((n) => ana.signal('chat.a', { n, text: 'FLEETING' })));
  await admin.signal('chat.a', new Uint8Array([0, 255]), { publisher: 'bot', contentType: 'image/png' });
  await expect.poll(() => overlapping.heard.length).toBe(201);
  expect(overlapping.heard.slice(0, 200).map((signal) => signal.json().n)).toEqual(range(200));
  expect(overlapping.heard[0]).toMatchObject({ type: 'signal', topic: 'chat.a', publisher: 'ana' });
  expect(overlapping.heard[200]).toMatchObject({ publisher: 'bot', contentType: 'image/png' });
  expect([...overlapping.heard[200].data]).toEqual([0, 255]);
  await stranger.topics.list();
  expect(deaf.flatMap(({ heard }) => heard)).toEqual([]);
  expect((await admin.topics.list()).topics).toEqual([]);
  await gateway.close();
  expect(filesContaining(gateway.data, 'FLEETING')).toEqual([]);
});

test('a stream gets signals as events without an id, with JSON as it was sent', async () => {
  const { url, http } = await startTestGateway();
  const stream = await EventStream.open(`${url}/v1/topics/chat.a/messages?signals=true`);
  await stream.event('ready');
  await stream.event('up-to-date');
  let text = '';
  stream.response.on('data', (chunk) => {
    text += chunk;
  });
  const headers = { 'content-type': 'application/json' };
  const answer = await http.post('/v1/topics/chat.a/signals?publisher=ana', '{"n":\n12345678901234567890}', {
    headers,
  });
  expect([answer.status, answer.body]).toEqual([202, { topic: 'chat.a' }]);
  await ok(http.post('/v1/topics/chat.a/signals', 'two\nlines'));
  await ok(http.post('/v1/topics/chat.a/signals', new Uint8Array([255])));
  const event = (rest) => `event: signal\ndata: {"type":"signal","topic":"chat.a",${rest}}\n\n`;
  await expect
    .poll(() => text)
    .toBe(
      event('"publisher":"ana","contentType":"application/json","data":{"n": 12345678901234567890}') +
        event('"contentType":"text/plain;charset=UTF-8","data":"two\\nlines"') +
        event('"contentType":"application/octet-stream","dataBase64":"/w=="'),
    );
});

test('a bad signal is refused with its cause, and signals count toward rates', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const token = await makeToken(http, 'ana', CHAT);
  const send = (path, body, options?) => outcome(http.as(token).post(`/v1/topics/${path}`, body, options));
  expect(await send('chat.a/signals', 'x'.repeat(4096))).toBe('202');
  expect(await send('chat.a/signals', 'x'.repeat(4097))).toBe('413 too_large');
  expect(await send('chat.*/signals', 'x')).toBe('400 invalid_topic');
  expect(await send('$deletions/signals', 'x')).toBe('400 invalid_topic');
  expect(await send('chat.a/signals?publisher=bob', 'x')).toBe('403 forbidden');
  expect(await send('chat.a/signals', 'x', { headers: { 'idempotency-key': '1' } })).toBe('400 invalid_request');
  expect(await send('chat.a/signals', '{', { headers: { 'content-type': 'application/json' } })).toMatch(/^400/);
  expect(await outcome(http.get('/v1/topics/chat.a/messages?signals=true'))).toBe('400 invalid_request');

  const ana = await connectTo(gateway, { token });
  for (const size of [4097, 100_000]) expect(await outcomeOf(ana.signal('chat.a', 'x'.repeat(size)))).toBe('too_large');
  await ok(http.put('/v1/tenants/default', { quotas: { perSubject: { messagesPerSecond: 1 } } }));
  const outcomes = await Promise.all(range(20).map(() => outcomeOf(ana.signal('chat.a', 'x'))));
  expect([outcomes[0], outcomes.at(-1)]).toEqual(['stored', 'rate_limited']);
});

test('signals are dropped for a reader that is behind, and its messages are not', async () => {
  const gateway = await startTestGateway();
  const client = await connectTo(gateway);
  const stalled = await openGreeted(gateway);
  stalled.send(json(5, 1, { topics: 'chat.a', signals: true, credit: 2 ** 30 }));
  await stalled.next();
  stalled.socket.removeAllListeners('message').pause();
  const stream = await EventStream.open(`${gateway.url}/v1/topics/chat.a/messages?signals=true`, { stalled: true });

  // More than the kernel's buffers hold.
  const count = 5000;
  for (const _ of range(count / 250))
    await Promise.all(range(250).map(() => client.signal('chat.a', 'x'.repeat(4096))));
  await client.publish('chat.a', 'kept');
  const frames: Buffer[] = [];
  stalled.socket.on('message', (frame: Buffer) => frames.push(frame)).resume();
  stream.start();
  await expect.poll(() => frames.some((frame) => frame.includes('kept'))).toBe(true);
  expect((await stream.received(1))[0].data).toBe('kept');
  const heard = [frames.filter(([type]) => type === 0x8b), stream.names.filter((name) => name === 'signal')];
  for (const { length } of heard) expect(length > 0 && length < count, `${length} signals`).toBe(true);
});

test('signals go on after a reconnection, and one sent without a connection is dropped', async () => {
  const gateway = await startTestGateway();
  const relay = await startRelay(gateway);
  const client = await connectTo(relay);
  const { subscription, heard } = await listen(client, 'chat.a');
  relay.refusing = true;
  relay.cut();
  await expect.poll(() => client.state).toBe('reconnecting');
  expect(await client.signal('chat.a', 'stale')).toBe(false);
  relay.refusing = false;
  await client.publish('chat.a', 'back');
  await take(subscription, 1);
  expect(await client.signal('chat.a', 'fresh')).toBe(true);
  await expect.poll(() => texts(heard)).toEqual(['fresh']);
});
