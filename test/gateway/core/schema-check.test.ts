import { expect, test } from 'vitest';
import { GroupBody } from '../../../gateway/core/groups/schemas.js';
import { checkBody } from '../../../gateway/core/operations/schema-check.js';

test('a field that has one allowed value names only that value, whatever it was given', () => {
  for (const tenants of ['acme', ['acme']]) {
    expect(() => checkBody(GroupBody, { tenants, topics: ['a'] })).toThrow('The field "tenants" must be "*".');
  }
});
