import { expect, test } from 'vitest';
import { Scheduler } from '../../../gateway/scheduling/scheduler.js';
import { nextTurn } from '../../../storage/api/clock.js';

/** Three jobs of 1 ms slices, beside other work that takes `foregroundMs` in each turn. Returns each turn's slices. */
async function slicesByTurn(foregroundMs: number) {
  let nowMs = 0;
  const scheduler = new Scheduler({ now: () => nowMs, monotonic: () => nowMs, after: () => () => {} });
  const turns = [''];
  const jobs = [...'abc'].map(async (name) => {
    for (let slice = 0; slice < 4; slice++) {
      await scheduler.backgroundTurn();
      turns[turns.length - 1] += name;
      nowMs++;
    }
  });
  for (let turn = 0; turn < 30; turn++) {
    nowMs += foregroundMs;
    await nextTurn();
    turns.push('');
  }
  await Promise.all(jobs);
  return turns.filter(Boolean);
}

test('on a quiet gateway, all partitions together run one slice of background work in a turn', async () => {
  expect(await slicesByTurn(0)).toEqual([...'abcabcabcabc']);
});

test('on a busy gateway, background work gets a share of each long turn', async () => {
  expect(await slicesByTurn(6)).toEqual(['abca', 'bcab', 'cabc']);
});

test("beside publishers, a read's slice is as long as its wait, within bounds", async () => {
  let nowMs = 0;
  const scheduler = new Scheduler({ now: () => nowMs, monotonic: () => nowMs, after: () => () => {} });
  const sliceAfter = (waitMs: number) => {
    const slice = scheduler.read(1, () => scheduler.readSliceMs);
    nowMs += waitMs;
    return slice.finally(nextTurn);
  };
  expect(await sliceAfter(0)).toBe(2);
  scheduler.noteWrite();
  expect([await sliceAfter(0), await sliceAfter(1), await sliceAfter(9)]).toEqual([0.25, 1, 2]);
  nowMs += 1000;
  expect(await sliceAfter(0)).toBe(2);
});
