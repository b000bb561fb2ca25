/** What a million scheduled messages cost while they wait, how punctual others are, and what their falling due costs. */
import { setTimeout as sleep } from 'node:timers/promises';
import { withGateway } from './support/gateway.js';
import { check, flood, PAYLOAD, percentiles, publishAll, shuffledTopics, steady } from './support/load.js';
import { table, target } from './support/report.js';

const dueTopic = shuffledTopics(10_000, 'due');
const PUNCTUAL = 1000;
const PUBLISHES_PER_SECOND = 1000;
/** V8 collects the garbage that a load has left only after about 100 idle seconds. */
const IDLE_MS = 130_000;
const CALM_SECONDS = 10;

export async function run({ scaled }) {
  const count = scaled(1_000_000);
  await withGateway([], async (gateway) => {
    const deliverAt = Date.now() + 86_400_000;
    // The two gateways are loaded one after the other, and then idle together.
    const { load, published, waiting } = await withGateway([], async (plain) => {
      await publishAll(await plain.connect(), dueTopic, { count });
      const client = await gateway.connect();
      const load = await flood({ count }, (index) => client.publish(dueTopic(index), PAYLOAD, { deliverAt }));
      const [published, waiting] = await Promise.all([plain, gateway].map(memoryOf));
      return { load, published, waiting };
    });
    table([
      { [`${count} messages`]: 'published at once', ...published },
      { [`${count} messages`]: `scheduled, at ${Math.round(load.rate)} a second`, ...waiting },
    ]);
    // V8 may never collect after the lighter load, and that garbage must not flatter the comparison.
    const baseMiB = Math.min(...Object.values(published));
    for (const name of ['RSS MiB when idle', 'RSS MiB after a restart']) {
      target(`What they add to ${name}`, waiting[name] - baseMiB, { atMost: 32 });
    }
    await punctuality(await gateway.connect());
    await fallingDue(gateway, { count, deliverAt });
  });
}

async function memoryOf(gateway) {
  const peak = gateway.peakRssMiB();
  await sleep(IDLE_MS);
  const idle = gateway.rssMiB();
  await gateway.restart('SIGTERM');
  await sleep(2000);
  return { 'Peak RSS MiB of the load': peak, 'RSS MiB when idle': idle, 'RSS MiB after a restart': gateway.rssMiB() };
}

/** Beside the million, other messages fall due one at a time. A subscriber notes when it gets each. */
async function punctuality(client) {
  const subscription = await client.subscribe('punctual.*');
  const startMs = Date.now() + 2000;
  await flood({ count: PUNCTUAL }, (index) => {
    const deliverAt = startMs + 10 * index;
    return client.publish(`punctual.${index}`, deliverAt, { deliverAt });
  });
  const lateMs = [];
  for await (const message of subscription) if (lateMs.push(Date.now() - message.json()) === PUNCTUAL) break;
  check('Early messages', lateMs.filter((ms) => ms < 0).length, 0);
  const { p50, p99 } = percentiles(lateMs);
  table([{ Messages: PUNCTUAL, 'Late p50 ms': p50, 'Late p99 ms': p99 }]);
  target('From its time to its subscriber, p99 ms', p99, { atMost: 250 });
}

async function fallingDue(gateway, { count, deliverAt }) {
  const dueAtMs = Date.now() + 1000 * (CALM_SECONDS + 10);
  await restartAhead(gateway, deliverAt - dueAtMs);
  const [client, watcher] = [await gateway.connect(), await gateway.connect()];
  const topicOf = shuffledTopics(1000, 'live');
  let slowestMs = 0;
  const publishing = async (until) => {
    slowestMs = 0;
    const { p50, p99 } = await steady({ perSecond: PUBLISHES_PER_SECOND, ...until }, async (index) => {
      const sentMs = performance.now();
      await client.publish(topicOf(index), PAYLOAD);
      slowestMs = Math.max(slowestMs, performance.now() - sentMs);
    });
    return { 'Publish p50 ms': p50, 'p99 ms': p99, 'Slowest ms': slowestMs };
  };
  const calm = await publishing({ seconds: CALM_SECONDS });
  await sleep(Math.max(0, dueAtMs - Date.now()));
  let isDone = false;
  const during = publishing({ stop: () => isDone });
  // Messages with one time are appended in order, so the topics that were given the last ones finish last.
  for (let index = Math.max(0, count - 64); index < count; index++) {
    const topic = dueTopic(index);
    while ((await watcher.scheduled.list(topic, { limit: 1 })).scheduled.length > 0) await sleep(250);
  }
  isDone = true;
  const seconds = (Date.now() - dueAtMs) / 1000;
  const busy = await during;
  check('Messages appended', await messagesIn(watcher, 'due.'), count);
  table([
    { While: 'they wait', ...calm, 'Appended a second': undefined },
    { While: 'they fall due', ...busy, 'Appended a second': count / seconds },
  ]);
  target('A publish while they fall due, p99 ms', busy['p99 ms'], { atMost: 100 });
}

/** Only the gateway's process sees the later time. */
async function restartAhead(gateway, aheadMs) {
  const { NODE_OPTIONS = '' } = process.env;
  const shift = encodeURIComponent(`const { now } = Date; Date.now = () => now() + ${aheadMs};`);
  process.env.NODE_OPTIONS = `${NODE_OPTIONS} --import=data:text/javascript,${shift}`;
  await gateway.restart('SIGTERM');
  process.env.NODE_OPTIONS = NODE_OPTIONS;
}

async function messagesIn(client, prefix) {
  let messages = 0;
  for (let after; after !== null; ) {
    const page = await client.topics.list({ prefix, after, limit: 1000 });
    for (const topic of page.topics) messages += topic.messages;
    after = page.next;
  }
  return messages;
}
