import fc from 'fast-check';
import { expect, test } from 'vitest';
import { socketUrl } from '../../../sdk/connection/socket.js';
import { readPage } from '../../../sdk/messages/message.js';
import { Reader, Writer } from '../../../sdk/protocol/bytes.js';
import { readFields, writeFields } from '../../../sdk/protocol/fields.js';

const text = fc.oneof(
  fc.string({ unit: 'binary', maxLength: 200, size: 'max' }),
  fc.string({ maxLength: 200, size: 'max' }),
  fc.constantFrom('__proto__', 'constructor', '\ufeffkey', ''),
);
const RUNS = { seed: 1, numRuns: 1000 };

test('numbers, texts and bytes come back as they were written', () => {
  const property = fc.property(fc.maxSafeNat(), text, fc.uint8Array(), (number, words, bytes) => {
    const reader = new Reader(new Writer(1).number(number).text(words).bytes(bytes).view());
    expect([reader.number(), reader.text(), reader.bytes()]).toEqual([number, words, bytes]);
    reader.end();
  });
  fc.assert(property, RUNS);
});

test.each([127, 128, 16_383, 16_384, 2 ** 32, 2 ** 53 - 1])('the number %i survives', (number) => {
  expect(new Reader(new Writer().number(number).view()).number()).toBe(number);
});

test.each([43, 63, 64, 127, 128, 8191, 8192])('%i two-byte characters survive their length growing', (count) => {
  expect(new Reader(new Writer().text('é'.repeat(count)).view()).text()).toBe('é'.repeat(count));
});

test('fields come back as they were written', () => {
  const headers = fc.array(fc.tuple(text, text), { minLength: 1 }).map((pairs) => Object.fromEntries(pairs));
  const model = { key: text, id: text, publisher: text, contentType: text, generation: text, headers };
  const fields = fc.record(
    { ...model, expectedOffset: fc.maxSafeNat(), final: fc.constant(true) },
    { requiredKeys: [] },
  );
  const property = fc.property(fields, (given) => {
    const writer = new Writer();
    writeFields(writer, given);
    const read = readFields(new Reader(writer.view()), { maxHeaders: 64 }) ?? {};
    expect(Object.entries(read.headers ?? {})).toEqual(Object.entries(given.headers ?? {}));
    expect({ ...read, headers: undefined }).toEqual({ ...given, headers: undefined });
  });
  fc.assert(property, { ...RUNS, numRuns: 300 });
});

test('a client skips a field that it does not know, and the gateway refuses it', () => {
  const bytes = new Writer().number(2).byte(77).text('later').byte(1).text('ana').view();
  expect(readFields(new Reader(bytes))).toEqual({ key: 'ana' });
  expect(() => readFields(new Reader(bytes), { maxHeaders: 64 })).toThrow(/tag 77 is unknown/);
});

test('arbitrary bytes decode or fail with invalid_request, and with nothing else', () => {
  const bytes = fc.array(fc.oneof(fc.nat(9), fc.nat(255)), { maxLength: 60, size: 'max' });
  const decoders = [readPage, (reader) => readFields(reader, { maxHeaders: 2 }), (reader) => reader.json()];
  const property = fc.property(bytes, fc.constantFrom(...decoders), (input, decode) => {
    try {
      decode(new Reader(Uint8Array.from(input)));
    } catch (error) {
      expect(error.code).toBe('invalid_request');
    }
  });
  fc.assert(property, { ...RUNS, numRuns: 5000 });
});

test.each([
  ['http://127.0.0.1:4884', 'ws://127.0.0.1:4884/v1/ws'],
  [' HTTPS://Gateway.test/\r\n', 'wss://gateway.test/v1/ws'],
  ['ws://[::1]:4884/v1/ws', 'ws://[::1]:4884/v1/ws'],
  ['https://user:secret@app.test/mux/?a=1#b', 'wss://app.test/mux/v1/ws'],
])('the address %j leads to %s', (address, expected) => {
  expect(socketUrl(address)).toBe(expected);
});
