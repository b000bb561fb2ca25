import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { deferred } from '../../sdk/connection/waiting.js';
import { labels, names, startGroup } from '../support/groups.js';
import { connectTo, range, startRelay } from '../support/sdk.js';

const drained = (gateway) => expect.poll(() => gateway.group.info()).toMatchObject({ lag: 0, inFlight: 0 });

test('handlers run as many at once as asked, each topic in order, and their jobs are acked', async () => {
  const gateway = await startGroup({ maxInFlightPerTopic: 10 });
  await gateway.fill(names(20), 10);
  const client = await connectTo(gateway);
  const running = new Set();
  const allBusy = deferred();
  const seen = {};
  let [most, overlaps] = [0, 0];
  const handler = async ({ topic, offset }) => {
    if (running.has(topic)) overlaps++;
    most = Math.max(most, running.add(topic).size);
    if (most === 4) allBusy.resolve();
    await Promise.all([allBusy.promise, sleep(offset % 3)]);
    seen[topic] = [...(seen[topic] ?? []), offset];
    running.delete(topic);
  };
  const working = client.group('workers').work(handler, { concurrency: 4 });
  await drained(gateway);
  await Promise.all([client.close(), working]);
  expect([most, overlaps]).toEqual([4, 0]);
  expect(Object.values(seen)).toEqual(names(20).map(() => range(10)));
});

test('a handler that fails is nacked with its error, and one that settles its own job is left alone', async () => {
  const gateway = await startGroup({ maxDeliveries: 2, deadLetter: 'failed' });
  const handlers = {
    rejects: () => Promise.reject(new Error('No stock')),
    throws: () => JSON.parse('{}').a.b,
    text: () => Promise.reject('Just text'),
    nothing: () => Promise.reject(),
    terminal: (job) => void job.nack({ terminal: true, reason: 'Hopeless' }),
    acked: (job) => job.ack().then(() => Promise.reject(new Error('Too late'))),
  };
  await gateway.fill(Object.keys(handlers));
  const client = await connectTo(gateway);
  void client.group('workers').work((job) => handlers[job.topic.split('.')[1]](job));
  await drained(gateway);
  const { messages } = await client.read('failed');
  const outcomes = messages.map(({ headers }) => [
    headers['topicmux-origin-topic'],
    `${headers['topicmux-attempts']} ${headers['topicmux-reason']}`,
  ]);
  expect(Object.fromEntries(outcomes)).toEqual({
    'orders.rejects': '2 No stock',
    'orders.throws': expect.stringMatching(/^2 Cannot read/),
    'orders.text': '2 Just text',
    'orders.nothing': '2 nack',
    'orders.terminal': '1 Hopeless',
  });
});

test('a handler keeps its job for longer than ackWait', async () => {
  const gateway = await startGroup({ ackWait: '90s' });
  await gateway.fill('a');
  const client = await connectTo(gateway);
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => void vi.useRealTimers());
  const [started, finish] = [deferred(), deferred()];
  void client.group('workers').work((job) => {
    started.resolve(job);
    return finish.promise;
  });
  const extend = vi.spyOn(await started.promise, 'extend');
  for (const round of range(5)) {
    gateway.clock.jump(30_000);
    vi.advanceTimersByTime(30_000);
    await extend.mock.results[round].value;
    expect(await gateway.group.pull()).toEqual([]);
  }
  finish.resolve();
  await vi.waitFor(() => expect(vi.getTimerCount()).toBe(0));
  vi.useRealTimers();
  await drained(gateway);
});

test('an abort takes no more jobs, waits for the handlers, and counts no attempt against one that it cut short', async () => {
  const gateway = await startGroup({ backoff: ['1h'] });
  await gateway.fill(['slow', 'cut'], 2);
  const client = await connectTo(gateway);
  const stopping = new AbortController();
  const { signal } = stopping;
  const finish = deferred();
  const handler = vi.fn((job) => (job.topic === 'orders.slow' ? finish.promise : sleep(1e6, 0, { signal })));
  const ended = vi.fn();
  const working = client.group('workers').work(handler, { concurrency: 3, signal }).then(ended);
  await expect.poll(() => handler.mock.calls.length).toBe(2);
  stopping.abort();
  await expect.poll(() => gateway.group.info()).toMatchObject({ inFlight: 1 });
  expect(ended).not.toHaveBeenCalled();
  finish.resolve();
  await working;
  await client.group('workers').work(handler, { signal });
  expect(handler).toHaveBeenCalledTimes(2);
  expect(labels(await gateway.group.drain())).toEqual(['cut0', 'cut1', 'slow1']);
});

test('it carries on after a lost connection, and rejects for a deleted group once its handlers have ended', async () => {
  const gateway = await startGroup();
  await gateway.fill('a');
  const relay = await startRelay(gateway);
  const client = await connectTo(relay);
  const events = [];
  const finish = deferred();
  const handler = async () => {
    if (events.push('started') === 1) return relay.cut();
    await finish.promise;
    events.push('ended');
  };
  const working = client.group('workers').work(handler, { concurrency: 2 });
  const outcome = working.catch((error) => events.push(error.code));
  await expect.poll(() => events.length).toBe(2);
  await client.groups.delete('workers');
  await client.groups.list();
  finish.resolve();
  await outcome;
  expect(events).toEqual(['started', 'started', 'ended', 'not_found']);
});

test('a bad argument is refused by name', async () => {
  const group = (await connectTo(await startGroup())).group('workers');
  const handler = () => {};
  await expect(group.work({ concurrency: 2 })).rejects.toThrow('takes a function');
  for (const concurrency of [0, 1.5, 1001, '4', null]) {
    await expect(group.work(handler, { concurrency })).rejects.toThrow('concurrency must be');
  }
  await expect(group.work(handler, { prefetch: 1 })).rejects.toThrow('"prefetch" is not an option');
  await expect(group.work(handler, { signal: 'stop' })).rejects.toThrow('signal');
  await expect(group.work(handler, {}, 1)).rejects.toMatchObject({ code: 'invalid_request' });
});
