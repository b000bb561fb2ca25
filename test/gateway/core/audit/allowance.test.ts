/** The room that receipts and audit entries may take. */
import { expect, test, vi } from 'vitest';
import { BALANCES, NAMES, NO_TENANT } from '../../../../gateway/core/control/facts.js';
import { NO_RULES } from '../../../../storage/api/rules.js';
import { DEFAULT_STORE_SETTINGS } from '../../../../storage/api/settings.js';
import { nodeDisk } from '../../../../storage/platform/disk.js';
import { LocalStore } from '../../../../storage/store/local-store.js';
import { JumpingClock } from '../../../support/clock.js';
import { startTestGateway } from '../../../support/gateway.js';
import { consumerOf } from '../../../support/kafka-groups.js';
import { DAY, erased, MINUTE, makeTenant, makeToken, ok, outcome, publish } from '../../../support/requests.js';

/** Its receipt and audit entry take about 25 KB, and it matches nothing. */
const LONG = `/v1/messages?key=k&topics=${Array.from({ length: 50 }, (_, n) => `none.${n}.${'x'.repeat(230)}`)}`;
const GRANTS = { delete: ['**'], manage: ['**'] };

async function start(options = {}) {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock, heartbeat: '1d', ...options });
  const { http, key } = await makeTenant(gateway.http, 'acme', { quotas: { storedBytes: '1MiB' } });
  const as = async (subject) => http.as(await makeToken(http, subject, GRANTS));
  return { ...gateway, admin: gateway.http, http, key, clock, as };
}

/** How many were accepted before the first refusal. */
async function flood(http, path = LONG) {
  for (let count = 0; count < 200; count++) {
    const result = await outcome(http.delete(path));
    if (result === '202') continue;
    expect(result).toBe('403 quota_exceeded');
    return count;
  }
  return Infinity;
}

test('a subject gets half of the room and all tokens nine tenths, across a restart, until entries expire', async () => {
  const { http, as, clock, restart } = await start();
  expect(await flood(await as('eve'))).toBe(21);
  await restart();
  expect(await flood(await as('eve'))).toBe(0);
  expect(await flood(await as('ana'))).toBe(17);
  expect(await flood(await as('bob'))).toBe(0);
  expect(await flood(http)).toBe(4);
  clock.jump(45 * DAY);
  expect(await flood(await as('eve')), 'half of her share, after half of the retention').toBe(11);
});

test('with no room left, a key still deletes whatever is there, revokes and publishes', async () => {
  const { http, admin, as } = await start();
  await publish(
    http,
    ['a', 'b.1', 'c', 'c', 'd', 'd'].map((topic) => ({ topic, data: 1, publisher: 'ana' })),
  );
  await ok(http.put('/v1/policies/p.*', {}));
  await flood(http);
  await flood(http, '/v1/topics?match=none.*');
  const eve = await as('eve');
  for (let count = 0; count < 3; count++) await http.put('/v1/topics/a');
  const refused = [
    eve.delete('/v1/topics/a'),
    eve.put('/v1/topics/new'),
    http.put('/v1/topics/new'),
    http.put('/v1/policies/q.*', {}),
    http.delete('/v1/messages?topics=**&publisher=nobody'),
    http.delete('/v1/topics/c/messages?before=0'),
    http.delete(`${LONG.replace('key=k', 'publisher=ana')},c`),
  ];
  expect(await Promise.all(refused.map(outcome))).toEqual(refused.map(() => '403 quota_exceeded'));

  for (const path of [
    '/v1/topics/a',
    '/v1/topics?match=b.*',
    '/v1/topics/c/messages/1',
    '/v1/topics/c/messages?before=1',
    '/v1/messages?topics=**&publisher=ana',
    '/v1/policies/p.*',
    '/v1/tokens?subject=eve',
  ]) {
    await ok(http.delete(path));
  }
  expect(await publish(http, [{ topic: 'e', data: 1 }])).toMatchObject([{ offset: 0 }]);
  await ok(admin.put('/v1/tenants/acme', { quotas: { storedBytes: '2MiB' } }));
  await ok(http.put('/v1/topics/new'));
});

