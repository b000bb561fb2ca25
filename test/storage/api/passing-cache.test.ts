import { expect, test } from 'vitest';
import { PassingCache } from '../../../storage/api/passing-cache.js';

test('a trickle of entries that are used once does not fill a cache to its bound', () => {
  const cache = new PassingCache({ max: 10_000 });
  const startMs = performance.now();
  let most = 0;
  for (let second = 0; second < 3600; second++) {
    cache.admit(`key ${second}`, { second }, startMs + 1000 * second);
    expect(cache.get(`key ${second}`)).toEqual({ second });
    most = Math.max(most, cache.size);
  }
  expect(most).toBeGreaterThan(100);
  expect(most).toBeLessThan(130);
});
