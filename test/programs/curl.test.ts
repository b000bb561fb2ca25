/** The shell commands that we show to users, run as written with bash and curl. */
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../support/files.js';
import { startTestGateway } from '../support/gateway.js';
import { spawnCommand } from '../support/process.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const run = promisify(execFile);

/** Runs a page's shell and JavaScript blocks in order, against a first start, and returns what they print. */
async function follow(page: string) {
  const folder = temporaryFolder();
  const url = await spawnCommand(['serve', '--data', join(folder, 'data'), '--port', '0']).listening();
  const text = readFileSync(join(ROOT, page), 'utf8').replaceAll('http://127.0.0.1:4884', url);
  const steps = [...text.matchAll(/^```(sh|js)\n(.*?)^```/gms)]
    .filter(([, , code]) => !code.startsWith('npm ci'))
    .map(([, kind, code]) =>
      kind === 'sh' ? code : `(cd "$ROOT" && "$NODE" --input-type=module) <<'END'\n${code}END\n`,
    );
  const setUp = [
    'set -e',
    'npx() { shift; "$NODE" "$ROOT/dist/gateway/cli/main.js" "$@"; }',
    'curl() { command curl --noproxy "*" --silent --fail "$@"; }',
  ];
  const env = { PATH: process.env.PATH, NODE: process.execPath, ROOT, TOPICMUX_URL: url };
  const { stdout } = await run('bash', ['-c', [...setUp, ...steps].join('\n')], { cwd: folder, env });
  return stdout;
}

test("the README's commands work as written", async () => {
  const printed = await follow('README.md');
  expect(printed).toContain('"data":"Hello, world"');
  expect(printed).toContain('"state":"tombstoned"');
  expect(printed).toContain('orders.1042 0 { amount: 250 }');
  expect(printed).toContain('Billing orders.1042');
});

test("the guide's commands work as written", async () => {
  const printed = await follow('docs/guide.md');
  expect(printed).toContain('Resumed at 1 paid');
  expect(printed).toContain('Billing orders.1002 250');
  expect(printed).toContain('Hello from Ana');
  expect(printed.match(/\berased\b/g)?.length).toBeGreaterThanOrEqual(3);
});

test('the commands that a first start prints work as written', async () => {
  const gateway = spawnCommand(['serve', '--port', '0', '--data', join(temporaryFolder(), "it's my data")]);
  await gateway.listening();
  const [publish, read] = gateway.output.stdout.split('\n').filter((line) => line.includes('curl'));
  const answerTo = async (line: string) => JSON.parse((await run('sh', ['-c', `${line} -s --noproxy '*'`])).stdout);
  expect(await answerTo(publish)).toMatchObject({ topic: 'hello', offset: 0 });
  expect((await answerTo(read)).messages).toMatchObject([{ data: 'Hello, world' }]);
});

test('the curl example publishes, reads, streams and erases', async () => {
  const { url, adminKey } = await startTestGateway();
  const env = { ...process.env, TOPICMUX_URL: url, TOPICMUX_KEY: adminKey, no_proxy: '127.0.0.1' };
  const { stdout, stderr } = await run('bash', [join(ROOT, 'examples/curl.sh')], { env, timeout: 100_000 });
  expect(stderr).toBe('');
  const lines = stdout.trim().split('\n');
  expect(lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line))).toMatchObject([
    { offset: 0 },
    { failed: 0 },
    { messages: [{ data: 'hello' }] },
    { messages: [{ data: { amount: 250 } }] },
    { offset: 1 },
    { state: 'erased' },
  ]);
  expect(lines.join('\n')).toMatch(/"data":"hello".*"data":"goodbye".*event: end/s);
});
