/** How fast four workers drain a backlog over a million topics, and whether stuck topics hold up the rest. */
import { withGateway } from './support/gateway.js';
import { check, publishAll, shuffledTopics } from './support/load.js';
import { table, target } from './support/report.js';

const WORKERS = 4;
const MESSAGES_PER_TOPIC = 2;

export async function run({ scaled }) {
  const topics = scaled(1_000_000);
  const stuckTopics = scaled(100_000);
  const count = topics * MESSAGES_PER_TOPIC;
  await withGateway([], async (gateway) => {
    const client = await gateway.connect();
    const workers = await Promise.all(Array.from({ length: WORKERS }, () => gateway.connect()));
    const rows = [];
    const commits = async () => (await client.stats.get()).totals.syncs;
    const measure = async (phase, messages, work) => {
      const startCommits = await commits();
      const startMs = performance.now();
      const startCpuSeconds = gateway.cpuSeconds();
      await work();
      const rate = messages / ((performance.now() - startMs) / 1000);
      const cpuMicroseconds = ((gateway.cpuSeconds() - startCpuSeconds) * 1e6) / messages;
      rows.push({
        Phase: phase,
        Messages: messages,
        'Per second': rate,
        'Gateway CPU µs each': cpuMicroseconds,
        'To a commit': messages / ((await commits()) - startCommits),
        'Peak RSS MiB': gateway.peakRssMiB(),
      });
      return rate;
    };
    const expectLeft = async (group, expected) => {
      const { lag, stuck } = await client.groups.get(group);
      check('Lag', lag, expected * MESSAGES_PER_TOPIC);
      check('Stuck topics', stuck, expected);
    };

    const published = await measure('publish', count, () => publishAll(client, shuffledTopics(topics), { count }));

    await client.groups.put('all', { topics: ['orders.*'] });
    const drained = await measure('drain', count, () => work(workers, 'all', count, (job) => job.ack()));
    await expectLeft('all', 0);

    // The topics are shuffled, so these are spread through the log. Their later messages stay behind the first.
    const firstHealthy = `orders.${100_000_000 + stuckTopics}`;
    const settle = (job) => (job.topic < firstHealthy ? job.nack({ reason: 'The card was declined' }) : job.ack());
    const flowing = count - stuckTopics * (MESSAGES_PER_TOPIC - 1);
    await client.groups.put('some', { topics: ['orders.*'], backoff: ['1h'] });
    const beside = await measure(`drain, ${stuckTopics} topics stuck`, flowing, () =>
      work(workers, 'some', flowing, settle),
    );
    await expectLeft('some', stuckTopics);

    table(rows);
    target('The drain rate against the publish rate', drained / published, { atLeast: 0.4 });
    target('The rate with stuck topics against without', beside / drained, { atLeast: 0.5 });
    target('Peak RSS, MiB', gateway.peakRssMiB(), { atMost: 512 });
  });
}

/** Resolves when `count` settlements have been confirmed. A worker takes its next job without waiting for one. */
async function work(workers, group, count, settle) {
  const consumers = workers.map((worker) => worker.group(group).consume());
  let confirmed = 0;
  await new Promise((resolve, reject) => {
    const done = () => ++confirmed === count && resolve();
    const loop = async (jobs) => {
      for await (const job of jobs) {
        check('Attempt', job.attempt, 1);
        settle(job).then(done, reject);
      }
    };
    for (const jobs of consumers) loop(jobs).catch(reject);
  });
  await Promise.all(consumers.map((jobs) => jobs.return()));
}
