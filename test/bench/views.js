/** Whether reading a view costs what it returns, however many topics it has and the store has. It needs kcat. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { freePort } from '../kafka/support/broker.js';
import { withGateway } from './support/gateway.js';
import { flood, PAYLOAD, shuffledTopics } from './support/load.js';
import { table, target } from './support/report.js';

const COST = 'Gateway CPU, µs a message';
/** A small view is read this many times, each by a new group, so that its cost can be measured. */
const READS = 10;

export async function run({ scaled }) {
  const [few, many] = [scaled(1000), scaled(1_000_000)];
  const messages = scaled(20_000);
  const alone = await measure({ topics: few, messages, others: 0 });
  const among = await measure({ topics: few, messages, others: many });
  const wide = await measure({ topics: many, messages: many, others: 0, reads: 1 });
  table([alone, among, wide]);
  target('Cost of a message among the other topics', among[COST] / alone[COST], { atMost: 3 });
  target('Cost of a message in the wide view', wide[COST] / alone[COST], { atMost: 3 });
}

/** Each of the other topics has one message, and those lie evenly between the view's. */
async function measure({ topics, messages, others, reads = READS }) {
  const port = await freePort();
  return withGateway(['--kafka-api-port', String(port)], async (gateway) => {
    const client = await gateway.connect();
    const [inView, outside] = [shuffledTopics(topics), shuffledTopics(others, 'others')];
    const stride = Math.round(1 + others / messages);
    let next = 0;
    await flood({ count: stride * messages }, (index) =>
      client.publish(index % stride === 0 ? inView(index / stride) : outside(next++), PAYLOAD),
    );
    await client.views.put('all', { topics: ['orders.*'] });
    await gateway.restart('SIGTERM');
    const before = gateway.cpuSeconds();
    for (let read = 0; read < reads; read++) {
      const count = await consume(port, gateway.key, `group-${read}`);
      if (count !== messages) throw new Error(`kcat read ${count} of ${messages} messages`);
    }
    const cost = (1e6 * (gateway.cpuSeconds() - before)) / (reads * messages);
    return { 'Topics in the view': topics, 'Other topics': others, Messages: messages, [COST]: cost };
  });
}

async function consume(port, key, group) {
  const signIn = ['security.protocol=SASL_PLAINTEXT', 'sasl.mechanism=PLAIN', 'sasl.username=default'];
  const settings = [...signIn, `sasl.password=${key}`, 'auto.offset.reset=earliest'].flatMap((each) => ['-X', each]);
  const args = ['-b', `127.0.0.1:${port}`, ...settings, '-G', group, '-q', '-e', '-f', '.', 'all'];
  const kcat = spawn('kcat', args, { stdio: ['ignore', 'pipe', 'inherit'] });
  let count = 0;
  kcat.stdout.on('data', (dots) => {
    count += dots.length;
  });
  await once(kcat, 'close');
  return count;
}
