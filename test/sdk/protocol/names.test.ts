import { isUtf8 } from 'node:buffer';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkTopic } from '../../../gateway/core/messaging/publish/draft-check.js';
import { PublishGrant } from '../../../gateway/core/messaging/publish/publish-grant.js';
import { covers, literalPrefix, normalizePattern, normalizeTopic } from '../../../sdk/protocol/names.js';
import { Draft, Format } from '../../../storage/api/message.js';
import { PatternTrie } from '../../../storage/api/pattern-trie.js';

const RUNS = { seed: 4884, numRuns: 3000 };
const EMPTY = Buffer.alloc(0);

const piece = fc.constantFrom(
  ...'ab.$*,/ -_%"\\\x7f\n\u00a0\ufeff',
  'é',
  'e\u0301',
  '订',
  '😀',
  '\ud800',
  'x'.repeat(126),
);
const anyText = fc.oneof(
  fc.array(piece, { maxLength: 6 }).map((pieces) => pieces.join('')),
  fc.string({ unit: 'binary' }),
  fc.string({ unit: 'binary-ascii', maxLength: 3 }),
);
const name = fc
  .array(fc.constantFrom('a', 'b', 'ab', 'é'), { minLength: 1, maxLength: 4 })
  .map((parts) => parts.join('.'));
const pattern = fc
  .tuple(fc.array(fc.constantFrom('a', 'b', 'ab', 'é', '*'), { maxLength: 3 }), fc.boolean())
  .map(([parts, rest]) => (rest || parts.length === 0 ? [...parts, '**'] : parts).join('.'));

function attempt(work) {
  try {
    return work();
  } catch (error) {
    expect(error.code).toBe('invalid_topic');
    return undefined;
  }
}

/** The contract's wording, as a regular expression. */
function modelMatches(source, topic) {
  const body = source.replaceAll('.', '\\.').replace(/\\\.\*\*$|^\*\*$|\*/g, (wild) => {
    return { '*': '[^.]+', '**': '.+' }[wild] ?? '(\\..+)?';
  });
  return new RegExp(`^${body}$`).test(topic);
}

test('a name is refused, or comes out in NFC, within its limits and the same in any normal form', () => {
  fc.assert(
    fc.property(anyText, (text) => {
      const topic = attempt(() => normalizeTopic(text));
      expect(attempt(() => normalizeTopic(text.normalize('NFD')))).toBe(topic);
      if (topic === undefined) return;
      expect(topic).toBe(text.normalize('NFC'));
      expect(normalizePattern(topic)).toBe(topic);
      expect(Buffer.byteLength(topic)).toBeLessThanOrEqual(255);
      expect(topic).not.toMatch(/^$|^\.|\.$|\.\.|[\s*,/\p{Cc}\p{Cs}]/u);
    }),
    RUNS,
  );
});

test('a pattern is accepted just when its wildcards are whole segments, with ** last, and the rest is a name', () => {
  const segment = fc.oneof(fc.constantFrom('a', 'e\u0301', '*', '**', '***', 'a*', ''), anyText);
  const text = fc.array(segment, { minLength: 1, maxLength: 4 }).map((parts) => parts.join('.'));
  fc.assert(
    fc.property(text, (source) => {
      const named = source.replace(/(?<=^|\.)(\*(?=\.|$)|\*\*$)/g, (wildcard) => 'x'.repeat(wildcard.length));
      const valid = attempt(() => normalizeTopic(named)) !== undefined;
      expect(attempt(() => normalizePattern(source))).toBe(valid ? source.normalize('NFC') : undefined);
    }),
    RUNS,
  );
});

test('checking a name on its bytes gives what checking its text gives', () => {
  const anyBytes = fc.oneof(anyText, name, fc.uint8Array({ maxLength: 4 })).map((value) => Buffer.from(value));
  fc.assert(
    fc.property(anyBytes, (bytes) => {
      const padded = Buffer.concat([Buffer.from('$'), bytes, Buffer.from('.')]);
      const draft = new Draft(padded, 1, 1 + bytes.length, EMPTY, 0, 0, Format.Bytes, undefined);
      const expected = isUtf8(bytes) && bytes[0] !== 0x24 ? attempt(() => normalizeTopic(`${bytes}`)) : undefined;
      expect(attempt(() => checkTopic(draft) ?? draft.topic)).toBe(expected);
    }),
    RUNS,
  );
});

test('covers, the trie and the literal prefix all agree with the rule for patterns', () => {
  fc.assert(
    fc.property(pattern, pattern, name, (outer, inner, topic) => {
      const expected = modelMatches(outer, topic);
      expect([covers(outer, topic), PatternTrie.of([outer]).matches(topic)]).toEqual([expected, expected]);
      if (expected) expect(topic.startsWith(literalPrefix(outer))).toBe(true);
      if (covers(outer, inner) && modelMatches(inner, topic)) expect(expected).toBe(true);
      expect(covers(outer, `$${topic}`)).toBe(false);
    }),
    RUNS,
  );
});

test('the cached publish grant allows exactly what the grants allow', () => {
  const topics = fc.array(name, { minLength: 150, maxLength: 150 });
  fc.assert(
    fc.property(fc.array(pattern, { maxLength: 3 }), topics, (patterns, names) => {
      const allows = (_action, inner) => patterns.some((outer) => covers(outer, inner));
      const grant = PublishGrant.of({ allows } as never);
      const passes = (topic) => grant.allows(Draft.of(topic, EMPTY, Format.Bytes));
      expect(names.filter(passes)).toEqual(names.filter((topic) => allows('publish', topic)));
    }),
    { ...RUNS, numRuns: 300 },
  );
});

test('a grant is not asked again for each name under it', () => {
  let asked = 0;
  const allows = (_action, inner) => {
    // Widening asks about patterns, a few times in all.
    if (/^user\.\d+\.inbox\.\d+$/.test(inner)) asked++;
    return covers('user.*.inbox.**', inner);
  };
  const grant = PublishGrant.of({ allows } as never);
  for (let n = 0; n < 1000; n++) expect(grant.allows(Draft.of(`user.${n}.inbox.${n}`, EMPTY, Format.Bytes))).toBe(true);
  expect(asked).toBeLessThan(10);
});
