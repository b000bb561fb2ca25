/** Creating, showing and deleting tenants. Only the admin can. */

import type { TenantConfig, TenantInfo, TenantQuotas } from '../../../sdk/protocol/api.js';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { parseSize } from '../../codec/units.js';
import { invalidRequest } from '../api/errors.js';
import type { ControlPlane } from '../control/control-plane.js';
import { FORMER_NAMES, NAMES, NO_TENANT, TENANTS, type TenantFact } from '../control/facts.js';
import { commitDeletion, requireDeletionAllowed } from '../deletions/deletions.js';
import { ERASE_QUERY, ReceiptSchema } from '../deletions/schemas.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import {
  Count,
  Listing,
  Named,
  Nullable,
  PAGE_QUERY,
  Positive,
  pageOfFacts,
  Size,
  Strict,
  Text,
  Time,
  Unreachable,
} from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { TrafficSchema, trafficOf } from '../traffic/operations.js';
import { DEFAULT_TENANT } from './tenants.js';

const SUBJECT_QUOTAS = {
  messagesPerSecond: Type.Optional(Nullable(Positive)),
  bytesPerSecond: Type.Optional(Nullable(Size)),
  connections: Type.Optional(Nullable(Count)),
};
export const Quotas = Named(
  'Quotas',
  Strict({
    topics: Type.Optional(Nullable(Count)),
    storedBytes: Type.Optional(Nullable(Size)),
    ...SUBJECT_QUOTAS,
    perSubject: Type.Optional(Nullable(Strict(SUBJECT_QUOTAS))),
  }),
);
const TENANT_FIELDS = { tenant: Text, quotas: Quotas, suspended: Type.Boolean(), createdAt: Time };
const TenantSchema = Named('Tenant', Type.Object(TENANT_FIELDS));
const ONE_TENANT = { path: '/v1/tenants/:tenant', access: 'admin', params: Strict({ tenant: Text }) } as const;

export function parseQuotas({ perSubject, ...given }: TenantConfig['quotas'] = {}): TenantQuotas {
  const quotas = parseAmounts(given, 'quotas');
  const ofSubject = parseAmounts(perSubject ?? {}, 'quotas.perSubject');
  return Object.keys(ofSubject).length > 0 ? { ...quotas, perSubject: ofSubject } : quotas;
}

function parseAmounts(given: object, path: string): Record<string, number> {
  const amounts: Record<string, number> = {};
  for (const [name, value] of Object.entries(given) as [string, string | number | null][]) {
    if (value !== null) amounts[name] = typeof value === 'string' ? parseSize(value, `${path}.${name}`) : value;
  }
  if (amounts.bytesPerSecond !== 0) return amounts;
  throw invalidRequest(`${path}.bytesPerSecond must be more than 0. To stop writes, suspend the tenant.`);
}

function present({ name, quotas, suspended, createdAt }: TenantFact): TenantInfo {
  return { tenant: name, quotas, suspended, createdAt };
}

export function tenantOperations(plane: ControlPlane): Operation[] {
  const { config, clock, store, tenants, audit, askNodes } = plane;
  return [
    defineOperation({
      ...ONE_TENANT,
      name: 'tenants.put',
      method: 'PUT',
      summary: 'Create a tenant, or replace its settings',
      body: Strict({ quotas: Type.Optional(Quotas), suspended: Type.Optional(Type.Boolean()) }),
      response: TenantSchema,
      async run({ caller, params: { tenant: name }, body }) {
        const settings = { quotas: parseQuotas(body.quotas), suspended: body.suspended ?? false };
        const { id, fact, created, changes } = tenants.prepare(name, settings, clock.now());
        const target = { kind: 'tenant', tenant: name } as const;
        await audit.commit(caller, { tenant: id, action: 'tenants.put', target, settings }, () => changes);
        return { status: created ? 201 : 200, body: present(fact) };
      },
    }),
    defineOperation({
      ...ONE_TENANT,
      name: 'tenants.get',
      method: 'GET',
      summary: "Show a tenant's settings and usage",
      response: Type.Object({
        ...TENANT_FIELDS,
        usage: Type.Object({
          topics: Count,
          storedBytes: Count,
          connections: Count,
          published: TrafficSchema,
          delivered: TrafficSchema,
        }),
        unreachable: Unreachable,
      }),
      async run({ params }) {
        const { id, fact } = tenants.require(params.tenant);
        const [{ answers, unreachable }, traffic] = await Promise.all([
          askNodes('countConnections', id),
          trafficOf(plane, id),
        ]);
        const connections = answers.reduce((sum, { answer }) => sum + answer, 0);
        const usage = { topics: 0, storedBytes: 0, connections, ...traffic };
        for (const part of await Promise.all(store.partitions.map((partition) => partition.usage(id)))) {
          usage.topics += part.topics;
          usage.storedBytes += part.storedBytes;
        }
        return { body: { ...present(fact), usage, unreachable } };
      },
    }),
    defineOperation({
      name: 'tenants.list',
      method: 'GET',
      path: '/v1/tenants',
      summary: 'List tenants in name order',
      access: 'admin',
      query: Strict(PAGE_QUERY),
      response: Listing('tenants', TenantSchema),
      async run({ query }) {
        const { items, next } = pageOfFacts(store.control, { space: NAMES, tenant: NO_TENANT }, query);
        return { body: { tenants: items.map(({ key }) => present(tenants.require(key).fact)), next } };
      },
    }),
    defineOperation({
      ...ONE_TENANT,
      name: 'tenants.delete',
      method: 'DELETE',
      summary: 'Delete a tenant with all that it has',
      query: Strict({
        ...ERASE_QUERY,
        force: Type.Optional(Type.Literal(true, { description: 'Implied: live subscribers never stop this.' })),
      }),
      response: ReceiptSchema,
      async run({ caller, params: { tenant: name }, query }) {
        requireDeletionAllowed(plane);
        if (name === DEFAULT_TENANT) {
          const message = 'The tenant "default" cannot be deleted. To empty it, delete the topics that match **.';
          throw new TopicmuxError('conflict', message);
        }
        const { id } = tenants.require(name);
        // Load the tenant into the cache, where storage then finds it until the deletion is durable.
        tenants.tenant(id);
        const receiptsEndMs = clock.now() + config.store.eraseWithinMs + config.receiptRetentionMs;
        const changes = [
          TENANTS.remove(id, ''),
          NAMES.remove(NO_TENANT, name),
          FORMER_NAMES.set(NO_TENANT, name, id, receiptsEndMs),
        ];
        return commitDeletion(plane, caller, {
          action: 'tenants.delete',
          target: { kind: 'tenant', tenant: name },
          intent: { kind: 'tenant' },
          erase: query.erase,
          offboarding: id,
          changesOf: () => changes,
        });
      },
    }),
  ];
}
