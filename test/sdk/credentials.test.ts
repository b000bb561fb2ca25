import { expect, onTestFinished, test, vi } from 'vitest';
import { connect, TopicmuxError } from '../../sdk/index.js';
import { startTestGateway } from '../support/gateway.js';
import { collect, connectTo, outcomeOf, startRelay, take, texts } from '../support/sdk.js';

const EVERYTHING = { publish: ['**'], subscribe: ['**'] };

async function setUp() {
  const gateway = await startTestGateway();
  const admin = await connectTo(gateway);
  const mint = async (ttl = '1h', grants = EVERYTHING, subject = 'ana') =>
    (await admin.tokens.create({ subject, ttl, grants })).token;
  return { gateway, admin, mint };
}

/**
 * Connects, and fires the timer of the first renewal at once. Left to itself it may fire with only a quarter of the
 * token's life to go, which a stall of the machine can use up.
 */
async function connectAndRenew(gateway, getToken, ttlMs) {
  const timers = vi.spyOn(globalThis, 'setTimeout');
  onTestFinished(() => timers.mockRestore());
  const client = await connectTo(gateway, { getToken });
  const index = timers.mock.calls.findIndex(([callback]) => /renewAfter/.test(callback));
  const [renew, delayMs] = timers.mock.calls[index];
  clearTimeout(timers.mock.results[index].value);
  timers.mockRestore();
  expect(delayMs).toBeLessThanOrEqual(0.75 * ttlMs);
  // The caller first makes its own calls, under the old token.
  setImmediate(renew);
  return client;
}

test('connect says what is wrong with its options, and repeats no credential', async () => {
  const { url, adminKey: key } = await startTestGateway();
  const cases = [
    ['unauthorized', { url, key: 'wrong-secret' }],
    ['unauthorized', { url, key: undefined }],
    ['unauthorized', { url, getToken: async () => ({ token: 'wrong-secret' }) }],
    ['unavailable', { url, getToken: () => Promise.reject(new Error('backend down')) }],
    ['not_found', { url, key, tenant: 'nobody' }],
    ['invalid_request', { url, key, token: 'wrong-secret' }],
    ['invalid_request', { url: 'wrong-secret', key }],
    ['invalid_request', { url: [], key }],
    ['invalid_request', { url, apiKey: 'wrong-secret' }],
    ['unavailable', { url: `${url}/elsewhere`, key }],
  ];
  for (const [code, options] of cases) {
    const error = await connect(options).catch((thrown) => thrown);
    expect(error).toMatchObject({ code, message: expect.not.stringContaining('wrong-secret') });
  }
  await expect(connect({ url, key, signal: AbortSignal.abort('stop') })).rejects.toBe('stop');
});

test('a renewed token reaches the open socket, its subscriptions and its long-polls', async () => {
  const { gateway, admin, mint } = await setUp();
  const tokens = [];
  const getToken = async () => tokens[tokens.push(await mint(tokens.length === 0 ? '10s' : '1h')) - 1];
  const client = await connectAndRenew(gateway, getToken, 10_000);
  const states = [];
  client.onStateChange((state) => states.push(state));
  const subscription = client.subscribe('t');
  const poll = client.read('t', { wait: '60s' });
  await expect.poll(async () => (await gateway.http.as(tokens[0]).get('/v1/topics')).status).toBe(401);

  await admin.publish('t', 'after the first expired');
  expect(texts(await take(subscription, 1))).toEqual(['after the first expired']);
  expect(texts((await poll).messages)).toEqual(['after the first expired']);
  expect([tokens.length, states]).toEqual([2, []]);
});

test('a token that expires unrenewed ends everything with token_expired', async () => {
  const { gateway, mint } = await setUp();
  const client = await connectTo(gateway, { token: await mint('3s') });
  const waits = [collect(client.subscribe('t')), client.read('t', { wait: '60s' })];
  expect(await Promise.all(waits.map(outcomeOf))).toEqual(['token_expired', 'token_expired']);
  expect([client.state, await outcomeOf(client.publish('t', 'x'))]).toEqual(['closed', 'token_expired']);
});

test('when getToken is down past the expiry, nothing is delivered, and nothing is lost once it is back', async () => {
  const { gateway, admin, mint } = await setUp();
  // The token must outlast the handshake, on a slow machine too.
  let issue = () => mint('8s');
  const client = await connectTo(gateway, { getToken: () => issue() });
  issue = () => Promise.reject(new Error('backend down'));
  const subscription = client.subscribe('t', { from: 'earliest' });
  await expect.poll(() => client.state).toBe('reconnecting');
  await admin.publish('t', 'first');
  const published = client.publish('t', 'second');
  issue = () => mint();
  expect(texts(await take(subscription, 2))).toEqual(['first', 'second']);
  expect((await published).offset).toBe(1);
});

