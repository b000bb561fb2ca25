import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { startTestGateway } from '../support/gateway.js';

test('the blocks of docs/chat.md make one program, which prints what their comments say', async () => {
  const { url, adminKey } = await startTestGateway();
  const page = readFileSync(new URL('../../docs/chat.md', import.meta.url), 'utf8');
  const blocks = [...page.matchAll(/^```js\n(.*?)^```/gms)].map(([, code]) => code);
  const program = blocks.join('\n').replace('http://127.0.0.1:4884', url);
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', program], {
    cwd: new URL('../..', import.meta.url),
    env: { TOPICMUX_KEY: adminKey },
    timeout: 100_000,
  });
  expect(stderr).toBe('');
  // `joined` and `left` come by themselves, so their place among the other lines is not fixed.
  const lines = stdout.trim().split('\n');
  const isNotice = (line: string) => line.startsWith('Ben has');
  expect(lines.filter(isNotice)).toEqual(['Ben has joined a room', 'Ben has left a room']);
  const promised = [...program.matchAll(/console\.log.*; \/\/ ([^`\n]+)$/gm)].map(([, line]) => line);
  expect(promised).toHaveLength(8);
  expect(lines.filter((line) => !isNotice(line))).toEqual(promised);
});
