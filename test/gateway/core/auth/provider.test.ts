import { generateKeyPairSync, sign } from 'node:crypto';
import fc from 'fast-check';
import { UnsecuredJWT } from 'jose';
import { expect, test } from 'vitest';
import { GrantSet } from '../../../../gateway/core/auth/grants.js';
import { grantsFor } from '../../../../gateway/core/auth/provider-grants.js';
import { resolveConfig } from '../../../../gateway/server/config/config.js';
import { flagOf } from '../../../../gateway/server/config/settings.js';
import { segment } from '../../../../sdk/index.js';
import { JumpingClock } from '../../../support/clock.js';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { createTenant, EventStream, failure, mintToken, range } from '../../../support/http-clients.js';
import { makeSigningKey, startProvider } from '../../../support/identity-provider.js';
import { erased, ok } from '../../../support/requests.js';
import { connectTo, take } from '../../../support/sdk.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const jwtGrants = { publish: ['user.{subject}.**'], subscribe: ['user.{subject}.**', 'news'] };

async function start(options = {}) {
  const clock = new JumpingClock();
  const provider = await startProvider(clock);
  const gateway = await startTestGateway({ ...provider.options, jwtGrants, clock, heartbeat: '9d', ...options });
  const ask = async (token) => gateway.http.as(await token).get('/v1/topics');
  /** `ok`, or the code of the refusal. */
  const outcome = async (token) => (await ask(token)).body.error?.code ?? 'ok';
  return { ...gateway, clock, provider, ask, outcome, seconds: () => Math.floor(clock.now() / 1000) };
}

test("a provider's token works over HTTP, event streams and the WebSocket, as its subject and within its grants", async () => {
  const gateway = await start();
  const token = await gateway.provider.sign({ sub: 'auth0|ana.b', aud: ['other', 'chat'] });
  const topic = `user.${segment('auth0|ana.b')}.notes`;
  const http = gateway.http.as(token);
  expect((await http.post(`/v1/topics/${topic}/messages`, 'one')).status).toBe(201);
  const stream = await EventStream.open(`${gateway.url}/v1/topics/${topic}/messages?from=earliest&token=${token}`, {
    key: null,
  });
  const client = await connectTo(gateway, { token });
  await client.publish(topic, 'two');
  const messages = await take(client.subscribe(topic, { from: 'earliest' }), 2);
  expect(messages.map((message) => message.publisher)).toEqual(['auth0|ana.b', 'auth0|ana.b']);
  await expect.poll(() => stream.messages.length).toBe(2);

  const refused = [
    http.post('/v1/topics/user.ben.notes/messages', 'x'),
    http.post('/v1/topics/news/messages', 'x'),
    http.post('/v1/tokens', { subject: 'ben', ttl: '1h', grants: {} }),
    http.get('/v1/tenants'),
  ];
  expect((await Promise.all(refused)).map(failure)).toEqual(refused.map(() => [403, 'forbidden']));
  expect(await gateway.outcome(mintToken(gateway.http, {}))).toBe('ok');
  expect(gateway.provider.fetches).toBe(1);
});

test('each asymmetric algorithm is taken, and so is a token that does not name its key', async () => {
  const { provider, outcome } = await start();
  provider.keys.push(
    ...(await Promise.all(['RS256', 'PS384', 'ES512', 'EdDSA', 'ES256'].map((alg) => makeSigningKey(alg)))),
  );
  for (const key of provider.keys) {
    expect(await outcome(provider.sign({}, key)), key.alg).toBe('ok');
    expect(await outcome(provider.sign({}, { ...key, kid: undefined })), key.alg).toBe('ok');
  }
});