test('the client outlives whatever getToken returns or throws for a while, and says what is wrong', async () => {
  const { gateway, admin, mint } = await setUp();
  await admin.tenants.put('other');
  const other = await connectTo(gateway, { tenant: 'other' });
  const foreign = (await other.tokens.create({ subject: 'ana', ttl: '1h', grants: EVERYTHING })).token;
  const [expired, bens, revoked] = [await mint('1ms'), await mint('1h', EVERYTHING, 'ben'), await mint()];
  await admin.tokens.revoke('ana');
  const troubles = [
    ['unauthorized', () => '<h1>Bad gateway</h1>'],
    ['too_large', () => '<p>Bad gateway</p>'.repeat(1000)],
    ['unauthorized', () => ''],
    ['unauthorized', () => undefined],
    ['unauthorized', () => ({ error: 'down' })],
    ['unauthorized', () => revoked],
    ['token_expired', () => expired],
    ['forbidden', () => bens],
    ['forbidden', () => foreign],
    ['unavailable', () => Promise.reject(null)],
    ['closed', () => Promise.reject(new TopicmuxError('closed', "The backend's own client has closed."))],
    ['internal', () => Promise.reject(new TopicmuxError('internal', 'A fault'))],
  ];
  const outlive = async ([code, trouble], index) => {
    const relay = await startRelay(gateway);
    let issue = () => mint();
    const client = await connectTo(relay, { getToken: () => issue() });
    const subscription = client.subscribe(`t.${index}`);
    await subscription.ready;
    issue = trouble;
    relay.cut();
    await expect.poll(() => [client.state, client.error?.code]).toEqual(['reconnecting', code]);
    const published = client.publish(`t.${index}`, 'queued');
    issue = () => mint();
    await published;
    expect(await take(subscription, 1)).toMatchObject([{ publisher: 'ana' }]);
    expect([client.state, client.error, client.tenant]).toEqual(['connected', undefined, 'default']);
  };
  await Promise.all(troubles.map(outlive));
});

test('a renewal that is refused is tried again on the open socket', async () => {
  const { gateway, mint } = await setUp();
  const answers = [() => mint('1h'), () => '<h1>Bad gateway</h1>', () => '', () => mint()];
  const client = await connectAndRenew(gateway, () => answers.shift()(), 3_600_000);
  const states = [];
  client.onStateChange((state) => states.push(state));
  await expect.poll(() => answers.length).toBe(0);
  expect([(await client.publish('t', 'x')).offset, states]).toEqual([0, []]);
});

test('a token that was revoked while the client was away closes it', async () => {
  const { gateway, admin, mint } = await setUp();
  const relay = await startRelay(gateway);
  let token = await mint();
  const client = await connectTo(relay, { getToken: () => token });
  token = await mint('2h');
  await client.renew();
  relay.refusing = true;
  relay.cut();
  await expect.poll(() => client.state).toBe('reconnecting');
  await admin.tokens.revoke('ana');
  relay.refusing = false;
  await expect.poll(() => [client.state, client.error?.code]).toEqual(['closed', 'unauthorized']);
});

test('getToken closes a connected client at once when it says that the user has signed out', async () => {
  const { gateway, mint } = await setUp();
  let issue = () => mint();
  const client = await connectTo(gateway, { getToken: () => issue() });
  issue = () => Promise.reject(new TopicmuxError('unauthorized', 'Signed out'));
  expect([await outcomeOf(client.renew()), client.state]).toEqual(['unauthorized', 'closed']);
});

test('getToken can close a reconnecting client by throwing unauthorized', async () => {
  const { gateway, mint } = await setUp();
  const relay = await startRelay(gateway);
  let issue = () => mint();
  const client = await connectTo(relay, { getToken: () => issue() });
  issue = () => Promise.reject(new TopicmuxError('unauthorized', 'Signed out'));
  relay.cut();
  await expect(collect(client.subscribe('t'))).rejects.toThrow('Signed out');
});

