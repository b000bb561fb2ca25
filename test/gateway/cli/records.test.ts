import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RecordSplitter } from '../../../gateway/cli/client/records.js';

function split(text: string | Buffer, chunkBytes: number) {
  const bytes = Buffer.from(text);
  const splitter = new RecordSplitter();
  const entries = [];
  for (let at = 0; at < bytes.length; at += chunkBytes)
    entries.push(...splitter.push(bytes.subarray(at, at + chunkBytes)));
  splitter.end();
  return entries.map(({ json, line }) => ({ text: json.toString(), line }));
}

test('every layout gives the same messages and their lines, wherever the chunks are cut', () => {
  const layouts = [
    (items: string[], eol: string) => items.join(eol),
    (items: string[], eol: string) => `${eol}${items.join(`${eol} ${eol}\ufeff`)}${eol}`,
    (items: string[], eol: string) => `[${eol}${items.join(`,${eol}`)}]`,
    (items: string[], eol: string) => `{ "messages" :${eol}[${items.join(',')}]${eol}}`,
  ];
  const values = fc.array(fc.oneof(fc.jsonValue(), fc.constantFrom('\\', '"}', '\\"{', '订单')), { maxLength: 5 });
  const property = fc.property(
    values,
    fc.constantFrom(...layouts),
    fc.constantFrom('\n', '\r\n', '\r'),
    fc.constantFrom(0, 2),
    fc.integer({ min: 1, max: 40 }),
    (payloads, layout, eol, indent, chunkBytes) => {
      const items = payloads.map((data, n) =>
        JSON.stringify({ topic: `t${n}`, data }, null, indent).replaceAll('\n', eol),
      );
      const text = layout(items, eol);
      const expected = items.map((item) => ({
        text: JSON.stringify(JSON.parse(item)),
        line: text.slice(0, text.indexOf(item)).split(eol).length,
      }));
      expect(split(text, chunkBytes)).toEqual(expected);
    },
  );
  fc.assert(property, { seed: 9, numRuns: 400 });
});

const GOOD = '{"topic":"a","data":1}';

test.each([
  ['a string that is not closed', `${GOOD}\n{"topic":"a","data":"x\n${GOOD}`, 2, 'closing quote'],
  ['a missing brace', `${GOOD}\n\n{"topic":"a","data":1\n${GOOD}`, 3, '"," or "}"'],
  ['a line cut after a colon', `{"topic":"a","data":\n${GOOD}\n${GOOD}`, 1, '"," or "}"'],
  ['a last line that is cut short', `${GOOD}\r\n{"topic":"a"`, 2, 'it ends'],
  ['single quotes', `${GOOD}\n{'topic':'a'}`, 2, 'double quotes'],
  ['CSV', 'topic,data\na,1', 1, 'is not a message'],
  ['a bare payload', `${GOOD}\n{"amount":3}`, 2, 'publish --lines'],
  ['a bad name', `${GOOD}\n{"topic":"a b","data":1}`, 2, 'not a valid topic name'],
  ['a list that is cut short', `[${GOOD},\n${GOOD}`, 2, 'not closed'],
])('%s is refused with its line', (_name, text, line, words) => {
  for (const chunkBytes of [1, 1000]) {
    expect(() => split(text, chunkBytes)).toThrow(
      expect.objectContaining({ line, message: expect.stringContaining(words) }),
    );
  }
});

test('what is not a message is quoted in whole characters, wherever the chunks are cut', () => {
  // The full-width brace begins with the same byte as a byte order mark.
  for (const character of ['订', '｛', '😀']) {
    for (const chunkBytes of [1, 2, 5, 27, 1000]) {
      const quoted = new RegExp(`^"(${character})+" is not a message`);
      expect(() => split(`${GOOD}\n${character.repeat(30)}`, chunkBytes)).toThrow(quoted);
    }
  }
});

test('text that ends inside a character is refused', () => {
  const cut = Buffer.from(`${GOOD}\n订`).subarray(0, -1);
  expect(() => split(cut, 1000)).toThrow(expect.objectContaining({ line: 2 }));
});
