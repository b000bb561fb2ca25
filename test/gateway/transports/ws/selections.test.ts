import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { connectTo, range, startRelay, take, texts } from '../../../support/sdk.js';

const outcomeOf = (subscription) =>
  subscription.ready.then(
    () => 'ok',
    ({ code }) => code,
  );

test("long lists of names share one budget, which one tenant's cannot use up", async () => {
  const gateway = await startTestGateway({ selectionBudget: '1MiB' });
  const client = await connectTo(gateway);
  await client.tenants.put('other');
  const other = await connectTo(gateway, { tenant: 'other' });
  const list = (prefix) => range(500).map((index) => `${prefix}.${index}`);

  const open = range(5).map((index) => client.subscribe(list(`list${index}`)));
  expect(await Promise.all(open.map(outcomeOf))).toEqual(['ok', 'ok', 'ok', 'quota_exceeded', 'quota_exceeded']);
  const refused = await gateway.http.get(`/v1/messages?topics=${list('h')}`);
  expect(refused.body.error.message).toContain('--selection-budget');
  expect(await outcomeOf(other.subscribe(list('own')))).toBe('ok');
  const small = client.subscribe('list0.*');
  await small.ready;
  await client.publish('list0.7', 'hello');
  expect(texts(await take(small, 1))).toEqual(['hello']);

  for (const subscription of open) subscription.close();
  expect(await outcomeOf(client.subscribe(list('again')))).toBe('ok');
});

test('a tenant cannot make one message match any number of patterns', async () => {
  const client = await connectTo(await startTestGateway());
  const patternOf = (bits, literal = 'a') =>
    range(10)
      .map((place) => ((bits + 1) & (1 << place) ? '*' : literal))
      .join('.');
  const many = client.subscribe(range(256).map((bits) => patternOf(bits)));
  expect(await outcomeOf(many)).toBe('ok');
  expect(await outcomeOf(client.subscribe(patternOf(256)))).toBe('quota_exceeded');
  expect(await outcomeOf(client.subscribe(patternOf(0, 'b')))).toBe('ok');
  expect(await outcomeOf(client.subscribe('a.*.a.**'))).toBe('ok');
  many.close();
  expect(await outcomeOf(client.subscribe(patternOf(256)))).toBe('ok');
});

/** A subscription whose client has reconnected, while the gateway still counts its list for the lost socket. */
async function crowdedOut(options = {}) {
  const gateway = await startTestGateway({ selectionBudget: '512KiB', ...options });
  const relay = await startRelay(gateway);
  const client = await connectTo(relay, { heartbeatMs: 200 });
  const subscription = client.subscribe(range(900).map((index) => `room.${index}`));
  await subscription.ready;
  relay.freeze();
  await expect.poll(async () => (await gateway.http.get('/v1/stats')).body.refusals.quota_exceeded).toBeGreaterThan(0);
  return { gateway, relay, subscription };
}

test('a subscription resumes although its lost socket still holds its share of the budget', async () => {
  const { gateway, relay, subscription } = await crowdedOut();
  await gateway.http.post('/v1/topics/room.7/messages', 'meanwhile');
  relay.cut();
  expect(texts(await take(subscription, 1))).toEqual(['meanwhile']);
});

test('one that finds no room for as long as --session-retention fails', async () => {
  const { subscription } = await crowdedOut({ sessionRetention: '300ms' });
  await expect(subscription.next()).rejects.toMatchObject({ code: 'quota_exceeded' });
});