test('with no room left, a key cannot add entries by creating and deleting Kafka groups', async () => {
  const gateway = await start({ kafkaApiPort: 0 });
  const { http, admin, adminKey, key } = gateway;
  const group = 'g'.repeat(255);
  await publish(http, [{ topic: 'a', data: 1 }]);
  await flood(http);
  await flood(http, '/v1/topics?match=none.*');
  await (await consumerOf(gateway, group, { user: 'acme', password: key })).commit({ a: 1 });
  expect(await outcome(http.delete(`/v1/kafka-groups/${group}`))).toBe('403 quota_exceeded');
  await ok(admin.as(adminKey, 'acme').delete(`/v1/kafka-groups/${group}`));
});

test('far past its allowance a tenant stops publishing, and still deletes', async () => {
  const { http, close, restart, data, clock } = await start({ embedded: true });
  await publish(http, [{ topic: 'a', data: 1 }]);
  await close();
  // This stands for 150,000 deletions.
  const store = await LocalStore.open({ folder: data, settings: DEFAULT_STORE_SETTINGS, rules: () => NO_RULES });
  const tenant = NAMES.get(store.control, NO_TENANT, 'acme');
  await store.control.write([BALANCES.set(tenant, '', { bytes: 66 * 2 ** 20, at: clock.now() })]);
  await store.close();
  await restart();

  expect(await outcome(http.post('/v1/topics/a/messages', 'more'))).toBe('403 quota_exceeded');
  await ok(http.delete('/v1/topics/a'));
  clock.jump(1000);
  // One revocation is admitted each second, so no time may pass between these two.
  const stopped = vi.spyOn(clock, 'now').mockReturnValue(clock.now());
  const revocations = await Promise.all(['ana', 'bob'].map((who) => outcome(http.delete(`/v1/tokens?subject=${who}`))));
  expect(revocations.sort()).toEqual(['200', '429 rate_limited']);
  stopped.mockRestore();
  clock.jump(2 * DAY);
  await ok(http.post('/v1/topics/b/messages', 'again'));
});

test('on a full disk, only a deletion that removes something gets a receipt', async () => {
  let freeBytes = 2 ** 40;
  const disk = { ...nodeDisk, space: () => ({ freeBytes, totalBytes: 2 ** 40 }) };
  const { http, as, restart } = await start({ disk, logLevel: 'silent' });
  await publish(http, [{ topic: 'a', data: 1 }]);
  const eve = await as('eve');
  freeBytes = 2 ** 22;
  await restart();
  const refused = [http.delete('/v1/topics?match=b.*'), eve.delete('/v1/topics?match=b.*'), eve.put('/v1/topics/a')];
  expect(await Promise.all(refused.map(outcome))).toEqual(refused.map(() => '507 storage_full'));
  await ok(http.put('/v1/policies/a', { retention: { maxMessages: 1 } }));
  await ok(eve.delete('/v1/topics/a'));
});

test("a token's erase=now waits for the disk to rest, and a key's does not", async () => {
  // Each segment that a pass rewrites takes ten seconds.
  const rename = (from, to) => {
    if (to.endsWith('.log') && armed) clock.jump(10_000);
    return nodeDisk.rename(from, to);
  };
  let armed = false;
  const { http, as, clock } = await start({ disk: { ...nodeDisk, rename }, partitions: 1 });
  const eve = await as('eve');
  const erase = async (client, topic) => {
    await publish(http, [{ topic, data: 1 }]);
    return (await ok(client.delete(`/v1/topics/${topic}?erase=now`))).id;
  };
  armed = true;
  await erased(http, await erase(eve, 'a'));
  const second = await erase(eve, 'b');
  expect((await ok(http.get(`/v1/deletions/${second}?wait=300ms`))).state).toBe('tombstoned');
  await erased(http, await erase(http, 'c'));
  const last = await erase(eve, 'd');
  clock.jump(30 * MINUTE);
  await erased(http, last);
});
