/** `npm run simulate -- [--seeds N] [--from S]` runs many histories; `--seed S` replays one and prints it. */
import { parseArgs } from 'node:util';
import { simulate } from './simulation.js';

const USAGE = 'Usage: npm run simulate -- [--seeds COUNT] [--from FIRST] | --seed SEED';
const PROGRESS_SEEDS = 500;

function readOptions() {
  try {
    const text = { type: 'string' } as const;
    const { values } = parseArgs({ options: { seeds: text, from: text, seed: text } });
    for (const [name, value] of Object.entries(values)) {
      if (!/^[1-9]\d{0,8}$/.test(value)) throw new Error(`--${name} takes a whole number from 1 to 999999999.`);
    }
    const { seed, from = '1', seeds = '1000' } = values;
    return { first: Number(seed ?? from), count: seed ? 1 : Number(seeds), trace: seed ? console.log : undefined };
  } catch (error) {
    console.error(`${(error as Error).message}\n${USAGE}`);
    return process.exit(2);
  }
}

const { first, count, trace } = readOptions();
const totals = { acknowledged: 0, crashes: 0, diskErrors: 0, clockSteps: 0, erasures: 0, tornOverwrites: 0 };
const failed = new Set<number>();
let seed = first;

function fail(error: unknown) {
  failed.add(seed);
  console.error(
    `Seed ${seed} failed. Replay it with: npm run simulate -- --seed ${seed}\n `,
    trace ? error : String(error),
  );
}

process.on('unhandledRejection', fail);
for (; seed < first + count; seed++) {
  try {
    const counters = await simulate(seed, { trace });
    for (const name of Object.keys(totals) as (keyof typeof totals)[]) totals[name] += counters[name];
  } catch (error) {
    fail(error);
  }
  if ((seed - first + 1) % PROGRESS_SEEDS === 0) console.log(`${seed - first + 1} seeds run, ${failed.size} failed`);
}
const { acknowledged, crashes, diskErrors, clockSteps, erasures, tornOverwrites } = totals;
console.log(`${count - failed.size} of ${count} seeds passed, from seed ${first}.`);
console.log(
  `They held ${acknowledged} acknowledged calls, ${crashes} restarts, ${diskErrors} disk errors, ${clockSteps} clock steps, ${erasures} erasures and ${tornOverwrites} torn overwrites.`,
);
process.exitCode = failed.size > 0 ? 1 : 0;
