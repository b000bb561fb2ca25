/** The shapes of the JSON that frames carry. The core checks what the values mean. */
import { Type } from '../../core/operations/typebox.js';

const closed = { additionalProperties: false } as const;
const Count = Type.Integer({ minimum: 0, maximum: Number.MAX_SAFE_INTEGER });

export const HelloBody = Type.Object(
  {
    version: Type.Integer(),
    credential: Type.Optional(Type.String()),
    tenant: Type.Optional(Type.String()),
    session: Type.Optional(Type.String({ pattern: '^[A-Za-z0-9_-]{16,36}$' })),
  },
  closed,
);

export const RenewBody = Type.Object({ credential: Type.String() }, closed);

export const RequestBody = Type.Object(
  {
    operation: Type.String(),
    params: Type.Optional(Type.Unknown()),
    query: Type.Optional(Type.Unknown()),
    body: Type.Optional(Type.Unknown()),
  },
  closed,
);

const selection = {
  topics: Type.Union([Type.String(), Type.Array(Type.String())]),
  from: Type.Optional(Type.Union([Type.String(), Type.Number()])),
  cursor: Type.Optional(Type.String()),
  last: Type.Optional(Type.Number()),
  lastPerTopic: Type.Optional(Type.Number()),
  filter: Type.Optional(Type.String()),
  ifMissing: Type.Optional(Type.Union([Type.Literal('wait'), Type.Literal('fail')])),
};

export const SubscribeBody = Type.Object({ ...selection, credit: Count }, closed);

export const ReadBody = Type.Object(
  {
    ...selection,
    before: Type.Optional(Type.Number()),
    limit: Type.Optional(Type.Number()),
    wait: Type.Optional(Type.String()),
  },
  closed,
);

/** On a socket, a single pattern is read like a list of topics, and a single name as one topic. */
export function topicsOf(topics: string | string[]): string | string[] {
  return typeof topics === 'string' && topics.includes('*') ? [topics] : topics;
}
