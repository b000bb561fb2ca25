/** Whether compaction by key reads in proportion to the topic. */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { withGateway } from './support/gateway.js';
import { flood, PAYLOAD } from './support/load.js';
import { table, target } from './support/report.js';

/** A compaction starts within an eighth of this. */
const FLAGS = ['--erase-within', '80s'];
const POLL_MS = 100;

export async function run({ scaled }) {
  const small = await compact(scaled(100_000));
  const large = await compact(10 * scaled(100_000));
  table([small, large]);
  target('Bytes read at ten times the messages', large['Read, MiB'] / small['Read, MiB'], { atMost: 15 });
}

/** Each key has two messages. The topic asks for compaction only once it is full, so that just one run is measured. */
function compact(count) {
  return withGateway(FLAGS, async (gateway) => {
    const client = await gateway.connect();
    const keys = Math.ceil(count / 2);
    await flood({ count }, (index) => client.publish('state', PAYLOAD, { key: `key-${index % keys}` }));
    await client.topics.put('state', { compact: true });
    const bytesRead = () => Number(/^rchar: (\d+)/m.exec(readFileSync(`/proc/${gateway.pid()}/io`, 'utf8'))[1]);
    const [bytesBefore, secondsBefore] = [bytesRead(), gateway.cpuSeconds()];
    while ((await client.topics.describe('state')).messages > keys) await sleep(POLL_MS);
    return {
      Messages: count,
      'Read, MiB': (bytesRead() - bytesBefore) / 2 ** 20,
      'CPU, s': gateway.cpuSeconds() - secondsBefore,
    };
  });
}
