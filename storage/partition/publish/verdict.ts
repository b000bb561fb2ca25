/** Whether a draft is stored. The trial of an atomic batch and the real run share this one rule. */
import { formatGeneration } from '../../../sdk/protocol/names.js';
import type { Draft } from '../../api/message.js';
import { Outcome, type Usage } from '../../api/partition.js';
import type { TopicSettings } from '../../api/rules.js';

/** What the rule needs of a topic that exists. */
export interface TopicShape {
  readonly topicId: number;
  readonly nextOffset: number;
  readonly sealed: boolean;
}

/** The message that first carried an id. */
export interface FirstUse {
  offset: number;
  deleted: boolean;
}

/** What the rule needs of everything else. The quotas count down as drafts are accepted. */
export interface Circumstances {
  partition: number;
  internal: boolean;
  topicsLeft: number;
  bytesLeft: number;
  /** How much of what is left this batch may not use, because it is kept for keys. */
  kept: Usage;
  isGuarded(draft: Draft): boolean;
  /** Call it only for a draft that has an id. */
  firstUse(topic: TopicShape, draft: Draft): FirstUse | undefined;
}

export function verdict(
  draft: Draft,
  bytes: number,
  topic: TopicShape | undefined,
  settings: TopicSettings | undefined,
  around: Circumstances,
): Outcome {
  const { options } = draft;
  if (options?.generation !== undefined) {
    if (!topic || options.generation !== formatGeneration(around.partition, topic.topicId)) {
      return Outcome.WrongGeneration;
    }
  }
  if (topic) {
    const first = options?.id === undefined || options.dedupe === false ? undefined : around.firstUse(topic, draft);
    if (first) return first.deleted ? Outcome.IdDeleted : Outcome.Duplicate;
    if (topic.sealed) return Outcome.Sealed;
  } else if (!around.internal) {
    if (around.isGuarded(draft)) return Outcome.Guarded;
    if (settings?.autoCreate === false) return Outcome.NotCreated;
    if (around.topicsLeft < 1) return Outcome.TopicQuota;
    if (around.topicsLeft - around.kept.topics < 1) return Outcome.TokenTopicQuota;
  }
  if (settings?.compact && options?.key === undefined && !around.internal) return Outcome.KeyRequired;
  if (options?.expectedOffset !== undefined && options.expectedOffset !== (topic?.nextOffset ?? 0)) {
    return Outcome.OffsetConflict;
  }
  if (bytes > around.bytesLeft) return Outcome.BytesQuota;
  if (bytes > around.bytesLeft - around.kept.storedBytes) return Outcome.TokenBytesQuota;
  if (!topic) around.topicsLeft--;
  around.bytesLeft -= bytes;
  return Outcome.Stored;
}

/** The offset that goes with an outcome other than `Stored`. */
export function offsetOf(outcome: Outcome, draft: Draft, topic: TopicShape | undefined, around: Circumstances): number {
  if (!topic) return 0;
  if (outcome !== Outcome.Duplicate && outcome !== Outcome.IdDeleted) return topic.nextOffset;
  return (around.firstUse(topic, draft) as FirstUse).offset;
}
