/** The one place where a partition's refusal of a draft becomes an error. */
import { type ErrorCode, TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { Outcome } from '../../../../storage/api/partition.js';

export type Refusal = Exclude<Outcome, typeof Outcome.Stored | typeof Outcome.Duplicate>;

// biome-ignore format: one refusal to a line
const REFUSALS: Record<Exclude<Refusal, typeof Outcome.OffsetConflict>, [ErrorCode, string]> = {
  [Outcome.Sealed]: ['topic_sealed', 'The topic is sealed: its final message has been published. Publish to another topic.'],
  [Outcome.Guarded]: ['topic_deleted', 'The topic was deleted a short while ago. Wait for its guard to pass, or create it again with PUT.'],
  [Outcome.WrongGeneration]: ['topic_deleted', 'That generation of the topic does not exist any more. Describe the topic to get its current one.'],
  [Outcome.NotCreated]: ['topic_not_found', 'The topic does not exist, and a policy turns autoCreate off. Create it with PUT first.'],
  [Outcome.KeyRequired]: ['invalid_request', 'The topic is compacted by key. Give the message a key.'],
  [Outcome.Companion]: ['conflict', 'Another message of this batch for the same topic was refused, so none was stored. Correct it and send them again.'],
  [Outcome.TopicQuota]: ['quota_exceeded', 'The tenant has as many topics as its quota allows. Delete some, or raise the quota.'],
  [Outcome.BytesQuota]: ['quota_exceeded', 'The tenant stores as many bytes as its quota allows. Delete some, or raise the quota.'],
  [Outcome.TokenTopicQuota]: ['quota_exceeded', "The tenant has as many topics as tokens may create: the last tenth of its quota is kept for keys. Delete some, or raise the quota."],
  [Outcome.TokenBytesQuota]: ['quota_exceeded', "The tenant stores as many bytes as tokens may add: the last tenth of its quota is kept for keys. Delete some, or raise the quota."],
  [Outcome.IdDeleted]: ['conflict', 'A message with this id was stored and has since been deleted, so this one is not stored. Give a new message a new id.'],
  [Outcome.Refused]: ['forbidden', 'The message was refused when it was first sent, and is not stored. Publish it again.'],
  [Outcome.TenantGone]: ['unauthorized', 'The tenant has been deleted.'],
  [Outcome.Forgotten]: ['outcome_unknown', 'This batch was sent before and its results were confirmed, so they are no longer kept.'],
};

/** `shared` lets a batch's drafts have one error for each reason, since making an error costs more than a publish. */
export function refusalError(outcome: Refusal, offset: number, shared: Map<Refusal, TopicmuxError>): TopicmuxError {
  if (outcome === Outcome.OffsetConflict) {
    const message = `The topic's next offset is ${offset}, not the one expected. Read what is new, then try again.`;
    return new TopicmuxError('offset_conflict', message, { nextOffset: offset });
  }
  const error = shared.get(outcome) ?? new TopicmuxError(...REFUSALS[outcome]);
  shared.set(outcome, error);
  return error;
}
