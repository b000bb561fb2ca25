/** The targets that compare topicmux with its peers, as ratios, at the largest number of topics that was run. */
import { target } from '../support/report.js';
import { SYSTEMS } from './systems/index.js';

const titleOf = (system) => SYSTEMS.find(({ name }) => name === system).title;

export function printTargets({ cells }) {
  const topics = Math.max(...Object.keys(cells).map(Number));
  const bySystem = cells[topics];
  console.log(`### Targets at ${topics.toLocaleString('en-US')} topics\n`);

  /** Against the best of `peers`. A peer without a figure is named, so that its absence cannot pass for a win. */
  function compare(name, [workload, key], peers, bound) {
    const of = (system) => bySystem[system]?.[workload]?.[key];
    const measured = peers.filter((peer) => of(peer) !== undefined);
    const [best] = measured.sort((a, b) => (bound.atLeast ? of(b) - of(a) : of(a) - of(b)));
    if (!best || of('topicmux') === undefined) return console.log(`- ${name}: not measured`);
    const absent = peers.filter((peer) => !measured.includes(peer)).map(titleOf);
    const without = absent.length > 0 ? ` (no figure from ${absent.join('; ')})` : '';
    target(`${name}, against ${titleOf(best)}${without}`, of('topicmux') / of(best), bound);
  }

  const peers = SYSTEMS.slice(1).map(({ name }) => name);
  compare('Publish rate', ['publish', 'rate'], ['jetstream', 'valkey', 'kafka-topics'], { atLeast: 3 });
  compare("Server's CPU per message", ['publish', 'cpuMicros'], ['jetstream', 'valkey'], { atMost: 1 });
  compare('Acknowledgement p50 with one in flight', ['one-in-flight', 'p50'], ['valkey'], { atMost: 2 });
  compare('Restart after kill -9', ['restart', 'ms'], peers, { atMost: 1 });

  for (const [size, systems] of Object.entries(cells)) {
    for (const [system, { publish, stored }] of Object.entries(systems)) {
      if (publish?.rate === undefined || stored?.lost === 0) continue;
      const finding = stored?.lost ? `LOST ${stored.lost} acknowledged messages` : 'what it stored was not checked';
      console.log(`- ${titleOf(system)}, at ${size} topics: ${finding}`);
    }
  }
}
