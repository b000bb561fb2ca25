/**
 * Revoking a subject's tokens. A tenant numbers its revocations, and a token carries the count at which it was made.
 *
 * Invariant: no revoked token works again, whatever the clock does. A revocation is kept only until its tokens have
 * expired, so a clock that runs ahead for a while can drop it early. Each one therefore has a marker that goes with it,
 * and once a marker is gone, every token that is older than it counts as expired.
 */
import type { Control, FactChange } from '../../../storage/api/control.js';
import { COUNTERS, numberKey, REVOCATIONS } from '../control/facts.js';
import { CLOCK_MARGIN_MS, MAX_TOKEN_TTL_MS } from './tokens.js';

/** No hash begins with this. A marker's value is the number of the revocation before it. */
const MARKER = '#';

/** Where the revocation of a subject's tokens is kept: of all of them, or of those that one key made. */
export function revocationKey(subjectHash: string, keyId?: string): string {
  return keyId === undefined ? subjectHash : `${subjectHash}/${keyId}`;
}

/** The changes that void the tokens under `key`. Write them before the next `await`. */
export function prepareRevocation(control: Control, tenant: number, key: string, nowMs: number): FactChange[] {
  const counter = (name: string): number => COUNTERS.get(control, tenant, name) ?? 0;
  const number = counter('revocation') + 1;
  // Revocations must go in the order in which they came, even if the clock has stepped back between them.
  const expiresAt = Math.max(nowMs + MAX_TOKEN_TTL_MS + CLOCK_MARGIN_MS, counter('revocationEnd'));
  return [
    REVOCATIONS.set(tenant, MARKER + numberKey(number), counter('lastRevocation'), expiresAt),
    REVOCATIONS.set(tenant, key, number, expiresAt),
    COUNTERS.set(tenant, 'revocation', number),
    COUNTERS.set(tenant, 'lastRevocation', number),
    COUNTERS.set(tenant, 'revocationEnd', expiresAt),
  ];
}

/** Whether a revocation that came after the count `rev` is no longer kept. */
export function outlivedRevocation(control: Control, tenant: number, rev: number): boolean {
  if (rev >= (COUNTERS.get(control, tenant, 'lastRevocation') ?? 0)) return false;
  const [next] = REVOCATIONS.list(control, tenant, { prefix: MARKER, after: MARKER + numberKey(rev), limit: 1 });
  return !next || next.value > rev;
}
