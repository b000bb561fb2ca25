import { expect, test } from 'vitest';
import { judge } from './level.js';

const series = (valueAt) => Array.from({ length: 80 }, (_, index) => valueAt(index));

test('the soak takes a warm-up and a sawtooth for level', () => {
  const values = series((index) => Math.min(index, 30) * 10 + (index % 4) * 50);
  expect(judge(values, 0).level).toBe(true);
});

test('the soak takes steady growth for a leak', () => {
  const values = series((index) => 300 + index);
  expect(judge(values, 0)).toEqual({ earlier: 350, later: 370, level: false });
});
