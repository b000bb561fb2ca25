/** The physical topic's settings: the ones that a new topic gets, and the ones without which data would be lost. */
import { describeConfigsV2, incrementalAlterConfigsV0 } from '@platformatic/kafka';
import { quote } from '../../sdk/protocol/errors.js';
import { brokerCodeOf, misconfigured } from './errors.js';
import type { PhysicalTopic } from './topic.js';

const TOPIC_RESOURCE = 2;
const SET = 0;
export const COMPACTION_LAG = 'max.compaction.lag.ms';
const BATCH_LIMIT = 'max.message.bytes';
export const NULLS_KEPT = 'delete.retention.ms';
const DAY_MS = 24 * 3_600_000;
const MIN_NULLS_KEPT_MS = 60_000;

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
    [NULLS_KEPT]: String(DAY_MS),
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

function unfit(topic: string, config: TopicConfig, name: string, harm: string, wanted: string): Error {
  const problem = `The Kafka topic ${quote(topic)} has ${name}=${config[name]}, so ${harm}.`;
  return misconfigured(`${problem} Set it to ${wanted}, or give --kafka-topic a new name for topicmux to create.`);
}

export function checkConfig(topic: string, config: TopicConfig): void {
  if (config['cleanup.policy'] !== 'compact') {
    throw unfit(topic, config, 'cleanup.policy', 'Kafka would drop live messages', 'compact');
  }
  if (config['unclean.leader.election.enable'] === 'true') {
    throw unfit(topic, config, 'unclean.leader.election.enable', 'a failover could lose messages', 'false');
  }
  if (Number(config[NULLS_KEPT]) < MIN_NULLS_KEPT_MS) {
    throw unfit(topic, config, NULLS_KEPT, 'a node that fell behind could miss an erasure', String(DAY_MS));
  }
}

/** Call it only once the topic is known to be topicmux's. */
export async function allowBatches(topic: PhysicalTopic, config: TopicConfig, batchBytes: number): Promise<void> {
  if (Number(config[BATCH_LIMIT]) >= batchBytes) return;
  await writeConfig(topic, BATCH_LIMIT, batchBytes).catch((error: unknown) => {
    const harm = 'a commit within --max-request-size would not fit';
    throw brokerCodeOf(error) ? unfit(topic.name, config, BATCH_LIMIT, harm, String(batchBytes)) : error;
  });
}
