/** Whether a read or a deletion costs more in a longer log, and whether background work delays publishers. */
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { withGateway } from './support/gateway.js';
import { check, medianMs, PAYLOAD, publishAll, shuffledTopics, steady } from './support/load.js';
import { table, target } from './support/report.js';

/** Each needle is ten topics of ten messages, spread evenly through the log. None is read twice. */
const NEEDLES = 100;
const NEEDLE_MESSAGES = 100;
const WARM_UP = NEEDLES / 2;
/** Time for the quiet checkpoint that puts every head in SQLite. Until then, a pattern looks through those it lacks. */
const IDLE_MS = 25_000;

export async function run({ scaled }) {
  const small = await withLog(100_000, measureNeedles);
  const delays = await withLog(Math.max(100_000, scaled(10_000_000)), async (gateway, count) => {
    const large = await measureNeedles(gateway, count);
    table([small, large]);
    for (const measure of Object.keys(small).slice(1)) {
      target(`${measure}, the long log against the short`, large[measure] / small[measure], { atMost: 3 });
    }
    return measureDelays(gateway);
  });
  table(Object.entries(delays).map(([during, { p50, p99 }]) => ({ Publishing: during, 'p50 ms': p50, 'p99 ms': p99 })));
  for (const during of Object.keys(delays).slice(1)) {
    target(`p99 ${during} against quiet`, delays[during].p99 / delays.quiet.p99, { atMost: 5 });
  }
}

/** A tenth as many topics as messages. The restart leaves the gateway's own caches cold. */
function withLog(count, work) {
  return withGateway([], async (gateway) => {
    const hay = shuffledTopics(count / 20, 'hay');
    const straw = shuffledTopics(count / 20, 'straw');
    const spacing = Math.floor(count / (NEEDLES * NEEDLE_MESSAGES));
    const topicOf = (index) => {
      const needle = index / spacing;
      if (index % spacing !== 0 || needle >= NEEDLES * NEEDLE_MESSAGES) return (index % 2 ? hay : straw)(index >> 1);
      return `needle.${needle % NEEDLES}.${Math.floor(needle / NEEDLES) % 10}`;
    };
    await publishAll(await gateway.connect(), topicOf, { count });
    await gateway.restart('SIGTERM');
    await sleep(IDLE_MS);
    return work(gateway, count);
  });
}

async function measureNeedles(gateway, count) {
  const client = await gateway.connect();
  const measure = async (call) => {
    await medianMs(WARM_UP, call);
    return medianMs(NEEDLES - WARM_UP, (round) => call(WARM_UP + round));
  };
  const readTopic = async (needle) => check('Messages', (await client.read(`needle.${needle}.0`)).messages.length, 10);
  const replay = async (needle) => {
    let found = 0;
    for (let page = {}; !page.upToDate; found += page.messages.length) {
      page = await client.read([`needle.${needle}.*`], { cursor: page.cursor, limit: 1000 });
    }
    check('Messages', found, NEEDLE_MESSAGES);
  };
  return {
    'Messages in the log': count,
    'One topic, ms': await measure(readTopic),
    'A narrow pattern, ms': await measure(replay),
    'A deletion, ms': await measure((needle) => client.topics.delete(`needle.${needle}.1`)),
  };
}

async function measureDelays(gateway) {
  const client = await gateway.connect();
  const publish = (until) =>
    steady({ perSecond: 1000, ...until }, (index) => client.publish(`live.${index % 1000}`, PAYLOAD));
  const during = (work) => {
    let done = false;
    const finished = work.finally(() => {
      done = true;
    });
    return Promise.all([publish({ stop: () => done }), finished]).then(([latencies]) => latencies);
  };
  await publish({ seconds: 3 });
  const quiet = await publish({ seconds: 15 });
  const workerData = { url: gateway.url, key: gateway.key, topics: ['hay.*', 'straw.*'] };
  const replay = await during(
    once(new Worker(new URL('./support/replayer.js', import.meta.url), { workerData }), 'exit'),
  );
  const { id } = await client.topics.deleteMatching('straw.*', { erase: 'now' });
  return { quiet, 'during a full replay': replay, 'during a compaction': await during(client.deletions.wait(id)) };
}
