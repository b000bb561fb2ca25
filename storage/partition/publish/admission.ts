/** Decides whether a draft is stored. The trial of an atomic batch and the real run share this one rule. */
import { formatGeneration } from '../../../sdk/protocol/names.js';
import type { Draft, DraftOptions } from '../../api/message.js';
import { Outcome, type Usage } from '../../api/partition.js';
import type { TopicSettings } from '../../api/rules.js';
import { MADE_ID_BYTES } from '../scheduled/made-ids.js';
import type { Version } from './corrections.js';

/** What the rule needs of a topic that exists. */
export interface TopicShape {
  readonly topicId: number;
  readonly nextOffset: number;
  readonly sealed: boolean;
  /** The timestamp of its last message. */
  readonly lastPublishAt: number;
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
  nowMs: number;
  topicsLeft: number;
  bytesLeft: number;
  /** Nothing is left under either quota, because the usage in another partition is not known. */
  usageUnknown: boolean;
  /** How much of what is left this batch may not use, because it is kept for keys. */
  kept: Usage;
  /** The tenant's exact import is unfinished, and may bring scheduled messages that their sealed topics had failed. */
  importing: boolean;
  views: ReadonlySet<string> | undefined;
  isGuarded(draft: Draft): boolean;
  /** Call it only for a draft that has an id. */
  firstUse(topic: TopicShape, draft: Draft): FirstUse | undefined;
  /** The scheduled message that has the draft's id and publisher, if there is one. */
  waiting(draft: Draft): { bytes: number; deliverAt: number } | undefined;
}

/** `replaced` is the message that a correction names, if the topic still has it. */
export function admit(
  draft: Draft,
  bytes: number,
  topic: TopicShape | undefined,
  settings: TopicSettings | undefined,
  admission: AdmissionContext,
  replaced?: Version,
): Outcome {
  const { options } = draft;
  if (options?.deliverAt !== undefined) return admitScheduled(draft, bytes, topic, settings, admission);
  if (options?.replaces !== undefined) return admitCorrection(draft, bytes, topic, settings, admission, replaced);
  return admitMessage(draft, bytes, topic, settings, admission);
}

/** A correction takes only the room that it adds, so a tenant that is over its quota can still shorten a message. */
function admitCorrection(
  draft: Draft,
  bytes: number,
  topic: TopicShape | undefined,
  settings: TopicSettings | undefined,
  admission: AdmissionContext,
  replaced: Version | undefined,
): Outcome {
  const { corrector, publisher } = draft.options as DraftOptions;
  const isAllowed = replaced && !(corrector?.ownOnly && replaced.publisher !== publisher);
  if (isAllowed && bytes > replaced.bytes)
    return admitMessage(draft, bytes - replaced.bytes, topic, settings, admission);
  // A retry of a correction that was stored is a duplicate, although what it replaced is gone.
  const outcome = admitMessage(draft, 0, topic, settings, { ...admission, topicsLeft: Infinity, bytesLeft: Infinity });
  if (outcome !== Outcome.Stored || isAllowed) return outcome;
  return replaced ? Outcome.NotOwn : Outcome.NotReplaceable;
}

/**
 * A scheduled draft is admitted as if it were stored now, in place of the waiting message with its id. Once that has
 * been appended the id is free again. Only a draft whose time has passed is taken for a retry of the appended one.
 */
function admitScheduled(
  draft: Draft,
  bytes: number,
  topic: TopicShape | undefined,
  settings: TopicSettings | undefined,
  admission: AdmissionContext,
): Outcome {
  const { id, deliverAt = 0, keepsWaiting } = draft.options as DraftOptions;
  const replaced = topic && id !== undefined ? admission.waiting(draft) : undefined;
  if (replaced && keepsWaiting) return replaced.deliverAt === deliverAt ? Outcome.Duplicate : Outcome.StillWaiting;
  const added = Math.max(0, bytes + (id === undefined ? MADE_ID_BYTES : 0) - (replaced?.bytes ?? 0));
  const mayRepeat = replaced === undefined && deliverAt <= admission.nowMs;
  const shape =
    topic && admission.importing ? { topicId: topic.topicId, nextOffset: 0, sealed: false, lastPublishAt: 0 } : topic;
  return admitMessage(draft, added, shape, settings, admission, mayRepeat);
}

function admitMessage(
  draft: Draft,
  bytes: number,
  topic: TopicShape | undefined,
  settings: TopicSettings | undefined,
  admission: AdmissionContext,
  mayRepeat = true,
): Outcome {
  const { options } = draft;
  if (options?.generation !== undefined) {
    if (!topic || options.generation !== formatGeneration(admission.partition, topic.topicId)) {
      return Outcome.WrongGeneration;
    }
  }
  if (topic) {
    const checksId = options?.id !== undefined && options.dedupe !== false && mayRepeat;
    const first = checksId ? admission.firstUse(topic, draft) : undefined;
    if (first) return first.deleted ? Outcome.IdDeleted : Outcome.Duplicate;
    if (topic.sealed) return Outcome.Sealed;
  } else if (!admission.internal) {
    if (admission.views?.has(draft.topic)) return Outcome.IsView;
    if (admission.isGuarded(draft)) return Outcome.Guarded;
    if (settings?.autoCreate === false) return Outcome.NotCreated;
    if (admission.topicsLeft < 1) return admission.usageUnknown ? Outcome.UsageUnknown : Outcome.TopicQuota;
    if (admission.topicsLeft - admission.kept.topics < 1) return Outcome.TokenTopicQuota;
  }
  if (settings?.compact && (options?.key ?? options?.keyBase64) === undefined && !admission.internal)
    return Outcome.KeyRequired;
  if (options?.expectedOffset !== undefined && options.expectedOffset !== (topic?.nextOffset ?? 0)) {
    return Outcome.OffsetConflict;
  }
  if (topic && options?.timestamp !== undefined && options.timestamp < topic.lastPublishAt) return Outcome.TooEarly;
  if (bytes > admission.bytesLeft) return admission.usageUnknown ? Outcome.UsageUnknown : Outcome.BytesQuota;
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
  // The duplicate of a waiting message has no offset.
  return admission.firstUse(topic, draft)?.offset ?? 0;
}
