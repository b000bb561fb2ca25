/** The room that receipts and audit entries may take. */
import { expect, test } from 'vitest';
import { JumpingClock } from '../support/clock.js';
import { startTestGateway } from '../support/gateway.js';
import { DAY, makeTenant, makeToken, ok, outcome, publish } from './helpers.js';

/** Its receipt and audit entry take about 25 KB, and it matches nothing. */
const LONG = `/v1/messages?key=k&topics=${Array.from({ length: 50 }, (_, n) => `none.${n}.${'x'.repeat(230)}`)}`;
const GRANTS = { delete: ['**'], manage: ['**'] };

async function start() {
  const clock = new JumpingClock();
  const gateway = await startTestGateway({ clock, heartbeat: '1d' });
  const { http } = await makeTenant(gateway.http, 'acme', { quotas: { storedBytes: '1MiB' } });
  const as = async (subject) => http.as(await makeToken(http, subject, GRANTS));
  return { ...gateway, admin: gateway.http, http, clock, as };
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