test('a narrower renewal ends what it no longer allows, and only that', async () => {
  const { gateway, admin, mint } = await setUp();
  let issue = () => mint();
  const client = await connectTo(gateway, { getToken: () => issue() });
  const [kept, lost] = [client.subscribe('a'), client.subscribe('b')];
  const [keptPoll, lostPoll] = ['a', 'b'].map((topic) => client.read(topic, { wait: '60s' }));
  const lostOutcomes = Promise.all([collect(lost), lostPoll].map(outcomeOf));
  await Promise.all([kept.ready, lost.ready]);

  issue = () => mint('1h', { subscribe: ['a'] });
  await client.renew();
  await Promise.all(['a', 'b'].map((topic) => admin.publish(topic, topic)));
  expect(await lostOutcomes).toEqual(['forbidden', 'forbidden']);
  expect([texts(await take(kept, 1)), texts((await keptPoll).messages)]).toEqual([['a'], ['a']]);
  expect(await outcomeOf(client.publish('a', 'x'))).toBe('forbidden');

  issue = () => mint('1h', EVERYTHING, 'someone-else');
  expect(await outcomeOf(client.renew())).toBe('forbidden');
  issue = () => 'nonsense';
  expect([await outcomeOf(client.renew()), client.state]).toEqual(['unauthorized', 'connected']);
});

test.each(['token', 'key', 'tenant'])('revoking the %s stops delivery and closes the client', async (what) => {
  const { gateway, admin } = await setUp();
  await admin.tenants.put('acme');
  const { id, key } = await admin.keys.create('acme');
  const backend = await connectTo(gateway, { key });
  const getToken = async () => (await backend.tokens.create({ subject: 'ana', ttl: '1h', grants: EVERYTHING })).token;
  const client = await connectTo(gateway, { getToken });
  const closing = new Promise((resolve) => client.onStateChange((state, error) => resolve([state, error.code])));
  const subscription = client.subscribe('**');
  const waits = Promise.all([collect(subscription), client.read('t', { wait: '60s' })].map(outcomeOf));
  await subscription.ready;

  if (what === 'token') await backend.tokens.revoke('ana');
  else await (what === 'key' ? admin.keys.revoke('acme', id) : admin.tenants.delete('acme'));
  expect(await outcomeOf(client.publish('t', 'too late'))).toBe('unauthorized');
  expect(await waits).toEqual(['unauthorized', 'unauthorized']);
  expect(await closing).toEqual(['closed', 'unauthorized']);
});

test('sockets count against the connection quota until they close', async () => {
  const { gateway, admin } = await setUp();
  await admin.tenants.put('acme', { quotas: { connections: 1 } });
  const { key } = await admin.keys.create('acme');
  const first = await connectTo(gateway, { key });
  expect(await outcomeOf(connectTo(gateway, { key }))).toBe('quota_exceeded');
  await first.close();
  await expect.poll(async () => (await admin.tenants.get('acme')).usage.connections).toBe(0);
  expect((await connectTo(gateway, { key })).state).toBe('connected');
});

test('a suspended tenant reads but cannot publish, on the socket that it already had', async () => {
  const { gateway, admin } = await setUp();
  await admin.tenants.put('acme');
  const client = await connectTo(gateway, { key: (await admin.keys.create('acme')).key });
  await client.publish('t', 'before');
  await admin.tenants.put('acme', { suspended: true });
  expect(await outcomeOf(client.publish('t', 'during'))).toBe('forbidden');
  await admin.tenants.put('acme', { suspended: false });
  await client.publish('t', 'after');
  expect(texts((await client.read('t')).messages)).toEqual(['before', 'after']);
});

test('the metrics key reads stats over a socket, and nothing else', async () => {
  const gateway = await startTestGateway({ metricsKey: 'only-metrics-key' });
  const client = await connectTo(gateway, { key: 'only-metrics-key' });
  const calls = [client.publish('t', 'x'), client.read('t'), client.subscribe('t').ready, client.topics.list()];
  expect(await Promise.all(calls.map(outcomeOf))).toEqual(calls.map(() => 'forbidden'));
  expect((await client.stats.get()).partitions).toHaveLength(4);
});

test('batches that a token may not publish add nothing to the log', async () => {
  const { gateway, admin, mint } = await setUp();
  const reader = await connectTo(gateway, { token: await mint('1h', { subscribe: ['**'] }) });
  const appended = async () => (await admin.stats.get()).totals.bytesAppended;
  const messages = Array.from({ length: 2000 }, (_, n) => ({ topic: `t.${n}`, data: n }));
  const before = await appended();
  for (let round = 0; round < 5; round++) {
    expect((await reader.publishBatch(messages)).failed).toBe(messages.length);
  }
  // A log also notes now and then that it is idle.
  expect((await appended()) - before).toBeLessThan(messages.length);
});
