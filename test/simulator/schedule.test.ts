import { afterEach, expect, test, vi } from 'vitest';
import { SteadyClock } from '../../storage/api/steady-clock.js';
import { Journal } from '../../storage/engine/journal.js';
import { Tombstones } from '../../storage/erasure/deletion/tombstones.js';
import { simulateSchedule } from './schedule-simulation.js';

const SEEDS = Number(process.env.SCHEDULE_SEEDS ?? 30);

afterEach(() => {
  vi.restoreAllMocks();
});

async function runSeeds() {
  const totals: Record<string, number> = {};
  for (let seed = 1; seed <= SEEDS; seed++) {
    const counters = await simulateSchedule(seed).catch((cause) => {
      throw new Error(`Seed ${seed}: ${cause}`, { cause });
    });
    for (const [name, count] of Object.entries(counters)) totals[name] = (totals[name] ?? 0) + count;
  }
  return totals;
}

test(
  'a scheduled message is appended once and never early, and a cancelled, replaced or deleted one never',
  async () => {
    for (const [name, total] of Object.entries(await runSeeds())) expect(total, name).toBeGreaterThan(0);
  },
  SEEDS * 5000,
);

test('the simulator fails when a scheduled message does not end', async () => {
  const { deleteFact } = Journal.prototype;
  vi.spyOn(Journal.prototype, 'deleteFact').mockImplementation(function (this: Journal, key) {
    if (!key.startsWith('scheduled/')) deleteFact.call(this, key);
  });
  await expect(runSeeds()).rejects.toThrow(/is there 2 times|is still there/);
});

test('the simulator fails when deletions pass over scheduled messages', async () => {
  vi.spyOn(Tombstones.prototype, 'coveringScheduled').mockReturnValue(undefined);
  await expect(runSeeds()).rejects.toThrow(/is still there|should have been erased/);
});

test('the simulator fails when a message is appended a millisecond early', async () => {
  const { now } = SteadyClock.prototype;
  vi.spyOn(SteadyClock.prototype, 'now').mockImplementation(function (this: SteadyClock) {
    return now.call(this) + 1;
  });
  await expect(runSeeds()).rejects.toThrow(/appended early/);
});
