/** Deleting messages from topics that stay: by key, by publisher, one by its offset, or a topic's oldest. */

import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { formatGeneration, hasWildcard, normalizePattern, normalizeTopic } from '../../../sdk/protocol/names.js';
import { keyOf } from '../../../storage/api/kafka-fields.js';
import type { TopicState } from '../../../storage/api/partition.js';
import type { Caller } from '../api/caller.js';
import { invalidRequest } from '../api/errors.js';
import type { ControlPlane } from '../control/control-plane.js';
import { parseKeyBase64 } from '../messaging/publish/kafka-check.js';
import { checkOffset } from '../messaging/read/read-plan.js';
import { defineOperation, type Operation } from '../operations/operation.js';
import { Count, Strict, Text } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { requireTopic, TopicParams } from '../topics/operations.js';
import { unreserved } from '../topics/settings.js';
import { admitDeletion, commitDeletion, requireDeadLetters } from './deletions.js';
import { DELETES, ERASE_QUERY } from './schemas.js';

export function messageDeletionOperations(plane: ControlPlane): Operation[] {
  const { config, store } = plane;

  const findTopic = async (caller: Caller, name: string): Promise<TopicState & { generation: string }> => {
    const topic = unreserved(normalizeTopic(name));
    await admitDeletion(plane, caller, [topic]);
    const state = await requireTopic(store, caller.tenant.id, topic);
    return { ...state, generation: formatGeneration(state.partition, state.topicId) };
  };

  const holds = async (tenant: number, topic: string, offset: number): Promise<boolean> => {
    try {
      const read = { tenant, topic, start: { offset }, limit: 1, maxBytes: 1 };
      return (await store.partitionOf(tenant, topic).readTopic(read)).messages[0]?.offset === offset;
    } catch (error) {
      // A damaged message is there, and deleting it is how a topic is made readable again.
      if (error instanceof TopicmuxError && error.code === 'data_corrupt') return true;
      throw error;
    }
  };

  return [
    defineOperation({
      ...DELETES,
      name: 'messages.deleteMatching',
      path: '/v1/messages',
      summary: "Delete one key's or one publisher's messages so far",
      query: Strict({
        topics: Type.String({ minLength: 1, description: 'Names and patterns, separated by commas.' }),
        key: Type.Optional(Text),
        keyBase64: Type.Optional(Type.String({ description: 'In place of key, for a key that is binary or empty.' })),
        publisher: Type.Optional(Text),
        ...ERASE_QUERY,
      }),
      async run({ caller, query: { key, keyBase64, publisher, erase, ...query } }) {
        const selector = key ?? publisher ?? (keyBase64 === undefined ? undefined : keyOf(parseKeyBase64(keyBase64)));
        if (selector === undefined || [key, keyBase64, publisher].filter((given) => given !== undefined).length > 1) {
          throw invalidRequest(
            'Give one of "key", "keyBase64" and "publisher". To empty whole topics, delete the topics themselves.',
          );
        }
        const names = query.topics.split(',');
        if (names.length > config.limits.readTopics) {
          throw new TopicmuxError(
            'too_large',
            `One request can name ${config.limits.readTopics} topics or patterns. Split it.`,
          );
        }
        const topics = [...new Set(names.map((name) => unreserved(normalizePattern(name.trim()))))];
        await admitDeletion(plane, caller, topics);
        const tenant = caller.tenant.id;
        const hash = store.keyedHash(tenant, selector);
        const target = { kind: publisher === undefined ? 'key' : 'publisher', topics, hash } as const;
        const deletion = { action: 'messages.deleteMatching', target, intent: target, erase };
        const [only] = topics.length === 1 && !hasWildcard(topics[0]) ? topics : [];
        if (only && !(await store.partitionOf(tenant, only).describe(tenant, only))) {
          await requireDeadLetters(plane, caller, deletion);
        }
        return commitDeletion(plane, caller, deletion);
      },
    }),
    defineOperation({
      ...DELETES,
      name: 'messages.deleteOne',
      path: '/v1/topics/:topic/messages/:offset',
      summary: 'Delete one message',
      params: Strict({ ...TopicParams.properties, offset: Count }),
      query: Strict(ERASE_QUERY),
      async run({ caller, params: { topic: name, offset }, query: { erase } }) {
        const { topic, topicId, nextOffset, generation } = await findTopic(caller, name);
        if (offset >= nextOffset || !(await holds(caller.tenant.id, topic, offset))) {
          const reason = offset >= nextOffset ? `Its next offset is ${nextOffset}` : 'It was deleted or has expired';
          throw new TopicmuxError('not_found', `${quote(topic)} has no message at offset ${offset}. ${reason}.`);
        }
        return commitDeletion(plane, caller, {
          action: 'messages.deleteOne',
          target: { kind: 'message', topic, generation, offset },
          intent: { kind: 'message', topic, topicId, generation, start: offset, end: offset + 1 },
          erase,
        });
      },
    }),
    defineOperation({
      ...DELETES,
      name: 'messages.deleteOldest',
      path: '/v1/topics/:topic/messages',
      summary: "Delete a topic's messages below an offset",
      params: TopicParams,
      query: Strict({ before: Count, ...ERASE_QUERY }),
      async run({ caller, params, query }) {
        const { topic, topicId, nextOffset, generation } = await findTopic(caller, params.topic);
        checkOffset('before', query.before, nextOffset);
        // A deletion covers only what came before it.
        const before = Math.min(query.before, nextOffset);
        return commitDeletion(plane, caller, {
          action: 'messages.deleteOldest',
          target: { kind: 'oldest', topic, generation, before },
          intent: { kind: 'oldest', topic, topicId, generation, start: 0, end: before },
          erase: query.erase,
        });
      },
    }),
  ];
}
