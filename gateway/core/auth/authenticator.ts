/** Turns a credential into a caller. No error repeats the credential, or tells a stranger whether a tenant exists. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Control, FactKey } from '../../../storage/api/control.js';
import type { AuthenticateOptions, Caller } from '../api/caller.js';
import type { Services } from '../api/services.js';
import { FORMER_NAMES, KEYS, NO_TENANT, REVOCATIONS, TENANTS } from '../control/facts.js';
import { DEFAULT_TENANT, missingTenant, type Tenants } from '../tenants/tenants.js';
import { GrantSet } from './grants.js';
import { Identity, type IdentityParts, tokenExpired } from './identity.js';
import { hashKey, parseKey, sameHash } from './keys.js';
import { Revocations } from './revocations.js';
import { outlivedRevocation, revocationKey } from './subject-revocations.js';
import type { SignedClaims, TokenCodec } from './tokens.js';

type Parts = Pick<Services, 'config' | 'clock' | 'store'> & { tenants: Tenants; tokens: TokenCodec };

const TENANT_GONE = 'The tenant has been deleted, and its credentials with it.';

export class Authenticator {
  readonly #parts: Parts;
  readonly #control: Control;
  readonly #revocations: Revocations;
  /** An admin key's id is a keyed hash, so that the tokens made from it end when it is rotated out. */
  readonly #adminKeys: { id: string; hash: Buffer }[];
  readonly #metricsHashes: Buffer[];

  constructor(parts: Parts) {
    const { config, store } = parts;
    this.#parts = parts;
    this.#control = store.control;
    this.#revocations = new Revocations(store.control);
    this.#adminKeys = config.adminKeys.map((key) => ({
      id: `admin-${store.keyedHash(NO_TENANT, key).slice(0, 16)}`,
      hash: hashKey(key),
    }));
    this.#metricsHashes = config.metricsKeys.map(hashKey);
  }

  async authenticate(credential: string | undefined, { tenant, tokenOnly }: AuthenticateOptions = {}): Promise<Caller> {
    if (!credential) {
      throw new TopicmuxError('unauthorized', 'No credential was given. Send "Authorization: Bearer <key or token>".');
    }
    const parts = (tokenOnly ? undefined : this.#fromKey(credential, tenant)) ?? (await this.#fromToken(credential));
    if (!parts) {
      const message = tokenOnly
        ? 'That is not a valid token. A URL can carry only a token; send a key in the Authorization header.'
        : 'The credential is not valid: it is mistyped, revoked or from another gateway.';
      throw new TopicmuxError('unauthorized', message);
    }
    const caller = new Identity(parts, this.#parts.clock, this.#revocations);
    caller.assertValid();
    if (tenant !== undefined && tenant !== caller.tenant.name) {
      throw new TopicmuxError(
        'forbidden',
        `This credential cannot act on ${quote(tenant)}. Only the admin key can choose a tenant.`,
      );
    }
    return caller;
  }

  #fromKey(key: string, named: string | undefined): IdentityParts | undefined {
    const hash = hashKey(key);
    const admin = this.#adminKeys.find((each) => sameHash(each.hash, hash));
    if (admin) return this.#admin(admin.id, named);
    if (this.#metricsHashes.some((each) => sameHash(each, hash))) {
      const tenant = { id: this.#parts.tenants.require(DEFAULT_TENANT).id, name: DEFAULT_TENANT };
      return {
        ...this.#dependingOn(tenant),
        kind: 'metrics',
        actor: 'metrics',
        keyId: 'metrics',
        grants: new GrantSet({}),
      };
    }

    const address = parseKey(key);
    const tenant = address && this.#parts.tenants.find(address.tenant);
    const fact = tenant && KEYS.get(this.#control, tenant.id, address.id);
    if (!fact || !sameHash(Buffer.from(fact.hash, 'hex'), hash)) return undefined;
    return {
      ...this.#dependingOn({ id: tenant.id, name: address.tenant }, address.id),
      kind: 'key',
      actor: `key:${address.id}`,
      keyId: address.id,
      grants: fact.grants ? new GrantSet(fact.grants) : undefined,
    };
  }

  #admin(keyId: string, named: string | undefined): IdentityParts {
    const name = named ?? DEFAULT_TENANT;
    const admin = { kind: 'admin', actor: 'admin', keyId, grants: undefined, operator: named === undefined } as const;
    const live = this.#parts.tenants.find(name);
    if (live) return { ...admin, ...this.#dependingOn({ id: live.id, name }) };
    const id = FORMER_NAMES.get(this.#control, NO_TENANT, name);
    if (id === undefined) throw missingTenant(name);
    return { ...admin, tenant: { id, name }, former: true, facts: [], revoked: () => undefined };
  }

  async #fromToken(token: string): Promise<IdentityParts | undefined> {
    const claims = await this.#parts.tokens.verify(token);
    if (!claims) return undefined;
    const found = this.#parts.tenants.find(claims.tenant);
    if (found?.fact.life !== claims.life) throw new TopicmuxError('unauthorized', TENANT_GONE);
    if (outlivedRevocation(this.#control, found.id, claims.rev)) throw tokenExpired();
    return this.#token(claims, { id: found.id, name: claims.tenant });
  }

  #token(claims: SignedClaims, tenant: Caller['tenant']): IdentityParts {
    const fromAdmin = this.#adminKeys.some(({ id }) => id === claims.key);
    // The id of an admin key that was rotated out is looked for among the tenant's keys, and is not found.
    const base = this.#dependingOn(tenant, fromAdmin ? undefined : claims.key);
    const subjectHash = this.#parts.store.keyedHash(tenant.id, claims.sub);
    const keys = [revocationKey(subjectHash), revocationKey(subjectHash, claims.key)];
    const subjectRevoked = (): boolean =>
      keys.some((key) => claims.rev < (REVOCATIONS.get(this.#control, tenant.id, key) ?? 0));
    return {
      kind: 'token',
      tenant,
      actor: `token:${subjectHash}`,
      keyId: claims.key,
      grants: new GrantSet(claims.grants),
      subject: claims.sub,
      expiresAt: Math.round(claims.exp * 1000),
      clock: this.#parts.tokens.clockOf(claims),
      facts: [...base.facts, ...keys.map((key) => ({ space: REVOCATIONS.name, tenant: tenant.id, key }))],
      revoked: () => base.revoked() ?? (subjectRevoked() ? 'The token has been revoked. Get a new one.' : undefined),
    };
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
