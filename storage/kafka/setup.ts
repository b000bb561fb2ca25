/** Creates or checks the physical topic. Every failure here tells the operator what to change. */
import { createTopicsV4 } from '@platformatic/kafka';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { sleep, systemClock } from '../api/clock.js';
import { brokerCodeOf, explain, FatalKafkaError, isRefusal, misconfigured } from '../api/kafka-errors.js';
import { formatBroker, type KafkaSettings } from '../api/kafka-settings.js';
import { DEFAULT_CLUSTER_PARTITIONS, MAX_PARTITIONS, type StoreSettings } from '../api/settings.js';
import { type Config, faultsOfPurpose, newTopicConfig, unfit } from './config-rules.js';
import { findPartitions, notThisStore } from './identity.js';
import type { PhysicalTopic } from './topic.js';
import { readConfig } from './topic-config.js';

const UNKNOWN_TOPIC = 3;
const TOPIC_DENIED = 29;
/** A broker that is starting, or a topic just made, answers with errors for a moment. */
const TIMEOUT_MS = 10_000;
const RETRY_MS = 200;

export interface TopicLayout {
  /** Data partitions. Kafka's next partition is the control partition, and any after that are not used. */
  partitions: number;
  /** The topic's settings before any was corrected. */
  config: Config;
}

/** Repeats a step of the start until it succeeds, or fails in a way that waiting will not cure. */
export async function retryAtStartup<T>(kafka: KafkaSettings, step: () => Promise<T>): Promise<T> {
  const giveUpAtMs = performance.now() + TIMEOUT_MS;
  for (;;) {
    try {
      return await step();
    } catch (error) {
      if (error instanceof TopicmuxError) throw error;
      if (error instanceof FatalKafkaError) throw misconfigured(error.message);
      const { remedy, lasting } = diagnose(kafka, error);
      if (lasting || performance.now() > giveUpAtMs) {
        const brokers = kafka.brokers.map(formatBroker).join(',');
        throw misconfigured(`Cannot use Kafka at ${brokers} (${explain(error)}). ${remedy}`, error);
      }
    }
    await sleep(systemClock, RETRY_MS);
  }
}

function diagnose({ tls, sasl, topic }: KafkaSettings, error: unknown): { remedy: string; lasting: boolean } {
  const code = brokerCodeOf(error) ?? '';
  const reason = explain(error);
  const lasting = (remedy: string): { remedy: string; lasting: boolean } => ({ remedy, lasting: true });
  if (code === 'SASL_AUTHENTICATION_FAILED') return lasting('Check --kafka-username and --kafka-password.');
  if (code.includes('SASL')) return lasting("Give --kafka-sasl a mechanism that the broker's listener has enabled.");
  if (code.endsWith('AUTHORIZATION_FAILED')) return lasting(deniedRemedy(topic));
  if (/^(INVALID_(REPLICATION|CONFIG|TOPIC)|POLICY)/.test(code)) {
    return lasting('Check --kafka-replication-factor and --kafka-topic, or create the topic yourself.');
  }
  if (code === 'INVALID_TIMESTAMP') return lasting("This machine's clock disagrees with the brokers'. Set it right.");
  if (code === 'UNSUPPORTED_VERSION') return lasting('topicmux needs Kafka 2.4 or later.');
  if (/requires TLS/.test(reason)) return lasting('Add --kafka-tls.');
  if (tls && /certificate|altnames/i.test(reason)) return lasting('Check --kafka-ca, --kafka-cert and --kafka-key.');
  const security = `it ${tls ? 'has' : 'needs no'} TLS and ${sasl ? 'has' : 'needs no'} SASL on that port`;
  const remedy = `Check --kafka, that the broker is running and advertises an address reachable from here, and that ${security}.`;
  return { remedy, lasting: false };
}

function deniedRemedy(topic: string): string {
  return `Give this Kafka user Create, Describe, Read, Write, DescribeConfigs and AlterConfigs on ${quote(topic)}.`;
}

/** `known` is the number of data partitions in the data folder, if that is already a copy. It then creates nothing. */
export function prepareTopic(
  topic: PhysicalTopic,
  kafka: KafkaSettings,
  store: StoreSettings,
  known?: number,
): Promise<TopicLayout> {
  return retryAtStartup(kafka, async () => {
    const { brokers, topics } = await topic.describe();
    const [{ errorCode, partitions: all }] = topics;
    if (errorCode === TOPIC_DENIED) throw misconfigured(`Kafka denies access. ${deniedRemedy(topic.name)}`);
    if (errorCode === UNKNOWN_TOPIC) {
      if (known !== undefined) throw notThisStore(topic.name, 'does not exist, but the data folder is a copy of one');
      await create(topic, kafka, store, brokers.length);
    }
    if (all.length === 0) throw new Error(`The topic ${topic.name} has no partitions yet`);
    const config = await readConfig(topic);
    if (known !== undefined) {
      if (known < all.length) return { partitions: known, config };
      throw notThisStore(topic.name, 'has fewer partitions than the store that the data folder is a copy of');
    }
    const found = await findPartitions(topic, all.length);
    if (found === undefined) checkNewTopic(topic.name, all.length - 1, config);
    const partitions = found ?? all.length - 1;
    if ((store.partitions ?? partitions) !== partitions) {
      const has = `The Kafka topic ${quote(topic.name)} has ${partitions} partitions for data, and one for control`;
      throw misconfigured(`${has}. That is fixed. Leave --partitions out.`);
    }
    return { partitions, config };
  });
}

async function create(
  topic: PhysicalTopic,
  kafka: KafkaSettings,
  store: StoreSettings,
  brokers: number,
): Promise<void> {
  if (brokers === 0) throw new Error('No broker has registered yet');
  const replicationFactor = kafka.replicationFactor ?? Math.min(3, brokers);
  const numPartitions = (store.partitions ?? DEFAULT_CLUSTER_PARTITIONS) + 1;
  // With ZooKeeper only the controller creates topics. With KRaft any broker does, and names one as the controller.
  const { brokers: all, controllerId } = await topic.describe();
  const controller = all.find(({ nodeId }) => nodeId === controllerId) ?? all[0];
  const createWith = async (config: Config): Promise<unknown> => {
    const configs = Object.entries(config).map(([name, value]) => ({ name, value }));
    const request = { name: topic.name, numPartitions, replicationFactor, assignments: [], configs };
    return createTopicsV4.api.async(
      await topic.connections.get(controller, { name: 'create' }),
      [request],
      5000,
      false,
    );
  };
  await createWith(newTopicConfig({ ...kafka, ...store, replicas: replicationFactor })).catch((error: unknown) => {
    // A managed service fixes some settings. Those that it allows are then corrected one at a time.
    if (!isRefusal(error)) throw error;
    return createWith({ 'cleanup.policy': 'compact' });
  });
}

/** For a topic in which a store is about to be created. */
function checkNewTopic(topic: string, partitions: number, config: Config): void {
  const has = `The Kafka topic ${quote(topic)} has ${partitions + 1} partition${partitions === 0 ? '' : 's'}`;
  if (partitions < 1 || partitions > MAX_PARTITIONS) {
    throw misconfigured(`${has}. It needs 2 to ${MAX_PARTITIONS + 1}: those for data, and one for control.`);
  }
  const [fault] = faultsOfPurpose(config);
  if (fault) throw unfit(topic, config, fault);
}
