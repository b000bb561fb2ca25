/** The physical topic's settings: the ones that a new topic gets, and the ones without which data would be lost. */
import { describeConfigsV2, incrementalAlterConfigsV0 } from '@platformatic/kafka';
import { quote } from '../../sdk/protocol/errors.js';
import { brokerCodeOf, misconfigured } from './errors.js';
import type { PhysicalTopic } from './topic.js';

const TOPIC_RESOURCE = 2;
const SET = 0;
export const COMPACTION_LAG = 'max.compaction.lag.ms';
export const BATCH_LIMIT = 'max.message.bytes';

export type TopicConfig = Record<string, string | undefined>;

/** Local erasure starts halfway to the deadline. Kafka then takes one lag to roll a segment, and one to clean it. */
export function restingLagMs(eraseWithinMs: number): number {
  return Math.max(1000, Math.floor(eraseWithinMs / 8));
}

export function newTopicConfig(replicationFactor: number, eraseWithinMs: number, batchBytes: number): TopicConfig {
  return {
    'cleanup.policy': 'compact',
    'compression.type': 'producer',
    [BATCH_LIMIT]: String(batchBytes),
    'min.insync.replicas': replicationFactor >= 3 ? '2' : '1',
    'unclean.leader.election.enable': 'false',
    'min.compaction.lag.ms': '0',
    [COMPACTION_LAG]: String(restingLagMs(eraseWithinMs)),
    'delete.retention.ms': String(24 * 3_600_000),
    'file.delete.delay.ms': '0',
  };
}

export async function readConfig(topic: PhysicalTopic): Promise<TopicConfig> {
  const resources = [{ resourceType: TOPIC_RESOURCE, resourceName: topic.name, configurationKeys: null } as const];
  const { results } = await topic.askAny((connection) => describeConfigsV2.api.async(connection, resources));
  return Object.fromEntries(results[0].configs.map(({ name, value }) => [name, value ?? undefined]));
}

export async function writeConfig(topic: PhysicalTopic, name: string, value: number): Promise<void> {
  const configs = [{ name, configOperation: SET, value: String(value) } as const];
  const resources = [{ resourceType: TOPIC_RESOURCE, resourceName: topic.name, configs } as const];
  await topic.askAny((connection) => incrementalAlterConfigsV0.api.async(connection, resources, false));
}

export async function checkConfig(topic: PhysicalTopic, config: TopicConfig, batchBytes: number): Promise<void> {
  const refuse = (name: string, harm: string, wanted: string): never => {
    throw misconfigured(
      `The Kafka topic ${quote(topic.name)} has ${name}=${config[name]}, so ${harm}. Set it to ${wanted}, or give --kafka-topic a new name and topicmux will create that.`,
    );
  };
  if (config['cleanup.policy'] !== 'compact') refuse('cleanup.policy', 'Kafka would drop live messages', 'compact');
  if (config['unclean.leader.election.enable'] === 'true') {
    refuse('unclean.leader.election.enable', 'a failover could lose acknowledged messages', 'false');
  }
  if (Number(config[BATCH_LIMIT]) < batchBytes) {
    await writeConfig(topic, BATCH_LIMIT, batchBytes).catch((error: unknown) => {
      if (!brokerCodeOf(error)) throw error;
      refuse(BATCH_LIMIT, 'a commit within --max-request-size would not fit', String(batchBytes));
    });
  }
}
