/** What the operations on memberships take and give. */
import { Count, Named, Nullable, Strict, Text } from '../operations/schemas.js';
import { Type } from '../operations/typebox.js';

export const SUBJECT_TOPIC = { subject: Text, topic: Type.String() };
export const SubjectParams = Strict({ subject: Text });

export const MEMBER_OPTIONS = {
  publish: Type.Optional(Type.Boolean({ default: true, description: 'Whether the subject may publish.' })),
  history: Type.Optional(
    Type.Boolean({ default: true, description: 'False shows only the messages that come later.' }),
  ),
};

export const MembershipSchema = Named(
  'Membership',
  Type.Object({ ...SUBJECT_TOPIC, publish: Type.Boolean(), history: Type.Boolean() }),
);
export const RemovalSchema = Named('Removal', Type.Object({ ...SUBJECT_TOPIC, removed: Type.Boolean() }));
const Refusal = Type.Object({ error: Type.Object({ code: Text, message: Text }, { additionalProperties: true }) });

export const ResultsSchema = Type.Object({
  results: Type.Array(Type.Union([MembershipSchema, RemovalSchema, Refusal]), {
    description: 'Those of `add`, and then those of `remove`.',
  }),
  failed: Count,
});

export const InboxTopicSchema = Named(
  'InboxTopic',
  Type.Object({
    topic: Text,
    publish: Type.Boolean(),
    readThrough: Nullable(Count),
    unread: Count,
    lastMessage: Nullable(Type.Object({ topic: Text, offset: Count }, { additionalProperties: true })),
  }),
);
