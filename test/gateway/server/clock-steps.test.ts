import { expect, onTestFinished, test, vi } from 'vitest';
import { JumpingClock } from '../../support/clock.js';
import { filesContaining } from '../../support/files.js';
import { startTestGateway } from '../../support/gateway.js';
import {
  DAY,
  erased,
  HOUR,
  MINUTE,
  makeToken,
  ok,
  openStream,
  outcome,
  publish,
  readAll,
} from '../../support/requests.js';

const CHAT = { subscribe: ['chat.*'] };
const STEP = 400 * DAY;
const works = (http, token) => outcome(http.as(token).get('/v1/messages?topics=chat.*'));

async function start() {
  const clock = new JumpingClock();
  const logged: string[] = [];
  const stderr = vi.spyOn(process.stderr, 'write').mockImplementation((line) => logged.push(String(line)) > 0);
  onTestFinished(() => stderr.mockRestore());
  const gateway = await startTestGateway({ clock, logLevel: 'warn', embedded: true });
  /** Steps the clock, and lets that last until it is believed. */
  const stepForGood = async (ms: number) => {
    clock.step(ms);
    await ok(gateway.http.get('/v1/stats'));
    clock.jump(10 * MINUTE);
  };
  return { clock, gateway, http: gateway.http, logged, stepForGood };
}

test.each([STEP, -STEP])('a passing step of %i ms is logged, and expires and stamps nothing', async (stepMs) => {
  const { clock, http, logged } = await start();
  await ok(http.put('/v1/policies/**', { retention: { maxAge: '30d' } }));
  await publish(http, [{ topic: 'kept', data: 1 }]);
  const [eve, ana] = [await makeToken(http, 'eve', CHAT), await makeToken(http, 'ana', CHAT)];
  await ok(http.delete('/v1/tokens?subject=eve'));

  clock.step(stepMs);
  await publish(http, [{ topic: 'kept', data: 2 }]);
  await erased(http, (await ok(http.delete('/v1/topics?match=other.*&erase=now'))).id);
  expect([await works(http, eve), await works(http, ana)]).toEqual(['401 unauthorized', '200']);
  clock.step(-stepMs);

  const ages = (await readAll(http, 'kept')).map(({ timestamp }) => Math.abs(Date.now() - timestamp) < MINUTE);
  expect(ages).toEqual([true, true]);
  expect([await works(http, eve), await works(http, ana)]).toEqual(['401 unauthorized', '200']);
  expect(logged).toEqual([expect.stringContaining(`"stepSeconds":${stepMs / 1000}`)]);
});

test("while a step is in doubt, another process's token expires by the later time", async () => {
  const { clock, gateway, http } = await start();
  const earlier = await makeToken(http, 'ana', CHAT);
  await gateway.restart();
  const own = await makeToken(http, 'ana', CHAT);
  clock.step(DAY);
  expect([await works(http, earlier), await works(http, own)]).toEqual(['401 token_expired', '200']);
  clock.step(-DAY);
  expect(await works(http, earlier)).toBe('200');
});

test('a step that was believed and is then undone revives no revoked token, and leaves none that lasts', async () => {
  const { http, stepForGood } = await start();
  const eve = await makeToken(http, 'eve', CHAT, '24h');
  await ok(http.delete('/v1/tokens?subject=eve'));
  const ana = await makeToken(http, 'ana', CHAT, '24h');

  await stepForGood(STEP);
  const ahead = await makeToken(http, 'bob', CHAT);
  // Erasing a tenant compacts the control log, which drops the revocation for good.
  await ok(http.put('/v1/tenants/gone', {}));
  await erased(http, (await ok(http.delete('/v1/tenants/gone?erase=now'))).id);
  await stepForGood(-STEP);

  const fresh = await makeToken(http, 'eve', CHAT);
  const outcomes = await Promise.all([eve, ahead, ana, fresh].map((token) => works(http, token)));
  expect(outcomes).toEqual(['401 token_expired', '401 token_expired', '200', '200']);
});

test('a token that is revoked while the clock is behind stays void when the clock is right again', async () => {
  const { http, stepForGood } = await start();
  const eve = await makeToken(http, 'eve', CHAT, '24h');
  await stepForGood(-STEP);
  await ok(http.delete('/v1/tokens?subject=eve'));
  await stepForGood(STEP);
  expect(await works(http, eve)).toBe('401 token_expired');
});

test("a step backwards does not prolong a token's open stream", async () => {
  const { clock, gateway, http, stepForGood } = await start();
  const stream = await openStream(gateway.url, '/v1/messages?topics=chat.*', await makeToken(http, 'ana', CHAT));
  await stepForGood(-STEP);
  clock.jump(HOUR);
  expect(await stream.ended).toContain('token_expired');
});

test('a start reports a log that is stamped ahead, and limits, keys and deletions still erase in time', async () => {
  const { clock, gateway, http, logged } = await start();
  clock.step(STEP);
  await gateway.restart();
  await ok(http.put('/v1/topics/last', { retention: { maxMessages: 1 } }));
  await ok(http.put('/v1/topics/keyed', { compact: true }));
  await publish(http, [
    { topic: 'last', data: 'gone-by-limit' },
    { topic: 'doomed', data: 'gone-by-deletion' },
  ]);
  const receipt = await ok(http.delete('/v1/topics/doomed'));
  clock.step(-STEP);
  await gateway.restart();
  expect(logged.filter((line) => line.includes('stamped ahead'))).toEqual([expect.stringMatching(/Seconds":345\d{5}/)]);

  const keyed = ['gone-by-key', 'new'].map((data) => ({ topic: 'keyed', key: 'k', data }));
  await publish(http, [{ topic: 'last', data: 'new' }, ...keyed]);
  clock.jump(HOUR);
  await expect.poll(async () => (await readAll(http, 'last,keyed')).length).toBe(2);
  clock.jump(DAY / 2);
  await erased(http, receipt.id);
  await expect.poll(() => filesContaining(gateway.data, 'gone-by'), { timeout: 20_000 }).toEqual([]);
});
