import { expect, test } from 'vitest';
import { startCli } from '../../../support/cli.js';
import { JumpingClock } from '../../../support/clock.js';
import { removeDerivedFiles } from '../../../support/damage.js';
import { filesContaining } from '../../../support/files.js';
import { startTestGateway } from '../../../support/gateway.js';
import { groupAt } from '../../../support/groups.js';
import { EventStream, range } from '../../../support/http-clients.js';
import { DAY, HOUR, makeToken, ok, outcome, publish, readAll } from '../../../support/requests.js';
import { connectTo, take } from '../../../support/sdk.js';

const iso = (timeMs) => new Date(timeMs).toISOString();
const dataOf = (messages) => messages.map(({ data }) => data);
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

/** Drains a group that has at least `count` jobs. A pull without a wait gives up after a second among other messages. */
async function drainAtLeast(group, count: number) {
  const jobs = [];
  while (jobs.length < count) {
    const pulled = await group.pull({ limit: 1000, wait: '60s' });
    expect(pulled).not.toEqual([]);
    await group.ack(pulled);
    jobs.push(...pulled);
  }
  return [...jobs, ...(await group.drain())];
}

test('20,000 messages over two years are read, filtered, expired and erased by their own times', async () => {
  const clock = new JumpingClock();
  const cli = await startCli({ clock, embedded: true });
  const { http, data } = cli.gateway;
  const now = Date.now();
  // Each is at noon of its day, counted back from now, so none is near a boundary while the test runs.
  const all = range(20_000).map((n) => ({ n, timestamp: now - (729.5 - Math.floor((n * 730) / 20_000)) * DAY }));
  const since = (days) => all.filter(({ timestamp }) => timestamp > now - days * DAY).map(({ n }) => n);
  const lines = all.map(({ n, timestamp }) => {
    const year = timestamp < now - 365 * DAY ? 'FIRST-YEAR' : 'SECOND-YEAR';
    return JSON.stringify({
      topic: `orders.${n % 50}`,
      data: { n, year },
      timestamp: n % 2 ? timestamp : iso(timestamp),
    });
  });
  const [latest, lastWeek] = [groupAt(http, 'latest'), groupAt(http, 'week')];
  await latest.put({ from: 'latest' });
  await lastWeek.put({ from: iso(now - 7 * DAY), maxInFlightPerTopic: 50 });
  expect(await cli.pipe(lines.join('\n'), 'import')).toMatchObject({ code: 0 });

  const numbers = (messages) => sorted(messages.map(({ data }) => data.n));
  expect(numbers(await cli.json('read', 'orders.*', '--since', '30d'))).toEqual(since(30));
  expect(numbers(await cli.json('read', 'orders.7', '--since', '30d'))).toEqual(since(30).filter((n) => n % 50 === 7));
  const filter = encodeURIComponent(`timestamp < ${now - 729 * DAY}`);
  const { messages } = await ok(http.get(`/v1/topics/orders.0/messages?filter=${filter}`));
  expect(messages).toMatchObject([{ timestamp: all[0].timestamp }]);
  expect(await latest.info()).toMatchObject({ lag: 0 });
  expect(await latest.drain()).toEqual([]);
  expect(numbers(await drainAtLeast(lastWeek, since(7).length))).toEqual(since(7));
  await publish(http, [{ topic: 'orders.0', data: { n: 20_000 } }]);
  expect(numbers(await drainAtLeast(latest, 1))).toEqual([20_000]);

  await ok(http.put('/v1/policies/orders.*', { retention: { maxAge: '365d' } }));
  const left = (await readAll(http)).map(({ dataBase64 }) => ({ data: JSON.parse(atob(dataBase64)) }));
  expect(numbers(left)).toEqual([...since(365), 20_000]);
  clock.jump(23 * HOUR);
  await expect.poll(() => filesContaining(data, 'FIRST-YEAR')).toEqual([]);
  expect(filesContaining(data, 'SECOND-YEAR')).not.toEqual([]);
});

