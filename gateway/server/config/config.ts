/** Turns the settings that a user gave into the configuration that the gateway's parts read. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { ClusterConfig } from '../../cluster/config.js';
import type { CoreConfig } from '../../core/api/config.js';
import { resolveCluster } from './cluster.js';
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
  logLevel: ValueOf<'logLevel'>;
  /** Undefined in the embedded mode. */
  cluster: ClusterConfig | undefined;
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
  return {
    data: get('data'),
    host: get('host').trim(),
    port: get('port'),
    adminKeys: get('adminKey') ?? [],
    metricsKeys: get('metricsKey') ?? [],
    tls: certFile && keyFile ? { certFile, keyFile } : undefined,
    corsOrigins: get('corsOrigins'),
    allowDelete: get('allowDelete'),
    recreateGuardMs: get('recreateGuard'),
    receiptRetentionMs: get('receiptRetention'),
    sendBudgetBytes: get('sendBudget'),
    selectionBudgetBytes: get('selectionBudget'),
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
      keyDeleteRetentionMs: get('keyDeleteRetention'),
      compactionBytesPerSecond: get('compactionRate'),
      compactionWindow: get('compactionWindow'),
    },
    cluster: resolveCluster(get, label),
  };
}
