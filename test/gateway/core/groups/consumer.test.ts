import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startTestGateway } from '../../../support/gateway.js';
import { labels, names, startGroup } from '../../../support/groups.js';
import { endOf, ok, readAll } from '../../../support/requests.js';
import { connectTo, startRelay, take } from '../../../support/sdk.js';

test('workers share a backlog, each topic in order, and their acks share commits', async () => {
  const gateway = await startGroup();
  await gateway.fill(names(400), 5);
  const admin = await connectTo(gateway);
  const syncs = async () => (await admin.stats.get()).totals.syncs;
  const before = await syncs();
  const seen = [];
  const acks = [];
  const clients = await Promise.all([1, 2, 3].map(() => connectTo(gateway)));
  const loops = clients.map(async (client) => {
    for await (const job of client.group('workers').consume({ prefetch: 100 })) {
      seen.push(job);
      acks.push(job.ack());
    }
  });
  await expect.poll(() => seen.length).toBe(2000);
  await Promise.all([...acks, ...clients.map((client) => client.close()), ...loops]);
  const expected = names(400).flatMap((topic) => [0, 1, 2, 3, 4].map((offset) => ({ topic, offset })));
  expect(labels(seen)).toEqual(labels(expected));
  expect(seen.every((job) => job.json() === job.offset)).toBe(true);
  expect((await syncs()) - before).toBeLessThan(500);
  expect(await admin.groups.get('workers')).toMatchObject({ lag: 0, inFlight: 0 });
});

test.each(['break', 'abort', 'close'])(
  'stopping by %s sends the acks, and hands back the rest without an attempt',
  async (way) => {
    const gateway = await startGroup({ ackWait: '1h', backoff: ['1h'] });
    await gateway.fill(names(10));
    const client = await connectTo(gateway);
    const stopping = new AbortController();
    const jobs = client.group('workers').consume({ prefetch: 50, signal: stopping.signal });
    const [first, second] = await take(jobs, 2);
    // After a break, only a job in hand that is settled counts no attempt.
    const done = way === 'break' ? second : first;
    const acked = done.ack();
    if (way === 'break') await jobs.return();
    if (way === 'close') await client.close();
    if (way === 'abort') {
      stopping.abort(new Error('Enough'));
      await expect(jobs.next()).rejects.toThrow('Enough');
    }
    const rest = names(10, 'orders.t').filter((topic) => topic !== done.topic);
    expect(labels(await gateway.group.pull())).toEqual(labels(rest.map((topic) => ({ topic, offset: 0 }))));
    await acked;
    expect(await jobs.next()).toEqual({ done: true, value: undefined });
  },
);

test('a loop that keeps throwing makes a dead letter of the job in hand, and of no other', async () => {
  const gateway = await startGroup({ maxDeliveries: 3, deadLetter: 'dead' }, { partitions: 1 });
  await gateway.fill(['bad', ...names(5)]);
  const client = await connectTo(gateway);
  const seen = [];
  const work = async () => {
    for await (const job of client.group('workers').consume({ prefetch: 10 })) {
      seen.push(job);
      if (job.topic === 'orders.bad') throw new Error('Bad');
      await job.ack();
    }
  };
  for (let round = 0; round < 3; round++) await expect(work()).rejects.toThrow('Bad');
  seen.push(...(await gateway.group.drain()));
  expect(labels(seen)).toEqual(['bad0', 'bad0#2', 'bad0#3', ...names(5).map((name) => `${name}0`)]);
  expect(await readAll(gateway.http, 'dead')).toMatchObject([
    { headers: { 'topicmux-origin-topic': 'orders.bad', 'topicmux-reason': expect.stringContaining('left its loop') } },
  ]);
});

test.each([
  ['nothing', 'a0#2', () => {}],
  ['a nack that is refused', 'a0#2', (job) => expect(job.nack({ delay: 'soon' })).rejects.toThrow('delay')],
  ['a release', 'a0', (job) => job.release()],
  ['an abort', 'a0', (_, stopping) => stopping.abort()],
])('a break after %s brings the job back as %s', async (_, label, act) => {
  const gateway = await startGroup();
  await gateway.fill('a');
  const stopping = new AbortController();
  for await (const job of (await connectTo(gateway)).group('workers').consume({ signal: stopping.signal })) {
    await act(job, stopping);
    break;
  }
  expect(labels(await gateway.group.pull())).toEqual([label]);
});

test("a job's methods refuse an argument that they do not take, and settle nothing", async () => {
  const gateway = await startGroup();
  await gateway.fill('a');
  const [job] = await take((await connectTo(gateway)).group('workers').consume(), 1);
  const calls = [job.ack(true), job.extend('5m'), job.release({ delay: 5 }), job.nack({}, '5m'), job.nack('5m')];
  for (const call of calls) await expect(call).rejects.toMatchObject({ code: 'invalid_request' });
  await job.ack();
});

