/** The built `topicmux` command in a process of its own, so that a test can kill it. Call these inside a test. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import type { ConfigOptions } from '../../gateway/server/config/settings.js';
import { flagOf } from '../../gateway/server/config/settings.js';
import { temporaryFolder } from './files.js';
import { ADMIN_KEY, Http } from './http.js';

export const MAIN = fileURLToPath(new URL('../../dist/gateway/cli/main.js', import.meta.url));

/** Starts `topicmux` with these arguments. It inherits no `TOPICMUX_*` variable, and is killed when the test ends. */
export function spawnCommand(args: string[], env: Record<string, string> = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('TOPICMUX_'));
  const child = spawn(process.execPath, [MAIN, ...args], { env: { ...Object.fromEntries(inherited), ...env } });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
    });
  }
  const exited = once(child, 'close').then(([code]) => ({ code, ...output }));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });

  return {
    child,
    output,
    exited,
    /** Resolves with the address that `serve` prints, or rejects if it exits first. */
    listening: () =>
      new Promise<string>((resolve, reject) => {
        const look = () => {
          const url = /(https?:\/\/\S+:\d+)\s/.exec(output.stdout)?.[1];
          if (url) resolve(url);
        };
        look();
        child.stdout.on('data', look);
        exited.then(({ code, stderr }) => reject(new Error(`topicmux exited with ${code}: ${stderr}`)));
      }),
  };
}

export async function spawnGateway(options: ConfigOptions = {}) {
  const data = options.data ?? temporaryFolder();
  const settings = { port: 0, adminKey: ADMIN_KEY, threads: process.env.TEST_THREADS ?? 0, ...options, data };
  const serve = () => {
    const given = Object.entries(settings).filter(([, value]) => value !== undefined);
    return spawnCommand(['serve', ...given.map(([name, value]) => `${flagOf(name)}=${value}`)]);
  };
  let command = serve();
  const url = await command.listening();
  settings.port = Number(new URL(url).port);
  const signal = (name: NodeJS.Signals) => {
    command.child.kill(name);
    return command.exited;
  };

  return {
    url,
    data,
    adminKey: ADMIN_KEY,
    /** Sends the admin key unless told otherwise. */
    http: new Http(url),
    pid: () => command.child.pid,
    /** What the current process has printed. */
    output: () => command.output,
    /** `kill -9`. Resolves with `{ code, stdout, stderr }` once the process is gone. */
    kill: () => signal('SIGKILL'),
    /** SIGTERM. Resolves likewise. */
    stop: () => signal('SIGTERM'),
    /** Kills it if it is running, and starts it again on the same folder and port. */
    async restart(changes: ConfigOptions = {}) {
      await signal('SIGKILL');
      Object.assign(settings, changes);
      command = serve();
      await command.listening();
    },
  };
}

export type GatewayProcess = Awaited<ReturnType<typeof spawnGateway>>;
