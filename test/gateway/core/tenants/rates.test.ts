import { describe, expect, test } from 'vitest';
import { RateLimiter } from '../../../../gateway/core/tenants/rate-limiter.js';
import { Debts } from '../../../../gateway/scheduling/debts.js';
import { Throttle } from '../../../../gateway/scheduling/throttle.js';

const party = (subject?: string, id = 1) => ({ tenant: { id }, subject });

describe('a rate of 100 a second', () => {
  function meter() {
    const rates = new RateLimiter(1000);
    return (who, cost, nowMs) => {
      const quote = rates.check(who, { tenant: 100, perSubject: undefined }, cost, nowMs);
      if (quote.waitMs === 0) quote.take();
      return quote.waitMs === 0 ? cost : 0;
    };
  }

  test('holds against large batches from ever new subjects, and lets a small publish through beside them', () => {
    const send = meter();
    let [large, small] = [0, 0];
    for (let ms = 0; ms < 1_000_000; ms += 100) {
      large += send(party(`user ${ms}`), 1000, ms);
      if (ms % 1000 === 0) small += send(party('ana'), 1, ms);
    }
    expect(small).toBe(1000);
    expect(large + small).toBeGreaterThan(95_000);
    expect(large + small).toBeLessThanOrEqual(100_000 + 2100);
  });

  test("admits a key's large batch at any moment while tokens take all that they can", () => {
    const send = meter();
    let tokens = 0;
    for (let ms = 0; ms <= 10_000; ms++) for (const name of 'abc') tokens += send(party(name), 1, ms);
    expect(tokens).toBeGreaterThan(980);
    expect(tokens).toBeLessThanOrEqual(990);
    expect(send(party(), 1000, 10_000)).toBe(1000);
  });
});

test('paid debts are forgotten, and an unpaid one is kept however many come after it', () => {
  const debts = new Debts<number, number>((dueMs, nowMs) => dueMs <= nowMs);
  debts.set(-1, Infinity, 0);
  for (let ms = 0; ms < 100_000; ms++) debts.set(ms, ms + 100, ms);
  expect(debts.size).toBeLessThanOrEqual(1024);
  expect(debts.get(-1)).toBe(Infinity);
});

describe('the part of the event loop that goes to one who never stops', () => {
  /** Over ten minutes of steps of one length. Another party works after each, unless it is `alone`. */
  function share(who: (step: number) => object, stepMs: number, alone = false) {
    const rests = new Throttle();
    let [nowMs, steps] = [0, 0];
    while (nowMs < 600_000) {
      nowMs += stepMs;
      const [before, after] = [who(steps), who(++steps)];
      const own = rests.after(before, stepMs, nowMs);
      const binding = own.filter(({ scope }) => scope === 'tokens' || before.subject === after.subject);
      nowMs += Math.max(0, ...binding.map(({ ms }) => ms));
      if (!alone) rests.after(party('ana'), 0.01, nowMs);
    }
    return (steps * stepMs) / nowMs;
  }

  test.each([
    ['a subject in short steps', () => party('eve'), 2, 0.25],
    ['a subject in long steps', () => party('eve'), 40, 0.005],
    ['ever new subjects in long steps', (step) => party(`user ${step}`), 40, 0.5],
    ['keys in long steps', () => party(), 40, 0.5],
  ])('is bounded for %s', (_name, who, stepMs, expected) => {
    expect(share(who, stepMs)).toBeCloseTo(expected, 2);
  });

  test('is all of it for one who is alone', () => {
    expect(share(() => party('eve'), 40, true)).toBe(1);
  });
});
