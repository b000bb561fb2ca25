/** The shapes of the groups' requests and answers. */

import { MAX_REASON_CHARACTERS } from '../../../sdk/protocol/groups.js';
import { MAX_PAGE_MESSAGES } from '../messaging/read/read-plan.js';
import { Count, Duration, Named, Nullable, Positive, RequestId, Strict, Text, Time } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';

const MAX_IN_FLIGHT_PER_TOPIC = 1000;
const MAX_BACKOFF_STEPS = 100;

export const GroupParams = Strict({ group: Type.String() });
export const From = Type.String({ description: 'earliest, latest or an RFC 3339 time.' });

const Tenants = Type.Optional(Type.Literal('*', { description: 'For the admin key: a group over every tenant.' }));

export const GroupBody = Strict({
  tenants: Tenants,
  topics: Type.Array(Type.String(), { description: 'Names and patterns.' }),
  filter: Type.Optional(Nullable(Type.String({ description: 'A CEL expression.' }))),
  from: Type.Optional(From),
  ackWait: Type.Optional(Duration),
  maxInFlightPerTopic: Type.Optional(Type.Integer({ minimum: 1, maximum: MAX_IN_FLIGHT_PER_TOPIC })),
  maxDeliveries: Type.Optional(Positive),
  backoff: Type.Optional(Type.Array(Duration, { maxItems: MAX_BACKOFF_STEPS })),
  deadLetter: Type.Optional(Nullable(Type.String())),
});

export const Definition = Named(
  'Group',
  Type.Object({
    group: Text,
    ...Type.Required(GroupBody).properties,
    tenants: Tenants,
    createdAt: Time,
  }),
);
export const Info = Type.Object({
  ...Definition.properties,
  lag: Count,
  inFlight: Count,
  stuck: Count,
  filterFailures: Count,
});

export const StuckTopic = Type.Object({
  tenant: Type.Optional(Text),
  topic: Text,
  generation: Text,
  offset: Count,
  attempts: Count,
  cause: Type.Enum(['nack', 'timeout', 'disconnect']),
  reason: Nullable(Type.String()),
  state: Type.Enum(['waiting', 'inFlight', 'deadLettering']),
  retryAt: Nullable(Time),
});

export const PULL_FIELDS = {
  limit: Type.Optional(Type.Integer({ minimum: 1, maximum: MAX_PAGE_MESSAGES })),
  wait: Type.Optional(Duration),
};

export const SettleBody = Named('Settlement', Strict({ deliveries: Type.Array(Type.String(), { minItems: 1 }) }));

export const NackBody = Strict({
  ...SettleBody.properties,
  delay: Type.Optional(Duration),
  reason: Type.Optional(Type.String({ description: `Only the first ${MAX_REASON_CHARACTERS} characters are kept.` })),
  terminal: Type.Optional(Type.Boolean()),
});

const Refusal = Type.Object({ code: Text, message: Text, retryable: Type.Boolean(), requestId: RequestId });

export const Results = Named(
  'SettlementResults',
  Type.Object({
    results: Type.Array(Type.Union([Type.Object({ delivery: Text }), Type.Object({ error: Refusal })])),
    failed: Count,
  }),
);
