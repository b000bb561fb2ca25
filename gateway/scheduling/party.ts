/**
 * Whom work, memory and quotas are counted against.
 *
 * A party is one subject of a tenant, with all of that subject's tokens, or else all of the tenant's keys together.
 * Tenants share the gateway, and the parties of a tenant share what the tenant gets. Every `Caller` is a party.
 */
import { keptForKeys } from '../../storage/api/rules.js';

export interface Party {
  readonly tenant: { readonly id: number };
  /** Undefined for keys. Every token has a subject. */
  readonly subject: string | undefined;
}

/** The part of whatever a tenant has that all of its tokens together may use. The rest is kept for its keys. */
export const TOKENS_SHARE = 0.9;
/** The part that one subject may use. */
export const SUBJECT_SHARE = 0.5;

/** An amount for each of the three scopes that a token lies in. */
export interface Scopes {
  tenant: number;
  tokens: number;
  subject: number;
}

/** Divides a tenant's rate. `perSubject` takes the place of the usual half, within what tokens get. */
export function divideRate(tenant: number, perSubject = SUBJECT_SHARE * tenant): Scopes {
  const tokens = TOKENS_SHARE * tenant;
  return { tenant, tokens, subject: Math.min(perSubject, tokens) };
}

/** Divides a quota that is a count. A share is rounded down, but not to 0, so a token can use a quota of 1. */
export function divideCount(tenant: number, perSubject = Math.max(1, Math.floor(SUBJECT_SHARE * tenant))): Scopes {
  const tokens = tenant - keptForKeys(tenant);
  return { tenant, tokens, subject: Math.min(perSubject, tokens) };
}

/** Tells a party from every other party and scope, for use as the key of a map. */
export function partyName({ tenant: { id }, subject }: Party): string {
  return subject === undefined ? `${id} keys` : `${id}/${subject}`;
}

export function scopeName(party: Party, scope: keyof Scopes): string {
  return scope === 'subject' ? partyName(party) : `${party.tenant.id} ${scope}`;
}

/** The scopes that a party lies in, widest first. */
export function scopesOf({ subject }: Party): (keyof Scopes)[] {
  return subject === undefined ? ['tenant'] : ['tenant', 'tokens', 'subject'];
}