test('a token that is wrong in any one way is refused, with the cause', async () => {
  const { provider, ask, outcome, seconds, http } = await start();
  const [key] = provider.keys;
  const weak = generateKeyPairSync('rsa', { modulusLength: 1024 });
  const secret = Buffer.alloc(32, 7);
  provider.keys.push(
    { jwk: { ...weak.publicKey.export({ format: 'jwk' }), kid: 'weak' } },
    { jwk: { kty: 'oct', k: secret.toString('base64url'), kid: 'shared' } },
  );
  const now = seconds();
  const good = await provider.sign();
  const [head, body, signature] = good.split('.');
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const claims = JSON.parse(Buffer.from(body, 'base64url').toString());
  const weakly = `${encode({ alg: 'RS256', kid: 'weak' })}.${body}`;
  const cases = [
    [provider.sign({ iss: claims.iss.slice(0, -1) }), '--jwt-issuer'],
    [provider.sign({ iss: undefined }), '--jwt-issuer'],
    [provider.sign({ aud: 'billing' }), '--jwt-audience'],
    [provider.sign({ aud: undefined }), 'no "aud"'],
    [provider.sign({ exp: undefined }), 'no "exp"'],
    [provider.sign({ iat: undefined }), 'no "iat"'],
    [provider.sign({ iat: now, exp: now + 86_401 }), '24 hours'],
    [provider.sign({ iat: now + 600 }), 'in the future'],
    [provider.sign({ nbf: now + 600 }), '"nbf"'],
    [provider.sign({ iat: now - 600 }), 'before its tenant was created'],
    ...[undefined, '', null, ['ana'], 2 ** 53].map((sub) => [provider.sign({ sub }), 'the claim "sub"']),
    [provider.sign({ sub: 'a'.repeat(1025) }), '1024 bytes'],
    [provider.sign({ sub: '\ud800' }), 'valid Unicode'],
    [new UnsecuredJWT(claims).encode(), 'algorithm'],
    [provider.sign({}, { alg: 'HS256', kid: 'shared', privateKey: secret }), 'algorithm'],
    [provider.sign({}, { ...key, alg: 'HS256', privateKey: Buffer.from(JSON.stringify(key.jwk)) }), 'algorithm'],
    [provider.sign({}, await makeSigningKey()), 'not signed'],
    [provider.sign({}, await makeSigningKey('ES256', key.kid)), 'not signed'],
    [`${weakly}.${sign('sha256', Buffer.from(weakly), weak.privateKey).toString('base64url')}`, 'not signed'],
    [`${head}.${encode({ ...claims, sub: 'ben' })}.${signature}`, 'not signed'],
    [`${head}.${body}.`, 'not signed'],
    [`${encode({ alg: 'ES256', kid: {} })}.${body}.${signature}`, 'not signed'],
    [`${head}.${encode([])}.${signature}`, 'mistyped'],
  ];
  for (const [token, cause] of cases) {
    const answer = await ask(token);
    expect([...failure(answer), answer.body.error?.message]).toEqual([
      401,
      'unauthorized',
      expect.stringContaining(cause),
    ]);
  }
  await createTenant(http, 'acme');
  expect(failure(await http.as(good, 'acme').get('/v1/topics'))).toEqual([403, 'forbidden']);
  expect(await outcome(provider.sign({ iat: now, exp: now + 86_400 }))).toBe('ok');
  expect(await outcome(provider.sign({ iat: now + 30, nbf: now + 30 }))).toBe('ok');
});

