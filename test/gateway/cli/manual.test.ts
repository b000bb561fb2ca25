import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { MAIN, saved, startCli } from '../../support/cli.js';

test('every example in docs/cli.md works as written, in order', async () => {
  const { gateway, stored } = await startCli();
  const page = readFileSync(new URL('../../../docs/cli.md', import.meta.url), 'utf8');
  const examples = [...page.matchAll(/^```sh\n(.*?)^```/gms)].map(([, block]) => block);
  // A person would end `tail` with Ctrl-C.
  const command = `topicmux() { [ "$1" != tail ] || set -- "$@" --from earliest --limit 1; "$NODE" "$MAIN" "$@"; }`;
  const env = { NODE: process.execPath, MAIN, TOPICMUX_URL: gateway.url, TOPICMUX_KEY: gateway.adminKey };
  const cwd = dirname(saved(Buffer.from([0x89, 0x50]), 'logo.png'));
  const { stdout } = await promisify(execFile)('/bin/sh', ['-ec', [command, ...examples].join('\n')], { cwd, env });
  expect(stdout).toContain('chat.lobby #0  {"text": "hello"}');
  expect(await stored('files.logo')).toMatchObject([{ contentType: 'image/png', dataBase64: 'iVA=' }]);
  expect((await gateway.http.get('/v1/topics/orders.7', { tenant: 'staging' })).body.messages).toBe(1);
}, 300_000);
