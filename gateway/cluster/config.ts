/** The values of the Kafka flags, and the rules between them. It loads no Kafka client. */
import { quote, TopicmuxError } from '../../sdk/protocol/errors.js';
import type { BrokerAddress, KafkaSettings } from '../../storage/api/kafka-settings.js';
import type { SettingName, ValueOf } from '../server/config.js';
import { refuse, splitList, type ValueKind } from '../server/config-values.js';

const DEFAULT_BROKER_PORT = 9092;
/** For a message's names, ids and content type, and for a broker that makes a batch longer by compressing it. */
const RECORD_MARGIN_BYTES = 2 ** 16;
/** The gateway's own records and batches of nulls need this much, whatever the limits on messages. */
const MIN_RECORD_BYTES = 2 ** 20;
const BROKER_REQUEST_BYTES = 99 * 2 ** 20;
const ANY_ADDRESS = ['0.0.0.0', '::'];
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
] as const;

export interface ClusterConfig {
  kafka: KafkaSettings;
  /** Where other nodes reach this one. Undefined means where it listens. */
  advertise: string | undefined;
}

/** An address and nothing more: no credentials, path or query. */
function bareUrl(text: string): URL | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const extra = url && url.username + url.password + url.pathname.replace(/^\/$/, '') + url.search + url.hash;
  return url?.hostname && !extra ? url : undefined;
}

export const brokers: ValueKind<string | readonly string[], BrokerAddress[]> = {
  placeholder: 'host:port,...',
  parse(input, name) {
    const items = splitList(input);
    return (items.length > 0 ? items : ['']).map((item) => {
      const url = item.includes('/') ? undefined : bareUrl(`kafka://${item}`);
      if (!url || url.port === '0')
        return refuse(name, 'brokers such as kafka-1:9092,kafka-2:9092', item.replace(/.*@/, '…@'));
      return { host: url.hostname.replace(/^\[|\]$/g, ''), port: Number(url.port || DEFAULT_BROKER_PORT) };
    });
  },
};

export const kafkaTopic: ValueKind<string, string> = {
  placeholder: 'name',
  parse: (input, name) =>
    /^(?!\.\.?$)[\w.-]{1,249}$/.test(String(input).trim())
      ? String(input).trim()
      : refuse(name, 'a Kafka topic name: up to 249 letters, digits, dots, hyphens and underscores', input),
};

/** Without a scheme it stays as `host:port`, and takes the scheme that the gateway serves. */
export const nodeUrl: ValueKind<string, string> = {
  placeholder: 'url',
  parse(input, name) {
    const text = String(input).trim();
    const url = bareUrl(text.includes('://') ? text : `http://${text}`);
    if (!url || !/^https?:$/.test(url.protocol) || !(text.includes('://') || /:\d+$/.test(text))) {
      return refuse(name, 'an address such as http://gateway-1:4884', input);
    }
    return text.includes('://') ? url.origin : text;
  },
};

/** Its errors never show the value. */
export const password: ValueKind<string, string> = {
  placeholder: 'password',
  parse: (input, name) => (typeof input === 'string' && input !== '' ? input : refuse(name, 'some text', '')),
};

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
