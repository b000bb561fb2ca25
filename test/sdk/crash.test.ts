import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { spawnGateway } from '../support/process.js';
import { collect, connectTo, range, take, texts } from '../support/sdk.js';

const TOTAL = 60_000;
const TOPICS = 50;

test('60,000 publishes across three kill -9s are stored once and in order, and a subscriber sees exactly that', async () => {
  const gateway = await spawnGateway({ segmentSize: '256KiB', checkpointRecords: 20_000 });
  const [writer, reader] = [await connectTo(gateway), await connectTo(gateway)];
  const subscription = reader.subscribe('crash.*');
  await subscription.ready;
  const live = take(subscription, TOTAL);

  const acks = [];
  const unansweredAtKill = [];
  const publish = (count) => {
    for (const _ of range(count)) acks.push(writer.publish(`crash.${acks.length % TOPICS}`, acks.length));
  };
  for (const _ of range(3)) {
    const start = acks.length;
    publish(10_000);
    await acks[start + 2500];
    // These leave at once, in many frames, so the kill finds some stored, some half written and some unread.
    publish(9000);
    unansweredAtKill.push(writer.bufferedBytes);
    await gateway.restart();
  }
  publish(TOTAL - acks.length);

  expect(Math.min(...unansweredAtKill)).toBeGreaterThan(0);
  expect((await Promise.all(acks)).map(({ offset }) => offset)).toEqual(
    range(TOTAL).map((n) => Math.floor(n / TOPICS)),
  );
  const expected = range(TOPICS).map((topic) => range(TOTAL / TOPICS).map((offset) => offset * TOPICS + topic));
  const byTopic = (messages) => {
    const values = range(TOPICS).map(() => []);
    for (const { topic, data } of messages) values[topic.split('.')[1]].push(Number(Buffer.from(data)));
    return values;
  };
  expect(byTopic(await collect(reader.export('crash.*')))).toEqual(expected);
  expect(byTopic(await live)).toEqual(expected);
  await writer.publish('crash.0', 'nothing came between');
  expect(texts(await take(subscription, 1))).toEqual(['nothing came between']);
});

test('a paused gateway is noticed, and what it had buffered is not stored twice when it wakes', async () => {
  const gateway = await spawnGateway();
  // The heartbeat ticks only when it is told to, so a slow handshake is not taken for the pause.
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => void vi.useRealTimers());
  const client = await connectTo(gateway, { heartbeatMs: 500 });
  process.kill(gateway.pid(), 'SIGSTOP');
  const acks = Promise.all(range(5000).map((n) => client.publish('t', n)));
  await nextTurn();
  vi.advanceTimersByTime(1000);
  expect(client.state).toBe('reconnecting');
  process.kill(gateway.pid(), 'SIGCONT');
  expect((await acks).map(({ offset }) => offset)).toEqual(range(5000));
  expect((await client.topics.describe('t')).messages).toBe(5000);
});
