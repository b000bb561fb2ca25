/** What `--threads` costs and gives: each thread's CPU for a message, and publishers' waits beside heavy work. */
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { resolveConfig } from '../../dist/gateway/server/config/config.js';
import { withGateway } from './support/gateway.js';
import { check, flood, PAYLOAD, publishAll, shuffledTopics, steady } from './support/load.js';
import { figure, table, target } from './support/report.js';

const DEFAULT_THREADS = resolveConfig({}).threads;
const PROBES_PER_SECOND = 500;
const QUIET_SECONDS = 4;
/** A thread that does less of the work than this is counted with the rest. */
const LISTED_SHARE = 0.02;

export async function run({ scaled }) {
  const runs = new Map();
  for (const threads of new Set([0, 1, 4, DEFAULT_THREADS])) runs.set(threads, await measure(threads, scaled));
  const all = [...runs.values()];
  table(all.map(({ cpu }) => cpu));
  table(all.map(({ waits }) => waits));

  const [none, four, usual] = [0, 4, DEFAULT_THREADS].map((threads) => runs.get(threads));
  console.log(`The default here is --threads ${DEFAULT_THREADS}.`);
  target("With 4 threads, the busiest one's share of a publish's CPU", four.cpu['Busiest share'], { atMost: 0.4 });
  target('With 4 threads, all CPU against none', four.cpu['All µs'] / none.cpu['All µs'], { atMost: 1.25 });
  for (const { waits } of new Set([usual, four])) {
    for (const work of ['Replay', 'Erasure']) {
      const name = `With ${waits.Threads} threads, publish p99 during ${work.toLowerCase()} against quiet`;
      target(name, waits[`${work} p99 ms`] / waits['Quiet p99 ms'], { atMost: 3 });
    }
  }
  target('Peak RSS with the default, MiB', usual.cpu['Peak MiB'], { atMost: 512 });
}

function measure(threads, scaled) {
  return withGateway(['--threads', String(threads)], async (gateway) => {
    const client = await gateway.connect();
    const topics = scaled(1_000_000);
    const topicOf = shuffledTopics(topics);
    // The first round creates the topics. In the next two, each thread compiles the code for topics that exist.
    const warmUp = 3 * topics;
    await publishAll(client, topicOf, { count: warmUp });
    const count = 2 * topics;
    const before = gateway.threadCpuSeconds();
    const { rate } = await publishAll(client, topicOf, { count });
    const cpu = { Threads: threads, 'Publishes/s': rate, ...cpuOf(gateway, before, count) };
    cpu['Peak MiB'] = gateway.peakRssMiB();

    const probeTopic = shuffledTopics(64, 'probe');
    const probe = (index) => client.publish(probeTopic(index), PAYLOAD);
    const p99During = async (work) => {
      let done = false;
      const [{ p99 }] = await Promise.all([
        steady({ perSecond: PROBES_PER_SECOND, stop: () => done }, probe),
        work.finally(() => {
          done = true;
        }),
      ]);
      return p99;
    };
    await gateway.settled();
    const lone = await flood({ count: 3000, inFlight: 1 }, probe);
    const quiet = await steady({ perSecond: PROBES_PER_SECOND, seconds: QUIET_SECONDS }, probe);
    const waits = {
      Threads: threads,
      'Lone p50 ms': lone.p50,
      'Quiet p99 ms': quiet.p99,
      'Replay p99 ms': await p99During(replay(gateway)),
      'Erasure p99 ms': await p99During(erase(client, warmUp + count)),
    };
    return { cpu, waits };
  });
}

function cpuOf(gateway, before, count) {
  const spent = [...gateway.threadCpuSeconds()].map(([id, seconds]) => ({
    serving: id === gateway.pid(),
    micros: (1e6 * (seconds - (before.get(id) ?? 0))) / count,
  }));
  const sum = (some) => some.reduce((total, { micros }) => total + micros, 0);
  const all = sum(spent);
  const others = spent.filter(({ serving }) => !serving).sort((a, b) => b.micros - a.micros);
  const listed = others.filter(({ micros }) => micros >= LISTED_SHARE * all);
  return {
    'All µs': all,
    'Serving µs': all - sum(others),
    'Other threads, µs each': listed.map(({ micros }) => figure(micros)).join(' '),
    'The rest µs': sum(others) - sum(listed),
    'Busiest share': Math.max(...spent.map(({ micros }) => micros)) / all,
  };
}

async function replay({ url, key }) {
  const workerData = { url, key, topics: 'orders.*' };
  await once(new Worker(new URL('./support/replayer.js', import.meta.url), { workerData }), 'exit');
}

async function erase(client, messages) {
  const { id } = await client.topics.deleteMatching('orders.*', { erase: 'now' });
  check('Messages erased', (await client.deletions.wait(id)).messages, messages);
}
