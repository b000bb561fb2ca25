/** The targets that compare topicmux with its peers, as ratios, at the largest number of topics that was run. */
import { target } from '../support/report.js';
import { fastestRate } from './median.js';
import { SYSTEMS } from './systems/index.js';

const titleOf = (system) => SYSTEMS.find(({ name }) => name === system).title;

export function printTargets({ cells }) {
  const topics = Math.max(...Object.keys(cells).map(Number));
  const bySystem = cells[topics];
  console.log(`### Targets at ${topics.toLocaleString('en-US')} topics\n`);

  const figureOf = (workload, key) => (system) => bySystem[system]?.[workload]?.[key];
  const fastest = (system) => fastestRate(bySystem[system]);

  /** Against the best of `peers`. A peer without a figure is named, so that its absence cannot pass for a win. */
  function compare(name, of, peers, bound) {
    const measured = peers.filter((peer) => of(peer) !== undefined);
    const [best] = measured.sort((a, b) => (bound.atLeast ? of(b) - of(a) : of(a) - of(b)));
    if (!best || of('topicmux') === undefined) return console.log(`- ${name}: not measured`);
    const absent = peers.filter((peer) => !measured.includes(peer)).map(titleOf);
    const without = absent.length > 0 ? ` (no figure from ${absent.join('; ')})` : '';
    target(`${name}, against ${titleOf(best)}${without}`, of('topicmux') / of(best), bound);
  }

  compare("Each system's fastest client", fastest, ['jetstream', 'valkey'], { atLeast: 3 });
  compare("Each system's fastest client", fastest, ['jetstream-synced', 'valkey'], { atLeast: 3 });
  compare("Each system's fastest client", fastest, ['kafka-shared'], { atLeast: 1 });
  compare("One topic's warm history", figureOf('history', 'warmMs'), ['valkey'], { atMost: 1 });
  compare('The filtered replay', figureOf('replay', 'firstMs'), ['valkey'], { atMost: 1.5 });
  compare('The filtered replay, warm', figureOf('replay', 'ms'), ['valkey'], { atMost: 1.5 });
  compare('A lone acknowledgement, p50', figureOf('one-in-flight', 'p50'), ['valkey'], { atMost: 1.2 });
  compare('A lone acknowledgement, p99', figureOf('one-in-flight', 'p99'), ['valkey'], { atMost: 2 });
  compare('Fan-out time', figureOf('fan-out', 'ms'), ['jetstream'], { atMost: 1 });
  compare('Fan-out CPU', figureOf('fan-out', 'cpuMicros'), ['jetstream'], { atMost: 1 });

  for (const [size, systems] of Object.entries(cells)) {
    for (const [system, { publish, stored }] of Object.entries(systems)) {
      const lost = stored?.ranges?.lost[1];
      if (publish?.rate === undefined || !stored || lost === 0) continue;
      const finding = lost ? `LOST ${lost} acknowledged messages` : 'what it stored was not checked';
      console.log(`- ${titleOf(system)}, at ${size} topics: ${finding}`);
    }
  }
}
