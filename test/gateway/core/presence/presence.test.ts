import { expect, test } from 'vitest';
import { JumpingClock } from '../../../support/clock.js';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { connections } from '../../../support/http-clients.js';
import { openGreeted, text } from '../../../support/raw-websocket.js';
import { HOUR, listAll, makeTenant, makeToken, ok } from '../../../support/requests.js';
import { connectTo, outcomeOf, range, startRelay } from '../../../support/sdk.js';

const CHAT = { publish: ['chat.*'], subscribe: ['chat.*'] };
const subjectsOf = (members) => members.map(({ subject }) => subject).sort();

/** A key watches `chat.a`, and `seen` has a line for each change that it hears of. */
async function scene(options = {}) {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock, heartbeat: '1d', ...options });
  const watcher = await (await connectTo(gateway)).presence('chat.a');
  const seen = [];
  watcher.onChange((_, change) => {
    for (const [kind, members] of Object.entries(change))
      seen.push(...members.map((each) => `${each.subject} ${kind}`));
  });
  const user = async (subject, grants: object = CHAT, at = gateway) =>
    connectTo(at, { token: await makeToken(gateway.http, subject, grants) });
  const list = () => ok(gateway.http.get('/v1/topics/chat.a/presence'));
  const sees = (...subjects) => expect.poll(() => subjectsOf(watcher.members)).toEqual(subjects);
  return { ...gateway, clock, watcher, seen, user, list, sees };
}

test('a subject with several tabs is present once, with its newest data, until the last one leaves', async () => {
  const { user, list, sees, seen, watcher, data, close } = await scene();
  const first = await (await user('ana')).presence('chat.a', { status: 'FLEETING' });
  expect(first.members).toEqual([{ subject: 'ana', data: { status: 'FLEETING' } }]);
  const second = await (await user('ana')).presence('chat.a');
  expect(await list()).toEqual({ count: 1, present: first.members, next: null });
  await sees('ana');
  await second.update('away');
  await expect.poll(() => [watcher.members, first.members]).toEqual(Array(2).fill([{ subject: 'ana', data: 'away' }]));
  second.leave();
  await expect.poll(() => watcher.members).toEqual([{ subject: 'ana', data: { status: 'FLEETING' } }]);
  first.leave();
  await sees();
  expect(seen).toEqual(['ana joined', 'ana updated', 'ana updated', 'ana left']);
  expect([await first.closed, first.members, await outcomeOf(first.update(1))]).toEqual([undefined, [], 'closed']);
  await close();
  expect([...filesContaining(data, 'FLEETING'), ...filesContaining(data, 'chat.a')]).toEqual([]);
});

test('a reload does not show as leaving, and a closed socket leaves after five seconds', async () => {
  const { user, sees, seen, clock, http } = await scene();
  const before = await user('ana');
  await before.presence('chat.a');
  await sees('ana');
  await before.close();
  await connections(http, 1);
  const after = await user('ana');
  await after.presence('chat.a');
  clock.jump(5000);
  await (await user('bob')).presence('chat.a');
  await sees('ana', 'bob');
  expect(seen).toEqual(['ana joined', 'bob joined']);
  await after.close();
  await connections(http, 2);
  clock.jump(5000);
  await sees('bob');
});

test('a silent socket leaves after five heartbeats and the grace', async () => {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock, heartbeat: '50ms' });
  const credential = await makeToken(gateway.http, 'ana', CHAT);
  const silent = await openGreeted(gateway, { credential }, { autoPong: false });
  silent.send([0x0c, 1, ...text('chat.a'), 0]);
  expect((await silent.next()).body).toEqual({ reset: true, more: false, present: [{ subject: 'ana' }], left: [] });
  await connections(gateway.http, 0);
  clock.jump(5000);
  await expect.poll(async () => (await ok(gateway.http.get('/v1/topics/chat.a/presence'))).count).toBe(0);
});

test('a presence recovers with its latest data, and reports only what changed meanwhile', async () => {
  const world = await scene();
  const relay = await startRelay(world);
  const [stays, goes] = [await world.user('bob'), await world.user('cy')];
  await stays.presence('chat.a', 1);
  const going = await goes.presence('chat.a');
  const client = await world.user('ana', CHAT, relay);
  const ana = await client.presence('chat.a', 'old');
  const changes = [];
  ana.onChange((_, change) => changes.push(change));
  relay.refusing = true;
  relay.cut();
  await expect.poll(() => client.state).toBe('reconnecting');
  await ana.update('new');
  going.leave();
  await expect.poll(async () => subjectsOf((await world.list()).present)).not.toContain('cy');
  relay.refusing = false;
  await expect
    .poll(() => changes)
    .toEqual([{ joined: [], updated: [{ subject: 'ana', data: 'new' }], left: [{ subject: 'cy' }] }]);
});

