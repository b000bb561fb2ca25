import { expect, test } from 'vitest';
import { toUtf8 } from '../../../gateway/codec/text.js';

test('UTF-8 and UTF-16 give the same text, with or without a byte order mark', () => {
  const text = '{"city":"华东😀"}';
  for (const saved of [text, `\ufeff${text}`]) {
    const forms = [Buffer.from(saved), Buffer.from(saved, 'utf16le'), Buffer.from(saved, 'utf16le').swap16()];
    expect(forms.map((bytes) => toUtf8(bytes).toString())).toEqual([text, text, text]);
  }
});

test('zero bytes and invalid UTF-8 pass unchanged, and invalid UTF-16 is refused', () => {
  for (const text of ['\0\0\0\0a line', 'a line\0', 'caf\xe9', '']) {
    expect(toUtf8(Buffer.from(text, 'latin1')).toString('latin1')).toBe(text);
  }
  expect(() => toUtf8(Buffer.from('\ufeff"\ud800"', 'utf16le'))).toThrow('begins like UTF-16');
});
