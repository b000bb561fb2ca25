/** Decides whether a draft is stored. The trial of an atomic batch and the real run share this one rule. */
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
export interface AdmissionContext {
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

export function admit(
  draft: Draft,
  bytes: number,
  topic: TopicShape | undefined,
  settings: TopicSettings | undefined,
  admission: AdmissionContext,
): Outcome {
  const { options } = draft;
  if (options?.generation !== undefined) {
    if (!topic || options.generation !== formatGeneration(admission.partition, topic.topicId)) {
      return Outcome.WrongGeneration;
    }
  }
  if (topic) {
    const first = options?.id === undefined || options.dedupe === false ? undefined : admission.firstUse(topic, draft);
    if (first) return first.deleted ? Outcome.IdDeleted : Outcome.Duplicate;
    if (topic.sealed) return Outcome.Sealed;
  } else if (!admission.internal) {
    if (admission.isGuarded(draft)) return Outcome.Guarded;
    if (settings?.autoCreate === false) return Outcome.NotCreated;
    if (admission.topicsLeft < 1) return Outcome.TopicQuota;
    if (admission.topicsLeft - admission.kept.topics < 1) return Outcome.TokenTopicQuota;
  }
  if (settings?.compact && options?.key === undefined && !admission.internal) return Outcome.KeyRequired;
  if (options?.expectedOffset !== undefined && options.expectedOffset !== (topic?.nextOffset ?? 0)) {
    return Outcome.OffsetConflict;
  }
  if (bytes > admission.bytesLeft) return Outcome.BytesQuota;
  if (bytes > admission.bytesLeft - admission.kept.storedBytes) return Outcome.TokenBytesQuota;
  if (!topic) admission.topicsLeft--;
  admission.bytesLeft -= bytes;
  return Outcome.Stored;
}

/** The offset that goes with an outcome other than `Stored`. */
export function offsetOf(
  outcome: Outcome,
  draft: Draft,
  topic: TopicShape | undefined,
  admission: AdmissionContext,
): number {
  if (!topic) return 0;
  if (outcome !== Outcome.Duplicate && outcome !== Outcome.IdDeleted) return topic.nextOffset;
  return (admission.firstUse(topic, draft) as FirstUse).offset;
}
