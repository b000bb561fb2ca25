/** Turns a credential into a caller. No error repeats the credential, or tells a stranger whether a tenant exists. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Control, FactKey } from '../../../storage/api/control.js';
import { PassingCache } from '../../../storage/api/passing-cache.js';
import type { AuthenticateOptions, Caller } from '../api/caller.js';
import { attribute, type Requester } from '../api/request-trace.js';
import type { Services } from '../api/services.js';
import { FORMER_NAMES, KEYS, type KeyFact, NO_TENANT, REVOCATIONS, TENANTS } from '../control/facts.js';
import { DEFAULT_TENANT, isTenantName, missingTenant, type Tenants } from '../tenants/tenants.js';
import { GrantSet } from './grants.js';
import { Identity, type IdentityParts } from './identity.js';
import { hashKey, type KeyAddress, parseKey, sameHash } from './keys.js';
import { KnownCallers } from './known-callers.js';
import type { Principal } from './principal.js';
import { type ProviderClaims, type ProviderTokens, refusedToken } from './provider-tokens.js';
import { Revocations } from './revocations.js';
import {
  isRevoked,
  outlivedRevocation,
  outlivedRevocationTime,
  revocationKey,
  revocationTimeKey,
} from './subject-revocations.js';
import { type SignedClaims, type TokenCodec, tokenExpired } from './tokens.js';

type Parts = Pick<Services, 'config' | 'clock' | 'store'> & {
  tenants: Tenants;
  tokens: TokenCodec;
  provider: ProviderTokens | undefined;
};

const CACHED_KEYS = 256;
const TENANT_GONE = 'The tenant has been deleted, and its credentials with it.';
const NOT_VALID = 'The credential is not valid: it is mistyped, revoked or from another gateway.';
const TOKEN_REVOKED = 'The token has been revoked. Get a new one.';

export class Authenticator {
  readonly #parts: Parts;
  readonly #control: Control;
  readonly #revocations: Revocations;
  readonly #known: KnownCallers;
  /** An admin key's id is a keyed hash, so that the tokens made from it end when it is rotated out. */
  readonly #adminKeys: { id: string; hash: Buffer }[];
  readonly #metricsHashes: Buffer[];
  /** A key's grants never change, and all its members' tokens share them instead of each holding a copy. */
  readonly #keyGrants = new PassingCache<GrantSet>({ max: CACHED_KEYS });

  constructor(parts: Parts) {
    const { config, store } = parts;
    this.#parts = parts;
    this.#control = store.control;
    this.#revocations = new Revocations(store.control);
    this.#known = new KnownCallers(this.#revocations);
    this.#adminKeys = config.adminKeys.map((key) => ({
      id: `admin-${store.keyedHash(NO_TENANT, key).slice(0, 16)}`,
      hash: hashKey(key),
    }));
    this.#metricsHashes = config.metricsKeys.map(hashKey);
  }

  async authenticate(credential: string | undefined, options: AuthenticateOptions = {}): Promise<Caller> {
    if (!credential) {
      throw new TopicmuxError('unauthorized', 'No credential was given. Send "Authorization: Bearer <key or token>".');
    }
    const known = this.#known.find(credential, options);
    if (known) return known;
    const { tenant, tokenOnly } = options;
    const parts = (tokenOnly ? undefined : this.#fromKey(credential, tenant)) ?? (await this.#fromToken(credential));
    if (!parts) {
      const message = tokenOnly
        ? 'That is not a valid token. A URL can carry only a token; send a key in the Authorization header.'
        : NOT_VALID;
      throw new TopicmuxError('unauthorized', message);
    }
    const caller = this.#callerOf(parts);
    if (tenant !== undefined && tenant !== caller.tenant.name) {
      const message = `This credential cannot act on ${quote(tenant)}. Only the admin key can choose a tenant.`;
      throw attribute(new TopicmuxError('forbidden', message), caller);
    }
    this.#known.remember(credential, tenant, caller);
    return caller;
  }

  /** The caller that another node has authenticated. Throws if it has stopped working, as far as this node knows. */
  identify(principal: Principal): Caller {
    const parts = this.#partsOf(principal);
    if (!parts) throw new TopicmuxError('unauthorized', NOT_VALID);
    return this.#callerOf(parts);
  }

  #partsOf(principal: Principal): IdentityParts | undefined {
    const { provider } = this.#parts;
    switch (principal.kind) {
      case 'admin':
        return this.#admin(principal.keyId, principal.tenant);
      case 'metrics':
        return this.#metrics();
      case 'key':
        return this.#key(principal, () => true);
      case 'token':
        return this.#token(principal.claims);
      case 'provider':
        if (provider) provider.leadMs = Math.max(provider.leadMs, principal.leadMs);
        return this.#providerToken({ ...principal.claims, grants: new GrantSet(principal.grants) }, principal.leadMs);
    }
  }

  #callerOf(parts: IdentityParts): Identity {
    const caller = new Identity(parts, this.#parts.clock, this.#revocations);
    caller.assertValid();
    return caller;
  }

  #fromKey(key: string, named: string | undefined): IdentityParts | undefined {
    const hash = hashKey(key);
    const admin = this.#adminKeys.find((each) => sameHash(each.hash, hash));
    if (admin) return this.#admin(admin.id, named);
    if (this.#metricsHashes.some((each) => sameHash(each, hash))) return this.#metrics();
    const address = parseKey(key);
    return address && this.#key(address, (fact) => sameHash(Buffer.from(fact.hash, 'hex'), hash));
  }

  #metrics(): IdentityParts {
    return {
      ...this.#dependingOn({ id: this.#parts.tenants.require(DEFAULT_TENANT).id, name: DEFAULT_TENANT }),
      principal: { kind: 'metrics' },
      kind: 'metrics',
      actor: 'metrics',
      keyId: 'metrics',
      grants: new GrantSet({}),
    };
  }

  #key({ tenant: name, id }: KeyAddress, isProven: (fact: KeyFact) => boolean): IdentityParts | undefined {
    const tenant = this.#parts.tenants.find(name);
    const fact = tenant && KEYS.get(this.#control, tenant.id, id);
    if (!fact || !isProven(fact)) return undefined;
    return {
      ...this.#dependingOn({ id: tenant.id, name }, id),
      principal: { kind: 'key', tenant: name, id },
      kind: 'key',
      actor: `key:${id}`,
      keyId: id,
      grants: fact.grants ? new GrantSet(fact.grants) : undefined,
      revocation: { keyId: id, marks: [] },
    };
  }

  #admin(keyId: string, named: string | undefined): IdentityParts {
    const name = named ?? DEFAULT_TENANT;
    const principal = { kind: 'admin', keyId, tenant: named } as const;
    const operator = named === undefined;
    const admin = { principal, kind: 'admin', actor: 'admin', keyId, grants: undefined, operator } as const;
    const live = this.#parts.tenants.find(name);
    if (live) return { ...admin, ...this.#dependingOn({ id: live.id, name }) };
    const id = FORMER_NAMES.get(this.#control, NO_TENANT, name);
    if (id === undefined) throw missingTenant(name);
    return { ...admin, tenant: { id, name }, former: true, facts: [], revoked: () => undefined };
  }

  async #fromToken(token: string): Promise<IdentityParts | undefined> {
    const { tokens, provider } = this.#parts;
    const own = await tokens.verify(token, (expired) => this.#requesterOf(expired));
    if (own) return this.#token(own);
    const claims = await provider?.verify(token);
    return provider && claims && this.#providerToken(claims, provider.leadMs);
  }

  #requesterOf({ tenant: name, life, sub }: SignedClaims): Requester | undefined {
    const found = this.#parts.tenants.find(name);
    if (found?.fact.life !== life) return undefined;
    return { tenant: { name }, actor: `token:${this.#parts.store.keyedHash(found.id, sub)}` };
  }

  #token(claims: SignedClaims): IdentityParts {
    const found = this.#parts.tenants.find(claims.tenant);
    if (found?.fact.life !== claims.life) throw new TopicmuxError('unauthorized', TENANT_GONE);
    if (outlivedRevocation(this.#control, found.id, claims.rev)) throw tokenExpired();
    const tenant = { id: found.id, name: claims.tenant };
    const fromAdmin = this.#adminKeys.some(({ id }) => id === claims.key);
    // The id of an admin key that was rotated out is looked for among the tenant's keys, and is not found.
    const keyId = fromAdmin ? undefined : claims.key;
    const base = this.#dependingOn(tenant, keyId);
    const subjectHash = this.#parts.store.keyedHash(tenant.id, claims.sub);
    const keys = [revocationKey(subjectHash), revocationKey(subjectHash, claims.key)];
    const marks = keys.map((key) => ({ key, value: claims.rev + 1 }));
    const subjectRevoked = (): boolean => marks.some((mark) => isRevoked(this.#control, tenant.id, mark));
    return {
      principal: { kind: 'token', claims },
      kind: 'token',
      tenant,
      actor: `token:${subjectHash}`,
      keyId: claims.key,
      grants: new GrantSet(claims.grants),
      subject: claims.sub,
      revocation: { keyId, marks },
      memberships: claims.member
        ? { within: fromAdmin ? undefined : this.#grantsOfKey(tenant.id, claims.key) }
        : undefined,
      expiresAt: Math.round(claims.exp * 1000),
      clock: this.#parts.tokens.clockOf(claims),
      facts: [...base.facts, ...keys.map((key) => ({ space: REVOCATIONS.name, tenant: tenant.id, key }))],
      revoked: () => base.revoked() ?? (subjectRevoked() ? TOKEN_REVOKED : undefined),
    };
  }

  #providerToken({ grants, ...claims }: ProviderClaims, leadMs: number): IdentityParts {
    const { provider, tenants, store, clock } = this.#parts;
    const { subject, tenant: name, issuedAtMs } = claims;
    const found = isTenantName(name) ? tenants.find(name) : undefined;
    if (!found) throw refusedToken('the tenant that it names does not exist');
    // `iat` is in whole seconds. A token from the second of the creation counts, unless it could be a former tenant's.
    const { createdAt } = found.fact;
    const nameIsReused = (): boolean => FORMER_NAMES.get(this.#control, NO_TENANT, name) !== undefined;
    if (issuedAtMs + 1000 <= createdAt)
      throw refusedToken('it was issued before its tenant was created. Get a new one');
    if (issuedAtMs - leadMs <= createdAt && nameIsReused()) {
      throw refusedToken('it may be for a deleted tenant of that name. Get a new one');
    }
    if (outlivedRevocationTime(this.#control, found.id, issuedAtMs, clock.now())) throw tokenExpired();

    const base = this.#dependingOn({ id: found.id, name });
    const subjectHash = store.keyedHash(found.id, subject);
    const mark = { key: revocationTimeKey(subjectHash), value: issuedAtMs };
    return {
      principal: { kind: 'provider', claims, grants: grants.grants, leadMs },
      kind: 'token',
      tenant: base.tenant,
      actor: `token:${subjectHash}`,
      keyId: 'provider',
      grants,
      subject,
      revocation: { marks: [mark] },
      memberships: { within: undefined },
      expiresAt: claims.expiresAtMs,
      clock: provider?.clock,
      facts: [...base.facts, { space: REVOCATIONS.name, tenant: found.id, key: mark.key }],
      revoked: () => base.revoked() ?? (isRevoked(this.#control, found.id, mark) ? TOKEN_REVOKED : undefined),
    };
  }

  /** Undefined for a key that has its whole tenant. A revoked key has no grants. */
  #grantsOfKey(tenant: number, keyId: string): GrantSet | undefined {
    const fact = KEYS.get(this.#control, tenant, keyId);
    if (!fact) return new GrantSet({});
    if (fact.grants === null) return undefined;
    const name = `${tenant} ${keyId}`;
    const grants = this.#keyGrants.get(name) ?? new GrantSet(fact.grants);
    if (!this.#keyGrants.has(name)) this.#keyGrants.admit(name, grants);
    return grants;
  }

  /** The parts of an identity that is valid while its tenant exists and, if a key is given, while that key does. */
  #dependingOn(tenant: Caller['tenant'], keyId?: string): Pick<IdentityParts, 'tenant' | 'facts' | 'revoked'> {
    const facts: FactKey[] = [{ space: TENANTS.name, tenant: tenant.id, key: '' }];
    if (keyId !== undefined) facts.push({ space: KEYS.name, tenant: tenant.id, key: keyId });
    const revoked = (): string | undefined => {
      if (!this.#parts.tenants.tenant(tenant.id)) return TENANT_GONE;
      if (keyId === undefined || KEYS.get(this.#control, tenant.id, keyId)) return undefined;
      return 'The key has been revoked, and with it every token that it made. Use another.';
    };
    return { tenant, facts, revoked };
  }
}
