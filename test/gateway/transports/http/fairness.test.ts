import { expect, test } from 'vitest';
import { startAdapter } from '../../../support/http-adapter.js';
import {
  connections,
  createTenant,
  EventStream,
  fill,
  offsetsOf,
  publishAll,
  range,
} from '../../../support/http-clients.js';

const PATH = '/v1/topics/a/messages';
const MIB = 2 ** 20;

/** More than the kernel buffers for one loopback socket. */
async function flood(http) {
  const batch = range(400).map(() => ({ topic: 'a', data: 'x'.repeat(10_000) }));
  for (let round = 0; round < 3; round++) await publishAll(http, batch);
}

/** Waits until bytes are queued and the amount has stopped changing. */
function stalled(budget) {
  const seen = [];
  const steady = () => seen.push(budget.queuedBytes) > 10 && seen.slice(-10).every((n) => n > 0 && n === seen.at(-1));
  return expect.poll(steady).toBe(true);
}

test('stalled streams stay within the budget, hold up nobody, and then catch up', async () => {
  const { core, http, url } = await startAdapter({ sendBudget: '2MiB' });
  const acme = await createTenant(http, 'acme');
  const streams = await Promise.all(range(16).map(() => EventStream.open(url + PATH, { stalled: true })));
  const healthy = await EventStream.open(url + PATH);
  let peakBytes = 0;
  const sampler = setInterval(() => {
    peakBytes = Math.max(peakBytes, core.sendBudget.queuedBytes);
  }, 1);
  try {
    await flood(http);
    await healthy.received(1200);
    await stalled(core.sendBudget);
    await fill(acme, 'a', 3);
    expect(offsetsOf((await acme.get(PATH)).body.messages)).toEqual([0, 1, 2]);
  } finally {
    clearInterval(sampler);
  }
  expect(peakBytes).toBeGreaterThan(0);
  expect(peakBytes).toBeLessThan(2 * MIB);

  for (const stream of streams.slice(2)) stream.close();
  for (const stream of streams.slice(0, 2)) {
    stream.start();
    expect(offsetsOf(await stream.received(1200))).toEqual(range(1200));
  }
  await expect.poll(() => core.sendBudget.queuedBytes).toBe(0);
});

test('a stalled stream whose key is revoked is cut off, and gives its memory back', async () => {
  const { core, http, url } = await startAdapter();
  const { id, key } = (await http.post('/v1/tenants/default/keys', {})).body;
  await EventStream.open(url + PATH, { stalled: true, key });
  await flood(http);
  await stalled(core.sendBudget);
  await http.delete(`/v1/tenants/default/keys/${id}`);
  await connections(http, 0);
  await expect.poll(() => core.sendBudget.queuedBytes).toBe(0);
});

test("another tenant publishes and reads while one's costly replays are still under way", async () => {
  const { core, http, url } = await startAdapter();
  const acme = await createTenant(http, 'acme');
  await publishAll(
    http,
    range(10_000).map(() => ({ topic: 'a', data: range(100) })),
  );
  const filter = encodeURIComponent('data.all(a, data.all(b, data.all(c, a + b + c >= 0)))');
  const replays = await Promise.all(range(20).map(() => EventStream.open(`${url}${PATH}?from=0&filter=${filter}`)));
  for (let n = 0; n < 20; n++) {
    await fill(acme, 'a', 1);
    expect(offsetsOf((await acme.get(`${PATH}?filter=offset==${n}`)).body.messages)).toEqual([n]);
  }
  expect(replays.flatMap(({ names }) => names)).toEqual(replays.map(() => 'ready'));

  for (const replay of replays) replay.close();
  await expect.poll(() => core.messaging.subscriptions).toBe(0);
});
