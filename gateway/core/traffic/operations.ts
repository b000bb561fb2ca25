/** A tenant's totals for billing, and `GET /v1/stats/top`. */
import type { Busiest, BusyTenant } from '../../../sdk/protocol/traffic.js';
import { lastMinuteStart, messagesOf, noTraffic, sumOf, type TenantTraffic } from '../../../storage/api/traffic.js';
import type { Caller } from '../api/caller.js';
import { malformed } from '../api/errors.js';
import { Identity } from '../auth/identity.js';
import type { ControlPlane } from '../control/control-plane.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { requireAccess } from '../operations/run.js';
import { Count, Named, Strict, Text, Time, Unreachable } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { SEEING_ACTIONS } from '../topics/listing.js';

const DEFAULT_LIMIT = 10;
const MAX_LIMIT = 100;
/** A tenant's traffic is spread over the partitions, so each tells of more tenants than the answer holds. */
const TENANTS_PER_PARTITION = 1000;

export const TrafficSchema = Named(
  'Traffic',
  Type.Object({ messages: Count, bytes: Type.Integer({ minimum: 0, description: "The payloads' bytes." }) }),
);

const Answer = Type.Object({
  since: Time,
  tenants: Type.Optional(
    Type.Array(Named('BusyTenant', Type.Object({ tenant: Text, published: TrafficSchema, delivered: TrafficSchema }))),
  ),
  topics: Type.Optional(
    Type.Array(Named('BusyTopic', Type.Object({ tenant: Text, topic: Text, published: TrafficSchema }))),
  ),
  unreachable: Unreachable,
});

export async function trafficOf({ store, askNodes }: ControlPlane, tenant: number): Promise<TenantTraffic> {
  await askNodes('storeDeliveries');
  return (await Promise.all(store.partitions.map((partition) => partition.traffic(tenant)))).reduce(addTraffic);
}

function addTraffic(one: TenantTraffic, other: TenantTraffic): TenantTraffic {
  return { published: sumOf(one.published, other.published), delivered: sumOf(one.delivered, other.delivered) };
}

export function trafficOperations(plane: ControlPlane): Operation[] {
  return [
    defineOperation({
      name: 'stats.top',
      method: 'GET',
      path: '/v1/stats/top',
      summary: 'List the busiest tenants or topics of the last minute',
      access: 'tenant',
      query: Strict({
        of: Type.Enum(['tenants', 'topics'], { description: 'Tenants take the admin key.' }),
        limit: Type.Optional(Type.Integer({ minimum: 1, maximum: MAX_LIMIT, default: DEFAULT_LIMIT })),
        tenants: Type.Optional(Type.Literal('*', { description: 'For the admin key: the topics of all tenants.' })),
      }),
      response: Answer,
      async run({ caller, query: { of, tenants, limit = DEFAULT_LIMIT } }) {
        if (of === 'tenants' && tenants) throw malformed('tenants', 'left out of a list of tenants');
        if (of === 'tenants' || tenants) requireAccess(caller, 'admin');
        // With no patterns, this checks only that the tenant exists.
        caller.require('subscribe', []);
        await plane.scheduler.takeTurn(caller);
        const list = of === 'tenants' ? busiestTenants(plane, limit) : busiestTopics(plane, caller, !!tenants, limit);
        return { body: await list };
      },
    }),
  ];
}

async function busiestTenants(plane: ControlPlane, limit: number): Promise<Busiest['tenants']> {
  const { store, clock, askNodes } = plane;
  const { unreachable } = await askNodes('storeDeliveries');
  const since = lastMinuteStart(clock.now());
  const shares = await Promise.all(store.partitions.map((each) => each.busiestTenants(TENANTS_PER_PARTITION)));
  const totals = new Map<number, TenantTraffic>();
  const nothing = { published: noTraffic(), delivered: noTraffic() };
  for (const share of shares.flat()) totals.set(share.tenant, addTraffic(totals.get(share.tenant) ?? nothing, share));
  const tenants: BusyTenant[] = [];
  for (const [id, traffic] of [...totals].sort(([, one], [, other]) => messagesOf(other) - messagesOf(one))) {
    const tenant = plane.tenants.tenant(id)?.fact.name;
    if (tenant !== undefined && tenants.push({ tenant, ...traffic }) === limit) break;
  }
  return { since, tenants, unreachable };
}

async function busiestTopics(
  { store, clock, tenants }: ControlPlane,
  caller: Caller,
  ofAllTenants: boolean,
  limit: number,
): Promise<Busiest['topics']> {
  const { grants } = Identity.of(caller);
  const visible = grants && SEEING_ACTIONS.flatMap((action) => grants.patterns(action));
  const search = { tenant: ofAllTenants ? undefined : caller.tenant.id, topics: visible, limit };
  const since = lastMinuteStart(clock.now());
  const shares = await Promise.all(store.partitions.map((partition) => partition.busiestTopics(search)));
  const topics = shares.flat().flatMap(({ tenant: id, topic, published }) => {
    const tenant = tenants.tenant(id)?.fact.name;
    return tenant === undefined ? [] : { tenant, topic, published };
  });
  topics.sort((one, other) => other.published.messages - one.published.messages);
  return { since, topics: topics.slice(0, limit) };
}
