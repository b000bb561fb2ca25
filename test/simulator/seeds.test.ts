import { expect, test } from 'vitest';
import { simulate } from './simulation.js';

const BATCHES = 10;
const SEEDS_PER_BATCH = 20;

const batches = Array.from({ length: BATCHES }, (_, index) => [
  index * SEEDS_PER_BATCH + 1,
  (index + 1) * SEEDS_PER_BATCH,
]);

test.each(batches)('seeds %i to %i lose no write, bring back no deletion and reuse no offset', async (first, last) => {
  const totals = { acknowledged: 0, crashes: 0, diskErrors: 0, clockSteps: 0, erasures: 0, tornOverwrites: 0 };
  for (let seed = first; seed <= last; seed++) {
    const counters = await simulate(seed).catch((cause) => {
      throw new Error(`Replay it with: npm run simulate -- --seed ${seed}`, { cause });
    });
    for (const name of Object.keys(totals) as (keyof typeof totals)[]) totals[name] += counters[name];
  }
  for (const [name, total] of Object.entries(totals)) expect(total, name).toBeGreaterThan(0);
});

test.each([
  [1421, 'settings whose review met a disk error are not stored'],
  [5900, 'a full disk that has been freed does not refuse writes when a long pass ends'],
  [6116, 'what has expired stays hidden after a failed sync'],
  [6345, 'an erasure outlasts a passing disk error'],
  [7108, 'deleting a message that has expired leaves the floor above it'],
])('seed %i: %s', async (seed) => {
  // A step that lasts, a correction or a torn erasure would change the history in which the seed met its fault.
  expect((await simulate(seed, { clockSteps: false, revisions: false, tears: false })).acknowledged).toBeGreaterThan(0);
});

test('seed 3163: an erasure whose merge meets a full disk still removes an expired fact', async () => {
  expect((await simulate(3163)).erasures).toBeGreaterThan(0);
});
