/**
 * Every setting, defined once. `segmentSize` in this table is the library option of that name, the flag
 * `--segment-size` and the variable `TOPICMUX_SEGMENT_SIZE`.
 */
import { SASL_MECHANISMS } from '../../../storage/api/kafka-settings.js';
import {
  DEFAULT_CLUSTER_PARTITIONS,
  DEFAULT_PARTITIONS,
  MAX_PARTITIONS,
  MAX_SEGMENT_BYTES,
  MIN_SEGMENT_BYTES,
  DEFAULT_STORE_SETTINGS as STORE,
} from '../../../storage/api/settings.js';
import { formatDuration, formatSize } from '../../codec/units.js';
import * as kind from './values.js';

export interface Setting<Input, Value, Fallback> {
  kind: kind.ValueKind<Input, Value>;
  /** The default, as a user would write it. */
  fallback: Fallback;
  help: string;
}

function setting<Input, Value, Fallback extends NoInfer<Input> | undefined>(
  kind: kind.ValueKind<Input, Value>,
  fallback: Fallback,
  help: string,
): Setting<Input, Value, Fallback> {
  return { kind, fallback, help };
}

const KIB = 2 ** 10;
const MIB = 2 ** 20;

// biome-ignore format: one setting to a line
export const SETTINGS = {
  data: setting(kind.text('folder'), './data', 'where everything is stored'),
  host: setting(kind.text('address'), '127.0.0.1', 'the address to listen on'),
  port: setting(kind.integer(0, 65_535), 4884, 'the port to listen on; 0 picks a free one'),
  adminKey: setting(kind.secrets, undefined, 'admin keys of 16 characters or more, comma-separated; without any, <data>/admin.key is used'),
  metricsKey: setting(kind.secrets, undefined, 'keys that can read metrics and nothing else'),
  tlsCert: setting(kind.text('file'), undefined, 'a PEM certificate chain, to serve HTTPS'),
  tlsKey: setting(kind.text('file'), undefined, 'the PEM private key of that certificate'),
  corsOrigins: setting(kind.origins, '*', 'origins whose pages may call the gateway, comma-separated, or none'),
  logLevel: setting(kind.choice(['debug', 'info', 'warn', 'error', 'silent']), 'info', 'the least severe lines to write to standard error'),

  jwtIssuer: setting(kind.text('name'), undefined, 'the "iss" of an identity provider whose tokens are accepted'),
  jwtAudience: setting(kind.audiences, undefined, 'the "aud" that those tokens must have; any one of a comma-separated list'),
  jwtJwksUrl: setting(kind.keySetUrl, undefined, "where that provider's public keys are"),
  jwtSubjectClaim: setting(kind.text('claim'), undefined, 'the claim that names the subject; sub unless given'),
  jwtTenantClaim: setting(kind.text('claim'), undefined, 'the claim that names the tenant; without it, the tenant is default'),
  jwtGrants: setting(kind.grantTemplate, undefined, 'what those tokens may do beside their memberships; {subject} stands for the subject'),

  partitions: setting(kind.integer(1, MAX_PARTITIONS), undefined, `fixed when the data is created; ${DEFAULT_PARTITIONS} unless given, or ${DEFAULT_CLUSTER_PARTITIONS} in a cluster`),
  threads: setting(kind.integer(0, MAX_PARTITIONS), undefined, 'worker threads for the partitions, or 0 for none; chosen from the cores unless given'),
  segmentSize: setting(kind.size(MIN_SEGMENT_BYTES, MAX_SEGMENT_BYTES), formatSize(STORE.segmentBytes), 'the size at which a log file is sealed'),
  cacheSize: setting(kind.size(KIB), formatSize(STORE.cacheBytes), 'memory for the state of recently used topics'),
  checkpointRecords: setting(kind.integer(1), STORE.checkpointRecords, 'records between checkpoints; bounds the replay after a crash'),
  dedupeWindow: setting(kind.duration(0), formatDuration(STORE.dedupeWindowMs), 'how long a message id is remembered'),

  allowDelete: setting(kind.boolean, true, 'whether deletion requests are accepted'),
  eraseWithin: setting(kind.duration(1), formatDuration(STORE.eraseWithinMs), 'the deadline for erasing what was deleted or has expired'),
  recreateGuard: setting(kind.duration(0), '5m', 'how long a publish cannot bring a deleted name back'),
  receiptRetention: setting(kind.duration(1), '90d', 'how long receipts and audit entries are kept'),
  keyDeleteRetention: setting(kind.duration(0), formatDuration(STORE.keyDeleteRetentionMs), 'how long a compacted topic keeps the marker of a removed key'),
  compactionRate: setting(kind.size(KIB), formatSize(STORE.compactionBytesPerSecond), 'bytes that compaction reads each second'),
  compactionWindow: setting(kind.dailyWindow, undefined, 'when compaction may start, in UTC; a deadline overrides it'),

  maxPayloadSize: setting(kind.size(1, 256 * MIB), '1MiB', 'the largest payload'),
  maxKeySize: setting(kind.size(1, 64 * KIB), '1KiB', 'the largest message key'),
  maxHeaders: setting(kind.integer(0, 10_000), 64, 'the most headers on a message'),
  maxHeadersSize: setting(kind.size(0, MIB), '16KiB', "the largest size of a message's headers in all"),
  maxRequestSize: setting(kind.size(KIB, 256 * MIB), '16MiB', 'the largest request body or frame'),
  maxBatchMessages: setting(kind.integer(1, 1_000_000), 10_000, 'the most messages in a request or frame'),
  maxJsonDepth: setting(kind.integer(1, 1000), 128, 'the deepest nesting of a JSON payload'),
  maxFilterSize: setting(kind.size(1, MIB), '4KiB', 'the longest filter'),
  maxReadTopics: setting(kind.integer(1, 100_000), 1000, 'the most names or patterns in one read'),
  maxSubscriptions: setting(kind.integer(1), 10_000, 'the most subscriptions on a connection'),

  sendBudget: setting(kind.size(64 * KIB), '64MiB', 'memory for messages queued to all sockets together'),
  selectionBudget: setting(kind.size(64 * KIB), '512MiB', 'memory for the lists of names and patterns of all open reads'),
  presenceBudget: setting(kind.size(64 * KIB), '512MiB', "memory for the presence of this gateway's sockets"),
  sessionRetention: setting(kind.duration(1), '10m', 'how long an SDK client may be away and still resend exactly once'),
  authTimeout: setting(kind.duration(1), '10s', 'how long a new socket has to authenticate'),
  heartbeat: setting(kind.duration(1), '15s', 'how often quiet sockets and streams are checked and kept alive'),
  keepAlive: setting(kind.duration(1000), '620s', "how long an idle HTTP connection stays open; keep it above a load balancer's"),
  drainTimeout: setting(kind.duration(0), '10s', 'how long a shutdown waits for open requests'),

  kafkaApiPort: setting(kind.integer(0, 65_535), undefined, "the port on which to serve Kafka's clients, such as 9092"),
  kafkaApiAdvertise: setting(kind.broker, undefined, 'where those clients reach this gateway; where it listens unless given'),
  kafkaApiAnyPartitions: setting(kind.boolean, false, 'whether a request for several partitions makes a topic with one'),
  kafkaApiGroupRetention: setting(kind.duration(1000), '7d', 'how long a Kafka group without members keeps its offsets'),
  kafkaApiMaxListedTopics: setting(kind.integer(1, 1_000_000), 100_000, 'the most topics that a client is sent when it asks for all'),

  kafka: setting(kind.brokers, undefined, 'Kafka brokers; with this the gateway is a node of a cluster'),
  kafkaTopic: setting(kind.kafkaTopic, undefined, 'the Kafka topic that holds everything; topicmux unless given'),
  kafkaReplicationFactor: setting(kind.integer(1, 32_767), undefined, 'for a new Kafka topic; the lesser of 3 and the number of brokers unless given'),
  kafkaTls: setting(kind.boolean, undefined, 'whether to reach Kafka over TLS; implied by the next three'),
  kafkaCa: setting(kind.text('file'), undefined, "PEM certificates that the brokers' must be signed by"),
  kafkaCert: setting(kind.text('file'), undefined, 'a PEM client certificate, for brokers that ask for one'),
  kafkaKey: setting(kind.text('file'), undefined, 'the PEM private key of that certificate'),
  kafkaSasl: setting(kind.choice(SASL_MECHANISMS), undefined, 'how to log in to Kafka'),
  kafkaUsername: setting(kind.text('name'), undefined, 'the SASL user'),
  kafkaPassword: setting(kind.password, undefined, 'the SASL password; prefer the variable'),
  standbys: setting(kind.integer(0, 15), undefined, 'how many nodes hold a partition beside its owner; 1 unless given'),
  kafkaSessionTimeout: setting(kind.duration(1000), '6s', 'how long a silent node keeps its partitions'),
  advertise: setting(kind.nodeUrl, undefined, 'where other nodes reach this one; where it listens unless given'),
};

type Settings = typeof SETTINGS;
export type SettingName = keyof Settings;
export const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];

/** Settings as a program gives them. Durations are text such as `'30s'`; sizes are text or a number of bytes. */
export type ConfigOptions = { [Name in SettingName]?: Parameters<Settings[Name]['kind']['parse']>[0] };

export type ValueOf<Name extends SettingName> =
  ReturnType<Settings[Name]['kind']['parse']> | (Settings[Name]['fallback'] & undefined);

export function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
}

export function variableOf(name: string): string {
  return `TOPICMUX_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
}