test('a read from a time leaves out older messages that are imported later, live and from its cursors', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const now = Date.now();
  const from = iso(now - DAY);
  const paths = ['/v1/topics/t/messages?ifMissing=wait', '/v1/messages?topics=**'];
  const cursors = await Promise.all(paths.map(async (path) => (await ok(http.get(`${path}&from=${from}`))).cursor));
  const client = await connectTo(gateway);
  const subscriptions = [await client.subscribe('t', { from }), await client.subscribe(['*'], { from })];
  const stream = await EventStream.open(`${gateway.url}/v1/messages?topics=**&from=${from}`);
  await stream.event('ready');
  await client.publish('t', 'old', { timestamp: new Date(now - 2 * DAY) });
  await client.publish('t', 'recent', { timestamp: now - DAY });

  for (const [index, path] of paths.entries()) {
    expect(dataOf((await ok(http.get(`${path}&cursor=${cursors[index]}`))).messages)).toEqual(['recent']);
    expect(await take(subscriptions[index], 1)).toMatchObject([{ offset: 1, timestamp: now - DAY }]);
  }
  const [recent] = await stream.received(1);
  const [inSdk] = (await client.read(['*'], { from })).messages;
  await publish(http, [
    { topic: 'u', data: 'old', timestamp: 5 },
    { topic: 'u', data: 'new' },
  ]);
  for (const cursor of [stream.events.find(({ data }) => data === recent).id, inSdk.cursor]) {
    expect(dataOf((await ok(http.get(`${paths[1]}&cursor=${cursor}`))).messages)).toEqual(['new']);
  }
});

test("only a key gives a time, never before the topic's last, even once that message is gone", async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const at = (timestamp, who = http) => outcome(who.post(`/v1/topics/t/messages?timestamp=${timestamp}`, 'x'));
  expect(await at(5, http.as(await makeToken(http, 'ana', { publish: ['t'] })))).toBe('403 forbidden');
  for (const time of ['2024-05-01T12:00:00.0009+02:00', Date.UTC(2024, 4, 1, 10)]) expect(await at(time)).toBe('201');
  const backwards = [2, 1].map((day) => ({ topic: 't', data: day, timestamp: Date.UTC(2024, 5, day) }));
  expect((await http.post('/v1/messages', backwards)).body).toMatchObject({ failed: 2 });
  await ok(http.delete('/v1/topics/t/messages?before=2'));
  await gateway.close();
  removeDerivedFiles(gateway.data);
  await gateway.restart();
  expect(await ok(http.get('/v1/topics/t'))).toMatchObject({ nextOffset: 2, lastPublishAt: Date.UTC(2024, 4, 1, 10) });
  expect(await at('2024-05-01T09:59:59Z')).toBe('400 invalid_request');

  // A client's clock may be a little ahead, and must not put the topic ahead of the messages that follow.
  expect(await at(Date.now() + 1500)).toBe('201');
  await publish(http, [{ topic: 't', data: 'live' }]);
  const [ahead, live] = await readAll(http);
  expect(ahead.timestamp).toBeLessThanOrEqual(live.timestamp);
});

test('an imported topic is not idle from the start, and an import that is too old expires at once', async () => {
  const { http } = await startTestGateway();
  await ok(http.put('/v1/policies/t', { idleTtl: '1h', retention: { maxAge: '30d' } }));
  for (const days of [40, 20, 10])
    await publish(http, [{ topic: 't', data: days, timestamp: Date.now() - days * DAY }]);
  expect((await ok(http.get('/v1/topics/t/messages'))).messages).toMatchObject([{ offset: 1 }, { offset: 2 }]);
});

test('a seek moves the time below which a group is given no imports, over all tenants too', async () => {
  const { http } = await startTestGateway();
  const now = Date.now();
  await publish(
    http,
    [9, 5, 1].map((days) => ({ topic: 'orders.a', data: days, timestamp: now - days * DAY })),
  );
  for (const [name, config] of [
    ['own', {}],
    ['all', { tenants: '*' }],
  ]) {
    const group = groupAt(http, name);
    await group.put({ from: iso(now - 2 * DAY), ...config });
    expect(dataOf(await group.drain())).toEqual([1]);
    await ok(http.post(`${group.path}/seek`, { from: iso(now - 6 * DAY) }));
    expect(await group.info()).toMatchObject({ lag: 2 });
    expect(dataOf(await group.drain())).toEqual([5, 1]);
    await ok(http.post(`${group.path}/seek`, { from: 'earliest' }));
    expect(dataOf(await group.drain())).toEqual([9, 5, 1]);
  }
});
