/** The lines of an exact export. These shapes are a stored format, which `docs/format.md` describes. */
import type { Static } from 'typebox';
import { MAX_REASON_CHARACTERS } from '../../../sdk/protocol/groups.js';
import { GroupBody } from '../groups/schemas.js';
import { Count, KafkaFields, Nullable, Strict, Text } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';
import { Quotas } from '../tenants/operations.js';
import { POLICY_CONFIG } from '../topics/policies.js';
import { TOPIC_CONFIG } from '../topics/settings.js';
import { VIEW_CONFIG } from '../views/definition.js';

export const EXPORT_VERSION = 1;

const { Optional } = Type;
/** Leaves room for a topic to go on counting. */
const Offset = Type.Integer({ minimum: 0, maximum: 2 ** 52 });

/** A payload is never a JSON value here, so that parsing the line cannot change its numbers or its layout. */
const CONTENT = {
  topic: Text,
  contentType: Text,
  key: Optional(Text),
  keyBase64: Optional(Type.String()),
  kafka: Optional(KafkaFields),
  id: Optional(Text),
  publisher: Optional(Text),
  headers: Optional(Type.Unsafe<Record<string, string>>(Type.Object({}, { additionalProperties: Type.String() }))),
  text: Optional(Type.String()),
  dataBase64: Optional(Type.String({ pattern: '^[A-Za-z0-9+/]*={0,2}$' })),
};

/** `ended` says that the original was in a life of the topic that the export does not hold. */
const Origin = Strict({
  topic: Text,
  offset: Offset,
  timestamp: Optional(Count),
  ended: Optional(Type.Boolean()),
  acrossTenants: Optional(Type.Literal(true)),
});

const Status = Strict({
  offset: Offset,
  attempts: Count,
  cause: Type.Enum(['nack', 'timeout', 'disconnect', 'done']),
  reason: Optional(Type.String({ maxLength: MAX_REASON_CHARACTERS })),
  failedAt: Count,
  delayMs: Optional(Type.Number({ minimum: 0 })),
  isolation: Type.Enum([0, 1, 2]),
  deadLettering: Optional(Type.Boolean()),
});

/** By `type`, in the order in which they first come. `docs/format.md` says which stand among others. */
export const LINES = {
  export: Strict({ version: Count, id: Type.String({ minLength: 1, maxLength: 64 }), tenant: Text, createdAt: Count }),
  view: Strict({ view: Text, ...VIEW_CONFIG, createdAt: Count }),
  scheduled: Strict({ ...CONTENT, id: Text, deliverAt: Count, asMember: Optional(Type.Literal(true)) }),
  message: Strict({
    ...CONTENT,
    offset: Offset,
    timestamp: Count,
    final: Optional(Type.Boolean()),
    replaces: Optional(Offset),
    original: Optional(Offset),
    origins: Optional(Type.Array(Origin, { minItems: 1, maxItems: 16 })),
  }),
  /** The group has finished every message above this line, except those that its `progress` lines name. */
  group: Strict({
    ...Type.Omit(GroupBody, ['tenants']).properties,
    group: Text,
    from: Type.String({ maxLength: 64 }),
    createdFrom: Optional(Type.String({ maxLength: 64 })),
    createdAt: Count,
    since: Optional(Type.Number({ minimum: 0 })),
    filterFailures: Count,
  }),
  /** The Kafka group has read all that the view shows of the messages above this line. */
  viewCommit: Strict({ group: Text, view: Text }),
  /** A Kafka group's offset, which may be any that a client can commit. */
  commit: Strict({ group: Text, topic: Text, offset: Count, metadata: Type.String() }),
  /** Of several for one group and topic, the first counts. */
  progress: Strict({
    group: Text,
    topic: Text,
    offset: Offset,
    statuses: Optional(Type.Array(Status, { maxItems: 2000 })),
  }),
  topic: Strict({
    topic: Text,
    firstOffset: Offset,
    nextOffset: Offset,
    sealed: Type.Boolean(),
    createdAt: Count,
    lastPublishAt: Nullable(Count),
    config: Strict(TOPIC_CONFIG),
  }),
  /** `RedrivenLetter` says what the states mean. */
  redriven: Strict({
    group: Text,
    topic: Text,
    offset: Offset,
    state: Type.Enum(['below', 'redriven', 'queued']),
    status: Optional(Status),
  }),
  member: Strict({
    subject: Text,
    topic: Text,
    publish: Type.Boolean(),
    from: Optional(Offset),
    readThrough: Optional(Offset),
  }),
  policy: Strict({ pattern: Text, ...POLICY_CONFIG }),
  /** The tenant's settings come last, so that they take effect only once all is stored. `lines` counts this one too. */
  end: Strict({ lines: Count, quotas: Quotas, suspended: Type.Boolean() }),
};

export type LineType = keyof typeof LINES;
export type Line<Type extends LineType> = Static<(typeof LINES)[Type]>;
export type AnyLine = { [Type in LineType]: { type: Type } & Line<Type> }[LineType];
