/** Ten million topics: far more than the cache holds, so nearly every publish looks its topic up on disk. */
import { withGateway } from './support/gateway.js';
import { check, PAYLOAD, publishAll, shuffledTopics, timeMs } from './support/load.js';
import { table, target } from './support/report.js';

const DEFAULT_CACHE_BYTES = 176 * 2 ** 20;
/** A prime: stepping by it visits every topic once, and not in the order of their creation. */
const STRIDE = 1_000_003;

/** The longest that a client waits, while `work` runs, if it publishes one message after another. */
async function longestWaitMs(client, work) {
  let longest = 0;
  let working = true;
  const publishing = async () => {
    while (working) longest = Math.max(longest, await timeMs(() => client.publish('lone', PAYLOAD)));
  };
  await Promise.all([publishing(), work().finally(() => (working = false))]);
  return longest;
}

/** Two passes of `count` messages each. The first creates the topics. */
function measure(topics, count, flags) {
  return withGateway(flags, async (gateway) => {
    const topicOf = shuffledTopics(topics);
    const client = await gateway.connect();
    const row = { Topics: topics };
    const pass = async (name, order) => {
      const cpuBefore = gateway.cpuSeconds();
      row[`${name}/s`] = (await publishAll(client, order, { count })).rate;
      row[`${name}, CPU µs`] = ((gateway.cpuSeconds() - cpuBefore) / count) * 1e6;
    };
    const waitMs = await longestWaitMs(await gateway.connect(), async () => {
      await pass('First pass', topicOf);
      await pass('Second pass', (index) => topicOf(index * STRIDE));
    });
    const peakMiB = gateway.peakRssMiB();
    const restartMs = await gateway.restart('SIGKILL');
    const { nextOffset } = await (await gateway.connect()).topics.describe(topicOf((count - 1) * STRIDE));
    check('Messages in the last topic after the restart', nextOffset, 2 * Math.ceil(count / topics));
    return { ...row, 'Longest wait ms': waitMs, 'Peak RSS MiB': peakMiB, 'Restart ms': restartMs };
  });
}

export async function run({ scaled }) {
  // A smaller run has a smaller cache, so that as many of its topics are on disk.
  const cacheBytes = scaled(DEFAULT_CACHE_BYTES);
  const flags = cacheBytes === DEFAULT_CACHE_BYTES ? [] : ['--cache-size', String(cacheBytes)];
  const few = await measure(100, scaled(2_000_000), flags);
  const million = await measure(scaled(1_000_000), scaled(1_000_000), flags);
  const most = await measure(scaled(10_000_000), scaled(10_000_000), flags);
  table([few, million, most]);
  const fewRate = few['Second pass/s'];
  target('Creating the most topics, against publishing to 100', most['First pass/s'] / fewRate, { atLeast: 0.6 });
  target('Publishing to the most topics, against 100', most['Second pass/s'] / fewRate, { atLeast: 0.6 });
  target('Peak RSS at the most topics, MiB', most['Peak RSS MiB'], { atMost: 512 });
  const againstTenth = (column) => most[column] / million[column];
  target('Longest wait at the most topics, against a tenth of them', againstTenth('Longest wait ms'), { atMost: 3 });
  target('Restart at the most topics, against a tenth of them', againstTenth('Restart ms'), { atMost: 2 });
}