test('configured claims name the subject and the tenant, and a new tenant takes no token of the one before', async () => {
  const claim = 'https://example.com/tenant';
  const { provider, http, outcome, clock, seconds } = await start({
    jwtTenantClaim: claim,
    jwtSubjectClaim: 'user.id',
  });
  const tokenOf = (tenant, user: unknown = { id: 42 }) => provider.sign({ [claim]: tenant, user });
  const acme = await createTenant(http, 'acme');
  const token = await tokenOf('acme');
  expect((await http.as(token).post('/v1/topics/user.42.a/messages', 'x')).status).toBe(201);
  expect((await acme.get('/v1/topics/user.42.a/messages')).body.messages).toMatchObject([{ publisher: '42' }]);
  for (const wrong of [tokenOf(undefined), tokenOf('globex'), tokenOf('Not a name'), tokenOf('acme', 'ana')]) {
    expect(await outcome(wrong)).toBe('unauthorized');
  }
  const ahead = await provider.sign({ [claim]: 'acme', user: { id: 42 }, iat: seconds() + 59 });
  expect(await outcome(ahead)).toBe('ok');
  await http.delete('/v1/tenants/acme');
  expect(await outcome(token)).toBe('unauthorized');
  await createTenant(http, 'acme');
  expect(await Promise.all([token, ahead].map(outcome))).toEqual(['unauthorized', 'unauthorized']);
  clock.jump(MINUTE + 1000);
  expect(await outcome(tokenOf('acme'))).toBe('ok');
});

test('no subject widens its grants, or reaches the topics of another', async () => {
  const pieces = fc.constantFrom(
    'a',
    '*',
    '**',
    '.',
    '$',
    '$&',
    "$'",
    '~',
    '~2A',
    '{subject}',
    '"',
    '\u00e9',
    'e\u0301',
    '\u0301',
  );
  const subjects = fc.array(pieces, { minLength: 1, maxLength: 3 }).map((parts) => parts.join(''));
  const property = fc.property(subjects, subjects, (subject, other) => {
    const grants = new GrantSet(grantsFor({ subscribe: ['user.{subject}.**', '{subject}'] }, subject));
    expect(grants.allows('subscribe', `user.${segment(other)}.inbox`)).toBe(subject === other);
    expect(['user.*.inbox', 'user.**', '*', '**', '$'].filter((wide) => grants.allows('subscribe', wide))).toEqual([]);
  });
  fc.assert(property, { numRuns: 2000 });

  const { provider, http } = await start();
  for (const sub of ['*', '**', 'ben.notes', 'ben"],"delete":["**', '$`', '\u00e9'.repeat(400)]) {
    const user = http.as(await provider.sign({ sub }));
    expect(failure(await user.post('/v1/topics/user.ben.notes.a/messages', 'x'))).toEqual([403, 'forbidden']);
    expect(failure(await user.get('/v1/messages?topics=user.*.notes'))).toEqual([403, 'forbidden']);
    expect((await user.get('/v1/messages?topics=news')).status).toBe(200);
  }
});

test('a socket outlives its token by renewing it, and a stream ends with its token', async () => {
  const gateway = await start();
  const { provider, clock, seconds, outcome } = gateway;
  const token = await provider.sign({ exp: seconds() + 30 });
  let next = token;
  const client = await connectTo(gateway, { getToken: () => next });
  const states = [];
  client.onStateChange((state) => states.push(state));
  const stream = await EventStream.open(`${gateway.url}/v1/messages?topics=news`, { key: token });
  next = await provider.sign({ sub: 'ben' });
  await expect(client.renew()).rejects.toMatchObject({ code: 'forbidden' });
  next = await provider.sign();
  await client.renew();
  clock.jump(31_000);
  await expect.poll(() => stream.closed).toBe(true);
  expect(await outcome(token)).toBe('token_expired');
  await client.publish('user.ana.a', 'x');
  expect(states).toEqual([]);
});

