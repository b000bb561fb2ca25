/** A million topics whose messages expire as fast as they are published, against the same topics without retention. */
import { withGateway } from './support/gateway.js';
import { check, PAYLOAD, publishAll, shuffledTopics } from './support/load.js';
import { folderMiB } from './support/process.js';
import { table, target } from './support/report.js';

const PLAIN_ROUNDS = 4;
/** Long enough for a pass of background expiry and the rest after it. */
const STEADY_SECONDS = 80;
const MAX_AGE_SECONDS = 30;
const SAMPLE_MS = 1000;

export async function run({ scaled }) {
  const topics = scaled(1_000_000);
  const seconds = scaled(STEADY_SECONDS);
  const plain = await measure(topics, undefined, { count: PLAIN_ROUNDS * topics });
  const rules = [{ maxMessages: 1 }, { maxMessages: 4 }, { maxAge: `${scaled(MAX_AGE_SECONDS)}s` }];
  const rows = [];
  for (const rule of rules) rows.push(await measure(topics, rule, { seconds }));
  table([plain, ...rows]);
  for (const row of rows) {
    target(`${row.Retention}: the rate against the plain one`, row['Publishes/s'] / plain['Publishes/s'], {
      atLeast: 0.5,
    });
    target(`${row.Retention}: the disk against the live payloads`, row['Disk MiB'] / row['Live MiB'], { atMost: 3 });
  }
}

/** Publishes to every topic in turn, and measures once the topics are full and the first of their messages have gone. */
function measure(topics, retention, { count, seconds = Infinity }) {
  return withGateway([], async (gateway) => {
    const client = await gateway.connect();
    if (retention) await client.policies.put('orders.*', { retention });
    const topicAt = shuffledTopics(topics);
    const maxAgeMs = 1000 * Number.parseInt(retention?.maxAge ?? 0, 10);
    let sent = 0;
    const nextTopic = () => topicAt(sent++);
    const startMs = performance.now();
    const warmCount = topics * (retention ? (retention.maxMessages ?? 1) + 1 : 1);
    const looks = [];
    const look = () => looks.push({ atMs: performance.now(), sent, diskMiB: folderMiB(gateway.data) });
    const timer = setInterval(look, SAMPLE_MS);
    try {
      await publishAll(client, nextTopic, {
        stop: () => sent >= warmCount && performance.now() > startMs + 1.5 * maxAgeMs,
      });
      const steadyMs = performance.now();
      const cpuSeconds = gateway.cpuSeconds();
      const done = await publishAll(client, nextTopic, {
        count,
        stop: () => performance.now() > steadyMs + 1000 * seconds,
      });
      const cpuMicros = (1e6 * (gateway.cpuSeconds() - cpuSeconds)) / done.count;
      look();
      const steady = looks.filter(({ atMs }) => atMs > steadyMs);
      // What has expired and still counts in the tenant's usage is not live, so this goes by what was sent.
      const liveAt = ({ atMs, sent }) =>
        maxAgeMs > 0
          ? sent - (looks.find((earlier) => earlier.atMs >= atMs - maxAgeMs)?.sent ?? 0)
          : Math.min(sent, topics * (retention?.maxMessages ?? Infinity));
      if (retention?.maxMessages)
        check('Messages kept', (await client.topics.describe(topicAt(0))).messages, retention.maxMessages);
      return {
        Retention: retention ? Object.entries(retention)[0].join(' ') : 'none',
        'Publishes/s': done.rate,
        'CPU µs each': cpuMicros,
        'Live MiB': (mean(steady.map(liveAt)) * PAYLOAD.length) / 2 ** 20,
        'Disk MiB': mean(steady.map(({ diskMiB }) => diskMiB)),
        'Peak disk MiB': Math.max(...steady.map(({ diskMiB }) => diskMiB)),
      };
    } finally {
      clearInterval(timer);
    }
  });
}

function mean(values) {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}
