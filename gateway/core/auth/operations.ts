/** Making and revoking keys and tokens, and telling a caller what it holds. */

import type { CredentialInfo, KeyInfo } from '../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { parseDuration } from '../../codec/units.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import type { ControlPlane } from '../control/control-plane.js';
import { COUNTERS, KEYS, type KeyFact } from '../control/facts.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import {
  Duration,
  Listing,
  Named,
  Nullable,
  PAGE_QUERY,
  pageOfFacts,
  Strict,
  Text,
  Time,
} from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { missingTenant } from '../tenants/tenants.js';
import { entriesOf, GrantsSchema, normalizeGrants, refuseUnescapedSubject } from './grants.js';
import { Identity } from './identity.js';
import { hashKey, makeKey } from './keys.js';
import { checkSubject } from './subject.js';
import { prepareRevocation, revocationKey } from './subject-revocations.js';
import { MAX_TOKEN_TTL_MS } from './tokens.js';

const TENANT_KEYS = { path: '/v1/tenants/:tenant/keys', access: 'admin', params: Strict({ tenant: Text }) } as const;
const KEY_FIELDS = { id: Text, name: Nullable(Text), grants: Nullable(GrantsSchema), createdAt: Time };
const KeySchema = Named('Key', Type.Object(KEY_FIELDS));

/** All that the control partition's owner learns of a new key. */
interface MadeKey {
  id: string;
  hash: string;
}

function keyInfo(id: string, { name, grants, createdAt }: KeyFact): KeyInfo {
  return { id, name, grants, createdAt };
}

export function keyOperations({ store: { control }, clock, tenants, audit }: ControlPlane): Operation[] {
  return [
    defineOperation({
      ...TENANT_KEYS,
      name: 'keys.create',
      method: 'POST',
      summary: 'Make a key, which is shown only this once',
      body: Strict({
        name: Type.Optional(Type.String({ minLength: 1, maxLength: 256 })),
        grants: Type.Optional(GrantsSchema),
      }),
      response: Type.Object({ ...KEY_FIELDS, key: Text }),
      async around(request, run) {
        const { id, key } = makeKey(request.params.tenant);
        const prepared: MadeKey = { id, hash: hashKey(key).toString('hex') };
        const { body } = await run({ ...request, prepared });
        return { status: 201, body: { ...(body as KeyInfo), key } };
      },
      async run({ caller, params, body, prepared }) {
        const tenant = tenants.require(params.tenant).id;
        const { id, hash } = prepared as MadeKey;
        const grants = body.grants ? normalizeGrants(body.grants) : null;
        const fact = { name: body.name ?? null, grants, hash, createdAt: clock.now() };
        const event = { tenant, action: 'keys.create', target: { kind: 'apiKey', tenant: params.tenant, id } } as const;
        await audit.commit(caller, event, () => [KEYS.set(tenant, id, fact)]);
        return { body: keyInfo(id, fact) };
      },
    }),
    defineOperation({
      ...TENANT_KEYS,
      name: 'keys.list',
      method: 'GET',
      summary: "List a tenant's keys",
      query: Strict(PAGE_QUERY),
      response: Listing('keys', KeySchema),
      async run({ params, query }) {
        const { items, next } = pageOfFacts(control, { space: KEYS, tenant: tenants.require(params.tenant).id }, query);
        return { body: { keys: items.map(({ key, value }) => keyInfo(key, value)), next } };
      },
    }),
    defineOperation({
      name: 'keys.revoke',
      method: 'DELETE',
      path: '/v1/tenants/:tenant/keys/:id',
      summary: 'Revoke a key and the tokens made from it',
      access: 'admin',
      params: Strict({ tenant: Text, id: Text }),
      response: KeySchema,
      async run({ caller, params: { tenant: name, id } }) {
        const tenant = tenants.require(name).id;
        const fact = KEYS.get(control, tenant, id);
        if (!fact) {
          // Another request may be revoking it: "no such key" must not be said before that is durable.
          await control.write([]);
          // The id is not repeated, since a key may have been given in its place.
          throw new TopicmuxError('not_found', `The tenant ${quote(name)} has no key with that id. List its keys.`);
        }
        const event = { tenant, action: 'keys.revoke', target: { kind: 'apiKey', tenant: name, id } } as const;
        await audit.commit(caller, event, () => [KEYS.remove(tenant, id)]);
        return { body: keyInfo(id, fact) };
      },
    }),
  ];
}

