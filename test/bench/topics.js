/** Durable publishing as the number of topics grows, and memory once they outgrow the cache. */
import { withGateway } from './support/gateway.js';
import { check, publishAll, shuffledTopics } from './support/load.js';
import { table, target } from './support/report.js';

const SMALL_CACHE_MIB = 32;
/** What the cache spends on each of the benchmark's topics. */
const HEAD_BYTES = 157;

/** Every case stores as many messages, so the largest includes the creation of its topics. */
function measurePublishing(topics, count) {
  return withGateway([], async (gateway) => {
    const topicOf = shuffledTopics(topics);
    const client = await gateway.connect();
    const cpuBefore = gateway.cpuSeconds();
    const { rate, p50, p99 } = await publishAll(client, topicOf, { count });
    const cpuMicros = ((gateway.cpuSeconds() - cpuBefore) / count) * 1e6;
    const [peakMiB, files] = [gateway.peakRssMiB(), gateway.openFiles()];
    const restartMs = await gateway.restart('SIGKILL');
    const { nextOffset } = await (await gateway.connect()).topics.describe(topicOf(count - 1));
    check('Messages in the last topic after the restart', nextOffset, Math.ceil(count / topics));
    return {
      Topics: topics,
      'Acknowledged/s': rate,
      'p50 ms': p50,
      'p99 ms': p99,
      'CPU µs each': cpuMicros,
      'Peak RSS MiB': peakMiB,
      'Open files': files,
      'Restart ms': restartMs,
    };
  });
}

export async function run({ scaled }) {
  const rows = [];
  for (const topics of [100, scaled(10_000), scaled(1_000_000)]) {
    rows.push(await measurePublishing(topics, scaled(4_000_000)));
  }
  table(rows);
  target('Rate at the most topics against the fewest', rows[2]['Acknowledged/s'] / rows[0]['Acknowledged/s'], {
    atLeast: 0.6,
  });
  target('Peak RSS at the most topics, MiB', rows[2]['Peak RSS MiB'], { atMost: 512 });
  await outgrowCache(scaled);
}

async function outgrowCache(scaled) {
  const cacheBytes = scaled(SMALL_CACHE_MIB * 2 ** 20);
  const capacity = Math.round(cacheBytes / HEAD_BYTES);
  const topicOf = shuffledTopics(6 * capacity);
  await withGateway(['--cache-size', String(cacheBytes)], async (gateway) => {
    const client = await gateway.connect();
    const rows = [];
    for (let filled = 0; filled < 6; filled++) {
      const { rate } = await publishAll(client, (index) => topicOf(filled * capacity + index), { count: capacity });
      rows.push({
        'Times the cache': filled + 1,
        Topics: (filled + 1) * capacity,
        'Created/s': rate,
        'Peak RSS MiB': gateway.peakRssMiB(),
      });
    }
    console.log(`\nWith a cache of ${(cacheBytes / 2 ** 20).toFixed(0)} MiB:`);
    table(rows);
    target('Peak RSS at six times the cache against three', rows[5]['Peak RSS MiB'] / rows[2]['Peak RSS MiB'], {
      atMost: 1.1,
    });
  });
}
