/** The command on a pseudo-terminal, which script(1) from util-linux provides. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { MAIN, saved, startCli } from '../support/cli.js';

const CONTROLS = 'a\u001b[2Jb\u009bc\u202ed\u007fe\rf';
const RAW_CONTROL = /[^\P{Cc}\n]|\u202e/u;

/** `answer` is typed once a question has been asked. */
async function onTerminal({ gateway }: Awaited<ReturnType<typeof startCli>>, args: string[], answer?: string) {
  const line = [process.execPath, MAIN, ...args].map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(' ');
  const env = { ...process.env, TOPICMUX_URL: gateway.url, TOPICMUX_KEY: gateway.adminKey, SHELL: '/bin/sh' };
  const child = spawn('script', ['-qec', line, '/dev/null'], { env });
  onTestFinished(() => void child.kill('SIGKILL'));
  let screen = '';
  child.stdout.setEncoding('utf8').on('data', (text) => {
    screen += text;
    if (screen.endsWith('[y/N] ')) child.stdin.write(`${answer}\n`);
  });
  const [code] = await once(child, 'close');
  return { code, screen };
}

test('a terminal is shown the first hundred rows, and told how to get the rest', async () => {
  const cli = await startCli();
  await cli.seed(Array.from({ length: 2100 }, (_, n) => ({ topic: `m.${String(n).padStart(4, '0')}`, data: 1 })));
  const { screen } = await onTerminal(cli, ['topics']);
  expect(screen).toMatch(/m\.0099 .*\r\nThese are the first 100\. Add --all/);
});

test('a wide deletion happens only after a yes', async () => {
  const cli = await startCli();
  await cli.seed(['u.1.a', 'u.1.b', 'u.10.a'].map((topic) => ({ topic, data: 1 })));
  expect(await cli.fails('delete', 'u.1.**')).toContain('--yes');
  expect(await cli.fails('delete', 'u.1.a', '--publisher', 'ana')).toContain('--yes');
  const declined = await onTerminal(cli, ['delete', 'u.1.**'], '');
  expect(declined).toEqual({
    code: 1,
    screen: expect.stringMatching(/2 topics, such as u\.1\.a, u\.1\.b.*Cancelled/s),
  });
  expect(await cli.json('topics')).toHaveLength(3);
  expect(await onTerminal(cli, ['delete', 'u.1.**'], 'y')).toEqual({
    code: 0,
    screen: expect.stringContaining('Receipt'),
  });
  expect(await cli.json('topics')).toMatchObject([{ topic: 'u.10.a' }]);
});

test('settings that remove data are asked about on a terminal, and a script is not asked', async () => {
  const cli = await startCli();
  await cli.seed([1, 2, 3, 4, 5].map((data) => ({ topic: 'logs.a', data })));
  const stored = async () => (await cli.json('read', 'logs.a')).length;
  const asked = async (line: string, answer = '') => (await onTerminal(cli, line.split(' '), answer)).screen;
  expect(await asked('topics put logs.a --max-messages 2 --max-age 1d')).toMatch(
    /older than 24h expire: none now.*3 of 5 messages now.*Cancelled/s,
  );
  expect(await asked('policies put logs.* --max-messages 1')).toMatch(/matches 1 topic with 5 messages.*Cancelled/s);
  expect(await stored()).toBe(5);

  await cli.ok('policies', 'put', 'logs.a', '--max-messages', '4');
  expect(await stored()).toBe(4);
  expect(await asked('policies put logs.* --max-messages 1 --yes')).toContain('Pattern');
  expect(await asked('policies delete logs.a')).toMatch(/the policy logs\.\* takes over.*Cancelled/s);
  expect(await asked('topics put logs.a --max-messages 3', 'y')).toMatch(/1 of 4 messages now.*Own settings/s);
  expect(await stored()).toBe(3);
  for (const harmless of ['topics put logs.a --max-messages 9', 'topics put fresh --compact']) {
    expect(await asked(harmless)).toMatch(/^Topic/);
  }
});

test('a terminal is shown progress, and a pipe is not', async () => {
  const cli = await startCli();
  const file = saved('{"topic":"a","data":1}\n'.repeat(10));
  expect((await onTerminal(cli, ['import', file])).screen).toMatch(/█+ 100%.*Imported 10 messages\.\r\n$/s);
  expect((await cli.run('import', file)).stderr).toBe('Imported 10 messages.\n');
});

test('no control character of a message reaches a terminal, and a pipe gets the same values', async () => {
  const cli = await startCli();
  await cli.seed([
    { topic: 'a', data: CONTROLS, contentType: 'text/plain', key: CONTROLS },
    { topic: 'a', data: { text: CONTROLS } },
  ]);
  for (const args of [['read', 'a'], ['read', 'a', '--raw'], ['read', 'a', '--json'], ['export']]) {
    const { code, screen } = await onTerminal(cli, args);
    expect({ code, screen }).toEqual({ code: 0, screen: expect.stringContaining('a\\u001b[2Jb\\u009bc\\u202ed') });
    // The command's own progress line clears itself.
    expect(screen.replaceAll('\r\n', '\n').replaceAll('\r\u001b[K', '')).not.toMatch(RAW_CONTROL);
  }
  expect(await cli.json('read', 'a')).toMatchObject([{ data: CONTROLS }, { data: { text: CONTROLS } }]);
  expect(await cli.ok('read', 'a', '--raw', '--limit', '1')).toBe(`${CONTROLS}\n`);
});
