/** What the deletion operations take and give. */

import { Count, Duration, Named, Nullable, Text, Time } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';

export const ERASE_QUERY = {
  erase: Type.Optional(Type.Literal('now', { description: 'Start erasing at once, instead of sharing a later pass.' })),
};

export const TOPIC_DELETION_QUERY = {
  ...ERASE_QUERY,
  force: Type.Optional(Type.Boolean({ description: 'Delete even a topic that has a live subscriber by name.' })),
  guard: Type.Optional(Duration),
};

export const ReceiptSchema = Named(
  'Receipt',
  Type.Object({
    id: Text,
    tenant: Text,
    target: Type.Object(
      { kind: Type.Enum(['topic', 'pattern', 'key', 'publisher', 'message', 'oldest', 'subject', 'tenant']) },
      { additionalProperties: true },
    ),
    state: Type.Enum(['tombstoned', 'erasing', 'erased']),
    requestedBy: Text,
    requestedAt: Time,
    eraseBy: Time,
    erasedAt: Nullable(Time),
    overdue: Type.Boolean(),
    progress: Type.Number({ minimum: 0, maximum: 1 }),
    topics: Nullable(Count),
    messages: Nullable(Count),
    bytesReclaimed: Count,
    waitingFor: Type.Optional(Type.Array(Text, { description: 'In a cluster: the nodes that have yet to confirm.' })),
  }),
);

/** What every operation that deletes a tenant's data has in common. */
export const DELETES = { method: 'DELETE', access: 'tenant', response: ReceiptSchema } as const;
