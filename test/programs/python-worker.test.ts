import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { startTestGateway } from '../support/gateway.js';
import { groupAt } from '../support/groups.js';
import { publish } from '../support/requests.js';

const EXAMPLE = fileURLToPath(new URL('../../examples/worker.py', import.meta.url));

function startWorker(url: string, key: string) {
  // These flags hide every installed package, which leaves the standard library.
  const child = spawn('python3', ['-I', '-S', EXAMPLE], {
    env: { PATH: process.env.PATH, TOPICMUX_URL: url, TOPICMUX_KEY: key },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const worker = { child, stdout: '', stderr: '', exited: once(child, 'close').then(([code]) => code) };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      worker[name] += text;
    });
  }
  return worker;
}

test('the Python worker bills in order, gives up on a bad order, outlives a restart and stops on SIGTERM', async () => {
  const gateway = await startTestGateway();
  const { http } = gateway;
  const order = (amount) => ({ topic: 'orders.ana', data: { amount } });
  const worker = startWorker(gateway.url, gateway.adminKey);
  await publish(http, [1, -2, 3].map(order));
  await expect.poll(async () => (await http.get('/v1/groups/billing')).body.lag).toBe(0);
  expect((await http.get('/v1/topics/billing.failed/messages')).body.messages).toMatchObject([
    {
      data: { amount: -2 },
      headers: { 'topicmux-attempts': '3', 'topicmux-reason': 'ValueError: The amount is negative' },
    },
  ]);

  await gateway.close();
  await expect.poll(() => worker.stderr).toContain('Trying again');
  await gateway.restart();
  await publish(http, [order(4)]);
  await expect.poll(() => worker.stdout).toContain(': 4');
  worker.child.kill('SIGTERM');
  expect(await worker.exited).toBe(0);
  expect(worker.stdout).toBe('Billed orders.ana at 0: 1\nBilled orders.ana at 2: 3\nBilled orders.ana at 3: 4\n');
  expect(await groupAt(http, 'billing').info()).toMatchObject({ lag: 0, inFlight: 0 });
});

test('the Python worker exits with the cause when its key is refused', async () => {
  const worker = startWorker((await startTestGateway()).url, 'not-the-key');
  expect(await worker.exited).toBe(1);
  expect(worker.stderr).toMatch(/^PUT \/v1\/groups\/billing was refused: .*unauthorized/);
});
