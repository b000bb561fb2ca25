import { afterEach, expect, test, vi } from 'vitest';
import { Groups } from '../../storage/partition/groups/groups.js';
import { Ledger } from '../../storage/partition/groups/ledger.js';
import { simulateRedrive } from './redrive.js';

/** `REDRIVE_SEEDS=1000` runs more. */
const SEEDS = Number(process.env.REDRIVE_SEEDS ?? 15);

afterEach(() => {
  vi.restoreAllMocks();
});

async function runSeeds() {
  const totals = { crashes: 0, diskErrors: 0, clockSteps: 0, redriven: 0 };
  for (let seed = 1; seed <= SEEDS; seed++) {
    const counters = await simulateRedrive(seed).catch((cause) => {
      throw new Error(`Seed ${seed}: ${cause}`, { cause });
    });
    for (const name of Object.keys(totals)) totals[name] += counters[name];
  }
  return totals;
}

test('across crashes and clock steps, a redriven message reaches its own group only', {
  timeout: SEEDS * 4000,
}, async () => {
  const totals = await runSeeds();
  for (const [name, total] of Object.entries(totals)) expect(total, name).toBeGreaterThan(0);
});

test("the simulation fails when a redrive takes another group's dead letters", async () => {
  const { redriveGroup } = Groups.prototype;
  vi.spyOn(Groups.prototype, 'redriveGroup').mockImplementation(function (this: Groups, spec, request) {
    return redriveGroup.call(this, spec, { ...request, name: 'jobs' });
  });
  await expect(runSeeds()).rejects.toThrow(/more often than it gave up|has lost/);
});

test("the simulation fails when a group's progress is not saved", async () => {
  vi.spyOn(Ledger.prototype, 'save').mockImplementation(() => {});
  await expect(runSeeds()).rejects.toThrow(/what it had finished|has lost/);
});
