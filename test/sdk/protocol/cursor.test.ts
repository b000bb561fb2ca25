import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseFrom } from '../../../gateway/core/messaging/read/read-plan.js';
import { formatCursor, parseCursor } from '../../../sdk/protocol/cursor.js';

const RUNS = { seed: 4884, numRuns: 1000 };
const invalidCursor = expect.objectContaining({ code: 'invalid_cursor' });

const number = fc.oneof(fc.nat(300), fc.maxSafeNat());
const positions = (length) => fc.array(number, { minLength: length, maxLength: length });
const cursor = fc.oneof(
  fc.record({ kind: fc.constant('topic'), scope: number, topicId: number, offset: number, sequence: number }),
  fc.integer({ min: 1, max: 64 }).chain((length) =>
    fc.record({
      kind: fc.constant('many'),
      scope: number,
      positions: positions(length),
      newest: fc.option(fc.record({ count: number, through: positions(length) }), { nil: undefined }),
    }),
  ),
);

test('any cursor is URL-safe, and reads back as it was', () => {
  fc.assert(
    fc.property(cursor, (value) => {
      expect(formatCursor(value)).toMatch(/^[\w-]+$/);
      expect(parseCursor(formatCursor(value))).toEqual(value);
    }),
    RUNS,
  );
});

test('a cursor that was changed, cut or extended is invalid_cursor', () => {
  const inserted = fc.string({ maxLength: 2 });
  fc.assert(
    fc.property(cursor, fc.nat(), fc.nat(2000), inserted, (value, place, removed, text) => {
      const good = formatCursor(value);
      const at = place % (good.length + 1);
      const bad = good.slice(0, at) + text + good.slice(at + removed);
      fc.pre(bad !== good);
      expect(() => parseCursor(bad)).toThrow(invalidCursor);
    }),
    RUNS,
  );
});

test('arbitrary text is invalid_cursor', () => {
  fc.assert(
    fc.property(fc.oneof(fc.string({ unit: 'binary' }), fc.base64String()), (text) => {
      expect(() => parseCursor(text)).toThrow(invalidCursor);
    }),
    RUNS,
  );
});

test('from reads any RFC 3339 time', () => {
  const date = fc.date({ min: new Date(0), max: new Date('9999-01-01'), noInvalidDate: true });
  fc.assert(
    fc.property(date, (time) => {
      expect(parseFrom(time.toISOString())).toEqual({ kind: 'time', timeMs: time.getTime() });
    }),
    RUNS,
  );
  const noon = { kind: 'time', timeMs: Date.UTC(2030, 0, 31, 12) };
  for (const text of ['2030-01-31t12:00:00z', '2030-01-31T14:00:00+02:00', '2030-01-31 14:00:00 02:00']) {
    expect(parseFrom(text)).toEqual(noon);
  }
  expect(parseFrom('2030-01-31T11:59:59.999001Z')).toEqual(noon);
});

test.each([
  '2030-02-30T00:00:00Z',
  '2030-01-31T12:00:00',
  '2030-01-31',
  '2030-01-31T24:00:00Z',
  '-1',
  '1.5',
  '',
  'now',
])('from refuses %j', (text) => {
  expect(() => parseFrom(text)).toThrow(expect.objectContaining({ code: 'invalid_request' }));
});
