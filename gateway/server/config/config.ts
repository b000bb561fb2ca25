/** Turns the settings that a user gave into the configuration that the gateway's parts read. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { DEFAULT_STORE_SETTINGS } from '../../../storage/api/settings.js';
import type { ClusterConfig } from '../../cluster/config.js';
import type { CoreConfig } from '../../core/api/config.js';
import type { KafkaApiSettings } from '../../transports/kafka/handler.js';
import { resolveCluster } from './cluster.js';
import { defaultThreads } from './default-threads.js';
import { resolveKafkaApi } from './kafka-api.js';
import { resolveProvider } from './provider.js';
import {
  type ConfigOptions,
  SETTING_NAMES,
  SETTINGS,
  type Setting,
  type SettingName,
  type ValueOf,
} from './settings.js';

export interface Config extends CoreConfig {
  host: string;
  port: number;
  /** Paths of PEM files. */
  tls: { certFile: string; keyFile: string } | undefined;
  /** Worker threads for the data partitions. With 0 they are in the main thread. */
  threads: number;
  /** Undefined in the embedded mode. */
  cluster: ClusterConfig | undefined;
  /** Undefined unless Kafka's clients are served. */
  kafkaApi: KafkaApiSettings | undefined;
}

/** Checks every setting and fills in the defaults. `label` gives the name that an error calls a setting by. */
export function resolveConfig(options: ConfigOptions, label: (name: SettingName) => string = String): Config {
  const unknown = Object.keys(options).find((name) => !Object.hasOwn(SETTINGS, name));
  if (unknown !== undefined) {
    throw new TopicmuxError('invalid_request', `${quote(unknown)} is not an option. Use ${SETTING_NAMES.join(', ')}.`);
  }
  const get = <Name extends SettingName>(name: Name): ValueOf<Name> => {
    const { kind, fallback } = SETTINGS[name] as Setting<unknown, unknown, unknown>;
    const input = options[name] ?? fallback;
    return (input === undefined ? undefined : kind.parse(input, label(name))) as ValueOf<Name>;
  };

  const [certFile, keyFile] = [get('tlsCert'), get('tlsKey')];
  if ((certFile === undefined) !== (keyFile === undefined)) {
    throw new TopicmuxError('invalid_request', `Give ${label('tlsCert')} and ${label('tlsKey')} together, or neither.`);
  }
  if (get('metricsKey')?.some((key) => get('adminKey')?.includes(key))) {
    throw new TopicmuxError('invalid_request', `${label('metricsKey')} must differ from ${label('adminKey')}.`);
  }
  if (get('kafka') && get('threads')) {
    const problem = `A node of a cluster keeps its partitions in one thread, so ${label('threads')} can only be 0`;
    throw new TopicmuxError('invalid_request', `${problem}. To use more cores, run more nodes.`);
  }
  return {
    threads: get('threads') ?? (get('kafka') ? 0 : defaultThreads(get('cacheSize'))),
    data: get('data'),
    host: get('host').trim(),
    port: get('port'),
    adminKeys: get('adminKey') ?? [],
    metricsKeys: get('metricsKey') ?? [],
    provider: resolveProvider(get, label),
    tls: certFile && keyFile ? { certFile, keyFile } : undefined,
    corsOrigins: get('corsOrigins'),
    allowDelete: get('allowDelete'),
    recreateGuardMs: get('recreateGuard'),
    receiptRetentionMs: get('receiptRetention'),
    sendBudgetBytes: get('sendBudget'),
    selectionBudgetBytes: get('selectionBudget'),
    presenceBudgetBytes: get('presenceBudget'),
    kafkaGroupRetentionMs: get('kafkaApiGroupRetention'),
    sessionRetentionMs: get('sessionRetention'),
    authTimeoutMs: get('authTimeout'),
    heartbeatMs: get('heartbeat'),
    keepAliveMs: get('keepAlive'),
    drainTimeoutMs: get('drainTimeout'),
    logLevel: get('logLevel'),
    limits: {
      payloadBytes: get('maxPayloadSize'),
      keyBytes: get('maxKeySize'),
      headers: get('maxHeaders'),
      headerBytes: get('maxHeadersSize'),
      requestBytes: get('maxRequestSize'),
      batchMessages: get('maxBatchMessages'),
      jsonDepth: get('maxJsonDepth'),
      filterBytes: get('maxFilterSize'),
      readTopics: get('maxReadTopics'),
      subscriptions: get('maxSubscriptions'),
    },
    store: {
      partitions: get('partitions'),
      segmentBytes: get('segmentSize'),
      cacheBytes: get('cacheSize'),
      checkpointRecords: get('checkpointRecords'),
      dedupeWindowMs: get('dedupeWindow'),
      eraseWithinMs: get('eraseWithin'),
      keysInMemory: DEFAULT_STORE_SETTINGS.keysInMemory,
      keyDeleteRetentionMs: get('keyDeleteRetention'),
      compactionBytesPerSecond: get('compactionRate'),
      compactionWindow: get('compactionWindow'),
    },
    cluster: resolveCluster(get, label),
    kafkaApi: resolveKafkaApi(get, label),
  };
}
