/** The shapes of the JSON that frames carry. The core checks what the values mean. */
import { standsForMany } from '../../../sdk/protocol/names.js';
import { Count, Strict } from '../../core/operations/schemas.js';
import { Type } from '../../core/operations/typebox.js';

export const HelloBody = Strict({
  version: Type.Integer(),
  credential: Type.Optional(Type.String()),
  tenant: Type.Optional(Type.String()),
  session: Type.Optional(Type.String({ pattern: '^[A-Za-z0-9_-]{16,36}$' })),
});

export const RenewBody = Strict({ credential: Type.String() });

export const RequestBody = Strict({
  operation: Type.String(),
  params: Type.Optional(Type.Unknown()),
  query: Type.Optional(Type.Unknown()),
  body: Type.Optional(Type.Unknown()),
});

const selection = {
  topics: Type.Union([Type.String(), Type.Array(Type.String())]),
  from: Type.Optional(Type.Union([Type.String(), Type.Number()])),
  cursor: Type.Optional(Type.String()),
  last: Type.Optional(Type.Number()),
  lastPerTopic: Type.Optional(Type.Number()),
  filter: Type.Optional(Type.String()),
  ifMissing: Type.Optional(Type.Union([Type.Literal('wait'), Type.Literal('fail')])),
};

export const SubscribeBody = Strict({ ...selection, credit: Count, signals: Type.Optional(Type.Boolean()) });

export const ReadBody = Strict({
  ...selection,
  before: Type.Optional(Type.Number()),
  limit: Type.Optional(Type.Number()),
  wait: Type.Optional(Type.String()),
});

/** On a socket, a single pattern or `$mine` is read like a list of topics, and a single name as one topic. */
export function topicsOf(topics: string | string[]): string | string[] {
  return typeof topics === 'string' && standsForMany(topics) ? [topics] : topics;
}
