import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { filesContaining, removeCheckpoints } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { spawnGateway } from '../../../support/process.js';
import {
  connectClient,
  endOf,
  HOUR,
  makeKey,
  makeTenant,
  makeToken,
  ok,
  openStream,
  outcome,
  readAll,
} from '../../../support/requests.js';

const CHAT = { publish: ['chat.*'], subscribe: ['chat.*'] };
const works = (http, credential) => outcome(http.as(credential).get('/v1/messages?topics=chat.*'));

test('a key is shown once, and is in no file, listing, error or log', async () => {
  const gateway = await spawnGateway({ logLevel: 'debug' });
  const { http } = gateway;
  const created = await http.post('/v1/tenants/default/keys', { name: 'backend', grants: { subscribe: ['chat.*'] } });
  const { key, ...info } = created.body;
  expect(created.status).toBe(201);
  expect(info).toEqual({
    id: expect.any(String),
    name: 'backend',
    grants: { subscribe: ['chat.*'] },
    createdAt: expect.any(Number),
  });
  const token = await makeToken(http.as(key), 'ana', { subscribe: ['chat.a'] });
  expect(await works(http, key)).toBe('200');
  expect(await ok(http.get('/v1/tenants/default/keys'))).toEqual({ keys: [info], next: null });

  const refusals = await Promise.all([
    http.as(null).get(`/v1/messages?topics=chat.a&token=${key}`),
    http.as(null).get(`/v1/nowhere?token=${token}`),
    http.as(`${key}x`).get('/v1/topics'),
    http.delete(`/v1/tenants/default/keys/${key}`),
  ]);
  expect(refusals.map(({ status }) => status)).toEqual([401, 404, 401, 404]);
  const audit = await http.get('/v1/audit');
  const { stdout, stderr } = await gateway.stop();
  for (const secret of [key.slice(-32), token.slice(-32), gateway.adminKey]) {
    expect([stdout, stderr, audit.text, ...refusals.map(({ text }) => text)].join()).not.toContain(secret);
    expect(filesContaining(gateway.data, secret)).toEqual([]);
  }
});

test('a key with empty grants has nothing, and a mistyped grant is refused', async () => {
  const { http } = await startTestGateway();
  expect(await works(http, (await makeKey(http, 'default', {})).key)).toBe('403 forbidden');
  for (const body of [{ grant: CHAT }, { grants: { read: ['a'] } }, { grants: null }, { grants: { publish: 'a' } }]) {
    expect(await outcome(http.post('/v1/tenants/default/keys', body))).toBe('400 invalid_request');
  }
  expect(await outcome(http.post('/v1/tenants/default/keys', { grants: { publish: ['a*'] } }))).toBe(
    '400 invalid_topic',
  );
});

test('a token is never wider or longer than allowed, cannot make tokens, and cannot forge its publisher', async () => {
  const { http } = await startTestGateway();
  const backend = (await makeKey(http, 'default', CHAT)).http;
  const mint = (client, changes) =>
    outcome(client.post('/v1/tokens', { subject: 'ana', ttl: '24h', grants: CHAT, ...changes }));
  expect(await mint(backend, {})).toBe('201');
  for (const grants of [{ subscribe: ['chat.**'] }, { subscribe: ['*.a'] }, { delete: ['chat.a'] }]) {
    expect(await mint(backend, { grants })).toBe('403 forbidden');
  }
  for (const changes of [{ ttl: '25h' }, { ttl: '0s' }, { ttl: 60 }, { subject: '' }, { grants: undefined }]) {
    expect(await mint(backend, changes)).toBe('400 invalid_request');
  }
  const many = Array.from({ length: 1000 }, (_, index) => `chat.${index}`);
  expect(await mint(backend, { grants: { publish: many } })).toBe('413 too_large');

  const browser = http.as(await makeToken(backend, 'ana', CHAT));
  expect(await mint(browser, {})).toBe('403 forbidden');
  expect(await outcome(browser.delete('/v1/tokens?subject=bob'))).toBe('403 forbidden');
  expect(await outcome(browser.post('/v1/topics/chat.a/messages?publisher=bob', 'x'))).toBe('403 forbidden');
  await ok(browser.post('/v1/topics/chat.a/messages', 'x'));
  expect(await readAll(http)).toMatchObject([{ publisher: 'ana' }]);
});

test("a token that was altered, or is another gateway's, is refused", async () => {
  const [{ http }, other] = [await startTestGateway(), await startTestGateway()];
  const token = await makeToken(http, 'ana', CHAT);
  const [header, payload, signature] = token.split('.');
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const wider = encode({ ...JSON.parse(Buffer.from(payload, 'base64url')), grants: { subscribe: ['**'] } });
  const respelled = token.slice(0, -1) + String.fromCharCode(token.charCodeAt(token.length - 1) + 1);
  const altered = [`${header}.${wider}.${signature}`, `${encode({ alg: 'none' })}.${payload}.`, respelled, 'a.b.c'];

  expect(await works(http, token)).toBe('200');
  for (const each of altered) expect(await works(http, each)).toBe('401 unauthorized');
  expect(await works(other.http, token)).toBe('401 unauthorized');
});

