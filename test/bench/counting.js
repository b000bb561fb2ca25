/** What the totals for billing and the busiest lists take from the publish rate. */
import { withGateway } from './support/gateway.js';
import { check, percentiles, publishAll, shuffledTopics } from './support/load.js';
import { table, target } from './support/report.js';

const WITHOUT_COUNTING = ['--import', new URL('./support/without-counting.js', import.meta.url).href];
/** Two processes of one program differ by several percent, so it takes several pairs, each with many short turns. */
const PAIRS = 5;
const TURNS = 8;

export async function run({ scaled }) {
  const rows = [];
  for (const topics of [1000, scaled(1_000_000)]) {
    const turns = [];
    for (let pair = 0; pair < PAIRS; pair++) turns.push(...(await comparePair(topics, scaled(250_000))));
    const median = (figure) => percentiles(turns.map(figure)).p50;
    rows.push({
      Topics: topics,
      'Counting, msg/s': median(([counting]) => counting.rate),
      'Not counting, msg/s': median(([, plain]) => plain.rate),
      'Rate, ratio': median(([counting, plain]) => counting.rate / plain.rate),
      'CPU, ratio': median(([counting, plain]) => counting.cpuSeconds / plain.cpuSeconds),
    });
  }
  table(rows);
  for (const row of rows) target(`Rate while counting, ${row.Topics} topics`, row['Rate, ratio'], { atLeast: 0.95 });
}

function comparePair(topics, count) {
  return withGateway([], (counting) =>
    withGateway([], (plain) => takeTurns([counting, plain], topics, count), WITHOUT_COUNTING),
  );
}

/** The gateway that waits is stopped, so that its checkpoints and merges fall in its own turns. */
async function takeTurns(gateways, topics, count) {
  const topicOf = shuffledTopics(topics);
  const clients = await Promise.all(gateways.map((gateway) => gateway.connect()));
  const warmUp = Math.max(topics, count);
  const turn = async (side, first, messages) => {
    const gateway = gateways[side];
    gateways[1 - side].signal('SIGSTOP');
    const before = gateway.cpuSeconds();
    const { rate } = await publishAll(clients[side], (index) => topicOf(first + index), { count: messages });
    gateways[1 - side].signal('SIGCONT');
    return { rate, cpuSeconds: gateway.cpuSeconds() - before };
  };
  for (const side of [0, 1]) await turn(side, 0, warmUp);
  const turns = [];
  for (let number = 0; number < TURNS; number++) {
    const results = [];
    for (const side of number % 2 ? [0, 1] : [1, 0]) results[side] = await turn(side, number * count, count);
    turns.push(results);
  }
  for (const [side, expected] of [warmUp + TURNS * count, 0].entries()) {
    check('Messages counted', (await clients[side].tenants.get('default')).usage.published.messages, expected);
    check('Busiest topics', (await clients[side].stats.top('topics')).topics.length, expected > 0 ? 10 : 0);
  }
  return turns;
}
