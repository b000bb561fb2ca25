/** One group over all tenants: how fast four workers drain 5,000 of them, and whether one's backlog delays another. */
import { setTimeout as sleep } from 'node:timers/promises';
import { withGateway } from './support/gateway.js';
import { check, flood, percentiles, publishAll, shuffledTopics } from './support/load.js';
import { table, target } from './support/report.js';

const WORKERS = 4;
const TOPICS_PER_TENANT = 4;
const MESSAGES_PER_TOPIC = 5;
const PROBES = 100;
const PROBE_PAUSE_MS = 20;

export async function run({ scaled }) {
  await withGateway([], async (gateway) => {
    const admin = await gateway.connect();
    await admin.groups.put('jobs', { tenants: '*', topics: ['orders.*'] });
    const { key } = await admin.keys.create('default', { grants: { consumeAcrossTenants: ['jobs'] } });
    const workers = await Promise.all(Array.from({ length: WORKERS }, () => gateway.connect({ key })));
    await drainTenants(gateway, admin, workers, scaled(5000));
    await probeBesideBacklog(gateway, admin, workers, scaled(1_000_000));
    console.log(`- Peak RSS: ${Math.round(gateway.peakRssMiB())} MiB`);
  });
}

async function drainTenants(gateway, admin, workers, tenants) {
  const perTenant = TOPICS_PER_TENANT * MESSAGES_PER_TOPIC;
  const batch = Array.from({ length: perTenant }, (_, data) => ({ topic: `orders.${data % TOPICS_PER_TENANT}`, data }));
  await flood({ count: tenants, inFlight: 32 }, async (index) => {
    await admin.tenants.put(`t${index}`);
    const headers = {
      authorization: `Bearer ${gateway.key}`,
      'content-type': 'application/json',
      'topicmux-tenant': `t${index}`,
    };
    const answer = await fetch(`${gateway.url}/v1/messages`, { method: 'POST', headers, body: JSON.stringify(batch) });
    check('Stored', (await answer.json()).results.length, perTenant);
  });

  const nextOffsets = new Map();
  const count = tenants * perTenant;
  const startMs = performance.now();
  const startCpuSeconds = gateway.cpuSeconds();
  let left = count;
  let stop;
  await new Promise((resolve, reject) => {
    stop = work(workers, reject, (job) => {
      const place = `${job.tenant} ${job.topic}`;
      check(`The offset in ${place}`, job.offset, nextOffsets.get(place) ?? 0);
      nextOffsets.set(place, job.offset + 1);
      job.ack().then(() => --left === 0 && resolve(), reject);
    });
  });
  const seconds = (performance.now() - startMs) / 1000;
  const cpuMicroseconds = ((gateway.cpuSeconds() - startCpuSeconds) * 1e6) / count;
  await stop();
  check('Topics', nextOffsets.size, tenants * TOPICS_PER_TENANT);
  check('Lag', (await admin.groups.get('jobs')).lag, 0);
  table([
    {
      Tenants: tenants,
      'Jobs, each in order': count,
      Seconds: seconds,
      'Per second': count / seconds,
      'Gateway CPU µs each': cpuMicroseconds,
    },
  ]);
}

/** The backlog has a topic for each message, so that all of it could be handed out at once. */
async function probeBesideBacklog(gateway, admin, workers, backlog) {
  await Promise.all(['big', 'small'].map((tenant) => admin.tenants.put(tenant)));
  const [big, small] = await Promise.all(
    ['big', 'small'].map((tenant) => gateway.connect({ key: gateway.key, tenant })),
  );
  const rows = [];
  const measure = async (phase, handlerMs) => {
    let probe;
    let finished = 0;
    const stop = work(
      workers,
      (error) => probe.reject(error),
      async (job) => {
        if (job.tenant === 'small') probe.resolve();
        else finished++;
        if (handlerMs > 0) await sleep(handlerMs);
        job.ack();
      },
    );
    const waits = [];
    for (let count = 0; count <= PROBES; count++) {
      const startMs = performance.now();
      const handedOut = new Promise((resolve, reject) => {
        probe = { resolve, reject };
      });
      await Promise.all([small.publish(`orders.${phase.length}-${count}`, 'probe'), handedOut]);
      waits.push(performance.now() - startMs);
      await sleep(PROBE_PAUSE_MS);
    }
    await stop();
    const [first] = waits.splice(0, 1);
    const { p50, p99 } = percentiles(waits);
    const { lag } = await admin.groups.get('jobs');
    rows.push({ Phase: phase, 'First ms': first, 'p50 ms': p50, 'Worst ms': p99, 'Backlog done': finished, Left: lag });
    return p99;
  };

  const idleMs = await measure('idle', 1);
  await publishAll(big, shuffledTopics(backlog), { count: backlog });
  const slowMs = await measure('backlog, jobs of 1 ms', 1);
  const fastMs = await measure('backlog, jobs of no time', 0);
  table(rows);
  const atMost = Math.round(Math.max(3 * idleMs, 100));
  target("The worst wait for another tenant's job, ms", Math.max(slowMs, fastMs), { atMost });
}

/** Runs a loop on each worker, until the returned function is called. */
function work(workers, fail, handle) {
  const stopping = new AbortController();
  const loops = workers.map(async (worker) => {
    try {
      for await (const job of worker.group('jobs').consume({ signal: stopping.signal })) await handle(job);
    } catch (error) {
      if (!stopping.signal.aborted) fail(error);
    }
  });
  return async () => {
    stopping.abort();
    await Promise.all(loops);
  };
}
