import { expect, test } from 'vitest';
import { Intake } from '../../gateway/core/deletions/intake.js';
import { nextTurn } from '../../storage/clock.js';

/** Tenant 1 asks six times and then tenant 2 twice, in turns of that length. Returns who entered in each turn. */
async function entriesByTurn(turnMs: number, pacedTurns: number) {
  let nowMs = 0;
  const intake = new Intake({ now: () => nowMs, after: () => () => {} });
  const turns = [''];
  intake.paced = pacedTurns > 0;
  const tick = async () => {
    for (let turn = 1; turn <= 10; turn++) {
      await nextTurn();
      nowMs += turnMs;
      intake.paced = turn <= pacedTurns;
      turns.push('');
    }
  };
  const enter = async (tenant: number) => {
    await intake.enter(tenant);
    turns[turns.length - 1] += tenant;
  };
  await Promise.all([tick(), ...[1, 1, 1, 1, 1, 1, 2, 2].map(enter)]);
  return turns.filter(Boolean);
}

test('between passes, deletions enter at once', async () => {
  expect(await entriesByTurn(0, 0)).toEqual(['11111122']);
});

test('during a pass they enter one to a turn with tenants in rotation, and the rest when it ends', async () => {
  expect(await entriesByTurn(0, 5)).toEqual(['1', '2', '1', '2', '1', '111']);
});

test('long turns let in more, and a clock that goes back stops nobody', async () => {
  expect(await entriesByTurn(9, 10)).toEqual(['121', '211', '11']);
  expect(await entriesByTurn(-9, 10)).toEqual([...'12121111']);
});
