import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { filesContaining, filesIn } from '../support/files.js';
import { CHECKOUT, Workspace } from './workspace.js';

const workspace = new Workspace();
let repository: string;
let clone: string;
let tarball: string;

beforeAll(async () => {
  await workspace.offerPrebuiltSqlite();
  repository = await workspace.snapshot();
  clone = workspace.path('clone');
  await workspace.run(workspace.folder, 'git', 'clone', '--quiet', repository, clone);
  await workspace.run(clone, 'npm', 'ci');
  tarball = await workspace.pack(clone);
});
afterAll(() => workspace.remove());

/** Starts a gateway with no settings but its port, and uses it as a newcomer would, up to an erasure. */
async function tryOut(project: string, command: string, ...prefix: string[]) {
  const server = spawn(command, [...prefix, 'serve', '--port', '0'], { cwd: project, env: workspace.env });
  const exited = once(server, 'close');
  onTestFinished(() => void server.kill('SIGKILL'));
  let output = '';
  for (const stream of [server.stdout, server.stderr]) stream.on('data', (chunk) => (output += chunk));
  await expect.poll(() => output).toMatch(/listening on \S+\n/);
  const url = /listening on (\S+)/.exec(output)[1];
  const topicmux = (...args: string[]) => workspace.run(project, command, ...prefix, ...args, '--url', url);

  await topicmux('publish', 'hello', 'a-marker-to-erase');
  expect(await topicmux('read', 'hello', '--raw')).toBe('a-marker-to-erase\n');

  const page = await (await fetch(`${url}/console`)).text();
  const assets = [...page.matchAll(/(?:src|href)="(.+?)"/g)].map(([, path]) => `${url}/${path}`);
  expect(await Promise.all(assets.map(async (asset) => (await fetch(asset)).status))).toEqual([200, 200, 200]);

  // Compaction and checkpoints run in the worker thread.
  expect(filesContaining(join(project, 'data'), 'a-marker-to-erase')).not.toEqual([]);
  expect(JSON.parse(await topicmux('delete', 'hello', '--wait', '--json')).state).toBe('erased');
  expect(filesContaining(join(project, 'data'), 'a-marker-to-erase')).toEqual([]);

  server.kill('SIGTERM');
  expect(await exited).toEqual([0, null]);
  expect(output).not.toMatch(/"level":"(warn|error)"/);
}

/** With nothing but the project's own node_modules, and every declaration file checked. */
function typecheck(project: string, file: string, source: string, ...options: string[]) {
  writeFileSync(join(project, file), source);
  const tsc = join(CHECKOUT, 'node_modules/.bin/tsc');
  return workspace.run(project, tsc, '--strict', '--module', 'nodenext', '--target', 'es2022', ...options, file);
}

const BROWSER_APP = `
  import { connect, type Message } from 'topicmux/sdk';
  const client = await connect({ url: location.origin, token: 'token' });
  const [message]: Message[] = (await client.read('a')).messages;
  // @ts-expect-error: this is an error only if the types were found.
  message.offset.toUpperCase();
`;

const NODE_APP = `
  import { startGateway } from 'topicmux';
  import { connect } from 'topicmux/sdk';
  const gateway = await startGateway({ data: 'library-data', port: 0, adminKey: 'a-long-enough-key' });
  const client = await connect({ url: gateway.url, key: 'a-long-enough-key' });
  await client.publish('a', { n: 7 });
  const { messages } = await client.read('a');
  console.log(messages[0].json<{ n: number }>().n);
  await client.close();
  await gateway.close();
`;

describe.each([
  ['tarball', () => tarball],
  ['git-url', () => `git+file://${repository}`],
])('installed from a %s', (name, source) => {
  let project: string;
  beforeAll(async () => {
    project = await workspace.install(name, source());
  });

  test('the command serves, with its console and its worker', async () => {
    expect(existsSync(join(project, 'node_modules/topicmux/dist/storage/engine/jobs/worker.js'))).toBe(true);
    await tryOut(project, join(project, 'node_modules/.bin/topicmux'));
  });

  test("the SDK has its types, and they need nothing of Node's", async () => {
    expect(await typecheck(project, 'browser.ts', BROWSER_APP, '--noEmit', '--types', '', '--lib', 'es2022,dom')).toBe(
      '',
    );
  });

  test('a typed program starts a gateway and talks to it', async () => {
    await workspace.run(project, 'npm', 'install', '--save-dev', '@types/node@20');
    await typecheck(project, 'program.ts', NODE_APP, '--types', 'node');
    expect(await workspace.run(project, process.execPath, 'program.js')).toBe('7\n');
  });

  test('the package holds the product and no tests, sources or data', () => {
    const tops = new Set(filesIn(join(project, 'node_modules/topicmux')).map((file) => file.split('/')[0]));
    const expected = /^(deploy|dist|docs|node_modules|LICENSE|CONTRIBUTING\.md|README\.md|package\.json)$/;
    expect([...tops].filter((top) => !expected.test(top))).toEqual([]);
    expect([...tops]).toEqual(expect.arrayContaining(['LICENSE', 'deploy', 'docs']));
  });
});

test('a browser app bundles the SDK in 24 KiB gzipped, with no native code built or included', async () => {
  const project = await workspace.install('browser', '--ignore-scripts', tarball);
  expect(filesIn(join(project, 'node_modules/better-sqlite3')).filter((file) => file.endsWith('.node'))).toEqual([]);
  const { outputFiles, metafile } = await build({
    stdin: { contents: "export * from 'topicmux/sdk';", resolveDir: project },
    absWorkingDir: project,
    bundle: true,
    minify: true,
    format: 'esm',
    platform: 'browser',
    metafile: true,
    write: false,
  });
  const inputs = Object.keys(metafile.inputs).filter((input) => metafile.inputs[input].bytes > 0);
  expect(inputs.filter((input) => !input.includes('topicmux/dist/sdk/'))).toEqual(['<stdin>']);
  expect(gzipSync(outputFiles[0].contents).length).toBeLessThanOrEqual(24 * 1024);
});

test('a fresh clone runs after npm ci, and needs none of the development dependencies', async () => {
  expect(await workspace.run(clone, 'npx', '--no', '--', 'topicmux', '--version')).toMatch(/^\d+\.\d+\.\d+\n$/);
  await workspace.run(clone, 'npm', 'prune', '--omit=dev', '--ignore-scripts');
  await tryOut(clone, process.execPath, 'dist/gateway/cli/main.js');
});
