import { expect, test } from 'vitest';
import type { Segment } from '../../../storage/log/segment.js';
import { ANYWHERE, Unerased } from '../../../storage/state/unerased.js';

test('a merge that never ends leaves listed exactly the segments that hold dead records', () => {
  const unerased = new Unerased(4096);
  const segments = [1, 5, 9].map((base) => ({ base }) as Segment);
  const [clean, listed, anywhere] = segments;
  unerased.add(listed, 6);
  unerased.add(anywhere, ANYWHERE);
  for (const segment of segments) unerased.take(segment);
  expect(segments.map((segment) => unerased.has(segment))).toEqual([false, true, true]);

  unerased.add(clean, 2);
  expect(segments.map((segment) => unerased.in(segment))).toEqual([new Set([2]), new Set([6]), ANYWHERE]);
});
