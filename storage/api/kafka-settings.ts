/** How to reach Kafka. This file loads no client, so the embedded mode may import it. */

export const SASL_MECHANISMS = ['plain', 'scram-sha-256', 'scram-sha-512'] as const;

export interface BrokerAddress {
  host: string;
  port: number;
}

export interface KafkaSettings {
  brokers: BrokerAddress[];
  topic: string;
  /** Only for a new topic. Undefined means the lesser of 3 and the number of brokers. */
  replicationFactor: number | undefined;
  /** Paths of PEM files. Without `caFile` the system's authorities are trusted. */
  tls: { caFile?: string; certFile?: string; keyFile?: string } | undefined;
  sasl: { mechanism: (typeof SASL_MECHANISMS)[number]; username: string; password: string } | undefined;
  /** How long a silent node keeps its partitions. */
  sessionTimeoutMs: number;
  /** The most that one message takes in Kafka, with its headers. */
  maxRecordBytes: number;
}

export function formatBroker({ host, port }: BrokerAddress): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}
