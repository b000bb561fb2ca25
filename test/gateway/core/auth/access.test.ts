import { on, once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { Reader } from '../../../../sdk/protocol/bytes.js';
import { ClientFrame, jsonFrame, ServerFrame, startFrame } from '../../../../sdk/protocol/frames.js';
import { writeDraft } from '../../../../sdk/publish/draft.js';
import { JumpingClock } from '../../../support/clock.js';
import { ADMIN_KEY, startTestGateway } from '../../../support/gateway.js';
import { HOUR, makeKey, makeToken, ok, readAll } from '../../../support/requests.js';
import { EVERY_ACTION, ROWS, type Row, setUp } from './access-rows.js';

const METRICS_KEY = 'metrics-key';

async function scene() {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock, metricsKey: METRICS_KEY, partitions: 1, heartbeat: '1d' });
  const parts = await setUp(gateway.http);
  const doomed = await makeKey(gateway.http, 'acme');
  const asAdmin = gateway.http.as(ADMIN_KEY, 'acme');
  return {
    ...gateway,
    ...parts,
    doomed,
    expiring: await makeToken(parts.owner.http, 'ana', EVERY_ACTION('**')),
    orphan: await makeToken(doomed.http, 'ana', EVERY_ACTION('**'), '24h'),
    expireAndRevoke: async () => {
      await ok(gateway.http.delete(`/v1/tenants/acme/keys/${doomed.id}`));
      clock.jump(HOUR);
    },
    suspend: (suspended) => ok(gateway.http.put('/v1/tenants/acme', { suspended })),
    state: () =>
      Promise.all([
        readAll(asAdmin),
        ...['topics', 'policies', 'groups', 'deletions', 'tenants', 'tenants/acme/keys'].map((path) =>
          ok(asAdmin.get(`/v1/${path}`)),
        ),
      ]),
  };
}

async function routesOf(http) {
  const { paths } = await ok(http.get('/openapi.json'));
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { operationId }]) => [operationId, { path, method: method.toUpperCase() }]),
  );
  return Object.fromEntries(routes);
}

/** `send` resolves with the gateway's next frame: `ok` or the error's code, and its bytes as text. */
async function openSocket(url) {
  const socket = new WebSocket(`${url.replace('http', 'ws')}/v1/ws`);
  onTestFinished(() => socket.terminate());
  const frames = on(socket, 'message');
  await once(socket, 'open');
  const send = async (...sent) => {
    for (const frame of sent) socket.send(frame);
    const [frame] = (await frames.next()).value;
    const reader = new Reader(frame);
    const [type] = [reader.byte(), reader.number()];
    const failed = [ServerFrame.Goodbye, ServerFrame.Failure, ServerFrame.Refused].includes(type);
    const text = frame.toString('latin1');
    return { code: failed ? reader.json().code : (/"code":"(\w+)"/.exec(text)?.[1] ?? 'ok'), text };
  };
  const hello = (credential, tenant) =>
    send(jsonFrame(ClientFrame.Hello, 0, { version: 1, credential, tenant, session: crypto.randomUUID() }));
  return { send, hello };
}

async function overSocket(url, credential, tenant, frames) {
  const socket = await openSocket(url);
  const greeted = await socket.hello(credential, tenant);
  return greeted.code === 'ok' ? socket.send(...frames) : greeted;
}

/** Tries one request under every kind of credential that must fail, and last under one that must succeed. */
async function checkRow(world, row: Row, call) {
  const code = async (...credential) => (await call(...credential)).code;
  const expectNothingShown = async (...credential) => {
    const answer = await call(...credential);
    // An error or a receipt may repeat the names that the request itself gave.
    if (answer.code === 'ok' && !row.writes) expect(answer.text).not.toContain('secret');
    return answer.code;
  };
  const { admitted = 'ok' } = row;
  await world.expireAndRevoke();
  const before = await world.state();

  expect(await code(undefined), 'no credential').toBe('unauthorized');
  expect(await code(`${world.owner.key.slice(0, -4)}zzzz`), 'a mistyped key').toBe('unauthorized');
  expect(await code(world.expiring), 'an expired token').toBe('token_expired');
  expect(await code(world.doomed.key), 'a revoked key').toBe('unauthorized');
  expect(await code(world.orphan), "a revoked key's token").toBe('unauthorized');
  expect(await code(world.stranger.key, 'acme'), "another tenant's key, naming this one").toBe('forbidden');
  const strangers = await expectNothingShown(world.stranger.key);
  const forMetrics = row.access === 'metrics' || row.access === 'any' || row.upkeep;
  const forTenants = row.access === 'tenant' || row.access === 'any';
  expect(await code(METRICS_KEY), 'the metrics key').toBe(forMetrics ? 'ok' : 'forbidden');
  const narrow = await expectNothingShown(world.narrow.key);
  expect(narrow, 'a narrower grant').toBe(row.narrow === 'hidden' ? 'ok' : (row.narrow ?? 'forbidden'));
  if (!forTenants) expect([strangers, await code(world.owner.key)]).toEqual(['forbidden', 'forbidden']);
  await world.suspend(true);
  if (forTenants) expect(await code(world.owner.key), 'suspended').toBe(row.writes ? 'forbidden' : admitted);
  await world.suspend(false);

  expect(await world.state()).toEqual(before);
  expect(await code(forTenants ? world.owner.key : ADMIN_KEY), 'the rightful caller').toBe(admitted);
}

