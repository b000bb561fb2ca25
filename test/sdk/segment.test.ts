import fc from 'fast-check';
import { expect, test } from 'vitest';
import { segment, unsegment } from '../../sdk/index.js';
import { hasWildcard, isReserved, normalizePattern } from '../../sdk/protocol/names.js';

const unit = fc.oneof(
  fc.constantFrom(...'~u0E.*$,/% é\u0301\0'),
  fc.integer({ min: 0, max: 0xffff }).map((code) => String.fromCharCode(code)),
);

test.each([
  ['room-7_A', 'room-7_A'],
  ['ana@example.com', 'ana~40example~2Ecom'],
  ['', '~'],
  ['~', '~7E'],
  ['~7E', '~7E7E'],
  ['$deletions', '~24deletions'],
  ['**', '~2A~2A'],
  ['\u00e9', '~E9'],
  ['e\u0301', 'e~u0301'],
  ['\ud800', '~uD800'],
  ['\ufffd', '~uFFFD'],
  ['😀', '~uD83D~uDE00'],
])('segment(%j) is %s for ever', (id, expected) => {
  expect(segment(id)).toBe(expected);
  expect(unsegment(expected)).toBe(id);
});

test('any id becomes one plain segment that the gateway and URLs leave alone, and comes back unchanged', () => {
  const property = fc.property(fc.string({ unit, maxLength: 40 }), (id) => {
    const name = segment(id);
    expect(normalizePattern(name)).toBe(name);
    expect(encodeURIComponent(name)).toBe(name);
    expect([name.includes('.'), hasWildcard(name), isReserved(name)]).toEqual([false, false, false]);
    expect(unsegment(name)).toBe(id);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('a number is its digits, and a missing id is refused instead of becoming "undefined"', () => {
  expect([segment(42), segment(9007199254740993n), segment(1.5)]).toEqual(['42', '9007199254740993', '1~2E5']);
  for (const id of [undefined, null, Number.NaN, {}]) expect(() => segment(id)).toThrow(/takes a string or a number/);
});

test.each(['', '~41', '~7e', '~u00E9', '~~', 'a.b', 'a~'])(
  'unsegment refuses %j, which segment cannot make',
  (text) => {
    expect(() => unsegment(text)).toThrow(expect.objectContaining({ code: 'invalid_topic' }));
  },
);
