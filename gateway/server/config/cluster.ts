/** Checks the rules between the Kafka settings, and builds the cluster's configuration. It loads no Kafka client. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { ClusterConfig } from '../../cluster/config.js';
import type { SettingName, ValueOf } from './settings.js';

/** For a message's names, ids and content type, and for a broker that makes a batch longer by compressing it. */
const RECORD_MARGIN_BYTES = 2 ** 16;
/** The gateway's own records and batches of nulls need this much, whatever the limits on messages. */
const MIN_RECORD_BYTES = 2 ** 20;
const BROKER_REQUEST_BYTES = 99 * 2 ** 20;
export const ANY_ADDRESS = ['0.0.0.0', '::'];
const NEED_KAFKA = [
  'kafkaTopic',
  'kafkaReplicationFactor',
  'kafkaTls',
  'kafkaCa',
  'kafkaCert',
  'kafkaKey',
  'kafkaSasl',
  'kafkaUsername',
  'kafkaPassword',
  'advertise',
  'standbys',
] as const;

export function resolveCluster(
  get: <Name extends SettingName>(name: Name) => ValueOf<Name>,
  label: (name: SettingName) => string,
): ClusterConfig | undefined {
  const fail = (message: string): never => {
    throw new TopicmuxError('invalid_request', message);
  };
  const together = (...names: SettingName[]): void => {
    const given = names.filter((name) => get(name) !== undefined).length;
    if (given > 0 && given < names.length) fail(`Give ${names.map(label).join(' and ')} together, or none of them.`);
  };
  const brokers = get('kafka');
  if (!brokers) {
    const stray = NEED_KAFKA.find((name) => get(name) !== undefined);
    return stray && fail(`${label(stray)} has no effect without ${label('kafka')}. Give that too, or leave it out.`);
  }
  if (!get('adminKey')) fail('The nodes of a cluster share an admin key. Set TOPICMUX_ADMIN_KEY to the same on each.');
  if (ANY_ADDRESS.includes(get('host').trim()) && !get('advertise')) {
    fail(`Other nodes cannot connect to ${quote(get('host'))}. Give ${label('advertise')} this node's own address.`);
  }
  together('kafkaCert', 'kafkaKey');
  together('kafkaUsername', 'kafkaPassword');
  const [username, password, mechanism] = [get('kafkaUsername'), get('kafkaPassword'), get('kafkaSasl')];
  together('kafkaSasl', 'kafkaUsername');
  const files = { caFile: get('kafkaCa'), certFile: get('kafkaCert'), keyFile: get('kafkaKey') };
  const hasFiles = Object.values(files).some(Boolean);
  if (hasFiles && get('kafkaTls') === false) fail(`Kafka's certificates need TLS. Leave ${label('kafkaTls')} out.`);
  // A message's key and headers are there twice, and once as JSON, where a character can take six bytes.
  const fieldBytes = 2 * get('maxKeySize') + 7 * get('maxHeadersSize') + 16 * get('maxHeaders');
  const maxRecordBytes = Math.max(MIN_RECORD_BYTES, get('maxPayloadSize') + fieldBytes + RECORD_MARGIN_BYTES);
  if (maxRecordBytes > BROKER_REQUEST_BYTES) {
    fail(
      `A message could be larger than the 100 MiB that a Kafka broker takes at once. Lower ${label('maxPayloadSize')}.`,
    );
  }

  return {
    advertise: get('advertise'),
    standbys: get('standbys') ?? 1,
    kafka: {
      brokers,
      topic: get('kafkaTopic') ?? 'topicmux',
      replicationFactor: get('kafkaReplicationFactor'),
      tls: get('kafkaTls') || hasFiles ? files : undefined,
      sasl: mechanism && username && password ? { mechanism, username, password } : undefined,
      sessionTimeoutMs: get('kafkaSessionTimeout'),
      maxRecordBytes,
    },
  };
}
