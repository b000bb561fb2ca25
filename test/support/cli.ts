import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import type { GatewayOptions } from '../../gateway/index.js';
import { temporaryFolder } from './files.js';
import { startTestGateway } from './gateway.js';
import { spawnCommand } from './process.js';

export const MAIN = fileURLToPath(new URL('../../dist/gateway/cli/main.js', import.meta.url));

export function saved(content: string | Buffer, name = 'input') {
  const file = join(temporaryFolder(), name);
  writeFileSync(file, content);
  return file;
}

export function parseLines(text: string) {
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

/** A failure is status 1 and a single line on standard error. Returns that line. */
export function failure({ code, stdout, stderr }: { code: number; stdout: string; stderr: string }) {
  expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(/^error: .+\n$/) });
  return stderr.trim();
}

export async function startCli(options?: GatewayOptions) {
  const gateway = await startTestGateway(options);
  const env = { TOPICMUX_URL: gateway.url, TOPICMUX_KEY: gateway.adminKey };
  const start = (...args: string[]) => spawnCommand(args, env);
  const pipe = (input: string | Buffer, ...args: string[]) => {
    const { child, exited } = start(...args);
    child.stdin.on('error', () => {}).end(input);
    return exited;
  };
  const run = (...args: string[]) => pipe('', ...args);
  const ok = async (...args: string[]) => {
    const result = await run(...args);
    expect(result).toMatchObject({ code: 0 });
    return result.stdout;
  };

  return {
    gateway,
    start,
    pipe,
    run,
    ok,
    json: async (...args: string[]) => parseLines(await ok(...args, '--json')),
    fails: async (...args: string[]) => failure(await run(...args)),
    async seed(messages: object[]) {
      expect((await gateway.http.post('/v1/messages', messages)).body.failed).toBe(0);
    },
    /** What a topic holds, as the HTTP API gives it. */
    async stored(topic: string, query = '') {
      return (await gateway.http.get(`/v1/topics/${topic}/messages?limit=10000${query}`)).body.messages ?? [];
    },
  };
}
