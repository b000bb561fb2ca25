import { expect, test } from 'vitest';
import { simulate } from './simulation.js';

const BATCHES = 10;
const SEEDS_PER_BATCH = 20;

const batches = Array.from({ length: BATCHES }, (_, index) => [
  index * SEEDS_PER_BATCH + 1,
  (index + 1) * SEEDS_PER_BATCH,
]);

test.each(batches)('seeds %i to %i lose no write, bring back no deletion and reuse no offset', async (first, last) => {
  const totals = { acknowledged: 0, crashes: 0, diskErrors: 0, erasures: 0 };
  for (let seed = first; seed <= last; seed++) {
    const counters = await simulate(seed).catch((cause) => {
      throw new Error(`Replay it with: npm run simulate -- --seed ${seed}`, { cause });
    });
    for (const name of Object.keys(totals) as (keyof typeof totals)[]) totals[name] += counters[name];
  }
  for (const [name, total] of Object.entries(totals)) expect(total, name).toBeGreaterThan(0);
});
