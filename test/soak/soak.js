/**
 * `npm run soak [-- --minutes 20]`: runs the built gateway under a light mixed load, prints what it holds over time,
 * and fails unless memory, open files and disk use end level.
 */
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { judge } from './level.js';
import { prepareLoad } from './load.js';

const SAMPLES = 160;
const SAMPLES_PER_LINE = 8;
const MIB = 2 ** 20;
/** Short lives and small caches, so that all that is bounded reaches its bound within the first half. */
const FLAGS = `--port 0 --log-level warn --segment-size 256KiB --cache-size 1MiB --erase-within 20s --dedupe-window 30s
  --recreate-guard 20s --receipt-retention 1m --session-retention 20s --key-delete-retention 20s`.split(/\s+/);
const MEASURES = [
  { name: 'rss', title: 'resident MiB', unit: MIB, slack: 0 },
  { name: 'heap', title: 'retained MiB', unit: MIB, slack: 0 },
  { name: 'openFiles', title: 'open files', unit: 1, slack: 5 },
  { name: 'files', title: 'files on disk', unit: 1, slack: 8 },
  { name: 'diskBytes', title: 'disk MiB', unit: MIB, slack: MIB / 2 },
];

function measureFolder(folder) {
  const stats = readdirSync(folder, { recursive: true })
    .map((name) => statSync(join(folder, name), { throwIfNoEntry: false }))
    .filter((stat) => stat?.isFile());
  return { files: stats.length, diskBytes: stats.reduce((sum, stat) => sum + stat.size, 0) };
}

const shown = (value, unit) => (value / unit).toFixed(unit === 1 ? 0 : 1);
const printRow = (cells) => console.log(cells.map((cell) => cell.padStart(15)).join(''));

async function sample(gateway, data, durationMs, signal) {
  const samples = [];
  printRow(['minute', ...MEASURES.map(({ title }) => title)]);
  while (samples.length < SAMPLES) {
    await sleep(durationMs / SAMPLES, undefined, { signal });
    gateway.send('measure');
    const [held] = await once(gateway, 'message', { signal });
    const latest = { ...held, ...measureFolder(data) };
    if (samples.push(latest) % SAMPLES_PER_LINE > 0) continue;
    const minute = ((samples.length / SAMPLES) * durationMs) / 60_000;
    printRow([minute.toFixed(1), ...MEASURES.map(({ name, unit }) => shown(latest[name], unit))]);
  }
  return samples;
}

async function repeat([name, pauseMs, step], stop) {
  let round = 0;
  for (; !stop.signal.aborted; round++) {
    await step(round).catch((cause) => stop.abort(new Error(`Round ${round} of ${name} failed`, { cause })));
    await sleep(pauseMs);
  }
  return `${round} of ${name}`;
}

async function soak(gateway, data, key, durationMs) {
  const stop = new AbortController();
  gateway.once('exit', () => stop.abort(new Error('The gateway exited')));
  process.once('SIGINT', () => stop.abort(new Error('Interrupted')));
  const [greeting] = await once(gateway.stdout, 'data', { signal: stop.signal });
  const load = await prepareLoad(/http:\S+/.exec(greeting)[0], key);
  try {
    const running = Promise.all(load.activities.map((activity) => repeat(activity, stop)));
    const samples = await sample(gateway, data, durationMs, stop.signal);
    const finished = new Error('Finished');
    stop.abort(finished);
    // An activity that hangs has put no load on the gateway, and must not pass.
    const rounds = await Promise.race([running, sleep(60_000, undefined, { ref: false })]);
    if (!rounds) throw new Error('An activity never finished its round');
    console.log(`\nRounds: ${rounds.join(', ')}.`);
    console.log(`The gateway used ${((100 * samples.at(-1).cpuMs) / durationMs).toFixed(1)}% of a core.`);
    return samples;
  } finally {
    await load.close();
  }
}

const minutes = Number(parseArgs({ options: { minutes: { type: 'string', default: '20' } } }).values.minutes);
if (!(minutes > 0 && minutes < Infinity)) throw new Error('--minutes takes a positive number.');
const data = mkdtempSync(join(tmpdir(), 'topicmux-soak-'));
const key = randomUUID();
const gateway = fork(new URL('../../dist/gateway/cli/main.js', import.meta.url), ['serve', '--data', data, ...FLAGS], {
  env: { TOPICMUX_ADMIN_KEY: key },
  execArgv: ['--expose-gc', '--import', new URL('probe.js', import.meta.url).href],
  stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
});
const exited = once(gateway, 'exit');
try {
  const samples = await soak(gateway, data, key, minutes * 60_000);
  for (const { name, title, unit, slack } of MEASURES) {
    const values = samples.map((each) => each[name]);
    const { earlier, later, level } = judge(values, slack);
    const quarters = `${shown(earlier, unit)} in the third quarter, ${shown(later, unit)} in the fourth`;
    console.log(`${level ? 'level  ' : 'GROWING'} ${title}: ${quarters}`);
    if (!level) process.exitCode = 1;
  }
} finally {
  gateway.kill('SIGTERM');
  await exited;
  rmSync(data, { recursive: true, force: true });
}