test('being present takes the right to read, and data the right to publish', async () => {
  const world = await scene();
  const reader = await world.user('ana', { subscribe: ['chat.a'] });
  expect(await outcomeOf(reader.presence('chat.b'))).toBe('forbidden');
  expect(await outcomeOf(reader.presence('chat.a', 'hello'))).toBe('forbidden');
  expect(await outcomeOf((await world.user('bob', { publish: ['chat.a'] })).presence('chat.a', 1))).toBe('forbidden');
  expect((await world.list()).count).toBe(0);
  const presence = await reader.presence('chat.a');
  expect(await outcomeOf(presence.update('hello'))).toBe('forbidden');
  expect((await world.list()).present).toEqual([{ subject: 'ana' }]);

  const writer = await world.user('cy');
  expect(await outcomeOf(writer.presence('chat.*'))).toBe('invalid_topic');
  expect(await outcomeOf(writer.presence('chat.a', 'é'.repeat(2048)))).toBe('too_large');
  expect(await outcomeOf(world.watcher.update('a key'))).toBe('invalid_request');
  const own = await writer.presence('chat.a');
  await ok(world.http.put('/v1/tenants/default', { quotas: { perSubject: { messagesPerSecond: 1 } } }));
  expect(await Promise.all(range(20).map((n) => outcomeOf(own.update(n))))).toContain('rate_limited');
});

test('presence ends with the credential, also during the grace, and with a renewal that cannot read', async () => {
  const world = await scene();
  const [revoked, closed] = [await world.user('ana'), await world.user('ana')];
  const presence = await revoked.presence('chat.a');
  await closed.presence('chat.a');
  await closed.close();
  await ok(world.http.delete('/v1/tokens?subject=ana'));
  expect((await world.list()).count).toBe(0);
  expect((await presence.closed).code).toBe('unauthorized');

  let grants: object = CHAT;
  const renewing = await connectTo(world, { getToken: () => makeToken(world.http, 'bob', grants) });
  const kept = await renewing.presence('chat.a');
  const lost = await renewing.presence('chat.b');
  grants = { subscribe: ['chat.a'] };
  await renewing.renew();
  expect((await lost.closed).code).toBe('forbidden');
  expect((await ok(world.http.get('/v1/topics/chat.b/presence'))).count).toBe(0);
  expect((await world.list()).present).toEqual([{ subject: 'bob' }]);
  kept.leave();

  await (await world.user('cy')).presence('chat.a');
  await world.sees('cy');
  world.clock.jump(HOUR);
  await world.sees();
});

test("a tenant's presence is its own, and ends with it", async () => {
  const world = await scene();
  const { http } = await makeTenant(world.http, 'acme');
  const client = await connectTo(world, { token: await makeToken(http, 'ana', CHAT) });
  const presence = await client.presence('chat.a');
  expect((await world.list()).count).toBe(0);
  await ok(world.http.delete('/v1/tenants/acme'));
  expect((await presence.closed).code).toBe('unauthorized');
});

test('a list larger than a frame arrives whole, and can be paged', async () => {
  const world = await scene();
  const subjects = range(70).map((n) => `user-${n}`);
  const clients = await Promise.all(subjects.map((subject) => world.user(subject)));
  const large = 'x'.repeat(4000);
  await Promise.all(clients.map((client) => client.presence('chat.a', large)));
  expect(subjectsOf((await clients[0].presence('chat.a')).members)).toEqual(subjects.toSorted());
  for (const query of ['', '?limit=30']) {
    const { items, pages } = await listAll(world.http, `/v1/topics/chat.a/presence${query}`, 'present');
    expect(items).toEqual(subjects.toSorted().map((subject) => ({ subject, data: large })));
    expect(pages.length).toBeGreaterThan(1);
  }
  expect((await clients[0].topics.presence('chat.a', { limit: 1 })).count).toBe(70);
});

test('a subject that fills its share of the memory is refused, and another still finds room', async () => {
  const { user } = await scene({ presenceBudget: '256KiB' });
  const greedy = await user('greedy');
  const entered = await Promise.allSettled(range(100).map((n) => greedy.presence(`chat.${n}`)));
  expect([entered[0].status, entered.at(-1).reason.code]).toEqual(['fulfilled', 'quota_exceeded']);
  expect((await (await user('ana')).presence('chat.a')).members).toEqual([{ subject: 'ana' }]);
  for (const { value } of entered) value?.leave();
  expect(await outcomeOf(greedy.presence('chat.99'))).toBe('stored');
});
