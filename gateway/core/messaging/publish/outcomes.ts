/** The one place where a partition's outcome for a draft becomes an error, or the answer to a scheduled one. */
import { type ErrorCode, TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { ScheduledAcknowledgement } from '../../../../sdk/protocol/scheduled.js';
import type { Draft } from '../../../../storage/api/message.js';
import { Outcome, type PublishBatch } from '../../../../storage/api/partition.js';
import { USAGE_UNKNOWN } from '../../../../storage/api/quota-turns.js';

export type Refusal = Exclude<Outcome, typeof Outcome.Stored | typeof Outcome.Duplicate | typeof Outcome.Scheduled>;

// biome-ignore format: one refusal to a line
const REFUSALS: Record<Exclude<Refusal, typeof Outcome.OffsetConflict>, [ErrorCode, string]> = {
  [Outcome.Sealed]: ['topic_sealed', 'The topic is sealed: its final message has been published. Publish to another topic.'],
  [Outcome.Guarded]: ['topic_deleted', 'The topic was deleted a short while ago. Wait for its guard to pass, or create the topic first.'],
  [Outcome.WrongGeneration]: ['topic_deleted', 'That generation of the topic does not exist any more. Describe the topic to get its current one.'],
  [Outcome.NotCreated]: ['topic_not_found', 'The topic does not exist, and a policy turns autoCreate off. Create the topic first.'],
  [Outcome.KeyRequired]: ['invalid_request', 'The topic is compacted by key. Give the message a key.'],
  [Outcome.Companion]: ['conflict', 'Another message of this batch for the same topic was refused, so none was stored. Correct it and send them again.'],
  [Outcome.TopicQuota]: ['quota_exceeded', 'The tenant has as many topics as its quota allows. Delete some, or raise the quota.'],
  [Outcome.BytesQuota]: ['quota_exceeded', 'The tenant stores as many bytes as its quota allows. Delete some, or raise the quota.'],
  [Outcome.TokenTopicQuota]: ['quota_exceeded', "The tenant has as many topics as tokens may create: the last tenth of its quota is kept for keys. Delete some, or raise the quota."],
  [Outcome.TokenBytesQuota]: ['quota_exceeded', "The tenant stores as many bytes as tokens may add: the last tenth of its quota is kept for keys. Delete some, or raise the quota."],
  [Outcome.UsageUnknown]: ['unavailable', USAGE_UNKNOWN],
  [Outcome.IdDeleted]: ['conflict', 'A message with this id was stored and has since been deleted, so this one is not stored. Give a new message a new id.'],
  [Outcome.NotReplaceable]: ['conflict', 'The topic has no message at the offset in "replaces": it was replaced, deleted or has expired, or never existed. Read the topic for its newest version.'],
  [Outcome.NotOwn]: ['forbidden', 'The message at the offset in "replaces" is from someone else. Replacing it takes a "delete" grant.'],
  [Outcome.StillWaiting]: ['forbidden', 'The publisher has a waiting message with this id. Like cancelling it, replacing it takes a "delete" grant and --allow-delete. Or use another id.'],
  [Outcome.TooEarly]: ['invalid_request', 'The "timestamp" is before that of the topic\'s last message. Import a topic\'s messages in order of time, and before new ones are published to it.'],
  [Outcome.Refused]: ['forbidden', 'The message was refused when it was first sent, and is not stored. Publish it again.'],
  [Outcome.Revoked]: ['unauthorized', 'The key or token has been revoked. Get a new one.'],
  [Outcome.TenantGone]: ['unauthorized', 'The tenant has been deleted.'],
  [Outcome.OutOfOrder]: ['conflict', "The batch does not follow the producer's last one in this topic. Send the batches before it first."],
  [Outcome.StaleEpoch]: ['conflict', 'The producer has since stored a batch with a higher epoch.'],
  [Outcome.IsView]: ['forbidden', 'The name is that of a view, which can only be read. Publish to one of its topics.'],
  [Outcome.Forgotten]: ['outcome_unknown', 'This batch was sent before and its results were confirmed, so they are no longer kept.'],
};

const NOT_MEMBER: [ErrorCode, string] = [
  'forbidden',
  'The subject has no membership that lets it publish to the topic, and no "publish" grant covers it.',
];

export function viewIsReadOnly(): TopicmuxError {
  return new TopicmuxError(...REFUSALS[Outcome.IsView]);
}

/** `shared` lets a batch's drafts have one error for each reason, since making an error costs more than a publish. */
export function refusalError(
  outcome: Refusal,
  offset: number,
  shared: Map<Refusal, TopicmuxError>,
  { asMember, session }: Pick<PublishBatch, 'asMember' | 'session'>,
): TopicmuxError {
  if (outcome === Outcome.OffsetConflict) {
    const message = `The topic's next offset is ${offset}, not the one expected. Read what is new, then try again.`;
    return new TopicmuxError('offset_conflict', message, { nextOffset: offset });
  }
  const [code, message] = asMember && outcome === Outcome.Refused ? NOT_MEMBER : REFUSALS[outcome];
  // A session's batch gets its first outcomes however often it is sent, so sending it again cures none of them.
  const error = shared.get(outcome) ?? new TopicmuxError(code, message, session && { retryable: false });
  shared.set(outcome, error);
  return error;
}

/** For a draft that was not refused. Undefined unless it was to be scheduled. */
export function scheduledAnswer(
  { options }: Draft,
  outcome: Outcome,
  offset: number,
  madeId: string | undefined,
): Omit<ScheduledAcknowledgement, 'topic'> | undefined {
  const id = madeId ?? (options?.id as string);
  // A batch that is sent again has worked out its `delay` anew, so the time is the one that the partition kept.
  if (outcome === Outcome.Scheduled) return { id, deliverAt: offset };
  return options?.deliverAt === undefined ? undefined : { id, deliverAt: options.deliverAt, duplicate: true };
}
