/** `npm run bench:peers`: the same work on topicmux and on other brokers. docs/benchmarks.md gives the method. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir, totalmem } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { figure } from '../support/report.js';
import { runCase } from './case.js';
import { chart } from './chart.js';
import { markdown } from './markdown.js';
import { medianCell } from './median.js';
import { SYSTEMS } from './systems/index.js';
import { printTargets } from './targets.js';
import { WORKLOADS } from './workloads/index.js';

const DOCS_CHART = new URL('../../../docs/benchmarks.svg', import.meta.url);
const names = (list) => list.map(({ name }) => name);
const USAGE = `Usage: npm run bench:peers -- [options]
  --only a,b       of ${names(SYSTEMS).join(', ')}
  --workload a,b   of ${names(WORKLOADS).slice(1).join(', ')}
  --topics n,m     the numbers of topics, each at least 100, in the order to run them
  --scale 0.01     shrinks the topics, messages and sockets
  --runs 3         how often each system does the work, each time on an empty folder
  --patience 3     multiplies the time caps, for a slow machine
  --minutes 15     leaves out whatever has not run by then
  --out folder     where the table, the JSON and the chart go
  --keep           starts from the results in that folder, to run some of them again`;

function refuse(reason) {
  console.error(`${reason}\n${USAGE}`);
  process.exit(2);
}

function readFlags() {
  const texts = ['only', 'workload', 'topics', 'scale', 'runs', 'patience', 'minutes', 'out'].map((name) => [
    name,
    { type: 'string' },
  ]);
  try {
    return parseArgs({ options: { ...Object.fromEntries(texts), keep: { type: 'boolean' } } }).values;
  } catch (error) {
    return refuse(error.message);
  }
}

function choose(list, text) {
  const wanted = text?.split(',') ?? names(list);
  for (const name of wanted) if (!names(list).includes(name)) refuse(`There is no ${JSON.stringify(name)}.`);
  return list.filter(({ name }) => wanted.includes(name));
}

function withPrerequisites(chosen) {
  const wanted = new Set(['start', 'create', ...names(chosen)]);
  for (const { name, needs = [] } of WORKLOADS.toReversed()) {
    if (wanted.has(name)) for (const need of needs) wanted.add(need);
  }
  return WORKLOADS.filter(({ name }) => wanted.has(name));
}

const flags = readFlags();
const scale = Number(flags.scale ?? 1);
const runs = Number(flags.runs ?? 3);
const patience = Number(flags.patience ?? 1);
const minutes = Number(flags.minutes ?? Infinity);
// The first gets every workload. The others are for the chart, which shows only publishing.
const defaultSizes = [1_000_000 * scale, 100, 10_000 * scale].map((size) => Math.max(100, Math.round(size)));
const sizes = [...new Set(flags.topics?.split(',').map(Number) ?? defaultSizes)];
if (
  !(
    scale > 0 &&
    runs > 0 &&
    patience > 0 &&
    minutes > 0 &&
    sizes.every((size) => Number.isInteger(size) && size >= 100)
  )
) {
  refuse('--scale, --runs, --patience and --minutes must be above 0, and --topics whole numbers of at least 100.');
}
const systems = choose(SYSTEMS, flags.only);
const workloads = withPrerequisites(choose(WORKLOADS, flags.workload));
const out = flags.out ?? join(tmpdir(), 'topicmux-peers');
const jsonFile = join(out, 'results.json');
if (flags.keep && !existsSync(jsonFile)) refuse(`--keep needs ${jsonFile}.`);
mkdirSync(out, { recursive: true });

const machine = `${cpus().length} cores (${cpus()[0].model}) and ${figure(totalmem() / 2 ** 30)} GiB`;
/** `cells[topics][system][workload]` */
const results = flags.keep
  ? JSON.parse(readFileSync(jsonFile, 'utf8'))
  : { machine: `Node ${process.versions.node} on ${machine}`, scale, versions: {}, cells: {} };

function save() {
  writeFileSync(jsonFile, `${JSON.stringify(results, null, 2)}\n`);
  writeFileSync(join(out, 'results.md'), markdown(results));
  writeFileSync(join(out, 'results.svg'), chart(results));
}

// Exiting runs the handlers that stop the server and remove its data.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(130));

const installed = [];
for (const system of systems) {
  try {
    results.versions[system.name] = await system.version();
    installed.push(system);
    if (names(workloads).includes('native')) await system.native?.find();
  } catch (error) {
    console.error(`Cannot run ${installed.includes(system) ? system.native.title : system.title}. ${error.message}.`);
    process.exitCode = 1;
  }
}

const startMs = performance.now();
const elapsedSeconds = () => (performance.now() - startMs) / 1000;
const secondsLeft = () => minutes * 60 - elapsedSeconds();
const charted = withPrerequisites(choose(WORKLOADS, 'publish,native'));
for (const topics of sizes) {
  results.cells[topics] ??= {};
  const here = flags.workload || topics === sizes[0] ? workloads : charted;
  const taken = new Map();
  // The systems take turns, so that a slow minute of the machine does not fall on one of them.
  for (let run = 1; run <= runs; run++) {
    for (const system of installed) {
      results.cells[topics][system.name] ??= {};
      const cells = results.cells[topics][system.name];
      if (run > 1 && cells.create.missing) continue;
      console.error(`\n${system.title}, ${figure(topics)} topics, run ${run}, at ${elapsedSeconds().toFixed(0)} s`);
      await runCase({ system, topics, scale, workloads: here, patience, secondsLeft }, ({ name, rows }, cell) => {
        const figures = Object.keys(rows).map((key) => `${key} ${figure(cell[key])}`);
        console.error(`  ${name} (${cell.tookSeconds.toFixed(1)} s): ${cell.missing ?? figures.join(', ')}`);
        const key = `${system.name} ${name}`;
        taken.set(key, [...(taken.get(key) ?? []), cell]);
        cells[name] = medianCell(taken.get(key), Object.keys(rows));
        save();
      });
    }
  }
}

console.log(`\n${markdown(results)}`);
printTargets(results);
// A trial run must not replace the published chart.
const whole = results.scale === 1 && (flags.keep || !(flags.only || flags.workload || flags.topics));
if (whole && !process.exitCode) writeFileSync(DOCS_CHART, chart(results));
console.error(`\nWrote results.md, results.json and results.svg in ${out}, after ${elapsedSeconds().toFixed(0)} s.`);
