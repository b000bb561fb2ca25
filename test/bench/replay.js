/** Reading a whole log back through one subscription, against writing it through the same SDK. */
import { setTimeout as sleep } from 'node:timers/promises';
import { withGateway } from './support/gateway.js';
import { percentiles, publishAll, shuffledTopics } from './support/load.js';
import { table, target } from './support/report.js';

const RUNS = 3;
/** Time for the quiet checkpoint, which would otherwise fall into the replay. */
const IDLE_MS = 7000;

export async function run({ scaled }) {
  for (const topics of [scaled(100_000), scaled(1_000_000)]) {
    const rows = [];
    for (let round = 0; round < RUNS; round++) rows.push(await measure(topics, scaled(3_000_000)));
    table(rows);
    const { p50 } = percentiles(rows.map((row) => row['Replayed/s'] / row['Published/s']));
    target('A full replay against the publish rate', p50, { atLeast: 2 });
  }
}

function measure(topics, count) {
  return withGateway([], async (gateway) => {
    const client = await gateway.connect();
    const timed = async (messages, work) => {
      const [startMs, cpuBefore] = [performance.now(), gateway.cpuSeconds()];
      await work();
      const cpuMicros = ((gateway.cpuSeconds() - cpuBefore) / messages) * 1e6;
      return { rate: (messages / (performance.now() - startMs)) * 1000, cpuMicros };
    };
    const topicOf = shuffledTopics(topics);
    // Creating the topics would lower the publish rate, so it is not timed.
    await publishAll(client, topicOf, { count: topics });
    const write = await timed(count - topics, () => publishAll(client, topicOf, { count: count - topics }));
    await sleep(IDLE_MS);
    const read = await timed(count, async () => {
      let left = count;
      for await (const _ of client.subscribe('orders.*', { from: 'earliest' })) if (--left === 0) break;
    });
    return {
      Topics: topics,
      'Published/s': write.rate,
      'Replayed/s': read.rate,
      'CPU µs to publish': write.cpuMicros,
      'CPU µs to replay': read.cpuMicros,
    };
  });
}
