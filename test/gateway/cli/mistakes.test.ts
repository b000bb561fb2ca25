import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { resolveTarget } from '../../../gateway/cli/client/target.js';
import { failure, MAIN, saved, startCli } from '../../support/cli.js';
import { temporaryFolder } from '../../support/files.js';
import { spawnCommand } from '../../support/process.js';

test('a wrong address gets one line that names the cause and the remedy', async () => {
  const cli = await startCli();
  const other = createServer((_request, response) => response.end('<html>')).listen(0, '127.0.0.1');
  await once(other, 'listening');
  onTestFinished(() => void other.close());
  const at = (url: string) => cli.fails('topics', '--url', url);
  expect(await at(`http://127.0.0.1:${other.address().port}`)).toMatch(/not as topicmux does\. Check --url/);
  expect(await at(`${cli.gateway.url}/console`)).toMatch(/Check --url/);
  expect(await at(cli.gateway.url.replace('http', 'https'))).toMatch(/does not speak TLS\. Use http:/);
  expect(await at('tma_a-key-in-the-wrong-place')).toMatch(/^error: --url or TOPICMUX_URL is not an address\. [^_]*$/);
  await cli.ok('topics', '--url', cli.gateway.url.replace('http://', ''));
  expect(failure(await spawnCommand(['topics'], { TOPICMUX_PORT: 'http' }).exited)).toContain('TOPICMUX_PORT must be');
  await cli.gateway.close();
  expect(await at(cli.gateway.url)).toMatch(/nothing listens there\..*topicmux serve/);
});

test('a wrong key gets one line that says where it came from, and never shows it', async () => {
  const cli = await startCli();
  for (const key of ['hunter2', 'hunter2\nmore', 'hunter2é']) {
    const line = await cli.fails('topics', '--key', key);
    expect([line.includes('key in --key'), line.includes('hunter2')]).toEqual([true, false]);
  }
});

test('with no key, the local admin key is used, or the line says where it was looked for', async () => {
  const { gateway } = await startCli({ adminKey: undefined });
  const run = (data: string) => spawnCommand(['tenants', '--url', gateway.url, '--data', data]).exited;
  expect(await run(gateway.data)).toMatchObject({ code: 0, stdout: expect.stringContaining('default') });
  expect(failure(await run(temporaryFolder()))).toMatch(/admin\.key" does not exist\. Pass --key/);
  expect(() => resolveTarget({ url: 'https://example.com', data: gateway.data })).toThrow('is not sent to example.com');
});

const MISTAKES: [args: string[], words: string][] = [
  [['topics', '--prefx', 'a'], "unknown option '--prefx' (Did you mean --prefix?)"],
  [['topics', 'descibe', 'a'], '"descibe" is not a command'],
  [['--url', 'http://127.0.0.1:1', 'topics'], "Put flags after the command's name"],
  [['-v'], "unknown option '-v'. Add --help"],
  [['topics', 'delete', 'a'], 'Use topicmux delete <topic>.'],
  [['publish', 'a', 'two', 'words'], 'Put quotes around'],
  [['publish', 'a', 'x', '--key', 'ana'], "A message's key is --message-key."],
  [['policies', 'put', 'a.*', '--max-age', '7'], '--max-age must be a duration'],
  [['tenants', 'put', 'acme', '--stored-bytes', 'lots'], '--stored-bytes must be'],
  [['nodes'], 'runs alone'],
  [['pubish'], 'Did you mean publish?'],
  [['read'], "missing required argument 'topics'. Add --help"],
  [['read', 'a', '--last', 'many'], '--last must be a whole number'],
  [['read', 'a', '--since', '5'], '--since must be a duration'],
  [['read', 'a', '--\u001b[2J'], '--\\u001b[2J'],
  [['publish', 'a b', 'x'], '"a b" is not a valid topic name'],
  [['publish', 'a', 'x', '-H', 'nameless'], 'name=value'],
  [['token', 'ana'], 'needs a grant'],
];

test('a mistyped command, flag or value gets one line that names it', async () => {
  const cli = await startCli();
  for (const [args, words] of MISTAKES) expect(await cli.fails(...args)).toContain(words);
});

test("a client command loads none of the server's libraries", () => {
  const hooks = saved(
    `import { writeSync } from 'node:fs';
     export function load(url, context, next) { writeSync(1, url + '\\n'); return next(url, context); }`,
    'hooks.mjs',
  );
  const register = saved(
    `import { register } from 'node:module'; register('${pathToFileURL(hooks)}');`,
    'register.mjs',
  );
  const loaded = execFileSync(process.execPath, ['--import', register, MAIN, 'topics', '--help'], { encoding: 'utf8' });
  expect(loaded).toContain('node_modules/commander/');
  expect(loaded).not.toMatch(/node_modules\/(fastify|better-sqlite3|typebox|prom-client|ws|jose|@platformatic)\//);
});

test('serve warns of a variable that names no setting, without its value', async () => {
  const env = { TOPICMUX_ALLOW_DELETES: 'SECRET', TOPICMUX_ERASE_WITHIN: '1h', TOPICMUX_KEY: 'k' };
  const command = spawnCommand(['serve', '--port=0', `--data=${temporaryFolder()}`], env);
  await command.listening();
  command.child.kill('SIGTERM');
  const { code, stderr } = await command.exited;
  expect([code, stderr.match(/TOPICMUX_\w+|SECRET/g)]).toEqual([0, ['TOPICMUX_ALLOW_DELETES']]);
});
