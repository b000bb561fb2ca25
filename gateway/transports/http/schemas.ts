/** The shapes of publishing and reading. Requests are checked against these, and OpenAPI is generated from them. */

import { MAX_PAGE_MESSAGES } from '../../core/messaging/read/read-plan.js';
import { KafkaFields, Named, RequestId, Strict } from '../../core/operations/schemas.js';
import { Type } from '../../core/operations/typebox.js';

function text(description: string): Type.TOptional<Type.TString> {
  return Type.Optional(Type.String({ description }));
}

function count(description: string): Type.TOptional<Type.TInteger> {
  return Type.Optional(Type.Integer({ minimum: 1, maximum: MAX_PAGE_MESSAGES, description }));
}

function offset(description: string): Type.TOptional<Type.TInteger> {
  return Type.Optional(Type.Integer({ minimum: 0, maximum: Number.MAX_SAFE_INTEGER, description }));
}

function time(description: string): Type.TOptional<Type.TUnion<[Type.TString, Type.TInteger]>> {
  const forms = `${description} RFC 3339, or milliseconds since 1970.`;
  return Type.Optional(Type.Union([Type.String(), Type.Integer()], { description: forms }));
}

const Headers = Named('Headers', Type.Object({}, { additionalProperties: Type.String() }));
const Topics = Type.String({ minLength: 1, description: 'Names and patterns, joined by commas.' });
const payload = {
  data: Type.Optional(Type.Unknown({ description: 'JSON as its value, or text as a string.' })),
  dataBase64: text('Any other payload.'),
};

const fromKafka = {
  keyBase64: text('In place of key, for a key that is binary or empty.'),
  kafka: Type.Optional(KafkaFields),
};

export const TopicParams = Strict({ topic: Type.String() });

export const PublishQuery = Strict({
  key: text('What compaction by key, and deletion by key, go by.'),
  publisher: text('Whom the message is from. A token publishes as its subject.'),
  expectedOffset: offset('Store only at this offset.'),
  generation: text('Store only in this generation of the topic.'),
  final: Type.Optional(Type.Boolean({ description: 'Seal the topic with this message.' })),
  dedupe: Type.Optional(Type.Boolean({ description: 'false stores the message even if its id is a repeat.' })),
  replaces: offset('Delete the message at this offset in the same commit. An empty payload makes it a retraction.'),
  timestamp: time("Keys only: the message's own time, for an import. Not in the future, nor before the topic's last."),
  deliverAt: time('Hold the message back until this time.'),
  delay: text('Hold the message back for this long, such as 10m.'),
});

export const BatchMessage = Named(
  'BatchMessage',
  Strict({
    topic: Type.String(),
    ...payload,
    contentType: text('application/json for data, and application/octet-stream for dataBase64, unless given.'),
    headers: Type.Optional(Headers),
    ...fromKafka,
    id: text('A repeat within the dedupe window stores nothing.'),
    ...PublishQuery.properties,
  }),
);

export const BatchBody = Type.Union([
  Named('Batch', Strict({ messages: Type.Array(BatchMessage) })),
  Type.Array(BatchMessage),
]);

const reading = {
  from: text('earliest, latest, an RFC 3339 time or, for one topic, an offset.'),
  cursor: text('Continue from an earlier answer or message.'),
  lastEventId: text('The Last-Event-ID header, for a client that cannot set it. It overrides cursor.'),
  limit: count('The most messages in a page; 100 unless given.'),
  wait: text('How long to wait for a message, such as 30s; at most 60s.'),
  filter: text('A CEL expression over topic, key, publisher, headers, timestamp, offset, replaces, original and data.'),
  signals: Type.Optional(Type.Boolean({ description: "For an event stream: also get the topics' signals." })),
  encoding: Type.Optional(Type.Literal('base64', { description: 'Give every payload as dataBase64.' })),
  ifMissing: Type.Optional(
    Type.Enum(['wait', 'fail'], { description: 'What to do about a name that does not exist.' }),
  ),
};

export const TopicReadQuery = Strict({
  ...reading,
  last: count('Start with the newest N matching messages.'),
  before: offset('Take those from below this offset.'),
});

export const ManyReadQuery = Strict({
  topics: Topics,
  ...reading,
  lastPerTopic: count("Start with each topic's newest N."),
});

export const ExportQuery = Strict({
  topics: Type.Optional(Topics),
  filter: reading.filter,
  exact: Type.Optional(Type.Boolean({ description: 'Write all that the tenant has, for POST /v1/import.' })),
});

export const Failure = Named(
  'Failure',
  Type.Object({
    error: Named(
      'FailureCause',
      Type.Object({
        code: Type.String(),
        message: Type.String(),
        retryable: Type.Boolean(),
        requestId: RequestId,
        nextOffset: offset('With offset_conflict.'),
        firstOffset: offset('With cursor_expired.'),
        retryAfterMs: offset('With rate_limited.'),
        index: offset('The message at fault in a batch, from 0.'),
        line: offset('The line at fault in NDJSON, from 1.'),
      }),
    ),
  }),
);

const place = { topic: Type.String(), generation: Type.String(), offset: Type.Integer() };

export const Acknowledgement = Named('Acknowledgement', Type.Object({ ...place, duplicate: Type.Boolean() }));

export const ScheduledAcknowledgement = Named(
  'ScheduledAcknowledgement',
  Type.Object({
    topic: Type.String(),
    id: Type.String(),
    deliverAt: Type.Integer({ description: 'Milliseconds since 1970.' }),
    duplicate: Type.Optional(Type.Boolean()),
  }),
);

export const BatchAnswer = Named(
  'BatchAnswer',
  Type.Object({
    results: Type.Array(Type.Union([Acknowledgement, ScheduledAcknowledgement, Failure])),
    failed: Type.Integer(),
  }),
);

const Message = Named(
  'Message',
  Type.Object({
    ...place,
    timestamp: Type.Integer({ description: 'Milliseconds since 1970.' }),
    headers: Headers,
    contentType: Type.String(),
    key: Type.Optional(Type.String()),
    ...fromKafka,
    id: Type.Optional(Type.String()),
    publisher: Type.Optional(Type.String()),
    final: Type.Optional(Type.Boolean()),
    replaces: offset('On a correction: the message that it deleted. With an empty payload it is a retraction.'),
    original: offset('On a correction: the first version.'),
    ...payload,
    cursor: Type.String({ description: 'Continues after this message.' }),
  }),
);

export const PageAnswer = Named(
  'Page',
  Type.Object({
    messages: Type.Array(Message),
    cursor: Type.String(),
    upToDate: Type.Boolean(),
    ended: Type.Optional(Type.Boolean({ description: "Past a sealed topic's last message." })),
    before: Type.Optional(Type.Union([Type.Integer(), Type.Null()], { description: 'With last: the next before.' })),
  }),
);

export const PullAnswer = Named(
  'Deliveries',
  Type.Object({
    messages: Type.Array(
      Named(
        'Delivery',
        Type.Object({
          ...Type.Omit(Message, ['cursor']).properties,
          tenant: Type.Optional(Type.String({ description: 'Only in a group over all tenants.' })),
          delivery: Type.String({ description: 'Settles this attempt at the message.' }),
          attempt: Type.Integer({ minimum: 1 }),
        }),
      ),
    ),
  }),
);

export const Status = Named('Status', Type.Object({ status: Type.String() }));
