import { expect, test } from 'vitest';
import { QuickSyncs } from '../../../storage/platform/quick-syncs.js';

/** Syncs one after another for a minute, and returns how long each slow and each quick one held the thread in all. */
function run(tookMs: (index: number, held: boolean) => number) {
  const syncs = new QuickSyncs();
  const heldMs = { quick: 0, slow: 0 };
  for (let nowMs = 0, index = 0; nowMs < 60_000; index++) {
    const held = syncs.allowed(nowMs);
    const ms = tookMs(index, held);
    syncs.note(nowMs, nowMs + ms, held);
    if (held) heldMs[ms < 1 ? 'quick' : 'slow'] += ms;
    nowMs += ms;
  }
  return heldMs;
}

test('a slow disk never holds the thread', () => {
  expect(run(() => 2)).toEqual({ quick: 0, slow: 0 });
});

test('a fast disk that is late now and then is still waited for', () => {
  expect(run((index) => (index % 1000 === 999 ? 4 : 0.25)).quick).toBeGreaterThan(58_000);
});

test.each([2, 50, 1000])(
  'a disk that stalls for %i ms whenever it is waited for gets a twentieth of the time',
  (ms) => {
    const { slow } = run((_, held) => (held ? ms : 0.25));
    expect(slow).toBeGreaterThan(0);
    expect(slow).toBeLessThanOrEqual((60_000 + 200) / 20 + ms);
  },
);
