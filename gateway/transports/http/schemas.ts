/** The shapes of publishing and reading. Requests are checked against these, and OpenAPI is generated from them. */

import { MAX_PAGE_MESSAGES } from '../../core/messaging/read/read-plan.js';
import { Strict } from '../../core/operations/schemas.js';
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

const Headers = Type.Object({}, { additionalProperties: Type.String() });
const Topics = Type.String({ minLength: 1, description: 'Names and patterns, joined by commas.' });
const payload = {
  data: Type.Optional(Type.Unknown({ description: 'JSON as its value, or text as a string.' })),
  dataBase64: text('Any other payload.'),
};

export const TopicParams = Strict({ topic: Type.String() });

export const PublishQuery = Strict({
  key: text('What compaction by key, and deletion by key, go by.'),
  publisher: text('Whom the message is from. A token publishes as its subject.'),
  expectedOffset: offset('Store only at this offset.'),
  generation: text('Store only in this generation of the topic.'),
  final: Type.Optional(Type.Boolean({ description: 'Seal the topic with this message.' })),
  dedupe: Type.Optional(Type.Boolean({ description: 'false stores the message even if its id is a repeat.' })),
});

export const BatchMessage = Strict({
  topic: Type.String(),
  ...payload,
  contentType: text('application/json for data, and application/octet-stream for dataBase64, unless given.'),
  headers: Type.Optional(Headers),
  id: text('A repeat within the dedupe window stores nothing.'),
  ...PublishQuery.properties,
});

export const BatchBody = Type.Union([Strict({ messages: Type.Array(BatchMessage) }), Type.Array(BatchMessage)]);

const reading = {
  from: text('earliest, latest, an RFC 3339 time or, for one topic, an offset.'),
  cursor: text('Continue from an earlier answer or message.'),
  lastEventId: text('The Last-Event-ID header, for a client that cannot set it. It overrides cursor.'),
  limit: count('The most messages in a page; 100 unless given.'),
  wait: text('How long to wait for a message, such as 30s; at most 60s.'),
  filter: text('A CEL expression over topic, key, publisher, headers, timestamp, offset and data.'),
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

export const ExportQuery = Strict({ topics: Topics });

export const Failure = Type.Object({
  error: Type.Object({
    code: Type.String(),
    message: Type.String(),
    retryable: Type.Boolean(),
    nextOffset: offset('With offset_conflict.'),
    firstOffset: offset('With cursor_expired.'),
    retryAfterMs: offset('With rate_limited.'),
    index: offset('The message at fault in a batch, from 0.'),
    line: offset('The line at fault in NDJSON, from 1.'),
  }),
});

const place = { topic: Type.String(), generation: Type.String(), offset: Type.Integer() };

export const Acknowledgement = Type.Object({ ...place, duplicate: Type.Boolean() });

export const BatchAnswer = Type.Object({
  results: Type.Array(Type.Union([Acknowledgement, Failure])),
  failed: Type.Integer(),
});

const Message = Type.Object({
  ...place,
  timestamp: Type.Integer({ description: 'Milliseconds since 1970.' }),
  headers: Headers,
  contentType: Type.String(),
  key: Type.Optional(Type.String()),
  id: Type.Optional(Type.String()),
  publisher: Type.Optional(Type.String()),
  final: Type.Optional(Type.Boolean()),
  ...payload,
  cursor: Type.String({ description: 'Continues after this message.' }),
});

export const PageAnswer = Type.Object({
  messages: Type.Array(Message),
  cursor: Type.String(),
  upToDate: Type.Boolean(),
  ended: Type.Optional(Type.Boolean({ description: "Past a sealed topic's last message." })),
  before: Type.Optional(Type.Union([Type.Integer(), Type.Null()], { description: 'With last: the next before.' })),
});

export const PullAnswer = Type.Object({
  messages: Type.Array(
    Type.Object({
      ...Type.Omit(Message, ['cursor']).properties,
      delivery: Type.String({ description: 'Settles this attempt at the message.' }),
      attempt: Type.Integer({ minimum: 1 }),
    }),
  ),
});

export const Status = Type.Object({ status: Type.String() });