function paramsOf(row: Row, world) {
  return Object.fromEntries(Object.entries(row.params ?? {}).map(([name, value]) => [name, world.ids[value] ?? value]));
}

function bodyOf(row: Row, world) {
  return row.body && JSON.parse(JSON.stringify(row.body), (_, value) => world.ids[value] ?? value);
}

function publishFrame() {
  const writer = startFrame(ClientFrame.Publish, 1)
    .byte(0)
    .number(0)
    .number(Date.now() + 2 * HOUR)
    .number(1);
  writeDraft(writer, 'secret.a', { format: 2, content: 'new' });
  return writer.view();
}

const ping = () => startFrame(ClientFrame.Ping, 9).view();
const upkeep = { access: 'tenant', narrow: 'hidden', upkeep: true } as const;

/** A frame that has no answer of its own is followed by a Ping. */
const FRAME_ROWS: Record<string, Row & { frames(credential: string): Uint8Array[] }> = {
  Hello: { ...upkeep, frames: () => [ping()] },
  Ping: { ...upkeep, frames: () => [ping()] },
  Credit: { ...upkeep, frames: () => [startFrame(ClientFrame.Credit, 1).number(1).view(), ping()] },
  Cancel: { ...upkeep, frames: () => [startFrame(ClientFrame.Cancel, 1).view(), ping()] },
  Renew: { ...upkeep, frames: (credential) => [jsonFrame(ClientFrame.Renew, 1, { credential })] },
  Publish: { access: 'tenant', writes: true, frames: () => [publishFrame()] },
  Read: { access: 'tenant', frames: () => [jsonFrame(ClientFrame.Read, 1, { topics: ['secret.*'] })] },
  Subscribe: {
    access: 'tenant',
    frames: () => [jsonFrame(ClientFrame.Subscribe, 1, { topics: 'secret.a', from: 'earliest', credit: 9999 })],
  },
  Signal: {
    access: 'tenant',
    writes: true,
    frames: () => [startFrame(ClientFrame.Signal, 1).text('secret.a').byte(2).number(0).text('typing').view()],
  },
  Enter: { access: 'tenant', frames: () => [startFrame(ClientFrame.Enter, 1).text('secret.a').text('').view()] },
  // The rightful caller is a key, which is told that it has no subject.
  Update: {
    access: 'tenant',
    writes: true,
    admitted: 'invalid_request',
    frames: () => [startFrame(ClientFrame.Update, 1).text('secret.a').text('{}').view()],
  },
  Pull: { access: 'tenant', frames: () => [jsonFrame(ClientFrame.Pull, 1, { group: 'secret.workers' })] },
  Request: { access: 'tenant', frames: () => [jsonFrame(ClientFrame.Request, 1, { operation: 'audit.list' })] },
};

test('every route and every frame type has a row', async () => {
  const { http } = await startTestGateway();
  expect(Object.keys(ROWS).sort()).toEqual(Object.keys(await routesOf(http)).sort());
  expect(Object.keys(FRAME_ROWS).sort()).toEqual(Object.keys(ClientFrame).sort());
});

test.each(Object.entries(ROWS))('%s over HTTP admits only whom it should', async (name, row) => {
  const world = await scene();
  const { method, path } = (await routesOf(world.http))[name];
  const params = paramsOf(row, world);
  const target = `${path.replace(/\{(\w+)\}/g, (_, param) => params[param])}?${new URLSearchParams(row.query)}`;
  const call = async (key, tenant?) => {
    const { status, body, text } = await world.http.as(key ?? null, tenant).request(method, target, bodyOf(row, world));
    return { code: status < 207 ? 'ok' : (body.error ?? body.results[0].error).code, text };
  };
  if (row.access === 'open') expect((await call(undefined)).code).toBe('ok');
  else await checkRow(world, row, call);
});

test.each(Object.entries(ROWS).filter(([, row]) => row.access !== 'open' && !row.httpOnly))(
  '%s over the WebSocket admits only whom it should',
  async (operation, row) => {
    const world = await scene();
    const request = { operation, params: paramsOf(row, world), query: row.query, body: bodyOf(row, world) };
    await checkRow(world, row, (key, tenant) =>
      overSocket(world.url, key, tenant, [jsonFrame(ClientFrame.Request, 1, request)]),
    );
  },
);

test.each(Object.entries(FRAME_ROWS))('a %s frame admits only whom it should', async (name, row) => {
  const world = await scene();
  const sockets = await Promise.all([0, 1, 2].map(() => openSocket(world.url)));
  expect((await sockets[0].hello(world.expiring)).code).toBe('ok');
  expect((await sockets[1].hello(world.doomed.key)).code).toBe('ok');
  expect((await sockets[2].send(...row.frames(world.owner.key))).code, `${name} before Hello`).toBe('unauthorized');

  await checkRow(world, row, (key, tenant) => overSocket(world.url, key, tenant, row.frames(key)));
  // These two were open before their credentials stopped working.
  expect((await sockets[0].send(...row.frames(world.expiring))).code).toBe('token_expired');
  expect((await sockets[1].send(...row.frames(world.doomed.key))).code).toBe('unauthorized');
});
