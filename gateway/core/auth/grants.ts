/** What a credential may do. A request is allowed only if its whole pattern lies inside one grant. */

import type { Grants } from '../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { covers, hasWildcard, MINE, normalizePattern } from '../../../sdk/protocol/names.js';
import { PatternTrie } from '../../../storage/api/pattern-trie.js';
import type { Action } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import { Named, Strict } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';

const MAX_PATTERNS_PER_ACTION = 1000;
const Patterns = Type.Optional(Type.Array(Type.String(), { maxItems: MAX_PATTERNS_PER_ACTION }));

export const GrantsSchema = Named(
  'Grants',
  Strict({
    publish: Patterns,
    subscribe: Patterns,
    manage: Patterns,
    delete: Patterns,
    consume: Patterns,
    consumeAcrossTenants: Patterns,
  }),
);

export function entriesOf(grants: Grants): [Action, string[]][] {
  return Object.entries(grants).filter(([, patterns]) => patterns !== undefined) as [Action, string[]][];
}

/** Returns one name or pattern in NFC. */
export function normalizeGrant(pattern: string): string {
  if (pattern !== MINE) return normalizePattern(pattern);
  throw invalidRequest(
    `"${MINE}" cannot be granted, so leave it out. Any token made with "member": true, or by an identity provider, can read it.`,
  );
}

/** Returns the grants in NFC without repeats, or throws. */
export function normalizeGrants(grants: Grants): Grants {
  return Object.fromEntries(
    entriesOf(grants).map(([action, patterns]) => [action, [...new Set(patterns.map(normalizeGrant))]]),
  );
}

/** A backend that builds grants from a user's id would otherwise give a user named `*` everyone's topics. */
export function refuseUnescapedSubject(subject: string, grants: Grants): void {
  if (!subject.includes('*')) return;
  const id = subject.normalize();
  const grant = entriesOf(grants)
    .flatMap(([, patterns]) => patterns)
    .find((pattern) => pattern.includes(id));
  if (grant === undefined) return;
  throw invalidRequest(
    `The grant ${quote(grant)} contains the subject ${quote(subject)}, whose "*" would act as a wildcard. Escape the id with the SDK's segment().`,
  );
}

export function notGranted(action: Action, pattern: string): TopicmuxError {
  return new TopicmuxError(
    'forbidden',
    `This credential has no "${action}" grant that covers ${quote(pattern)}. Narrow the request, or use a wider credential.`,
  );
}

export class GrantSet {
  readonly grants: Grants;
  /** Built on first use: most requests need one action. */
  readonly #tries: Partial<Record<Action, PatternTrie<true>>> = {};

  constructor(grants: Grants) {
    this.grants = grants;
  }

  patterns(action: Action): readonly string[] {
    return this.grants[action] ?? [];
  }

  allows(action: Action, pattern: string): boolean {
    if (hasWildcard(pattern)) return this.patterns(action).some((grant) => covers(grant, pattern));
    this.#tries[action] ??= PatternTrie.of(this.patterns(action));
    return this.#tries[action].matches(pattern);
  }
}
