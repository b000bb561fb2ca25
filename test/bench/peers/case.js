/**
 * Runs the workloads against one system at one number of topics. The client has a process of its own, which is killed
 * when a workload fails or passes its cap, so that nothing of that workload runs on into the next one's figures.
 */
import { fork } from 'node:child_process';
import { Server } from './server.js';
import { restart } from './workloads/restart.js';

const HOUSEKEEPING_SECONDS = 20;
/** A large young generation, since every client holds thousands of promises at a time. */
const CLIENT_HEAP = ['--max-old-space-size=4096', '--max-semi-space-size=64'];

class Driver {
  #args;
  #child;

  constructor(args) {
    this.#args = args.map(String);
  }

  async ask(job, capSeconds) {
    if (!this.#child) {
      const options = { detached: true, execArgv: CLIENT_HEAP };
      this.#child = fork(new URL('driver.js', import.meta.url), this.#args, options);
      const ready = await this.#answer(HOUSEKEEPING_SECONDS);
      if (ready.missing) return ready;
    }
    this.#child.send(job);
    return this.#answer(capSeconds);
  }

  stop() {
    const child = this.#child;
    if (child && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, 'SIGKILL');
    this.#child = undefined;
  }

  async #answer(capSeconds) {
    const child = this.#child;
    let timer;
    const cell = await new Promise((resolve) => {
      timer = setTimeout(resolve, capSeconds * 1000, { missing: `over ${Math.round(capSeconds)} s` });
      child.on('message', resolve).on('error', (error) => resolve({ missing: `failed: ${error.message}` }));
      child.on('exit', () => resolve({ missing: 'failed: the client stopped' }));
    });
    clearTimeout(timer);
    child.removeAllListeners('message').removeAllListeners('error').removeAllListeners('exit');
    if (cell.missing) this.stop();
    return cell;
  }
}

/** Calls `record(workload, cell)` once for each workload. A cell has either figures or, as `missing`, the reason. */
export async function runCase({ system, topics, scale, workloads, patience, secondsLeft }, record) {
  const server = new Server();
  const driver = new Driver([system.name, topics, scale]);
  const earlier = {};
  let obstacle;

  const ask = (workload, capSeconds) => {
    const { pid, port, startedAtMs } = server;
    return driver.ask({ workload, pid, port, startedAtMs, earlier, patience }, capSeconds);
  };

  async function measure(workload) {
    if (workload.name === 'start') await server.open(system);
    else if (!server.running) return { missing: 'the server stopped' };
    else if (workload.name === 'restart') await ask('disconnect', HOUSEKEEPING_SECONDS);
    else {
      await ask('settle', HOUSEKEEPING_SECONDS);
      await server.settle();
    }
    await workload.before?.(server);
    const cell = await ask(workload.name, Math.min(workload.capSeconds * patience, Math.max(1, secondsLeft())));
    if (workload.endsClient) driver.stop();
    if (!server.running) console.error(`${system.title} stopped:\n${server.output}`);
    if (cell.missing && !workload.essential && !(await server.settle())) {
      // It is dead, or still at work on what was abandoned.
      await server.restart();
      const recovery = await ask(restart.name, restart.capSeconds * patience);
      if (recovery.missing) obstacle = 'not run: no restart';
      earlier[`restart after ${workload.name}`] = recovery;
    }
    return cell;
  }

  try {
    for (const workload of workloads) {
      if (secondsLeft() <= 0) obstacle ??= 'not run: out of time';
      const missing = workload.cannot?.(system) || system.cannot?.(workload.name, topics) || obstacle;
      const startMs = performance.now();
      const cell = missing
        ? { missing }
        : await measure(workload).catch((error) => ({ missing: `failed: ${error.message.split('\n')[0]}` }));
      if (cell.missing && workload.essential) obstacle ??= `not run: no ${workload.name}`;
      earlier[workload.name] = cell;
      record(workload, { ...cell, tookSeconds: (performance.now() - startMs) / 1000 });
    }
  } finally {
    driver.stop();
    await server.close();
  }
}
