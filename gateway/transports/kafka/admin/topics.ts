/** Creating and deleting topics, and deleting their oldest records. */
import type { TopicInfo } from '../../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { TopicState } from '../../../../storage/api/partition.js';
import type { Action } from '../../../core/api/caller.js';
import { missingTopic } from '../../../core/topics/operations.js';
import { Code, KafkaRefusal } from '../errors.js';
import { byTopic } from '../groups/by-topic.js';
import { type Broker, type Handler, handle, type RequestContext } from '../handler.js';
import { requireKafkaName } from '../names.js';
import { CREATE_PARTITIONS, CREATE_TOPICS, DELETE_RECORDS, DELETE_TOPICS } from '../wire/admin-apis.js';
import { answerEach, isView, operate } from './each.js';
import { applyChanges, describeConfigs } from './topic-configs.js';

/** As a number of partitions or replicas, it asks for the default. As an offset, it stands for the topic's end. */
const UNSPECIFIED = -1;

function identify({ name }: { name: string }): { name: string } {
  return { name };
}

function alreadyExists(topic: string): KafkaRefusal {
  return new KafkaRefusal(Code.TOPIC_ALREADY_EXISTS, `The topic ${quote(topic)} already exists.`);
}

export function topicAdminHandlers({ core, settings }: Broker): Handler[] {
  async function find({ caller }: RequestContext, action: Action, topic: string): Promise<TopicState | undefined> {
    requireKafkaName(topic);
    caller.require(action, [topic]);
    return core.store.partitionOf(caller.tenant.id, topic).describe(caller.tenant.id, topic);
  }

  function checkPartitions(topic: string, count: number): void {
    if (count === 1 || (count > 1 && settings.anyPartitions)) return;
    const advice = count > 1 ? 'Ask for one, or start the gateway with --kafka-api-any-partitions' : 'Ask for one';
    const message = `${quote(topic)} cannot have ${count} partitions: every topic here has one. ${advice}.`;
    throw new KafkaRefusal(Code.INVALID_PARTITIONS, message);
  }

  return [
    handle(CREATE_TOPICS, async ({ topics, validateOnly }, context) => ({
      topics: await answerEach({ core, context }, topics, identify, async ({ name, ...asked }) => {
        if ((await find(context, 'manage', name)) || isView(core, context, name)) throw alreadyExists(name);
        checkPartitions(name, asked.partitions === UNSPECIFIED ? asked.assignments.length || 1 : asked.partitions);
        if (asked.replicationFactor === 0 || asked.replicationFactor < UNSPECIFIED) {
          throw new KafkaRefusal(Code.INVALID_REPLICATION_FACTOR, 'The replication factor must be more than 0, or -1.');
        }
        const body = applyChanges(new Map(asked.configs.map((config) => [config.name, config.value])));
        const shape = { partitions: 1, replicationFactor: 1 };
        if (validateOnly) return { ...shape, configs: [] };
        const input = { params: { topic: name }, query: { only: 'create' }, body };
        const put = await operate<TopicInfo>(core, context, 'topics.put', input).catch((thrown: unknown) => {
          throw thrown instanceof TopicmuxError && thrown.code === 'conflict' ? alreadyExists(name) : thrown;
        });
        return { ...shape, configs: describeConfigs(put.body, core.config.limits.payloadBytes) };
      }),
    })),
    handle(CREATE_PARTITIONS, async ({ topics }, context) => ({
      results: await answerEach({ core, context }, topics, identify, async ({ name, count }) => {
        if (!(await find(context, 'manage', name))) throw missingTopic(name);
        if (count === 1) throw new KafkaRefusal(Code.INVALID_PARTITIONS, `${quote(name)} already has one partition.`);
        checkPartitions(name, count);
        return undefined;
      }),
    })),
    handle(DELETE_TOPICS, async ({ topics }, context) => ({
      results: await answerEach(
        { core, context },
        topics,
        (name) => ({ name }),
        async (topic) => {
          requireKafkaName(topic);
          // Kafka deletes a topic whoever is reading it.
          await operate(core, context, 'topics.delete', { params: { topic }, query: { force: true } });
          return undefined;
        },
      ),
    })),
    handle(DELETE_RECORDS, async ({ topics }, context) => {
      const asked = topics.flatMap(({ name, partitions }) => partitions.map((each) => ({ topic: name, ...each })));
      const answers = await answerEach(
        { core, context },
        asked,
        ({ topic, partition }) => ({ topic, partition }),
        async ({ topic, partition, offset }) => {
          const state = await find(context, 'delete', topic);
          if (!state || partition !== 0) throw missingTopic(topic);
          const before = offset === UNSPECIFIED ? state.nextOffset : offset;
          if (before < 0 || before > state.nextOffset) {
            throw new KafkaRefusal(Code.OFFSET_OUT_OF_RANGE, `The topic's next offset is ${state.nextOffset}.`);
          }
          if (before > state.firstOffset)
            await operate(core, context, 'messages.deleteOldest', { params: { topic }, query: { before } });
          return { lowWatermark: Math.max(before, state.firstOffset) };
        },
      );
      return { topics: byTopic(answers) };
    }),
  ];
}
