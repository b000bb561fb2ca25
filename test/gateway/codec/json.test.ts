import { isUtf8 } from 'node:buffer';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkJson } from '../../../gateway/codec/json-scan.js';
import { parseExactJson } from '../../../gateway/core/filter/exact-json.js';
import { quote } from '../../../sdk/protocol/errors.js';

const RUNS = { seed: 4884, numRuns: 3000 };

/** Scans the bytes between neighbours that would change the answer if the scanner strayed into them. */
function accepts(bytes, after = '1"}]', depth = 128) {
  const padded = Buffer.concat([Buffer.from('['), bytes, Buffer.from(after)]);
  try {
    checkJson(padded, 1, 1 + bytes.length, depth);
    return true;
  } catch (error) {
    expect(error.code).toMatch(/^(invalid_request|too_large)$/);
    return false;
  }
}

function parses(bytes) {
  try {
    JSON.parse(bytes.toString());
    return isUtf8(bytes);
  } catch {
    return false;
  }
}

const document = fc
  .tuple(fc.jsonValue({ stringUnit: 'binary', maxDepth: 5 }), fc.constantFrom('', ' ', '\t\r'))
  .map(([value, indent]) => Buffer.from(JSON.stringify(value, null, indent)));
const neighbour = fc.constantFrom('1', '"', '}', ']', 'e', ':', ',', '.5', 'rue', ' ');

test('the scanner agrees with JSON.parse on damaged documents', () => {
  const damaged = fc
    .tuple(document, fc.nat(), fc.nat(2), fc.uint8Array({ maxLength: 2 }), fc.boolean())
    .map(([bytes, place, removed, inserted, cut]) => {
      const at = place % (bytes.length + 1);
      return Buffer.concat([bytes.subarray(0, at), inserted, cut ? Buffer.alloc(0) : bytes.subarray(at + removed)]);
    });
  fc.assert(
    fc.property(fc.oneof(document, damaged), neighbour, (bytes, after) => accepts(bytes, after) === parses(bytes)),
    RUNS,
  );
});

test('the scanner agrees with JSON.parse on any run of tokens', () => {
  const token = fc.constantFrom(...'{}[],:"\\ \n-+.eE01tu/', '"a"', '"a":', 'true', 'null', '\\u00e9', '\\u12', '\x01');
  const text = fc.array(token, { maxLength: 7 }).map((tokens) => Buffer.from(tokens.join('')));
  fc.assert(
    fc.property(text, neighbour, (bytes, after) => accepts(bytes, after) === parses(bytes)),
    { ...RUNS, numRuns: 20_000 },
  );
});

test('nesting is accepted up to the limit and no further, however deep', () => {
  const nested = (depth) => Buffer.from('['.repeat(depth) + ']'.repeat(depth));
  expect([128, 129, 1_000_000].map((depth) => accepts(nested(depth)))).toEqual([true, false, false]);
});

test('exact parsing gives what JSON.parse gives, but for the type of integers', () => {
  const plain = (value) => {
    if (value instanceof Map) return Object.fromEntries([...value].map(([name, member]) => [name, plain(member)]));
    if (Array.isArray(value)) return value.map(plain);
    return typeof value === 'bigint' ? Number(value) : value;
  };
  fc.assert(
    fc.property(document, (bytes) => {
      expect(JSON.stringify(plain(parseExactJson(bytes, 0, bytes.length)))).toBe(
        JSON.stringify(JSON.parse(`${bytes}`)),
      );
    }),
    RUNS,
  );
  const numbers = Buffer.from('[9007199254740993, -1, 1.0, 1e2]');
  expect(parseExactJson(numbers, 0, numbers.length)).toEqual([9007199254740993n, -1n, 1, 100]);
});

test('the excerpt in an error holds whole characters, wherever it is cut', () => {
  const check = (text) => () => checkJson(Buffer.from(text), 0, Buffer.byteLength(text), 128);
  for (const character of ['é', '订', '😀']) {
    for (const start of ['', 'x', 'xx', 'xxx']) {
      const whole = Math.floor((16 - start.length) / Buffer.byteLength(character));
      expect(check(start + character.repeat(20))).toThrow(`it has "${start}${character.repeat(whole)}" where`);
    }
  }
});

test('a long quotation is not cut inside a surrogate pair', () => {
  expect(quote(`${'a'.repeat(299)}😀`)).toBe(`"${'a'.repeat(299)}…"`);
  expect(quote(`${'a'.repeat(298)}😀b`)).toBe(`"${'a'.repeat(298)}😀…"`);
});
