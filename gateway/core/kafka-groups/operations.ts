/** Showing the groups of Kafka's clients with their lag, and moving or deleting one. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { KafkaGroupInfo, KafkaGroupOffset, KafkaGroupSummary } from '../../../sdk/protocol/kafka-groups.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import {
  Count,
  cutPage,
  invalidAfter,
  Listing,
  Nullable,
  PAGE_QUERY,
  pageSize,
  Strict,
  Text,
} from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import type { QuotaKeeper } from '../tenants/quotas.js';
import { withLag } from './lag.js';
import type { GroupSummary } from './protocol.js';
import { missingGroup, previewSeek, refusedChange, type SeekParts, seekGroup } from './seek.js';
import { compareTopicPartitions, type KafkaGroups, type TopicPartition } from './service.js';

type Parts = SeekParts & { quotas: Pick<QuotaKeeper, 'requireWritable'> };

const GroupParams = Strict({ group: Type.String() });
const Seek = Strict({
  from: Type.Union([Type.String(), Count], {
    description: 'earliest, latest, an RFC 3339 time or, in one topic, an offset.',
  }),
  topic: Type.Optional(Type.String({ description: 'A topic or a view. The default is all that it has read.' })),
});
const LAG = { lag: Count, lagIsLowerBound: Type.Optional(Type.Literal(true)) };
const SUMMARY = { group: Text, state: Text, memberCount: Count, ...LAG };
const Info = Type.Object({
  ...SUMMARY,
  generation: Count,
  members: Type.Array(
    Type.Object({
      memberId: Text,
      instanceId: Nullable(Type.String()),
      clientId: Type.String(),
      clientHost: Type.String(),
    }),
  ),
  offsets: Type.Array(
    Type.Object({
      topic: Text,
      partition: Count,
      offset: Count,
      metadata: Type.String(),
      nextOffset: Count,
      ...LAG,
    }),
  ),
  next: Nullable(Text),
});

function summarize({ name, state, memberCount }: GroupSummary, offsets: KafkaGroupOffset[]): KafkaGroupSummary {
  const lag = offsets.reduce((sum, offset) => sum + offset.lag, 0);
  return {
    group: name,
    state,
    memberCount,
    lag,
    lagIsLowerBound: offsets.find((each) => each.lagIsLowerBound)?.lagIsLowerBound,
  };
}

function parseAfter(after: string | undefined): TopicPartition {
  const [, topic, partition] = /^(.*)\/(\d+)$/.exec(after || '/0') ?? [];
  if (topic === undefined) throw invalidAfter();
  return { topic, partition: Number(partition) };
}

export function kafkaGroupOperations(groups: KafkaGroups, parts: Parts): Operation[] {
  return [
    defineOperation({
      name: 'kafkaGroups.list',
      method: 'GET',
      path: '/v1/kafka-groups',
      summary: "List the groups of Kafka's clients, with their lag",
      access: 'tenant',
      query: Strict(PAGE_QUERY),
      response: Listing('groups', Type.Object(SUMMARY)),
      async run({ caller, query, signal }) {
        const limit = pageSize(query.limit);
        const found: GroupSummary[] = [];
        for await (const group of groups.list(caller, query.after)) if (found.push(group) > limit) break;
        const { items, next } = cutPage(found, limit, ({ name }) => name);
        const summaries: KafkaGroupSummary[] = [];
        for (const group of items) {
          if (signal.aborted) throw new TopicmuxError('unavailable', 'The listing was interrupted. Try again.');
          summaries.push(summarize(group, await withLag(parts, caller, await groups.findAll(caller, group.name))));
        }
        return { body: { groups: summaries, next } };
      },
    }),
    defineOperation({
      name: 'kafkaGroups.get',
      method: 'GET',
      path: '/v1/kafka-groups/:group',
      summary: "Show a Kafka group's members, and its offset and lag in each topic",
      access: 'tenant',
      params: GroupParams,
      query: Strict(PAGE_QUERY),
      response: Info,
      async run({ caller, params, query }) {
        const after = parseAfter(query.after);
        const group = await groups.describe(caller, params.group);
        if (!group) throw missingGroup(params.group);
        const commits = await withLag(parts, caller, await groups.findAll(caller, params.group));
        const rest = commits.filter((commit) => compareTopicPartitions(commit, after) > 0);
        const { items, next } = cutPage(rest, pageSize(query.limit), ({ topic, partition }) => `${topic}/${partition}`);
        const body: KafkaGroupInfo = {
          ...summarize(group, commits),
          generation: group.generation,
          members: group.members.map(({ metadata: _, assignment: __, ...member }) => member),
          offsets: items,
          next,
        };
        return { body };
      },
    }),
    defineOperation({
      name: 'kafkaGroups.seek',
      method: 'POST',
      path: '/v1/kafka-groups/:group/seek',
      summary: 'Move a Kafka group that has no members',
      access: 'tenant',
      params: GroupParams,
      body: Seek,
      response: Type.Object({ group: Text, moved: Count }),
      async run({ caller, params: { group }, body, signal }) {
        parts.quotas.requireWritable(caller);
        return { body: { group, moved: await seekGroup(groups, parts, { ...body, caller, group, signal }) } };
      },
    }),
    defineOperation({
      name: 'kafkaGroups.previewSeek',
      method: 'GET',
      path: '/v1/kafka-groups/:group/seek',
      summary: 'Count the unread messages that a seek would pass over, and change nothing',
      access: 'tenant',
      params: GroupParams,
      query: Seek,
      response: Type.Object({ passesOver: Count, isLowerBound: LAG.lagIsLowerBound }),
      async run({ caller, params: { group }, query, signal }) {
        return { body: await previewSeek(groups, parts, { ...query, caller, group, signal }) };
      },
    }),
    defineOperation({
      name: 'kafkaGroups.delete',
      method: 'DELETE',
      path: '/v1/kafka-groups/:group',
      summary: 'Remove a Kafka group that has no members, with its offsets',
      access: 'tenant',
      params: GroupParams,
      response: Type.Object({ group: Text, deleted: Type.Literal(true) }),
      async run({ caller, params: { group } }) {
        const refusal = await groups.delete(caller, group);
        if (refusal) throw refusedChange(group, refusal);
        return { body: { group, deleted: true } };
      },
    }),
  ];
}
