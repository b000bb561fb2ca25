import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../support/files.js';
import { spawnCommand } from '../support/process.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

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
  const { stdout } = await promisify(execFile)('bash', ['-c', [...setUp, ...steps].join('\n')], { cwd: folder, env });
  return stdout;
}

test("the README's commands work as written", async () => {
  const printed = await follow('README.md');
  expect(printed).toContain('"data":"Hello, world"');
  expect(printed).toContain('"state":"tombstoned"');
  expect(printed).toContain('orders.1042 0 { amount: 250 }');
});

test("the guide's commands work as written", async () => {
  const printed = await follow('docs/guide.md');
  expect(printed).toContain('Resumed at 1 paid');
  expect(printed).toContain('Billing orders.1002 250');
  expect(printed).toContain('Hello from Ana');
  expect(printed.match(/\berased\b/g)?.length).toBeGreaterThanOrEqual(3);
});

test('every link between the docs and the code leads to a file', () => {
  const pages = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
  const links = ['README.md', ...pages.map((name) => `docs/${name}`)].flatMap((page) =>
    [...readFileSync(join(ROOT, page), 'utf8').matchAll(/\]\((?!https?:)([^)#]+)[^)]*\)/g)].map(([, target]) => ({
      page,
      target,
    })),
  );
  expect(links.length).toBeGreaterThan(pages.length);
  expect(links.filter(({ page, target }) => !existsSync(join(ROOT, dirname(page), target)))).toEqual([]);
});
