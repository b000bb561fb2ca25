import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkContent } from '../../../../gateway/core/messaging/publish/draft-check.js';
import { exportLine } from '../../../../gateway/core/messaging/read/message-json.js';
import { Scheduler } from '../../../../gateway/scheduling/scheduler.js';
import { resolveConfig } from '../../../../gateway/server/config/config.js';
import { parseBatch } from '../../../../gateway/transports/http/batch-body.js';
import { ExportedIds } from '../../../../sdk/protocol/exported-ids.js';
import { systemClock } from '../../../../storage/api/clock.js';
import { FORMAT_CONTENT_TYPES, Format } from '../../../../storage/api/message.js';
import { sampleMessage } from '../../../support/sample-message.js';

const RUNS = { seed: 4884, numRuns: 500 };
const { limits } = resolveConfig({});

const payloadOf = (draft) => draft.payloadBytes.subarray(draft.payloadStart, draft.payloadEnd);
const parse = async (body) =>
  (await parseBatch(Buffer.from(body), { tenant: { id: 1 }, subject: undefined }, limits, new Scheduler(systemClock)))
    .drafts;

const text = fc.string({ unit: 'binary', minLength: 1 });
const message = fc.record(
  { topic: text, data: fc.jsonValue({ stringUnit: 'binary', maxDepth: 3 }), key: text },
  { requiredKeys: ['topic', 'data'] },
);
const messages = fc.array(message, { minLength: 1, maxLength: 5 });
const lines = (list) => list.map((item) => JSON.stringify(item));
const layout = fc.constantFrom(
  (list) => JSON.stringify(list),
  (list) => JSON.stringify({ messages: list }),
  (list) => `\ufeff${JSON.stringify({ messages: list }, null, '\t').replaceAll('\n', '\r\n')}\r\n`,
  (list) => lines(list).join('\n'),
  (list) => `\ufeff\r\n${lines(list).join('\r\n \r\n')}\r\n\r\n`,
  (list) => `${lines(list).join('\r')}\r`,
  // Files that each begin with a mark, joined. The first and the last are empty.
  (list) => `\ufeff\ufeff${lines(list).join('\r\n\ufeff')}\r\n\ufeff`,
  (list) => list.map((item) => JSON.stringify(item, null, 2)).join('\n'),
  (list) => Buffer.from(`\ufeff${lines(list).join('\r\n')}`, 'utf16le'),
  (list) => Buffer.from(`\ufeff${JSON.stringify(list)}`, 'utf16le').swap16(),
);

test('every layout of a batch gives the same messages', async () => {
  await fc.assert(
    fc.asyncProperty(messages, layout, async (list, write) => {
      const read = (await parse(write(list))).map((draft) => {
        return { topic: draft.topic, data: JSON.parse(payloadOf(draft).toString()), ...draft.options };
      });
      expect(lines(read)).toEqual(lines(list.map(({ topic, data, key }) => ({ topic, data, key }))));
    }),
    RUNS,
  );
});

test('a damaged batch is refused with a code, or is still JSON and is read as JSON.parse reads it', async () => {
  await fc.assert(
    fc.asyncProperty(
      messages,
      fc.nat(),
      fc.nat(3),
      fc.string({ maxLength: 2 }),
      async (list, place, removed, added) => {
        const good = Buffer.from(JSON.stringify({ messages: list }));
        const at = place % good.length;
        const body = Buffer.concat([good.subarray(0, at), Buffer.from(added), good.subarray(at + removed)]);
        const drafts = await parse(body).catch((error) => {
          expect(error.code).toMatch(/^invalid_(request|topic)$/);
        });
        if (!drafts) return;
        const expected = JSON.parse(body.toString()).messages.map(({ topic, data }) => [topic, data]);
        expect(drafts.map((draft) => [draft.topic, JSON.parse(payloadOf(draft).toString())])).toEqual(expected);
      },
    ),
    { ...RUNS, numRuns: 3000 },
  );
});

test('an exported line reads back as the same bytes, type, key and headers', async () => {
  const space = fc.constantFrom('', ' ', '\n', '\t');
  const json = fc.tuple(space, fc.jsonValue({ stringUnit: 'binary', maxDepth: 2 }), space, space);
  const stored = fc.oneof(
    json.map(([before, value, indent, after]) => [Format.Json, before + JSON.stringify(value, null, indent) + after]),
    fc.tuple(fc.constant(Format.Text), fc.oneof(fc.string({ unit: 'binary' }), fc.constant('\ufeff\ufffd\r\n'))),
    fc.tuple(fc.constantFrom(Format.Text, Format.Bytes), fc.uint8Array()),
  );
  await fc.assert(
    fc.asyncProperty(stored, text, async ([format, content], key) => {
      const headers = JSON.parse('{"__proto__":"p","topicmux-origin-topic":"x"}');
      const original = sampleMessage(Buffer.from(content), { format, key, headers });
      const line = exportLine(original, new ExportedIds());
      expect(line).toMatch(/^[^\r\n]+\n$/);
      const [draft] = await parse(line);
      checkContent(draft, limits, undefined);
      expect(payloadOf(draft)).toEqual(original.payload);
      expect(draft.options.contentType ?? FORMAT_CONTENT_TYPES[draft.format]).toBe(FORMAT_CONTENT_TYPES[format]);
      expect([draft.options.key, Object.entries(draft.options.headers)]).toEqual([key, [['__proto__', 'p']]]);
    }),
    RUNS,
  );
});

test('parsing a large batch lets other work run', async () => {
  const line = `{"topic":"a","data":[${'1,'.repeat(700)}1]}\n`;
  let turns = 0;
  let parsing = true;
  const count = () => parsing && ++turns && setImmediate(count);
  setImmediate(count);
  expect(await parse(line.repeat(10_000))).toHaveLength(10_000);
  parsing = false;
  expect(turns).toBeGreaterThan(2);
});