test("revoking a subject ends the provider's earlier tokens at once and for good, and no others", async () => {
  const gateway = await start({ embedded: true });
  const { provider, clock, http, outcome, seconds } = gateway;
  const [old, other] = await Promise.all(['ana', 'ben'].map((sub) => provider.sign({ sub, exp: seconds() + 86_000 })));
  const stream = await EventStream.open(`${gateway.url}/v1/messages?topics=news`, { key: old });
  const { key } = (await http.post('/v1/tenants/default/keys', { grants: {} })).body;
  expect((await http.as(key).delete('/v1/tokens?subject=ana')).status).toBe(200);
  // From a provider whose clock runs ahead.
  const ahead = await provider.sign({ iat: seconds() + 59, exp: seconds() + 86_000 });
  expect(await Promise.all([old, ahead].map(outcome))).toEqual(['ok', 'ok']);

  await http.delete('/v1/tokens?subject=ana');
  await expect.poll(() => stream.closed).toBe(true);
  expect((await gateway.ask(ahead)).body.error?.message).toMatch(/revoked/);
  clock.jump(MINUTE + 1000);
  expect(await Promise.all([old, other, provider.sign()].map(outcome))).toEqual(['unauthorized', 'ok', 'ok']);
  expect(await outcome(ahead)).toBe('unauthorized');
  clock.jump(23 * HOUR);
  await gateway.restart();
  expect(await Promise.all([old, other].map(outcome))).toEqual(['unauthorized', 'ok']);

  // A clock that runs ahead for a while drops the revocation early.
  clock.step(48 * HOUR);
  await gateway.restart();
  // Erasing a tenant compacts the control log.
  await createTenant(http, 'gone');
  await erased(http, (await http.delete('/v1/tenants/gone?erase=now')).body.id);
  await gateway.close();
  clock.step(-48 * HOUR);
  await gateway.restart();
  expect(await Promise.all([old, ahead].map(outcome))).toEqual(['token_expired', 'token_expired']);
  expect(await outcome(provider.sign())).toBe('ok');
});

test('a new key works without a restart, and a withdrawn one stops working', async () => {
  const { provider, clock, outcome } = await start({ embedded: true });
  const old = await provider.sign();
  expect(await outcome(old)).toBe('ok');
  provider.keys.unshift(await makeSigningKey());
  clock.jump(5000);
  expect(await Promise.all([provider.sign(), old].map(outcome))).toEqual(['ok', 'ok']);
  provider.keys.pop();
  clock.jump(10 * MINUTE);
  expect(await Promise.all([provider.sign(), old].map(outcome))).toEqual(['ok', 'unauthorized']);
  expect(provider.fetches).toBe(3);
});

test('a provider that fails is unavailable, and its last keys serve for an hour', async () => {
  const { provider, clock, outcome, seconds, http } = await start({ embedded: true });
  const token = await provider.sign({ exp: seconds() + 86_000 });
  const faults = [
    (response) => response.destroy(),
    (response) => response.writeHead(500).end(),
    (response) => response.writeHead(302, { location: '/elsewhere' }).end(),
    (response) => response.end('<html>'),
    (response) => response.end('{}'),
  ];
  for (const fault of faults) {
    provider.fault = fault;
    expect(await outcome(token)).toBe('unavailable');
    clock.jump(5000);
  }
  expect(provider.fetches).toBe(faults.length);
  provider.fault = undefined;
  expect(await outcome(token)).toBe('ok');

  provider.close();
  clock.jump(59 * MINUTE);
  const tokens = [token, provider.sign(), provider.sign({}, await makeSigningKey()), mintToken(http, {})];
  expect(await Promise.all(tokens.map(outcome))).toEqual(['ok', 'ok', 'unavailable', 'ok']);
  clock.jump(MINUTE);
  expect(await Promise.all(tokens.map(outcome))).toEqual(['unavailable', 'unavailable', 'unavailable', 'ok']);
});

test('many bad tokens cost the provider one request in five seconds, and good ones never wait for it', async () => {
  const { provider, clock, outcome } = await start({ embedded: true });
  const stranger = await makeSigningKey();
  const bad = await Promise.all(range(30).map((n) => provider.sign({}, { ...stranger, kid: `key-${n}` })));
  const outcomes = async () => new Set(await Promise.all(bad.map(outcome)));
  const allowedFetches = (sinceMs) => 1 + Math.floor((performance.now() - sinceMs) / 5000);
  let sinceMs = performance.now();
  for (const _ of range(2)) expect(await outcomes()).toEqual(new Set(['unauthorized']));
  expect(provider.fetches).toBeLessThanOrEqual(allowedFetches(sinceMs));

  const held = [];
  provider.fault = (response) => held.push(response);
  provider.fetches = 0;
  clock.jump(5000);
  sinceMs = performance.now();
  const waiting = outcomes();
  await expect.poll(() => held.length).toBe(1);
  expect(await outcome(provider.sign({ sub: 'ben' }))).toBe('ok');
  provider.fault = (response) => response.writeHead(500).end();
  provider.fault(held[0]);
  expect([await waiting, await outcomes()]).toEqual([new Set(['unavailable']), new Set(['unavailable'])]);
  expect(provider.fetches).toBeLessThanOrEqual(allowedFetches(sinceMs));
});

