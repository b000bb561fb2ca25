/** The built gateway in a process of its own, on a temporary folder. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { connect } from 'topicmux/sdk';
import { gaugesOf } from './process.js';

const MAIN = fileURLToPath(new URL('../../../dist/gateway/cli/main.js', import.meta.url));
const KEY = 'benchmark-admin-key-0123456789abcdef';

/** Runs `work` against a new gateway started with these flags, and then removes it and its data. */
export async function withGateway(flags, work, ownNodeFlags = []) {
  const data = mkdtempSync(join(process.env.BENCH_DATA ?? tmpdir(), 'topicmux-bench-'));
  // Such as `--cpu-prof`, which writes its profile when the gateway stops.
  const nodeFlags = process.env.BENCH_NODE_FLAGS?.split(' ') ?? [];
  const clients = [];
  let child;
  let exited;

  const gateway = {
    data,
    key: KEY,
    url: undefined,
    ...gaugesOf(() => child.pid),
    async connect(options = { key: KEY }) {
      const client = await connect({ url: gateway.url, ...options });
      clients.push(client);
      return client;
    },
    signal: (name) => child.kill(name),
    /** Resolves with the milliseconds from the start of the new process until it serves. */
    async restart(signal = 'SIGKILL') {
      await stop(signal);
      const startMs = performance.now();
      await start();
      return performance.now() - startMs;
    },
  };

  async function start() {
    const port = gateway.url ? new URL(gateway.url).port : '0';
    child = spawn(
      process.execPath,
      [...nodeFlags, ...ownNodeFlags, MAIN, 'serve', '--data', data, '--port', port, ...flags],
      {
        env: { ...process.env, TOPICMUX_ADMIN_KEY: KEY, TOPICMUX_LOG_LEVEL: 'warn' },
        stdio: ['ignore', 'pipe', 'inherit'],
      },
    );
    exited = once(child, 'exit');
    gateway.url = await new Promise((resolve, reject) => {
      child.stdout.on('data', (text) => resolve(/http:\/\/\S+/.exec(text)?.[0]));
      exited.then(([code]) => reject(new Error(`The gateway exited with ${code}`)));
    });
  }

  async function stop(signal) {
    await Promise.all(clients.splice(0).map((client) => client.close({ timeoutMs: 0 })));
    child.kill(signal);
    await exited;
  }

  try {
    await start();
    return await work(gateway);
  } finally {
    await stop(nodeFlags.length > 0 ? 'SIGTERM' : 'SIGKILL');
    rmSync(data, { recursive: true, force: true });
  }
}
