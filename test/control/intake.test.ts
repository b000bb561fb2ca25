import { expect, test } from 'vitest';
import { Intake } from '../../gateway/core/deletions/intake.js';
import { nextTurn } from '../../storage/clock.js';

/** Tenant 1 asks six times and then tenant 2 twice, in turns of that length. Returns each turn in which some entered, and who. */
async function entriesByTurn(turnMs: number, pacedTurns: number) {
  let nowMs = 0;
  const intake = new Intake({ now: () => nowMs, monotonic: () => nowMs, after: () => () => {} });
  const turns = [''];
  intake.paced = pacedTurns > 0;
  const tick = async () => {
    for (let turn = 1; turn <= 60; turn++) {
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
  return turns.flatMap((entered, turn) => (entered ? [`${turn}: ${entered}`] : []));
}

test('between passes, deletions enter at once', async () => {
  expect(await entriesByTurn(0, 0)).toEqual(['0: 11111122']);
});

test('during a pass one enters in eight turns, with tenants in rotation, and the rest when it ends', async () => {
  expect(await entriesByTurn(0, 30)).toEqual(['1: 1', '8: 2', '16: 1', '24: 2', '31: 1111']);
});

test('long turns let in more, and a clock that goes back stops nobody', async () => {
  expect(await entriesByTurn(16, 60)).toEqual(['1: 121', '2: 21', '3: 11', '4: 1']);
  expect((await entriesByTurn(-16, 60)).at(-1)).toBe('56: 1');
});
