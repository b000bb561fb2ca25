/**
 * What one tenant's flood costs another, what one token's costs another user, what many tenants cost, and what checking
 * grants and quotas costs.
 */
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
  await greedyUser(scaled, { quotas: { messagesPerSecond: 5000 }, floods: true, filters: true });
  await greedyUser(scaled, { quotas: {}, floods: true, filters: true });
  // Floods and filters draw on the same turns, so each goes further without the other.
  await greedyUser(scaled, { quotas: {}, floods: true, filters: false });
  await greedyUser(scaled, { quotas: {}, floods: false, filters: true });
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
    const send = (index) => quiet.publish(`q.${index % 50}`, PAYLOAD);
    await besideFlood(scaled, 'Quiet tenant', send, 'flooder.js', { url: gateway.url, key });
  });
}

/** The backend publishes to a room, and each time lasts until a user's subscription has the message. */
export function greedyUser(scaled, { quotas, floods, filters }) {
  return withGateway([], async (gateway) => {
    const admin = await gateway.connect();
    const backend = await gateway.connect({ key: await keyFor(admin, 'acme') });
    const list = Array.from({ length: 100 }, (_, index) => index);
    await flood({ count: 12 }, () => backend.publish('greedy.large', 'x'.repeat(1_000_000)));
    await flood({ count: 10_000 }, () => backend.publish('greedy.lists', list));
    await admin.tenants.put('acme', { quotas });
    const tokenFor = async (subject, grants) => (await backend.tokens.create({ subject, ttl: '1h', grants })).token;
    const user = await gateway.connect({ token: await tokenFor('ana', { subscribe: ['room'] }) });
    const token = await tokenFor('eve', { publish: ['greedy.**'], subscribe: ['greedy.**', 'room'] });

    const room = user.subscribe('room');
    await room.ready;
    const messages = room[Symbol.asyncIterator]();
    let delivered = Promise.resolve();
    const send = async () => {
      delivered = delivered.then(() => messages.next());
      const [{ value }, { offset }] = await Promise.all([delivered, backend.publish('room', list)]);
      check('The offset delivered', value.offset, offset);
    };
    const tenant = quotas.messagesPerSecond ? 'with a rate' : 'without quotas';
    const deeds = ['stalls', floods && 'floods', filters && 'filters'].filter(Boolean).join(', ');
    const title = `Delivery in a tenant ${tenant}; a token ${deeds}`;
    await besideFlood(scaled, title, send, 'greedy-user.js', { url: gateway.url, token, floods, filters });
  });
}

/** Times `send` alone and beside a script, which has its own thread so that it does not delay the timed client. */
async function besideFlood(scaled, title, send, script, workerData) {
  const measure = (seconds) => steady({ perSecond: 200, seconds: scaled(seconds) }, send);
  await measure(ONSET_SECONDS);
  const alone = await measure(STEADY_SECONDS);
  const flooder = new Worker(new URL(`./support/${script}`, import.meta.url), { workerData });
  await once(flooder, 'message');
  const onset = await measure(ONSET_SECONDS);
  const beside = await measure(STEADY_SECONDS);
  flooder.postMessage('stop');
  const [{ offered, stored }] = await once(flooder, 'message');
  await flooder.terminate();
  table([
    { [title]: 'alone', 'p50 ms': alone.p50, 'p99 ms': alone.p99 },
    { [title]: 'as a flood begins', 'p50 ms': onset.p50, 'p99 ms': onset.p99 },
    { [title]: 'beside a flood', 'p50 ms': beside.p50, 'p99 ms': beside.p99 },
  ]);
  console.log(`- The flood offered ${Math.round(offered)} messages/s, and ${Math.round(stored)} were stored.`);
  target('p99 beside the flood against alone', beside.p99 / alone.p99, { atMost: 3 });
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
