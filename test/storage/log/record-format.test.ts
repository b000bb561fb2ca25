import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeVarints, fromZigzag, readVarint, toZigzag } from '../../../sdk/protocol/varint.js';
import { decodeFields, encodeFactKey, encodeFields, factKeyOf } from '../../../storage/log/extensions.js';
import { checkTogether } from '../../../storage/log/joint-checksum.js';
import { HEADER_BYTES, RecordType, RecordView } from '../../../storage/log/record.js';
import { RecordBuffer } from '../../../storage/log/record-buffer.js';
import { Scanner, Step } from '../../../storage/log/scanner.js';
import { decodeSegmentHeader, encodeSegmentHeader, SEGMENT_HEADER_BYTES } from '../../../storage/log/segment-header.js';
import { encodeVarints, fromSortable, sortable } from '../../../storage/platform/numbers.js';
import { factKey, parseFactKey } from '../../../storage/state/fact-keys.js';
import { decodeResults, encodeResults, newResults } from '../../../storage/state/sessions.js';
import { decodeSnapshot, encodeSnapshot } from '../../../storage/state/topic-snapshot.js';

fc.configureGlobal({ seed: 1, numRuns: 200 });

const SALT = 77;
const whole = fc.oneof(fc.nat(300), fc.maxSafeNat());
const u32 = fc.nat(2 ** 32 - 1);
const text = fc.string({ unit: 'binary' });
const bytes = (maxLength: number) => fc.uint8Array({ maxLength, size: 'max' }).map((array) => Buffer.from(array));
const contents = fc.record({
  tenant: u32,
  time: fc.nat(2 ** 48 - 1),
  topicId: whole,
  offset: whole,
  name: bytes(255),
  extensions: bytes(40),
  payload: bytes(200),
});
const records = fc.array(contents, { minLength: 1, maxLength: 6 });
type Contents = typeof contents extends fc.Arbitrary<infer T> ? T : never;

function logOf(all: Contents[], salt = SALT) {
  const buffer = new RecordBuffer();
  const ends = all.map(({ name, extensions, payload, ...header }, index) => {
    buffer.add(
      { ...header, type: RecordType.Message, flags: 0, format: 0, sequence: index + 1 },
      name,
      extensions,
      payload,
    );
    buffer.record.seal(salt, 0);
    return buffer.length;
  });
  return { log: Buffer.from(buffer.bytes), ends };
}

function scan(log: Buffer, windowBytes = 64) {
  const file = { salt: SALT, bytes: log.length, read: (into: Uint8Array, at: number) => log.copy(into, 0, at) };
  const scanner = new Scanner(file, 0, Buffer.alloc(windowBytes));
  const found: Contents[] = [];
  let damagedBytes = 0;
  for (let step = scanner.next(); step !== Step.End; step = scanner.next()) {
    if (step === Step.Damage) {
      damagedBytes += scanner.damage.length;
      scanner.salvage();
      continue;
    }
    const { tenant, time, topicId, offset, nameStart, nameEnd, payloadStart, end } = scanner.record;
    const part = (from: number, to: number) => Buffer.from(scanner.record.bytes.subarray(from, to));
    const parts = {
      name: part(nameStart, nameEnd),
      extensions: part(nameEnd, payloadStart),
      payload: part(payloadStart, end),
    };
    found.push({ tenant, time, topicId, offset, ...parts });
  }
  return { found, damagedBytes };
}

function flip(buffer: Buffer, bit: number) {
  buffer[bit >> 3] ^= 1 << (bit & 7);
}

test('records come back as they were written, through a window of any size', () => {
  fc.assert(
    fc.property(records, fc.integer({ min: 1, max: 2000 }), (all, windowBytes) => {
      expect(scan(logOf(all).log, windowBytes)).toEqual({ found: all, damagedBytes: 0 });
    }),
  );
});

test('a flipped bit costs the one record that it is in', () => {
  const property = fc.property(records, u32, (all, place) => {
    const { log, ends } = logOf(all);
    const bit = place % (8 * log.length);
    const hit = ends.findIndex((end) => bit < 8 * end);
    flip(log, bit);
    expect(scan(log)).toEqual({ found: all.toSpliced(hit, 1), damagedBytes: ends[hit] - (ends[hit - 1] ?? 0) });
  });
  fc.assert(property, { numRuns: 100 });
});

