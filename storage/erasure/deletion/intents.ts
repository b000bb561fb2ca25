/**
 * Carries out intents in one partition. An intent is a deletion, or a change of policy or group, that the control
 * partition has decided and numbered. Each costs a few records here, and `sweeper.ts` does the rest later.
 */

import type { Intent } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
import { Column } from '../../index/entry.js';
import { factKey } from '../../state/fact-keys.js';
import { countedBytes } from '../../state/topics.js';
import type { CoverageCounter } from './coverage.js';
import type { Guards } from './guards.js';
import type { Lifetimes } from './lifetimes.js';
import type { Tombstones } from './tombstones.js';

export interface IntentParts extends Uses<'state' | 'journal'> {
  groups: { stageIntent(intent: Intent): void };
  coverage: CoverageCounter;
  guards: Guards;
  lifetimes: Lifetimes;
  tombstones: Tombstones;
  removed(tenant: number, topic: string | undefined, ending?: readonly string[]): void;
}

const APPLIED = factKey('applied', 0);
/** Up to this many of a topic's oldest messages are deleted at once, without a sweep, which keeps its counts exact. */
const INLINE_OFFSETS = 256;

/** The id of the last intent that the partition has carried out. */
export function appliedIntent({ state }: Uses<'state'>): number {
  return state.facts.get<number>(APPLIED) ?? 0;
}

/** Stages the intents that this partition has not seen. The caller flushes. */
export function stageIntents(parts: IntentParts, intents: Intent[]): void {
  const { state, journal } = parts;
  const applied = appliedIntent(parts);
  const fresh = intents.filter(({ id }) => id > applied);
  if (fresh.length === 0) return;
  state.catalog.trim();
  journal.atomically(() => {
    for (const intent of fresh) parts.coverage.together(() => stageIntent(parts, intent));
    journal.putFact(APPLIED, fresh[fresh.length - 1].id);
  });
}

function stageIntent(parts: IntentParts, intent: Intent): void {
  const { state, guards, tombstones, removed } = parts;
  const { tenant, target } = intent;
  // `MemberCleanup` has carried it out.
  if (target.kind === 'members') return;
  parts.groups.stageIntent(intent);
  if (target.kind === 'group') return;
  if (target.kind === 'topic') guards.set(tenant, target.topic, target.guardUntilMs);
  if (target.kind === 'pattern') guards.set(tenant, target.pattern, target.guardUntilMs);
  if (target.kind === 'replaced') {
    if (target.topics.length === 0 && state.topics.deadLetterTopics(tenant).length === 0) return;
    state.garbage.startErasureDeadline(target.at);
  }
  if (!('topic' in target)) {
    tombstones.add(intent);
    if (target.kind === 'tenant') removed(tenant, undefined);
    else if (target.kind !== 'review') removed(tenant, undefined, target.kind === 'pattern' ? [target.pattern] : []);
    return;
  }
  const hasCopies = state.topics.deadLetterTopics(tenant).length > 0;
  const hasScheduled = target.kind === 'topic' && state.schedule.hasAny({ ...target, tenant, name: target.topic });
  if (!deleteInline(parts, intent.id, tenant, target) || hasCopies || hasScheduled) tombstones.add(intent);
  removed(tenant, hasCopies ? undefined : target.topic, [target.topic]);
}

/** Returns false if it has left the work to a sweep. */
function deleteInline(
  { state, journal, coverage, lifetimes, tombstones }: IntentParts,
  intentId: number,
  tenant: number,
  target: Extract<Intent['target'], { topic: string }>,
): boolean {
  const head = state.catalog.named(tenant, target.topic);
  if (head?.topicId !== target.topicId || tombstones.coveringTopic(head)) return true;
  if (target.kind === 'topic') return lifetimes.drop(head, intentId);
  if (target.kind === 'oldest') {
    return target.end - head.firstOffset <= INLINE_OFFSETS && lifetimes.raiseFloor(head, target.end, intentId);
  }
  // This logs whatever has expired first, so that a floor does not turn into a hole.
  if (!lifetimes.forReading(head)) return true;
  state.index.walk({ topic: head, column: Column.Offset, from: target.start }, (entry) => {
    if (entry.offset >= target.end || !state.holdsEntry(head, entry)) return false;
    const deletion = tombstones.coveringEntry(head, entry, tombstones.coversByContent(head))?.id ?? intentId;
    journal.removeMessages(head, [entry], intentId);
    coverage.add(deletion, head, { messages: 1, bytes: countedBytes(head, entry) }, false);
    return false;
  });
  return true;
}
