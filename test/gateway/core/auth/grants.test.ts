import fc from 'fast-check';
import { expect, test } from 'vitest';
import { GrantSet } from '../../../../gateway/core/auth/grants.js';

const SEGMENTS = ['a', 'b', 'ab', '$x'];

const pattern = fc
  .tuple(fc.array(fc.constantFrom(...SEGMENTS, '*', '*'), { maxLength: 3 }), fc.boolean())
  .map(([parts, rest]) => [...parts, ...(rest || parts.length === 0 ? ['**'] : [])].join('.'));

/** Every name of up to five segments. `z` is in no pattern, so it stands for all other segments. */
function namesOf(length: number): string[] {
  const last = [...SEGMENTS, 'z'];
  return length === 1
    ? last
    : [...last, ...namesOf(length - 1).flatMap((name) => last.map((part) => `${name}.${part}`))];
}
const NAMES = namesOf(5);

/** The rules for matching, written again as a regular expression. */
function matcher(text: string) {
  const body = text
    .replaceAll('$', '\\$')
    .replaceAll('.', '\\.')
    .replace(/\\\.\*\*$|\*\*$|\*/g, (wildcard) => {
      return { '*': '[^.]+', '**': '.+', '\\.**': '(\\..+)?' }[wildcard];
    });
  return new RegExp(`^${text.includes('*') ? '(?!\\$)' : ''}${body}$`);
}

test('a pattern that a grant accepts matches nothing outside it, and one inside a grant is accepted', () => {
  let accepted = 0;
  const property = fc.property(fc.array(pattern, { maxLength: 3 }), pattern, (granted, asked) => {
    const askedMatcher = matcher(asked);
    const matches = NAMES.filter((name) => askedMatcher.test(name));
    const inside = granted.map(matcher).some((grant) => matches.every((name) => grant.test(name)));
    const grants = new GrantSet({ subscribe: granted });
    const allowed = grants.allows('subscribe', asked);
    accepted += Number(allowed);
    if (matches.length > 0) expect(allowed).toBe(inside);
    expect(grants.allows('publish', asked)).toBe(false);
  });
  fc.assert(property, { seed: 20_240, numRuns: 2000 });
  expect(accepted).toBeGreaterThan(200);
});
