/** Creating, describing and listing topics. */

import type { TopicInfo } from '../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { formatGeneration, normalizeTopic } from '../../../sdk/protocol/names.js';
import type { TopicState } from '../../../storage/api/partition.js';
import { resolveSettings, type TopicSettings } from '../../../storage/api/rules.js';
import type { Store } from '../../../storage/api/store.js';
import { invalidRequest } from '../api/errors.js';
import { notMember } from '../auth/rights.js';
import type { ControlPlane } from '../control/control-plane.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Count, Listing, Named, Nullable, PAGE_QUERY, pageSize, Strict, Text, Time } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { canSee, listTopics } from './listing.js';
import {
  canRemoveData,
  formatEffectiveSettings,
  formatSettings,
  parseSettings,
  TOPIC_CONFIG,
  unreserved,
} from './settings.js';

export const TopicParams = Strict({ topic: Type.String() });

const TopicConfig = Named('TopicConfig', Type.Object(TOPIC_CONFIG));
const Topic = Named(
  'Topic',
  Type.Object({
    topic: Text,
    generation: Text,
    partition: Count,
    firstOffset: Count,
    nextOffset: Count,
    messages: Count,
    bytes: Count,
    sealed: Type.Boolean(),
    createdAt: Time,
    lastPublishAt: Nullable(Time),
    deleting: Type.Optional(Type.Literal(true, { description: 'The counts may still include deleted messages.' })),
    config: TopicConfig,
    effectiveConfig: TopicConfig,
  }),
);

export async function requireTopic(store: Store, tenant: number, topic: string): Promise<TopicState> {
  const state = await store.partitionOf(tenant, topic).describe(tenant, topic);
  if (state) return state;
  throw missingTopic(topic);
}

export function missingTopic(topic: string): TopicmuxError {
  return new TopicmuxError(
    'topic_not_found',
    `There is no topic ${quote(topic)}. Check the name: it is case-sensitive.`,
  );
}

export function topicOperations(plane: ControlPlane): Operation[] {
  const { store, quotas, configurations } = plane;

  const inherited = (tenant: number, topic: string): TopicSettings => store.inheritedSettings(tenant, topic);

  const present = (tenant: number, state: TopicState): TopicInfo => ({
    topic: state.topic,
    generation: formatGeneration(state.partition, state.topicId),
    partition: state.partition,
    firstOffset: state.firstOffset,
    nextOffset: state.nextOffset,
    messages: state.messages,
    bytes: state.bytes,
    sealed: state.sealed,
    createdAt: state.createdAt,
    lastPublishAt: state.lastPublishAt,
    deleting: state.deleting,
    config: formatSettings(state.settings),
    effectiveConfig: formatEffectiveSettings(resolveSettings([state.settings, inherited(tenant, state.topic)])),
  });

  return [
    defineOperation({
      name: 'topics.put',
      method: 'PUT',
      path: '/v1/topics/:topic',
      summary: 'Create a topic, or replace its own settings',
      access: 'tenant',
      params: TopicParams,
      query: Strict({ only: Type.Optional(Type.Enum(['create', 'replace'])) }),
      body: Strict({ ...TOPIC_CONFIG, ifConfig: Type.Optional(Strict(TOPIC_CONFIG)) }),
      response: Topic,
      async run({ caller, params, query, body }) {
        const tenant = caller.tenant.id;
        const topic = unreserved(normalizeTopic(params.topic));
        caller.require('manage', [topic]);
        const settings = parseSettings(body);
        const partition = store.partitionOf(tenant, topic);
        if (!caller.allows('delete', topic)) {
          const previous = (await partition.describe(tenant, topic))?.settings ?? {};
          if (canRemoveData(settings, previous, () => [inherited(tenant, topic)])) caller.require('delete', [topic]);
        }
        caller.assertValid();
        quotas.requireWritable(caller);
        const conditions = { only: query.only, ifSettings: body.ifConfig && parseSettings(body.ifConfig) };
        const { created, state } = await configurations.configure(caller, topic, settings, conditions);
        // A topic that its new `idleTtl` has ended at once no longer has settings to show.
        return { status: created ? 201 : 200, body: present(tenant, { ...state, settings }) };
      },
    }),
    defineOperation({
      name: 'topics.describe',
      method: 'GET',
      path: '/v1/topics/:topic',
      summary: "Show a topic's offsets, size and settings",
      access: 'tenant',
      params: TopicParams,
      response: Topic,
      async run({ caller, params }) {
        const topic = normalizeTopic(params.topic);
        const tenant = caller.tenant.id;
        if (canSee(caller, topic)) return { body: present(tenant, await requireTopic(store, tenant, topic)) };
        if (!caller.allowsAsMember('subscribe', topic)) caller.require('subscribe', [topic]);
        const subjectHash = store.keyedHash(tenant, caller.subject as string);
        const state = await store.partitionOf(tenant, topic).describe(tenant, topic, subjectHash);
        if (!state) throw notMember(topic);
        return { body: present(tenant, state) };
      },
    }),
    defineOperation({
      name: 'topics.list',
      method: 'GET',
      path: '/v1/topics',
      summary: 'List topics in name order',
      access: 'tenant',
      query: Strict({ prefix: Type.Optional(Type.String({ maxLength: 1024 })), ...PAGE_QUERY }),
      response: Listing('topics', Topic),
      async run({ caller, query: { prefix = '', after, limit } }) {
        // With no patterns, this checks only that the tenant exists.
        caller.require('subscribe', []);
        if (prefix.includes('*')) {
          throw invalidRequest(`The prefix ${quote(prefix)} is plain text. Leave out the "*".`);
        }
        const { states, next } = await listTopics(plane, caller, { prefix, after, limit: pageSize(limit) });
        return { body: { topics: states.map((state) => present(caller.tenant.id, state)), next } };
      },
    }),
  ];
}
