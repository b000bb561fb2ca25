/** What it costs to erase a small topic that lies scattered through a log, in a large log against a small one. */
import { setTimeout as sleep } from 'node:timers/promises';
import { withGateway } from './support/gateway.js';
import { check, flood, percentiles, shuffledTopics, timeMs } from './support/load.js';
import { folderMiB } from './support/process.js';
import { table, target } from './support/report.js';

const PAYLOAD = Buffer.alloc(1000, 'x');
const SMALL_LOG_MESSAGES = 100_000;
const ERASED_MESSAGES = 1000;
const ROUNDS = 5;
/** Longer than a partition waits before it saves a checkpoint. */
const QUIET_MS = 7000;

export async function run({ scaled }) {
  const small = await erase(SMALL_LOG_MESSAGES);
  const large = await erase(Math.max(scaled(10_000_000), SMALL_LOG_MESSAGES));
  table([small, large]);
  target('The time in the large log against the small', large['Erased in ms'] / small['Erased in ms'], { atMost: 3 });
  const erasedMiB = (ERASED_MESSAGES * PAYLOAD.length) / 2 ** 20;
  target("Bytes written in the large log against the topic's", large['Written MiB'] / erasedMiB, { atMost: 10 });
}

/** The other messages are two to a topic, so the catalog grows with the log. */
function erase(count) {
  return withGateway([], async (gateway) => {
    const client = await gateway.connect();
    const keptTopic = shuffledTopics(Math.ceil(count / 2));
    const spacing = Math.floor(count / ERASED_MESSAGES);
    const isDoomed = (index) => index % spacing < ROUNDS && index < spacing * ERASED_MESSAGES;
    await flood({ count, inFlight: 4000 }, (index) =>
      client.publish(isDoomed(index) ? `doomed.${index % spacing}` : keptTopic(index), PAYLOAD),
    );
    for (let written = -1; written < gateway.wcharBytes() - 2 ** 16; await sleep(QUIET_MS)) {
      written = gateway.wcharBytes();
    }
    const costOf = async (remove, messages) => {
      const before = gateway.wcharBytes();
      let receipt;
      const ms = await timeMs(async () => {
        receipt = await client.deletions.wait((await remove()).id);
      });
      check('Messages erased', receipt.messages, messages);
      return { ms, writtenMiB: (gateway.wcharBytes() - before) / 2 ** 20 };
    };
    const costs = [];
    for (let round = 0; round < ROUNDS; round++) {
      costs.push(await costOf(() => client.topics.delete(`doomed.${round}`, { erase: 'now' }), ERASED_MESSAGES));
    }
    const nothing = await costOf(() => client.topics.deleteMatching('none.*', { erase: 'now' }), 0);
    return {
      'Folder MiB': folderMiB(gateway.data),
      'Erased in ms': percentiles(costs.map(({ ms }) => ms)).p50,
      'Written MiB': percentiles(costs.map(({ writtenMiB }) => writtenMiB)).p50,
      'Matching nothing, ms': nothing.ms,
      'Matching nothing, MiB': nothing.writtenMiB,
    };
  });
}
