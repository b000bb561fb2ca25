/** What one tenant's flood costs another, what many tenants cost, and what checking grants and quotas costs. */
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { withGateway } from './support/gateway.js';
import { check, flood, PAYLOAD, percentiles, publishAll, shuffledTopics, steady } from './support/load.js';
import { table, target } from './support/report.js';

const ROUNDS = 40;
/** At first the flooder loads, its burst is let through, and both sides compile the code for large batches. */
const ONSET_SECONDS = 5;
const STEADY_SECONDS = 20;

export async function run({ scaled }) {
  await fairness(scaled);
  await checking(scaled);
  await manyTenants(scaled);
}

async function keyFor(admin, tenant, { quotas, grants } = {}) {
  await admin.tenants.put(tenant, { quotas });
  return (await admin.keys.create(tenant, { grants })).key;
}

function fairness(scaled) {
  return withGateway([], async (gateway) => {
    const admin = await gateway.connect();
    const quiet = await gateway.connect({ key: await keyFor(admin, 'quiet') });
    const key = await keyFor(admin, 'noisy', { quotas: { messagesPerSecond: 5000 } });
    const measure = (seconds) =>
      steady({ perSecond: 200, seconds: scaled(seconds) }, (index) => quiet.publish(`q.${index % 50}`, PAYLOAD));
    await measure(ONSET_SECONDS);
    const alone = await measure(STEADY_SECONDS);
    // In its own thread, so that it does not delay the quiet tenant's client.
    const flooder = new Worker(new URL('./support/flooder.js', import.meta.url), {
      workerData: { url: gateway.url, key },
    });
    await once(flooder, 'message');
    const onset = await measure(ONSET_SECONDS);
    const beside = await measure(STEADY_SECONDS);
    flooder.postMessage('stop');
    const [{ offered, stored }] = await once(flooder, 'message');
    await flooder.terminate();
    table([
      { 'Quiet tenant': 'alone', 'p50 ms': alone.p50, 'p99 ms': alone.p99 },
      { 'Quiet tenant': 'as a flood begins', 'p50 ms': onset.p50, 'p99 ms': onset.p99 },
      { 'Quiet tenant': 'beside a flood', 'p50 ms': beside.p50, 'p99 ms': beside.p99 },
    ]);
    console.log(
      `- The flood offered ${Math.round(offered)} messages/s, and its quota let ${Math.round(stored)} through.`,
    );
    target('p99 beside the flood against alone', beside.p99 / alone.p99, { atMost: 3 });
  });
}

/** Each tenant gets a key, and publishes to ten topics with it. */
function manyTenants(scaled) {
  const count = scaled(100_000);
  return withGateway([], async (gateway) => {
    const admin = await gateway.connect();
    const body = JSON.stringify(
      Array.from({ length: 10 }, (_, index) => ({ topic: `orders.${index}`, data: 'x'.repeat(254) })),
    );
    const { rate } = await flood({ count, inFlight: 64 }, async (index) => {
      const headers = {
        authorization: `Bearer ${await keyFor(admin, `tenant-${index}`, { quotas: { topics: 100 } })}`,
      };
      const response = await fetch(`${gateway.url}/v1/messages`, { method: 'POST', headers, body });
      check('Failed publishes', (await response.json()).failed, 0);
    });
    table([{ Tenants: count, Topics: 10 * count, 'Set up/s': rate, 'Peak RSS MiB': gateway.peakRssMiB() }]);
    target('Peak RSS, MiB', gateway.peakRssMiB(), { atMost: 512 });
  });
}

/** The two take turns on one gateway, each going first in every other round, so that drift falls on both. */
function checking(scaled) {
  return withGateway([], async (gateway) => {
    const admin = await gateway.connect();
    const quotas = { topics: 1e9, storedBytes: 1e15, messagesPerSecond: 1e9, bytesPerSecond: 1e12, connections: 100 };
    const grants = { publish: ['alerts.**', 'inbox.*', 'orders.*'] };
    const clients = [
      await gateway.connect({ key: await keyFor(admin, 'free') }),
      await gateway.connect({ key: await keyFor(admin, 'checked', { quotas, grants }) }),
    ];
    const topicOf = shuffledTopics(10_000);
    const rates = [[], []];
    for (let round = 0; round <= ROUNDS; round++) {
      for (const index of round % 2 ? [0, 1] : [1, 0]) {
        const { rate } = await publishAll(clients[index], topicOf, { count: scaled(200_000) });
        if (round > 0) rates[index].push(rate);
      }
    }
    const [free, checked] = rates.map((values) => percentiles(values).p50);
    table([
      { Key: 'no grants or quotas', 'Acknowledged/s': free },
      { Key: 'three grants and every quota', 'Acknowledged/s': checked },
    ]);
    target('The rate with grants and quotas against without', checked / free, { atLeast: 0.9 });
  });
}