test('settings that are incomplete or unsafe are refused, by name', () => {
  const base = { jwtIssuer: 'https://id.test/', jwtAudience: 'a, b', jwtJwksUrl: 'https://id.test/keys' };
  expect(resolveConfig({ ...base, jwtGrants: '{"publish": ["u.{subject}"]}' }).provider).toEqual({
    issuer: 'https://id.test/',
    audiences: ['a', 'b'],
    jwksUrl: 'https://id.test/keys',
    subjectClaim: 'sub',
    grants: { publish: ['u.{subject}'] },
  });
  const cases = [
    [{ jwtAudience: undefined }, '--jwt-issuer also needs --jwt-audience'],
    [{ jwtAudience: ' , ' }, '--jwt-audience must be'],
    ...['http://id.test/keys', 'http://127.0.0.1.id.test/', 'keys.json', 'https://a:b@id.test/'].map((jwtJwksUrl) => [
      { jwtJwksUrl },
      '--jwt-jwks-url must be',
    ]),
    ...['{publish: []}', '[]', 'null', '{"publish": "a"}', '{"read": []}', '{"consumeAcrossTenants": ["a"]}'].map(
      (jwtGrants) => [{ jwtGrants }, '--jwt-grants must be JSON'],
    ),
    [{ jwtGrants: { publish: ['a..b'] } }, /^--jwt-grants: .*empty segment/],
    [{ jwtGrants: { publish: ['box.{subject}-old'] } }, 'whole segment'],
    [{ jwtGrants: { publish: ['box.{sub}'] } }, 'can only be {subject}'],
  ];
  for (const [change, message] of cases) expect(() => resolveConfig({ ...base, ...change }, flagOf)).toThrow(message);
  expect(() => resolveConfig({ jwtTenantClaim: 'org' })).toThrow('jwtTenantClaim also needs jwtIssuer and');
});

test("a provider's token is a member, and forgetting its subject ends it and leaves no name", async () => {
  const gateway = await start({ jwtGrants: undefined });
  const { provider, http, clock, outcome } = gateway;
  const sub = 'marker-of-a-forgotten-user';
  const token = await provider.sign({ sub });
  const send = (topic) => http.as(token).post(`/v1/topics/${topic}/messages`, 'Hello');
  await ok(http.put(`/v1/subjects/${sub}/topics/room.1`, {}));
  const stream = await EventStream.open(`${gateway.url}/v1/messages?topics=$mine`, { key: token });
  await stream.event('ready');
  expect([(await send('room.1')).status, (await send('room.2')).status]).toEqual([201, 403]);
  expect(await stream.received(1)).toMatchObject([{ topic: 'room.1', publisher: sub }]);
  await expect.poll(() => filesContaining(gateway.data, sub)).not.toEqual([]);

  const receipt = await ok(http.delete(`/v1/subjects/${sub}?erase=now`));
  expect(await outcome(token)).toBe('unauthorized');
  await expect.poll(() => stream.closed).toBe(true);
  await erased(http, receipt.id);
  expect(filesContaining(gateway.data, sub)).toEqual([]);
  expect(await outcome(token)).toBe('unauthorized');
  // While the clocks agree, the person can sign in again at once.
  clock.jump(1000);
  expect(await outcome(provider.sign({ sub }))).toBe('ok');
});
