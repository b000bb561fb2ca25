import { afterEach, expect, test, vi } from 'vitest';
import { MemberCleanup } from '../../storage/partition/members/cleanup.js';
import { Memberships } from '../../storage/state/memberships.js';
import { simulateMembers } from './members.js';

/** `MEMBER_SEEDS=1000` runs more. */
const SEEDS = Number(process.env.MEMBER_SEEDS ?? 10);

afterEach(() => {
  vi.restoreAllMocks();
});

async function runSeeds() {
  const totals = { crashes: 0, diskErrors: 0, erasedNames: 0, refusals: 0, corrections: 0 };
  for (let seed = 1; seed <= SEEDS; seed++) {
    const counters = await simulateMembers(seed).catch((cause) => {
      throw new Error(`Seed ${seed}: ${cause}`, { cause });
    });
    for (const name of Object.keys(totals)) totals[name] += counters[name];
  }
  return totals;
}

test('across crashes, members see what their memberships allow, and ended ones leave no name', {
  timeout: SEEDS * 8000,
}, async () => {
  const totals = await runSeeds();
  for (const [name, total] of Object.entries(totals)) expect(total, name).toBeGreaterThan(0);
});

test('the simulation fails when a forgotten subject stays a member', async () => {
  vi.spyOn(MemberCleanup.prototype, 'carryOut').mockResolvedValue();
  await expect(runSeeds()).rejects.toThrow(/What members see/);
});

test("the simulation fails when a deleted topic's memberships are left on the disk", async () => {
  vi.spyOn(Memberships.prototype, 'hasMembers').mockReturnValue(false);
  await expect(runSeeds()).rejects.toThrow(/should have been erased|usage/);
});
