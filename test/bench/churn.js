/** What is left after a million topics have been made and deleted, one at a time, each with its own receipt and guard. */
import { setTimeout as sleep } from 'node:timers/promises';
import { withGateway } from './support/gateway.js';
import { check, flood, PAYLOAD } from './support/load.js';
import { folderMiB } from './support/process.js';
import { table, target } from './support/report.js';

const FLAGS = ['--erase-within=30s', '--receipt-retention=5s', '--recreate-guard=5s', '--dedupe-window=5s'];
const LOOK_AT_CYCLES = [50_000, 1_000_000];
/** Long enough for the last receipts to expire and be erased, and for an idle partition to clear out its counts. */
const SETTLE_MS = 135_000;

export function run({ scaled }) {
  return withGateway(FLAGS, async (gateway) => {
    const client = await gateway.connect();
    const rows = [];
    let made = 0;
    for (const cycles of LOOK_AT_CYCLES.map(scaled)) {
      const { rate } = await flood({ count: cycles - made, inFlight: 128 }, async () => {
        const topic = `churn.${made++}`;
        await client.publish(topic, PAYLOAD);
        await client.topics.delete(topic);
      });
      while ((await client.stats.get()).erasures.pending > 0) await sleep(500);
      await sleep(SETTLE_MS);
      check('Topics left', (await client.topics.list()).topics.length, 0);
      rows.push({ Cycles: made, 'Cycles/s': rate, 'RSS MiB': gateway.rssMiB(), 'Disk MiB': folderMiB(gateway.data) });
      console.error(`${made} cycles are done.`);
    }
    table(rows);
    for (const measure of ['RSS MiB', 'Disk MiB']) {
      target(`${measure} at the last look against the first`, rows.at(-1)[measure] / rows[0][measure], { atMost: 1.5 });
    }
  });
}
