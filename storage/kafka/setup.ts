/** Creates or checks the physical topic. Every failure here tells the operator what to change. */
import { createTopicsV4 } from '@platformatic/kafka';
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import { sleep, systemClock } from '../clock.js';
import { DEFAULT_PARTITIONS, MAX_PARTITIONS, type StoreSettings } from '../settings.js';
import { brokerCodeOf, explain, misconfigured } from './errors.js';
import { formatBroker, type KafkaSettings } from './settings.js';
import type { PhysicalTopic } from './topic.js';
import { checkConfig, newTopicConfig, readConfig, type TopicConfig } from './topic-config.js';

const UNKNOWN_TOPIC = 3;
const TOPIC_DENIED = 29;
/** A broker that is starting, or a topic just made, answers with errors for a moment. */
const PATIENCE_MS = 10_000;
const RETRY_MS = 200;

export interface TopicLayout {
  /** Data partitions. Kafka has one more, the last, which is the control partition. */
  partitions: number;
  config: TopicConfig;
}

/** Repeats a step of the start until it succeeds, or fails in a way that waiting will not cure. */
export async function patiently<T>(kafka: KafkaSettings, step: () => Promise<T>): Promise<T> {
  const giveUpAt = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await step();
    } catch (error) {
      if (error instanceof TopicmuxError) throw error;
      const { remedy, lasting } = diagnose(kafka, error);
      if (lasting || performance.now() > giveUpAt) {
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

export function prepareTopic(topic: PhysicalTopic, kafka: KafkaSettings, store: StoreSettings): Promise<TopicLayout> {
  return patiently(kafka, async () => {
    const { brokers, topics } = await topic.describe();
    if (topics[0].errorCode === TOPIC_DENIED) throw misconfigured(`Kafka denies access. ${deniedRemedy(topic.name)}`);
    if (topics[0].errorCode === UNKNOWN_TOPIC) await create(topic, kafka, store, brokers.length);
    const partitions = topics[0].partitions.length - 1;
    if (partitions < 0) throw new Error(`The topic ${topic.name} has no partitions yet`);
    const config = await readConfig(topic);
    checkPartitions(topic.name, partitions, store.partitions);
    checkConfig(topic.name, config);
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
  const config = newTopicConfig(replicationFactor, store.eraseWithinMs, kafka.maxBatchBytes);
  const request = {
    name: topic.name,
    numPartitions: (store.partitions ?? DEFAULT_PARTITIONS) + 1,
    replicationFactor,
    assignments: [],
    configs: Object.entries(config).map(([name, value]) => ({ name, value })),
  };
  // With ZooKeeper only the controller creates topics. With KRaft any broker does, and names one as the controller.
  const { brokers: all, controllerId } = await topic.describe();
  const controller = all.find(({ nodeId }) => nodeId === controllerId) ?? all[0];
  await createTopicsV4.api.async(await topic.connections.get(controller, { name: 'create' }), [request], 5000, false);
}

function checkPartitions(topic: string, partitions: number, wanted: number | undefined): void {
  const has = `The Kafka topic ${quote(topic)} has ${partitions + 1} partition${partitions === 0 ? '' : 's'}`;
  if (partitions < 1 || partitions > MAX_PARTITIONS) {
    throw misconfigured(`${has}. It needs 2 to ${MAX_PARTITIONS + 1}: those for data, and one for control.`);
  }
  if (wanted !== undefined && wanted !== partitions) {
    throw misconfigured(`${has}: ${partitions} for data and one for control. That is fixed. Leave --partitions out.`);
  }
}
