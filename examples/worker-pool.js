// Four workers share the orders of many customers: in order for each customer, in parallel across them. One order can
// never be billed. It holds up only its own customer, and then moves to a dead-letter topic.
// Run it with `node examples/worker-pool.js`.
import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startGateway } from 'topicmux';
import { connect } from 'topicmux/sdk';

const data = await mkdtemp(join(tmpdir(), 'topicmux-worker-pool-'));
const adminKey = randomUUID();
const gateway = await startGateway({ data, port: 0, adminKey, logLevel: 'warn' });
const client = await connect({ url: gateway.url, key: adminKey });
const billed = { ana: [], ben: [], cho: [] };
const stopping = new AbortController();

// Returning acks the order, and throwing nacks it. After a lost connection an order can come again, so real billing
// must be safe to repeat.
async function bill(job) {
  const { customer, amount } = job.json();
  await sleep(5);
  if (amount < 0) throw new Error('The amount is negative');
  billed[customer].push(amount);
}

try {
  await client.groups.put('billing', {
    topics: ['orders.*'],
    maxDeliveries: 3,
    backoff: ['50ms', '200ms'],
    deadLetter: 'billing.failed',
  });
  const workers = client.group('billing').work(bill, { concurrency: 4, signal: stopping.signal });

  for (const [customer, amounts] of Object.entries({ ana: [1, 2, 3], ben: [1, -2, 3], cho: [1, 2, 3] })) {
    await Promise.all(amounts.map((amount) => client.publish(`orders.${customer}`, { customer, amount })));
  }
  while ((await client.groups.get('billing')).lag > 0) await sleep(50);
  stopping.abort();
  await workers;

  for (const [customer, amounts] of Object.entries(billed)) console.log(`Billed ${customer}: ${amounts.join(', ')}`);
  for (const { headers } of (await client.read('billing.failed')).messages) {
    const origin = `${headers['topicmux-origin-topic']} at ${headers['topicmux-origin-offset']}`;
    console.log(`Gave up on ${origin} after ${headers['topicmux-attempts']} attempts: ${headers['topicmux-reason']}`);
  }
} finally {
  await client.close();
  await gateway.close();
  await rm(data, { recursive: true });
}
