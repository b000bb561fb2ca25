import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Reader, Writer } from '../../../sdk/protocol/bytes.js';
import { readFields, writeFields } from '../../../sdk/protocol/fields.js';
import type { MessageFields } from '../../../storage/api/message.js';
import { decodeFields, encodeFields } from '../../../storage/log/extensions.js';
import { copyFields } from '../../../storage/log/wire-fields.js';

const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.string({ maxLength: 200, size: 'max' }),
  fc.stringMatching(/^\w*$/),
);
const anyFields = fc.record(
  { key: text, id: text, publisher: text, contentType: text, headers: fc.dictionary(text, text), replaces: fc.nat() },
  { requiredKeys: [] },
);

/** Returns whether they were copied. */
function expectSameAsDecoded(fields: MessageFields) {
  const stored = encodeFields(fields);
  const copied = new Writer().byte(9);
  if (!copyFields(copied, stored, 0, stored.length)) {
    expect([...copied.view()]).toEqual([9]);
    return false;
  }
  const decoded = new Writer();
  writeFields(decoded, decodeFields(stored, 0, stored.length));
  expect(copied.length).toBe(1 + decoded.length);
  expect(readFields(new Reader(copied.view().subarray(1)))).toEqual(readFields(new Reader(decoded.view())));
  return true;
}

test('a client reads the same fields whether they were copied or decoded', () => {
  fc.assert(
    fc.property(anyFields, (fields) => void expectSameAsDecoded(fields)),
    { seed: 1, numRuns: 500 },
  );
});

test('the usual fields are copied, and escapes, rare fields and very many headers are left to be decoded', () => {
  const many = (count: number) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`h${index}`, '']));
  expect(expectSameAsDecoded({ key: 'é', id: '1', publisher: 'ana', headers: { type: 'a:b,{}', 2: '' } })).toBe(true);
  expect(expectSameAsDecoded({ key: 'k', headers: many(63) })).toBe(true);
  for (const fields of [{ headers: { a: '"' } }, { headers: { a: '\n' } }, { replaces: 1 }, { headers: many(64) }]) {
    expect(expectSameAsDecoded(fields)).toBe(false);
  }
});