test('records that are checked together pass only if all are intact, and are left as they were', () => {
  const property = fc.property(fc.array(contents, { minLength: 10, maxLength: 30 }), u32, (all, place) => {
    const { log, ends } = logOf(all);
    const record = new RecordView(log);
    expect(checkTogether(record, 0, log.length, SALT)).toBe(log.length);
    expect(checkTogether(record, ends[0], log.length - 1, SALT)).toBe(ends.at(-2));
    expect(checkTogether(record, 0, log.length, SALT + 1)).toBeUndefined();
    expect(log.equals(logOf(all).log)).toBe(true);

    const bit = place % (8 * log.length);
    const hit = ends.findIndex((end) => bit < 8 * end);
    flip(log, bit);
    expect(checkTogether(record, 0, log.length, SALT) ?? 0).toBeLessThan(ends[hit]);
    expect(scan(log, 2 ** 14).found).toEqual(all.toSpliced(hit, 1));
  });
  fc.assert(property, { numRuns: 50 });
});

test('noise between records is passed over, and none of it is taken for a record', () => {
  const property = fc.property(records, bytes(150), u32, (all, noise, place) => {
    const { log, ends } = logOf(all);
    const at = [0, ...ends][place % (ends.length + 1)];
    expect(scan(Buffer.concat([log.subarray(0, at), noise, log.subarray(at)]))).toEqual({
      found: all,
      damagedBytes: noise.length,
    });
  });
  fc.assert(property, { numRuns: 100 });
});

test("another segment's records inside a damaged payload do not pass for this one's", () => {
  const property = fc.property(records, contents, (inner, outer) => {
    const { log } = logOf([{ ...outer, payload: logOf(inner, SALT + 1).log }]);
    flip(log, 0);
    expect(scan(log).found).toEqual([]);
  });
  fc.assert(property, { numRuns: 30 });
});

const origin = fc.record({ topic: text, generation: text, offset: whole });
const headers = fc.dictionary(fc.oneof(text, fc.constant('__proto__')), text, { minKeys: 1 });
const fields = fc.record(
  {
    key: text,
    id: text,
    publisher: text,
    contentType: text,
    headers,
    origins: fc.array(origin, { minLength: 1 }),
    replaces: fc.maxSafeNat(),
    original: fc.maxSafeNat(),
  },
  { requiredKeys: [] },
);

/** Leaves out the tags of `replaces`, `original` and a given time. */
const unknownTag = (min: number, max: number) =>
  fc.integer({ min, max }).filter((tag) => ![20, 21, 131, 132, 148, 149].includes(tag));

function extension(tag: number, value: Buffer) {
  return Buffer.concat([Buffer.from([tag, value.length, 0, 0, 0]), value]);
}

test('fields come back whole, past an optional extension that is not known', () => {
  fc.assert(
    fc.property(fields, unknownTag(6, 127), bytes(40), (given, tag, value) => {
      const encoded = Buffer.concat([extension(tag, value), encodeFields(given), extension(tag, value)]);
      expect(decodeFields(encoded, 0, encoded.length)).toEqual(given);
    }),
  );
});

test('a required extension that is not known is refused by its number', () => {
  fc.assert(
    fc.property(fields, unknownTag(131, 255), bytes(40), (given, tag, value) => {
      const encoded = Buffer.concat([encodeFields(given), extension(tag, value)]);
      expect(() => decodeFields(encoded, 0, encoded.length)).toThrow(new RegExp(`extension ${tag}.*Upgrade`));
    }),
  );
});

test('malformed extensions are data_corrupt, and never read beyond their record', () => {
  const malformed = fc.oneof(
    bytes(30),
    fc.tuple(fields, u32).map(([given, place]) => encodeFields(given).subarray(0, place % 40)),
    fc.tuple(fc.constantFrom(4, 129), bytes(10)).map(([tag, value]) => extension(tag, value)),
  );
  const outcome = (given: Buffer, fill: number) => {
    try {
      return decodeFields(Buffer.concat([given, Buffer.alloc(64, fill)]), 0, given.length);
    } catch (error) {
      expect((error as { code?: string }).code).toMatch(/^(data_corrupt|unavailable)$/);
      return String(error);
    }
  };
  fc.assert(fc.property(malformed, (given) => void expect(outcome(given, 0)).toEqual(outcome(given, 65))));
});

test('a fact keeps its address through a record', () => {
  fc.assert(
    fc.property(fc.stringMatching(/^[a-z]+$/), u32, text, (space, tenant, key) => {
      const none = { tenant: 0, time: 0, topicId: 0, offset: 0, name: Buffer.alloc(0), payload: Buffer.from('1') };
      const { log } = logOf([{ ...none, extensions: encodeFactKey(factKey(space, tenant, key)) }]);
      expect(log.length).toBeGreaterThan(HEADER_BYTES);
      expect(parseFactKey(factKeyOf(new RecordView(log)))).toEqual({ space, tenant, key });
    }),
  );
});

