import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

/** Rejects unless the program exits by itself, with 0. */
async function run(example: string) {
  const path = fileURLToPath(new URL(`../../examples/${example}`, import.meta.url));
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [path], { timeout: 100_000 });
  expect(stderr).toBe('');
  return stdout.trim().split('\n');
}

test('the quickstart publishes, filters, reads and erases', async () => {
  expect(await run('quickstart.js')).toEqual([
    'Stored 1000 readings, each in a topic of its own.',
    'sensor.999 is hot: 99.9',
    'The latest from sensor.7: {"celsius":0.7}',
    'sensor.7 is erased.',
  ]);
});

test('the offboarding example erases one user, then one tenant, and leaves the other', async () => {
  expect(await run('offboarding.js')).toEqual([
    "acme's message to ana is on disk: false",
    'Exported user.ben~40example~2Ecom.inbox: acme wrote to ben@example.com',
    'acme is erased.',
    'Its connection now gets: unauthorized',
    "acme's messages are on disk: false",
    "globex's messages are on disk: true",
  ]);
});

test('the worker-pool example bills each customer in order, and gives up on one order', async () => {
  expect(await run('worker-pool.js')).toEqual([
    'Billed ana: 1, 2, 3',
    'Billed ben: 1, 3',
    'Billed cho: 1, 2, 3',
    'Gave up on orders.ben at 1 after 3 attempts: The amount is negative',
  ]);
});
