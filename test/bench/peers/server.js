/** One system's server, on a temporary folder and a loopback port. It never outlives the benchmark. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gaugesOf } from '../support/process.js';
import { HOST } from './plan.js';
import { run } from './programs.js';

const KEPT_OUTPUT_CHARACTERS = 2000;
const SMALLEST_EVICTED_BYTES = 16 * 1024;
const MOST_EVICTED_FILES = 500;

/** Below the range that the system hands out, so that no client takes it during a restart. */
export async function freePort() {
  for (;;) {
    const port = 20_000 + Math.floor(Math.random() * 12_000);
    const probe = createServer().listen(port, HOST);
    try {
      await once(probe, 'listening');
    } catch (error) {
      if (error.code === 'EADDRINUSE') continue;
      throw error;
    }
    await once(probe.close(), 'close');
    return port;
  }
}

export class Server {
  folder = mkdtempSync(join(process.env.BENCH_DATA ?? tmpdir(), 'topicmux-peers-'));
  output = '';
  port;
  startedAtMs;
  #command;
  #child;
  #exited;

  #remove = () => {
    this.#signal();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  };

  get pid() {
    return this.#child.pid;
  }

  get running() {
    return this.#child?.pid !== undefined && this.#child.exitCode === null && this.#child.signalCode === null;
  }

  /** Like `restart`, it resolves when the process exists, and leaves the wait for its service to the client. */
  async open(system) {
    process.once('exit', this.#remove);
    this.port = await freePort();
    this.#command = await system.command(this);
    await this.#start();
  }

  async restart() {
    this.#signal();
    await this.#exited;
    await this.#start();
  }

  async close() {
    this.#signal();
    await this.#exited;
    this.#remove();
    process.off('exit', this.#remove);
  }

  /** Waits for 2 s at most until the server has finished what the last workload left it, and says whether it has. */
  async settle() {
    const { cpuSeconds } = gaugesOf(() => this.pid);
    for (let round = 0; round < 20 && this.running; round++) {
      const before = cpuSeconds();
      await sleep(100);
      if (this.running && cpuSeconds() - before < 0.025) return true;
    }
    return false;
  }

  /** Drops the data files from the page cache, which takes no privilege. Each costs a process, hence the bounds. */
  async evict() {
    const files = readdirSync(this.folder, { recursive: true })
      .map((name) => join(this.folder, name))
      .map((path) => ({ path, stat: statSync(path, { throwIfNoEntry: false }) }))
      .filter(({ stat }) => stat?.isFile() && stat.blocks * 512 >= SMALLEST_EVICTED_BYTES)
      .sort((a, b) => b.stat.blocks - a.stat.blocks);
    for (const { path } of files.slice(0, MOST_EVICTED_FILES)) {
      try {
        await run('dd', [`of=${path}`, 'oflag=nocache', 'conv=nocreat,notrunc,fdatasync', 'count=0']);
      } catch (error) {
        if (statSync(path, { throwIfNoEntry: false })) throw error;
      }
    }
  }

  async #start() {
    const { file, args, env } = this.#command;
    this.startedAtMs = Date.now();
    // In a process group of its own, so that a kill also reaches the child that Valkey forks to rewrite its log.
    this.#child = spawn(file, args, { env: { ...process.env, ...env }, detached: true, cwd: this.folder });
    this.#exited = new Promise((resolve) => this.#child.on('close', resolve));
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream.on('data', (text) => {
        this.output = (this.output + text).slice(-KEPT_OUTPUT_CHARACTERS);
      });
    }
    await once(this.#child, 'spawn');
  }

  #signal() {
    if (this.running) process.kill(-this.pid, 'SIGKILL');
  }
}
