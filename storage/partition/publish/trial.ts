/** Tries an atomic batch without storing it, to find the topics whose drafts must all be refused. */

import type { Draft, DraftOptions } from '../../api/message.js';
import { Outcome, type PublishResults } from '../../api/partition.js';
import type { TenantRules, TopicSettings } from '../../api/rules.js';
import { encodeFields } from '../../log/extensions.js';
import type { State } from '../../state/state.js';
import { type AdmissionContext, admit, offsetOf, type TopicShape } from './admission.js';

interface TrialTopic {
  shape: TopicShape | undefined;
  /** The topic without the trial's changes. A refused client is told its real next offset. */
  original: TopicShape | undefined;
  settings: TopicSettings | undefined;
  ids: Set<string> | undefined;
  spentBytes: number;
  refused: boolean;
}

/** Writes an outcome other than `Stored` for each draft of those topics, and leaves the rest alone. */
export function tryAtomically(
  state: State,
  { tenant, rules, drafts }: { tenant: number; rules: TenantRules; drafts: Draft[] },
  real: AdmissionContext,
  results: PublishResults,
): void {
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
      const { topicBytes, topicStart, topicEnd, hash } = draft;
      const head = draft.refused ? undefined : state.catalog.find(tenant, topicBytes, topicStart, topicEnd, hash);
      const settings = head ? state.config.settingsOf(head, rules) : state.config.settingsFor(name, rules);
      topic = { shape: head, original: head, settings, ids: undefined, spentBytes: 0, refused: false };
      topics.set(name, topic);
    }
    return topic;
  };

  const owners = drafts.map((draft, index) => {
    current = topicOf(draft);
    if (current.refused && !draft.refused) return current;
    const { shape, original } = current;
    const { options } = draft;
    const bytes = draft.payloadEnd - draft.payloadStart + encodeFields(options).length;
    const outcome = draft.refused ? Outcome.Refused : admit(draft, bytes, shape, current.settings, admission);
    if (outcome === Outcome.Stored) {
      const nextOffset = (shape?.nextOffset ?? 0) + 1;
      current.shape = { topicId: shape?.topicId ?? 0, nextOffset, sealed: options?.final === true };
      current.spentBytes += bytes;
      if (options?.id !== undefined) current.ids = (current.ids ?? new Set<string>()).add(idOf(options));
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
  for (const [index, topic] of owners.entries()) {
    if (topic.refused && results.outcomes[index] === Outcome.Stored) results.outcomes[index] = Outcome.Companion;
  }
}
