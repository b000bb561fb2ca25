/**
 * Revoking a subject's tokens. A tenant numbers its revocations, and a token carries the count at which it was made.
 *
 * Invariant: no revoked token works again, whatever the clock does. A revocation is kept only until its tokens have
 * expired, so a clock that runs ahead for a while can drop it early. Each one therefore has a marker that goes with it,
 * and once a marker is gone, every token that is older than it counts as expired.
 *
 * An identity provider's token carries no count, only the time at which it was issued. So a revocation of all of a
 * subject's tokens also records its time, with a second marker that does for times what the first does for counts.
 */
import type { Control, FactChange } from '../../../storage/api/control.js';
import type { RevocationCheck, RevocationMark } from '../../../storage/api/partition.js';
import { COUNTERS, KEYS, numberKey, REVOCATIONS } from '../control/facts.js';
import { CLOCK_MARGIN_MS, MAX_TOKEN_TTL_MS } from './tokens.js';

/** No hash begins with this. A marker's value is the number of the revocation before it. */
const MARKER = '#';
/** No hash has this either. A time marker's value is the time of the revocation before it. */
const TIME = '@';

/** Where the revocation of a subject's tokens is kept: of all of them, or of those that one key made. */
export function revocationKey(subjectHash: string, keyId?: string): string {
  return keyId === undefined ? subjectHash : `${subjectHash}/${keyId}`;
}

/** Where the time of the last revocation of all of a subject's tokens is kept. */
export function revocationTimeKey(subjectHash: string): string {
  return subjectHash + TIME;
}

export function isRevoked(control: Control, tenant: number, { key, value }: RevocationMark): boolean {
  return (REVOCATIONS.get(control, tenant, key) ?? -Infinity) >= value;
}

/** Whether the key has been revoked, or any of the marks has been reached. */
export function failsCheck(control: Control, tenant: number, { keyId, marks }: RevocationCheck): boolean {
  if (keyId !== undefined && !KEYS.get(control, tenant, keyId)) return true;
  return marks.some((mark) => isRevoked(control, tenant, mark));
}

type Parts = { store: { control: Control }; provider: { leadMs: number } | undefined };

/** The changes that void the tokens under `key`. Write them before the next `await`. */
export function prepareRevocation(
  { store, provider }: Parts,
  tenant: number,
  key: string,
  nowMs: number,
): FactChange[] {
  const { control } = store;
  const counter = (name: string): number => COUNTERS.get(control, tenant, name) ?? 0;
  const number = counter('revocation') + 1;
  // Revocations must go in the order in which they came, even if the clock has stepped back between them.
  const expiresAt = Math.max(nowMs + MAX_TOKEN_TTL_MS + CLOCK_MARGIN_MS, counter('revocationEnd'));
  const changes = [
    REVOCATIONS.set(tenant, MARKER + numberKey(number), counter('lastRevocation'), expiresAt),
    REVOCATIONS.set(tenant, key, number, expiresAt),
    COUNTERS.set(tenant, 'revocation', number),
    COUNTERS.set(tenant, 'lastRevocation', number),
    COUNTERS.set(tenant, 'revocationEnd', expiresAt),
  ];
  if (key.includes('/')) return changes;
  // The time does not fall with a clock that stepped back, but one from a clock that ran far ahead is corrected.
  const earlierMs = REVOCATIONS.get(control, tenant, revocationTimeKey(key)) ?? 0;
  const providerNowMs = nowMs + (provider?.leadMs ?? 0);
  const atMs = earlierMs > nowMs + CLOCK_MARGIN_MS ? providerNowMs : Math.max(earlierMs, providerNowMs);
  return [
    ...changes,
    REVOCATIONS.set(tenant, TIME + numberKey(number), counter('lastRevocationAt'), expiresAt),
    REVOCATIONS.set(tenant, revocationTimeKey(key), atMs, expiresAt),
    COUNTERS.set(tenant, 'lastRevocationAt', atMs),
  ];
}

/** Whether a revocation that came after the count `rev` is no longer kept. */
export function outlivedRevocation(control: Control, tenant: number, rev: number): boolean {
  if (rev >= (COUNTERS.get(control, tenant, 'lastRevocation') ?? 0)) return false;
  const [next] = REVOCATIONS.list(control, tenant, { prefix: MARKER, after: MARKER + numberKey(rev), limit: 1 });
  return !next || next.value > rev;
}

/** Whether a revocation that came after `issuedAtMs` is no longer kept. */
export function outlivedRevocationTime(control: Control, tenant: number, issuedAtMs: number, nowMs: number): boolean {
  const lastMs = COUNTERS.get(control, tenant, 'lastRevocationAt');
  if (lastMs === undefined) return false;
  const [oldestKept] = REVOCATIONS.list(control, tenant, { prefix: TIME, limit: 1 });
  const droppedMs = oldestKept?.value ?? lastMs;
  // A time that has not come yet was written by a wrong clock, and would shut out all of the tenant's users.
  return issuedAtMs <= droppedMs && droppedMs <= nowMs + CLOCK_MARGIN_MS;
}
