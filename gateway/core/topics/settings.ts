/** Topic settings as the API writes them, to and from the form that storage keeps. */

import type { PolicyConfig, TopicInfo } from '../../../sdk/protocol/api.js';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { isReserved } from '../../../sdk/protocol/names.js';
import type { TopicSettings } from '../../../storage/api/rules.js';
import { formatDuration, parseDuration, parseSize } from '../../codec/units.js';
import { invalidRequest } from '../api/errors.js';
import { Duration, Named, Nullable, Positive, Size, Strict } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';

export const TOPIC_CONFIG = {
  retention: Type.Optional(
    Nullable(
      Named(
        'Retention',
        Strict({
          maxAge: Type.Optional(Nullable(Duration)),
          maxMessages: Type.Optional(Nullable(Positive)),
          maxBytes: Type.Optional(Nullable(Size)),
        }),
      ),
    ),
  ),
  compact: Type.Optional(Nullable(Type.Boolean())),
  idleTtl: Type.Optional(Nullable(Duration)),
};

const REMOVING_SETTINGS = ['maxAgeMs', 'maxMessages', 'maxBytes', 'compact', 'idleTtlMs'] as const;
const UNLIMITED = { maxAge: null, maxMessages: null, maxBytes: null };

/** Returns a name or a pattern, unless it is one that only the gateway may change. */
export function unreserved(pattern: string): string {
  if (!isReserved(pattern)) return pattern;
  throw new TopicmuxError(
    'invalid_topic',
    `${quote(pattern)} is reserved: a topic that begins with "$" can only be read.`,
  );
}

type Maybe<T> = T | null | undefined;

function convert<From, To>(value: Maybe<From>, to: (value: From) => To): Maybe<To> {
  return value === null || value === undefined ? (value as Maybe<never>) : to(value);
}

/** Other brokers read 0 as unlimited. Here it would remove everything, so it is refused. */
function parseLimit(parse: typeof parseSize, value: Maybe<string | number>, name: string): Maybe<number> {
  const limit = convert(value, (given) => parse(given, name));
  if (limit !== 0) return limit;
  throw invalidRequest(`${name} must be more than 0. For no limit, give null.`);
}

function withoutAbsent<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T;
}

export function parseSettings(config: PolicyConfig<number | string>): TopicSettings {
  const retention = config.retention === null ? UNLIMITED : (config.retention ?? {});
  return withoutAbsent({
    maxAgeMs: parseLimit(parseDuration, retention.maxAge, 'retention.maxAge'),
    maxMessages: retention.maxMessages,
    maxBytes: parseLimit(parseSize, retention.maxBytes, 'retention.maxBytes'),
    compact: config.compact,
    idleTtlMs: parseLimit(parseDuration, config.idleTtl, 'idleTtl'),
    autoCreate: config.autoCreate,
  });
}

export function formatSettings(settings: TopicSettings): PolicyConfig {
  const { maxAgeMs, maxMessages, maxBytes, compact, idleTtlMs, autoCreate } = settings;
  const retention = withoutAbsent({ maxAge: convert(maxAgeMs, formatDuration), maxMessages, maxBytes });
  return withoutAbsent({
    retention: Object.keys(retention).length > 0 ? retention : undefined,
    compact,
    idleTtl: convert(idleTtlMs, formatDuration),
    autoCreate,
  });
}

export function formatEffectiveSettings(settings: TopicSettings): TopicInfo['effectiveConfig'] {
  const { retention, compact, idleTtl } = formatSettings(settings);
  return { retention: { ...UNLIMITED, ...retention }, compact: compact ?? false, idleTtl: idleTtl ?? null };
}

/**
 * Whether replacing `previous` with `next` can remove data, and so needs the `delete` grant. It can by setting a
 * limit, and also by dropping a setting that was holding off one of the `inherited` limits.
 */
export function canRemoveData(next: TopicSettings, previous: TopicSettings, inherited: () => TopicSettings[]): boolean {
  if (REMOVING_SETTINGS.some((name) => next[name])) return true;
  const dropped = REMOVING_SETTINGS.filter((name) => next[name] === undefined && previous[name] !== undefined);
  return dropped.length > 0 && inherited().some((layer) => dropped.some((name) => layer[name]));
}