test('an abort lets the job in hand be finished', async () => {
  const gateway = await startGroup();
  await gateway.fill('a', 2);
  const stopping = new AbortController();
  const work = async (client) => {
    for await (const job of client.group('workers').consume({ signal: stopping.signal })) {
      stopping.abort(new Error('Enough'));
      await gateway.group.info();
      await job.ack();
    }
  };
  await expect(work(await connectTo(gateway))).rejects.toThrow('Enough');
  expect(labels(await gateway.group.pull())).toEqual(['a1']);
});

test('a lost socket releases its leases at once, and the loop carries on over a new one', async () => {
  const gateway = await startGroup({ ackWait: '1h', backoff: ['1h'] }, { partitions: 1 });
  await gateway.fill(['a', 'b']);
  const relay = await startRelay(gateway);
  const jobs = (await connectTo(relay)).group('workers').consume({ prefetch: 10 });
  const [lost] = await take(jobs, 1);
  relay.refusing = true;
  relay.cut();
  const taken = [...(await gateway.group.pull({ wait: '20s' })), ...(await gateway.group.pull({ wait: '20s' }))];
  expect(labels(taken)).toEqual(['a0', 'b0']);
  await gateway.group.ack(taken);
  await gateway.fill('c');
  await expect.poll(() => relay.attemptsAtMs.length).toBeGreaterThan(1);
  relay.refusing = false;
  expect(labels(await take(jobs, 1))).toEqual(['c0']);
  await expect(lost.ack()).rejects.toMatchObject({ code: 'delivery_expired' });
});

test('a restart of the gateway counts no attempt', async () => {
  const gateway = await startGroup();
  await gateway.fill('a');
  const jobs = (await connectTo(gateway)).group('workers').consume();
  await take(jobs, 1);
  await gateway.restart();
  expect(labels(await take(jobs, 1))).toEqual(['a0']);
});

test.each(['nack', 'release'])(
  'after a %s, the loop gets none of the later messages that it had fetched',
  async (verb) => {
    const gateway = await startGroup({ maxInFlightPerTopic: 3 });
    await gateway.fill('a', 3);
    const jobs = (await connectTo(gateway)).group('workers').consume({ prefetch: 10 });
    const [first] = await take(jobs, 1);
    await (verb === 'nack' ? first.nack({ delay: 20, reason: 'x'.repeat(5000) }) : first.release());
    const again = await take(jobs, 3);
    expect(labels(again)).toEqual([verb === 'nack' ? 'a0#2' : 'a0', 'a1', 'a2']);
    await Promise.all(again.map((job) => job.ack()));
  },
);

test('jobs that wait behind a slow one are handed back before they time out', async () => {
  const gateway = await startGroup({ ackWait: '6s' }, { partitions: 1 });
  await gateway.fill(['a', 'b', 'c']);
  const [slow] = await take((await connectTo(gateway)).group('workers').consume({ prefetch: 10 }), 1);
  const waiting = gateway.group.pull({ wait: '20s' });
  await sleep(1000);
  await slow.extend();
  expect(labels(await waiting)).toEqual(['b0', 'c0']);
});

test('a slow loop takes no more than it is working on', async () => {
  const gateway = await startGroup();
  await gateway.fill(names(10));
  const client = await connectTo(gateway);
  await take(client.group('workers').consume(), 1);
  expect((await client.groups.get('workers')).inFlight).toBe(1);
});

test('a loop ends with the error when its group is missing or deleted, and a bad option is refused', async () => {
  const gateway = await startGroup();
  const client = await connectTo(gateway);
  expect(await endOf(client.group('missing').consume())).toBe('not_found');
  const ending = endOf(client.group('workers').consume());
  await ok(gateway.http.delete(gateway.group.path));
  expect(await ending).toBe('not_found');
  expect(() => client.group('workers').consume({ prefetch: -1 })).toThrow('prefetch must be');
  expect(() => client.group('workers').consume({ limit: 1 })).toThrow('"limit" is not an option');
});

test('the SDK manages groups', async () => {
  const gateway = await startGroup();
  await gateway.fill('a');
  const client = await connectTo(gateway);
  expect(await client.groups.put('sdk', { topics: ['orders.*'], from: 'latest' })).toMatchObject({ group: 'sdk' });
  expect((await client.groups.seek('sdk', new Date(0))).from).toBe('1970-01-01T00:00:00.000Z');
  const [job] = await take(client.group('sdk').consume(), 1);
  await job.nack({ delay: '1h', reason: 'Not yet' });
  expect((await client.groups.topics('sdk')).topics).toMatchObject([{ topic: 'orders.a', reason: 'Not yet' }]);
  await client.groups.delete('workers');
  expect((await client.groups.list()).groups).toMatchObject([{ group: 'sdk' }]);
});

test('a long reason is cut between characters', async () => {
  const client = await connectTo(await startTestGateway());
  await client.groups.put('g', { topics: ['t'] });
  await client.publish('t', 'x');
  for await (const job of client.group('g').consume()) {
    await job.nack({ reason: `${'a'.repeat(1023)}😀`, delay: '1h' });
    break;
  }
  expect((await client.groups.topics('g')).topics[0].reason).toBe('a'.repeat(1023));
});
