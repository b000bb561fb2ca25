/** Tries an atomic batch without storing it, to find the topics whose drafts must all be refused. */

import type { Draft, DraftOptions } from '../../api/message.js';
import { Outcome, type PublishResults } from '../../api/partition.js';
import type { TenantRules, TopicSettings } from '../../api/rules.js';
import type { Head } from '../../catalog/head.js';
import type { Lifetimes } from '../../erasure/deletion/lifetimes.js';
import { countedLength } from '../../log/extensions.js';
import type { State } from '../../state/state.js';
import { type AdmissionContext, admit, offsetOf, type TopicShape } from './admission.js';
import { type Corrections, extensionsOf, type Version } from './corrections.js';

interface TrialTopic {
  shape: TopicShape | undefined;
  /** The topic without the trial's changes. A refused client is told its real next offset. */
  original: Head | undefined;
  settings: TopicSettings | undefined;
  ids: Set<string> | undefined;
  /** In a batch with corrections, by offset: the messages that the trial added, and null for those it replaced. */
  versions?: Map<number, Version | null>;
  spentBytes: number;
  refused: boolean;
}

/** More than the partition adds to a draft's fields: an id that it makes, or the offset of a first version. */
const ADDED_BYTES = 64;

/** Writes an outcome other than `Stored` for each draft of those topics, and leaves the rest alone. */
export function tryAtomically(
  { state, corrections, lifetimes }: { state: State; corrections: Corrections; lifetimes: Lifetimes },
  { tenant, rules, drafts }: { tenant: number; rules: TenantRules; drafts: Draft[] },
  real: AdmissionContext,
  results: PublishResults,
): void {
  const tried = indexesToTry(drafts, real);
  if (tried.length === 0) return;
  for (const index of tried) {
    const { refused, topicBytes, topicStart, topicEnd } = drafts[index];
    if (!refused) lifetimes.forWriting(state.catalog.find(tenant, topicBytes, topicStart, topicEnd));
  }
  const topics = new Map<string, TrialTopic>();
  let current: TrialTopic;
  const idOf = (options: DraftOptions): string => JSON.stringify([options.publisher, options.id]);
  const admission: AdmissionContext = {
    ...real,
    firstUse: (topic, draft) =>
      current.ids?.has(idOf(draft.options as DraftOptions))
        ? { offset: 0, deleted: false }
        : real.firstUse(topic, draft),
  };
  const topicOf = (draft: Draft): TrialTopic => {
    const name = draft.topic;
    let topic = topics.get(name);
    if (!topic) {
      const { topicBytes, topicStart, topicEnd } = draft;
      const head = draft.refused ? undefined : state.catalog.find(tenant, topicBytes, topicStart, topicEnd);
      const settings = head ? state.config.settingsOf(head, rules) : state.config.settingsFor(name, rules);
      topic = { shape: head, original: head, settings, ids: undefined, spentBytes: 0, refused: false };
      topics.set(name, topic);
    }
    return topic;
  };

  const hasCorrections = drafts.some(({ options }) => options?.replaces !== undefined);
  const versionAt = (offset: number): Version | undefined => {
    const known = current.versions?.get(offset);
    return known === undefined ? corrections.find(current.original, offset) : (known ?? undefined);
  };

  const owners = tried.map((index) => {
    const draft = drafts[index];
    current = topicOf(draft);
    if (current.refused && !draft.refused) return current;
    const { shape, original } = current;
    const { options } = draft;
    const replaces = draft.refused ? undefined : options?.replaces;
    const replaced = replaces === undefined ? undefined : versionAt(replaces);
    const bytes = draft.refused
      ? 0
      : draft.payloadEnd - draft.payloadStart + countedLength(extensionsOf(draft, replaced));
    const { bytesLeft } = admission;
    const outcome = draft.refused ? Outcome.Refused : admit(draft, bytes, shape, current.settings, admission, replaced);
    if (outcome === Outcome.Stored) {
      const isAppended = options?.deliverAt === undefined;
      const nextOffset = (shape?.nextOffset ?? 0) + Number(isAppended);
      // The log's time is not known yet, so no import may follow a message that is to get that time.
      const lastPublishAt = isAppended ? (options?.timestamp ?? Infinity) : (shape?.lastPublishAt ?? 0);
      current.shape = { topicId: shape?.topicId ?? 0, nextOffset, sealed: options?.final === true, lastPublishAt };
      if (hasCorrections && isAppended) {
        const offset = nextOffset - 1;
        current.versions ??= new Map();
        current.versions.set(offset, { publisher: options?.publisher, original: replaced?.original ?? offset, bytes });
        if (replaces !== undefined) current.versions.set(replaces, null);
      }
      current.spentBytes += bytesLeft === Infinity ? 0 : bytesLeft - admission.bytesLeft;
      if (isAppended && options?.id !== undefined) current.ids = (current.ids ?? new Set<string>()).add(idOf(options));
    } else if (outcome !== Outcome.Duplicate) {
      results.outcomes[index] = outcome;
      results.offsets[index] = offsetOf(outcome, draft, original, admission);
      if (!current.refused) {
        admission.bytesLeft += current.spentBytes;
        if (shape && !original) admission.topicsLeft++;
      }
      current.refused = true;
    }
    return current;
  });
  for (const [at, topic] of owners.entries()) {
    const index = tried[at];
    if (topic.refused && results.outcomes[index] === Outcome.Stored) results.outcomes[index] = Outcome.Companion;
  }
}

/** A topic's only draft is stored whole or not at all anyway. It needs a trial only if it competes for a quota. */
function indexesToTry(drafts: Draft[], admission: AdmissionContext): number[] {
  if (mayReachQuota(drafts, admission)) return [...drafts.keys()];
  const seen = new Set<number>();
  const repeated = new Set<number>();
  for (const { hash } of drafts) if (seen.size === seen.add(hash).size) repeated.add(hash);
  return repeated.size === 0 ? [] : [...drafts.keys()].filter((index) => repeated.has(drafts[index].hash));
}

function mayReachQuota(drafts: Draft[], { topicsLeft, bytesLeft, kept }: AdmissionContext): boolean {
  if (drafts.length > topicsLeft - kept.topics) return true;
  if (bytesLeft === Infinity) return false;
  let bytes = 0;
  for (const draft of drafts) {
    if (draft.refused) continue;
    bytes += draft.payloadEnd - draft.payloadStart + countedLength(extensionsOf(draft, undefined)) + ADDED_BYTES;
  }
  return bytes > bytesLeft - kept.storedBytes;
}