test("revoking a subject voids its tokens so far, even when the clock steps back, and no one else's", async () => {
  const clock = new JumpingClock();
  const { http } = await startTestGateway({ clock });
  const [earlier, bob] = [await makeToken(http, 'ana', CHAT, '24h'), await makeToken(http, 'bob', CHAT)];
  clock.jump(-HOUR / 2);
  await ok(http.delete('/v1/tokens?subject=ana'));
  const later = await makeToken(http, 'ana', CHAT);
  expect(await Promise.all([earlier, later, bob].map((token) => works(http, token)))).toEqual([
    '401 unauthorized',
    '200',
    '200',
  ]);
  clock.jump(24.4 * HOUR);
  expect(await works(http, earlier)).toBe('401 unauthorized');
});

test('a key with grants revokes only the tokens that it made', async () => {
  const { http } = await startTestGateway();
  const backend = (await makeKey(http, 'default', CHAT)).http;
  const tokens = [await makeToken(backend, 'ana', CHAT), await makeToken(http, 'ana', CHAT)];
  await ok(backend.delete('/v1/tokens?subject=ana'));
  expect(await Promise.all(tokens.map((token) => works(http, token)))).toEqual(['401 unauthorized', '200']);
});

test('during a rotation both admin keys work, and the old one takes its tokens with it', async () => {
  const [oldKey, newKey] = ['the-old-admin-key', 'the-new-admin-key'];
  const gateway = await startTestGateway({ adminKey: `${oldKey},${newKey}` });
  const { http } = gateway;
  const credentials = [
    oldKey,
    await makeToken(http.as(oldKey), 'a', CHAT),
    newKey,
    await makeToken(http.as(newKey), 'a', CHAT),
  ];
  const outcomes = () => Promise.all(credentials.map((credential) => works(http, credential)));
  expect(await outcomes()).toEqual(['200', '200', '200', '200']);
  await gateway.restart({ adminKey: newKey });
  expect(await outcomes()).toEqual(['401 unauthorized', '401 unauthorized', '200', '200']);
});

const ENDINGS = {
  'its expiry': ['token_expired', ({ clock }) => clock.jump(HOUR)],
  "its subject's revocation": ['unauthorized', ({ backend }) => ok(backend.http.delete('/v1/tokens?subject=ana'))],
  "its key's revocation": [
    'unauthorized',
    ({ http, backend }) => ok(http.delete(`/v1/tenants/acme/keys/${backend.id}`)),
  ],
  "its tenant's deletion": ['unauthorized', ({ http }) => ok(http.delete('/v1/tenants/acme'))],
};

test.each(Object.entries(ENDINGS))(
  "a token's subscription, stream and long-poll all end at %s",
  async (_, [code, end]) => {
    const clock = new JumpingClock();
    const { http, url } = await startTestGateway({ clock, heartbeat: '1d' });
    const backend = await makeTenant(http, 'acme');
    const token = await makeToken(backend.http, 'ana', CHAT, '30s');
    const subscription = (await connectClient(url, { token })).subscribe('chat.*');
    await subscription.ready;
    const stream = await openStream(url, '/v1/topics/chat.a/messages', token);
    const poll = outcome(http.as(token).get('/v1/topics/chat.a/messages?wait=60s'));
    await expect.poll(async () => (await ok(http.get('/v1/tenants/acme'))).usage.connections).toBe(3);

    await end({ clock, http, backend });
    expect(await endOf(subscription)).toBe(code);
    expect(await stream.ended).toContain(`"code":"${code}"`);
    expect(await poll).toBe(`401 ${code}`);
  },
);

test('revocations survive kill -9, with and without the checkpoint', async () => {
  const gateway = await spawnGateway();
  const { http } = gateway;
  const [kept, revoked, offboarded] = [
    await makeTenant(http, 'acme'),
    await makeKey(http, 'acme'),
    await makeTenant(http, 'gone'),
  ];
  const good = [kept.key, await makeToken(kept.http, 'bob', CHAT)];
  const bad = [revoked.key, offboarded.key];
  for (const key of [kept, revoked, offboarded])
    bad.push(await makeToken(key.http, key === kept ? 'ana' : 'bob', CHAT));
  // The checkpoint now holds them all as good, and only the log knows better.
  await gateway.stop();
  await gateway.restart();
  await Promise.all([
    ok(http.delete(`/v1/tenants/acme/keys/${revoked.id}`)),
    ok(kept.http.delete('/v1/tokens?subject=ana')),
    ok(http.delete('/v1/tenants/gone')),
  ]);

  for (const rebuild of [false, true]) {
    await gateway.kill();
    if (rebuild) removeCheckpoints(gateway.data);
    await gateway.restart();
    await ok(http.put('/v1/tenants/gone'));
    for (const credential of good) expect(await works(http, credential)).toBe('200');
    for (const credential of bad) expect(await works(http, credential)).toBe('401 unauthorized');
  }
});