export function tokenOperations(plane: ControlPlane): Operation[] {
  const { store, clock, config, tenants, tokens, audit } = plane;
  /** Checks a request about a subject's tokens, and returns what both operations need. */
  const prepare = (caller: Caller, subject: string): { life: string; revocations: number } => {
    if (caller.kind === 'token') {
      throw new TopicmuxError('forbidden', 'A token cannot make or revoke tokens. Use a key, from your backend.');
    }
    checkSubject(subject, config.limits);
    const tenant = tenants.tenant(caller.tenant.id);
    if (!tenant) throw missingTenant(caller.tenant.name);
    return { life: tenant.fact.life, revocations: COUNTERS.get(store.control, caller.tenant.id, 'revocation') ?? 0 };
  };

  return [
    defineOperation({
      name: 'credential.get',
      method: 'GET',
      path: '/v1/credential',
      summary: "Show the kind, the tenant and the grants of the caller's own credential",
      access: 'any',
      response: Named(
        'Credential',
        Type.Object({
          kind: Type.Enum(['admin', 'metrics', 'key', 'token']),
          tenant: Text,
          grants: Nullable(GrantsSchema),
        }),
      ),
      async run({ caller }) {
        const grants = Identity.of(caller).grants?.grants ?? null;
        return { body: { kind: caller.kind, tenant: caller.tenant.name, grants } satisfies CredentialInfo };
      },
    }),
    defineOperation({
      name: 'tokens.create',
      method: 'POST',
      path: '/v1/tokens',
      summary: 'Make a short-lived token for a browser or a device',
      access: 'tenant',
      body: Strict({
        subject: Text,
        ttl: Duration,
        grants: Type.Optional(GrantsSchema),
        member: Type.Optional(Type.Boolean()),
      }),
      response: Type.Object({ token: Text, expiresAt: Time }),
      async run({ caller, body }) {
        const { life, revocations } = prepare(caller, body.subject);
        const ttlMs = parseDuration(body.ttl, 'ttl');
        if (ttlMs < 1 || ttlMs > MAX_TOKEN_TTL_MS) {
          throw invalidRequest(`ttl must be from 1ms to 24h, not ${quote(body.ttl)}.`);
        }
        if (!body.grants && !body.member) throw invalidRequest('A token needs "grants", "member": true, or both.');
        const grants = normalizeGrants(body.grants ?? {});
        refuseUnescapedSubject(body.subject, grants);
        const expiresAt = clock.now() + ttlMs;
        // Sign first: that refuses a token with too many grants, before time is spent on comparing them.
        const token = await tokens.sign({
          sub: body.subject,
          exp: expiresAt / 1000,
          tenant: caller.tenant.name,
          life,
          key: Identity.of(caller).keyId,
          rev: revocations,
          grants,
          member: body.member,
        });
        for (const [action, patterns] of entriesOf(grants)) caller.require(action, patterns);
        // Wait until the revocation count is durable. If a crash undid it, the next revocation would miss this token.
        await store.control.write([]);
        return { status: 201, body: { token, expiresAt } };
      },
    }),
    defineOperation({
      name: 'tokens.revoke',
      method: 'DELETE',
      path: '/v1/tokens',
      summary: "Revoke a subject's tokens so far; a key with grants revokes only those that it made",
      access: 'tenant',
      query: Strict({ subject: Text }),
      response: Type.Object({ revokedAt: Time }),
      async run({ caller, query }) {
        prepare(caller, query.subject);
        const tenant = caller.tenant.id;
        const hash = store.keyedHash(tenant, query.subject);
        const key = revocationKey(hash, caller.unrestricted ? undefined : Identity.of(caller).keyId);
        const { at } = await audit.commit(
          caller,
          { action: 'tokens.revoke', target: { kind: 'subject', hash } },
          (event) => prepareRevocation(plane, tenant, key, event.at),
        );
        return { body: { revokedAt: at } };
      },
    }),
  ];
}
