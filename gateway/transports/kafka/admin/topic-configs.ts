/** Kafka's settings of a topic, to and from ours. */
import type { TopicConfig, TopicInfo } from '../../../../sdk/protocol/api.js';
import { quote } from '../../../../sdk/protocol/errors.js';
import { formatDuration, parseDuration } from '../../../codec/units.js';
import { Code, KafkaRefusal } from '../errors.js';

/** A null value takes the topic's own setting away. */
export type ConfigChanges = Map<string, string | null>;

export interface ConfigEntry {
  name: string;
  value: string;
  readOnly: boolean;
  isDefault: boolean;
  source: number;
  type: number;
}

export const SETTABLE = ['cleanup.policy', 'retention.ms', 'retention.bytes'];
/** These tune a broker's files and replicas, and no record depends on them here. They are taken and not kept. */
const IGNORED =
  /^(segment\.|flush\.|compression\.|(leader|follower)\.replication\.|local\.retention\.)|^(min\.insync\.replicas|unclean\.leader\.election\.enable|min\.cleanable\.dirty\.ratio|max\.compaction\.lag\.ms|delete\.retention\.ms|file\.delete\.delay\.ms|index\.interval\.bytes|preallocate|max\.message\.bytes)$/;
/** These can have only the value that describes what topicmux does. */
const FIXED = new Map([
  ['message.timestamp.type', 'CreateTime'],
  ['min.compaction.lag.ms', '0'],
]);
const Source = { Topic: 1, Default: 5 } as const;
const ValueType = { String: 2, Int: 3, Long: 5, List: 7 } as const;
/** Programs write "for ever" as the largest number that they have. */
const UNLIMITED_FROM = 10 ** 15;

export function invalidConfig(message: string): KafkaRefusal {
  return new KafkaRefusal(Code.INVALID_CONFIG, message);
}

export function cleanupPolicyOf({ compact, retention }: TopicInfo['effectiveConfig']): string[] {
  if (!compact) return ['delete'];
  return retention.maxAge === null && retention.maxBytes === null ? ['compact'] : ['compact', 'delete'];
}

export function describeConfigs({ config, effectiveConfig }: TopicInfo, payloadBytes: number): ConfigEntry[] {
  const { maxAge, maxBytes } = effectiveConfig.retention;
  const entry = (name: string, value: string | number, type: number, own?: unknown): ConfigEntry => {
    const isDefault = own === undefined;
    const source = isDefault ? Source.Default : Source.Topic;
    return { name, value: String(value), type, isDefault, source, readOnly: !SETTABLE.includes(name) };
  };
  return [
    entry('cleanup.policy', cleanupPolicyOf(effectiveConfig).join(), ValueType.List, config.compact),
    entry(
      'retention.ms',
      maxAge === null ? -1 : parseDuration(maxAge, 'maxAge'),
      ValueType.Long,
      config.retention?.maxAge,
    ),
    entry('retention.bytes', maxBytes ?? -1, ValueType.Long, config.retention?.maxBytes),
    entry('max.message.bytes', payloadBytes, ValueType.Int),
    ...[...FIXED].map(([name, value]) => entry(name, value, ValueType.String)),
  ];
}

/** The topic's own settings after the changes. Those that Kafka has no name for stay as they are. */
export function applyChanges(changes: ConfigChanges, topic?: TopicInfo): TopicConfig {
  const { compact, idleTtl, retention: before } = topic?.config ?? {};
  const retention = { ...before };
  const next: TopicConfig = { compact, idleTtl, retention };
  for (const [name, value] of changes) {
    if (name === 'retention.ms') {
      const limit = parseLimit(name, value);
      retention.maxAge = typeof limit === 'number' ? formatDuration(limit) : limit;
    } else if (name === 'retention.bytes') retention.maxBytes = parseLimit(name, value);
    else if (FIXED.has(name)) {
      if (value !== null && value !== FIXED.get(name))
        throw invalidConfig(`${name} can only be ${FIXED.get(name)} here.`);
    } else if (name !== 'cleanup.policy' && !IGNORED.test(name)) {
      throw invalidConfig(`${quote(name)} cannot be set here. A topic has ${SETTABLE.join(', ')}.`);
    }
  }
  const policy = changes.get('cleanup.policy');
  if (policy === null) next.compact = undefined;
  else if (policy !== undefined) {
    const parts = parsePolicy(policy);
    next.compact = parts.includes('compact');
    // On Kafka, retention removes nothing unless the policy has `delete`.
    if (!parts.includes('delete')) Object.assign(retention, { maxAge: null, maxBytes: null });
  } else if (
    topic &&
    !cleanupPolicyOf(topic.effectiveConfig).includes('delete') &&
    (retention.maxAge || retention.maxBytes)
  ) {
    throw invalidConfig(
      'The topic is only compacted. To give it a retention, also set cleanup.policy to compact,delete.',
    );
  }
  // An absent setting is inherited, and this leaves out the undefined ones.
  return JSON.parse(JSON.stringify(next));
}

export function parsePolicy(text: string): string[] {
  const parts = text
    .split(',')
    .map((part) => part.trim())
    .filter(Boolean);
  if (parts.every((part) => part === 'compact' || part === 'delete')) return parts;
  throw invalidConfig(`cleanup.policy must be delete, compact or both, and is ${quote(text)}.`);
}

/** Null means no limit. */
function parseLimit(name: string, text: string | null): number | null | undefined {
  if (text === null) return undefined;
  const limit = /^-?\d+$/.test(text.trim()) ? Number(text) : 0;
  if (limit === -1 || limit >= UNLIMITED_FROM) return null;
  if (limit > 0) return limit;
  throw invalidConfig(`${name} must be more than 0, or -1 for no limit, and is ${quote(text)}.`);
}
