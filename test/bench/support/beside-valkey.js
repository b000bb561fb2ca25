/** A lone acknowledgement and a load tool's rate, beside Valkey's. The two systems take turns in one run. */
import { Server } from '../peers/server.js';
import { topicmux } from '../peers/systems/topicmux.js';
import { valkey } from '../peers/systems/valkey.js';
import { listening, retry } from '../peers/waiting.js';
import { flood, percentiles } from './load.js';
import { gaugesOf } from './process.js';
import { figure, table, target } from './report.js';

const TOPICS = 10_000;
const ROUNDS = 3;

export async function besideValkey(scaled) {
  const sides = [topicmux, valkey].map((system) => ({ system, server: new Server(), runs: [] }));
  try {
    for (const side of sides) {
      await side.server.open(side.system);
      await listening(side.server.port);
      side.client = await retry(() => side.system.connect(side.server.port));
    }
    for (const measure of [lone, bulk]) {
      for (const side of sides) side.runs = [];
      for (let round = 0; round <= ROUNDS; round++) {
        for (const side of sides) {
          for (const { server } of sides) await server.settle();
          const { cpuSeconds } = gaugesOf(() => side.server.pid);
          const before = cpuSeconds();
          const { count, ...figures } = await measure.run(side, scaled);
          // The first round warms up.
          if (round > 0) side.runs.push({ ...figures, micros: (1e6 * (cpuSeconds() - before)) / count });
        }
      }
      report(measure, sides);
    }
  } finally {
    for (const { client, server } of sides) {
      await client?.close();
      await server.close();
    }
  }
}

const lone = {
  run: ({ client }, scaled) =>
    flood({ count: scaled(10_000), inFlight: 1 }, (index) => client.publish(`t.${index % TOPICS}`)),
  rows: [
    ['p50', 'A lone acknowledgement, p50 ms', { atMost: 1.2 }],
    ['p99', 'A lone acknowledgement, p99 ms', { atMost: 2 }],
    ['micros', 'Server CPU for a lone publish, µs'],
  ],
};

/** The target of three times is for a million topics, which the comparison with peers measures. */
const bulk = {
  async run({ system: { native }, server: { port } }, scaled) {
    const count = scaled(500_000);
    return { count, rate: await native.rate(await native.find(), { port, topics: TOPICS, messages: count }) };
  },
  rows: [
    ['rate', `Each one's load tool on ${TOPICS.toLocaleString('en-US')} topics, messages/s`],
    ['micros', 'Server CPU for each of those messages, µs'],
  ],
};

function report({ rows }, sides) {
  const valuesOf = ({ runs }, key) => runs.map((run) => run[key]);
  const median = (side, key) => percentiles(valuesOf(side, key)).p50;
  table(
    rows.flatMap(([key, name]) =>
      sides.map((side) => ({
        Measure: name,
        System: side.system.title,
        Median: median(side, key),
        Lowest: Math.min(...valuesOf(side, key)),
        Highest: Math.max(...valuesOf(side, key)),
      })),
    ),
  );
  for (const [key, name, bound] of rows) {
    const ratio = median(sides[0], key) / median(sides[1], key);
    if (bound) target(`${name}, against Valkey`, ratio, bound);
    else console.log(`- ${name}, against Valkey: ${figure(ratio)}`);
  }
}
