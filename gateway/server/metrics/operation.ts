/** `GET /v1/stats`. */
import type { TObject } from 'typebox';
import type { Stats } from '../../../sdk/protocol/stats.js';
import { defineOperation, type Operation } from '../../core/operations/operation.js';
import { Count, Nullable, Text, Time } from '../../core/operations/schemas.js';
import { Type } from '../../core/operations/typebox.js';

function counts(...names: string[]): TObject['properties'] {
  return Object.fromEntries(names.map((name) => [name, Count]));
}

const Partition = Type.Object({
  ...counts('partition', 'topics', 'bytes', 'deadBytes'),
  elsewhere: Type.Optional(Type.Boolean({ description: "The node has no whole copy, so these are the owner's." })),
  refusing: Nullable(Type.Enum(['storage_full', 'unavailable'])),
  compaction: Nullable(Type.Number({ description: 'From 0 to 1 while compaction runs.' })),
  segments: Type.Array(Type.Object({ ...counts('files', 'bytes', 'deadBytes'), sealed: Type.Boolean() })),
});

const Cluster = Type.Object({
  node: Text,
  kafkaReachable: Type.Boolean(),
  kafkaLagMs: Nullable(Count),
  clockSkewMs: Type.Integer(),
  differingSettings: Type.Array(Text),
});

const Answer = Type.Object({
  at: Time,
  startedAt: Time,
  ready: Type.Boolean(),
  problem: Type.Optional(Type.String({ description: 'Why it is not ready.' })),
  cluster: Type.Optional(Cluster),
  ...counts('topics', 'bytes', 'deadBytes', 'connections', 'subscriptions', 'memoryBytes'),
  erasures: Type.Object(counts('pending', 'overdue')),
  totals: Type.Object({
    ...counts('published', 'delivered', 'syncs'),
    syncMs: Type.Number(),
    ...counts('bytesAppended', 'bytesRewritten', 'bytesReclaimed', 'compactionPasses', 'checkpoints'),
  }),
  refusals: Type.Object({}, { additionalProperties: Count, description: 'By error code.' }),
  partitions: Type.Array(Partition),
});

export function statsOperation(stats: () => Promise<Stats>): Operation {
  return defineOperation({
    name: 'stats.get',
    method: 'GET',
    path: '/v1/stats',
    summary: "The gateway's totals and partitions, over all tenants",
    access: 'metrics',
    response: Answer,
    run: async () => ({ body: await stats() }),
  });
}