test('a segment header survives any damage to one copy, and is refused with both damaged', () => {
  const storeId = fc.stringMatching(/^[0-9a-f]{32}$/);
  const header = fc.record({
    format: fc.constantFrom(1, 2),
    storeId,
    partition: fc.nat(0xffff),
    base: whole,
    salt: u32,
    compacted: fc.boolean(),
  });
  const copyBits = 4 * SEGMENT_HEADER_BYTES;
  fc.assert(
    fc.property(header, fc.nat(2 * copyBits - 1), fc.nat(copyBits - 1), (given, bit, other) => {
      const encoded = encodeSegmentHeader(given);
      flip(encoded, bit);
      expect(decodeSegmentHeader(encoded, 'file')).toEqual(given);
      flip(encoded, other + (bit < copyBits ? copyBits : 0));
      expect(decodeSegmentHeader(encoded, 'file')).toBeUndefined();
    }),
  );
});

test('noise of any length is not a segment header', () => {
  fc.assert(
    fc.property(bytes(120), (noise) => !decodeSegmentHeader(Buffer.concat([Buffer.from('TOPICMUX'), noise]), 'file')),
  );
});

test('a varint that takes more bytes than its reader allows is refused, and the rest is not read', () => {
  const bytes = encodeVarints([7, 2 ** 35]);
  expect(readVarint(bytes, { position: 1 }, 6)).toBe(2 ** 35);
  for (const maxBytes of [0, 3, 5]) {
    const from = { position: 1 };
    expect([readVarint(bytes, from, maxBytes), from.position]).toEqual([undefined, 1 + maxBytes]);
  }
});

test('zigzag numbers alternate in sign, past 32 bits too', () => {
  const values = [0, -1, 1, -2, 2 ** 51, -(2 ** 51)];
  expect(values.map(toZigzag)).toEqual([0, 1, 2, 3, 2 ** 52, 2 ** 52 - 1]);
  expect(values.map(toZigzag).map(fromZigzag)).toEqual(values);
});

test('varints hold every safe number, and one that is cut short is left out', () => {
  fc.assert(
    fc.property(fc.array(whole), u32, (values, place) => {
      const encoded = encodeVarints(values);
      expect(decodeVarints(encoded)).toEqual({ values, end: encoded.length });
      const cut = encoded.subarray(0, place % (encoded.length + 1));
      expect(decodeVarints(cut).values).toEqual(values.slice(0, cut.filter((byte) => byte < 128).length));
    }),
  );
});

test('sortable text keeps the order and the value of numbers', () => {
  fc.assert(
    fc.property(whole, whole, (a, b) => sortable(a) < sortable(b) === a < b && fromSortable(sortable(a)) === a),
  );
});

const counts = { firstOffset: whole, nextOffset: whole, messages: whole, bytes: whole };
const details = fc.option(fc.record({ settings: fc.record({ maxAgeMs: fc.option(whole) }) }), { nil: undefined });
const snapshot = fc.record({ ...counts, createdAt: whole, lastPublishAt: whole, sealed: fc.boolean(), details });

test("a topic's snapshot comes back whole", () => {
  fc.assert(fc.property(snapshot, (given) => void expect(decodeSnapshot(encodeSnapshot(given))).toEqual(given)));
});

test('a snapshot that is cut short is data_corrupt, not a topic without offsets', () => {
  fc.assert(
    fc.property(snapshot, u32, (given, place) => {
      const encoded = encodeSnapshot(given);
      const length = place % encoded.length;
      fc.pre(length !== encodeSnapshot({ ...given, details: undefined }).length);
      expect(() => decodeSnapshot(encoded.subarray(0, length))).toThrow(
        expect.objectContaining({ code: 'data_corrupt' }),
      );
    }),
  );
});

test("a batch's results come back whole", () => {
  fc.assert(
    fc.property(whole, fc.array(fc.tuple(fc.nat(13), whole, whole)), (confirmed, rows) => {
      const results = newResults(rows.length);
      for (const [at, row] of rows.entries()) [results.outcomes[at], results.offsets[at], results.topicIds[at]] = row;
      expect(decodeResults(encodeResults(confirmed, results))).toEqual(results);
    }),
  );
});
