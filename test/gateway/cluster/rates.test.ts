/** Four nodes' limiters and one ledger, on a clock that the test moves. */
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { RemoteNode } from '../../../gateway/cluster/links/remote-node.js';
import { ClusterQuotas } from '../../../gateway/cluster/rates/cluster-quotas.js';
import { RateLimiter } from '../../../gateway/core/tenants/rate-limiter.js';
import { nextTurn } from '../../../storage/api/clock.js';
import { FakeClock } from '../../simulator/fake-clock.js';

const [RATE, SECONDS, STEP_MS] = [1000, 60, 10];

interface Sender {
  node: number;
  batch: number;
  everyMs?: number;
  fromMs?: number;
  subject?: string;
}

/** How much each sender got through, and how often it was refused. */
async function simulate(senders: Sender[]) {
  const clock = new FakeClock();
  const routing = { linkToControlOwner: async () => nodes[0], closing: new AbortController().signal };
  const nodes = [0, 1, 2, 3].map(() => new ClusterQuotas(routing, clock));
  const limiters = nodes.map((node) => new RateLimiter(1000, (name, bucket) => node.took(name, bucket)));
  const results = senders.map(() => ({ sent: 0, refused: 0 }));
  for (let nowMs = 0; nowMs < 1000 * SECONDS; nowMs += STEP_MS) {
    for (const [index, { node, batch, everyMs = STEP_MS, fromMs = 0, subject }] of senders.entries()) {
      if (nowMs < fromMs || nowMs % everyMs !== 0) continue;
      const rates = { tenant: RATE, perSubject: undefined };
      const check = limiters[node].check({ tenant: { id: 1 }, subject }, rates, batch, nowMs);
      if (check.waitMs > 0) results[index].refused++;
      else {
        check.take();
        results[index].sent += batch;
      }
    }
    await nextTurn();
    clock.advance(STEP_MS);
  }
  return { results, total: results.reduce((sum, { sent }) => sum + sent, 0) };
}

const onEachNode = (sender: Omit<Sender, 'node'>) => [0, 1, 2, 3].map((node) => ({ ...sender, node }));

test.each([20, 300, 1000])('floods of %i to a batch get the rate, and one burst for each node', async (batch) => {
  const { results, total } = await simulate(onEachNode({ batch }));
  expect(total).toBeGreaterThan(RATE * SECONDS);
  expect(total).toBeLessThanOrEqual(RATE * SECONDS + 4 * 1.1 * RATE);
  for (const { sent } of results) expect(sent).toBeGreaterThan(total / 10);
});

test('a tenant just within its rate is never refused, on one node or over all', async () => {
  for (const senders of [[{ node: 2, batch: 99, everyMs: 100 }], onEachNode({ batch: 24, everyMs: 100 })]) {
    for (const { refused } of (await simulate(senders)).results) expect(refused).toBe(0);
  }
});

test('a node that starts late gets its part, and does not shut the first out', async () => {
  const { results } = await simulate([
    { node: 0, batch: 20 },
    { node: 1, batch: 20, fromMs: 10_000 },
  ]);
  expect(results[0].sent).toBeGreaterThan(25 * RATE);
  expect(results[1].sent).toBeGreaterThan(15 * RATE);
});

test('a subject gets one share over all nodes, and a key is not delayed by it', async () => {
  const key = { node: 1, batch: 10, everyMs: 100, fromMs: 5000 };
  const { results, total } = await simulate([key, ...onEachNode({ batch: 20, subject: 'ana' })]);
  expect(results[0].refused).toBe(0);
  expect(total - results[0].sent).toBeLessThanOrEqual((RATE / 2) * (SECONDS + 4 * 1.1));
});

test('connections do not wait again for a node that let a question time out, until it answers one', async () => {
  const clock = new FakeClock();
  const questions = [];
  const node = Object.assign(Object.create(RemoteNode.prototype), {
    countConnections: () => new Promise((resolve, reject) => questions.push({ resolve, reject })),
  });
  const askMembers = (ask) => ask(node, 'stalled').catch(() => []);
  const quotas = new ClusterQuotas({ askMembers }, clock);
  const count = () => quotas.connectionsElsewhere({ tenant: { id: 1 } });

  const first = count();
  await clock.advance(3000);
  questions[0].reject(new Error('Timed out'));
  expect(await first).toEqual([]);
  expect(await count()).toEqual([]);

  await questions[1].resolve('late');
  const patient = count();
  await setTimeout(500);
  questions[2].resolve('slow');
  expect(await patient).toEqual(['slow']);
});
