/**
 * A sweep logs the removal of each topic and message that a tombstone hides, in slices, and then deletes the tombstone.
 * Each step can be repeated, so after a crash a sweep simply starts again.
 */

import { covers, literalPrefix } from '../../../sdk/protocol/names.js';
import type { StoredMessage } from '../../api/message.js';
import type { ManySlice } from '../../api/partition.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { entryOf } from '../../index/entry.js';
import { countedBytes } from '../../state/topics.js';
import type { IntentParts } from './intents.js';
import { MESSAGE_SLICE, type ReadsMany } from './readers.js';
import { sweepScheduled } from './scheduled.js';
import type { Tombstone } from './tenant-tombstones.js';
import { deleteTraffic } from './traffic.js';

export interface SweeperParts
  extends Omit<IntentParts, 'removed' | 'groups'>,
    Uses<'committer' | 'checkpoints' | 'flow' | 'signal'> {
  many: ReadsMany;
}

const TOPICS_PER_SLICE = 32;

export async function sweepTombstones(parts: SweeperParts): Promise<void> {
  const { checkpoints, flow, signal, coverage, tombstones } = parts;
  let failure: { error: unknown } | undefined;
  for (const tenant of tombstones.tenants) {
    const batch = [...tombstones.of(tenant)];
    try {
      for (const tombstone of batch) await sweepTopics(parts, tombstone);
      await sweepMessages(parts, tenant, batch);
      await sweepScheduled(parts, batch);
      // That read skipped the topics that later deletions have hidden meanwhile. They must go before the batch ends.
      const later = tombstones.of(tenant).slice(batch.length);
      for (const tombstone of later) if (tombstone.target.kind !== 'review') await sweepTopics(parts, tombstone);
      for (const { id } of batch) await coverage.endSweep(id);
      // Due times are not in the log, so a review may be forgotten only once a checkpoint has them.
      if (batch.some(({ target }) => target.kind === 'review')) await checkpoints.demand();
      await flow.pause();
      // Corrections have no receipt to take their totals.
      for (const { id, target } of batch) if (target.kind === 'replaced') coverage.forget(id);
      tombstones.finish(tenant, batch);
    } catch (error) {
      // One tenant's damaged data must not hold up the others' deletions.
      signal.throwIfAborted();
      failure ??= { error };
    }
  }
  if (failure) throw failure.error;
}

async function sweepTopics(parts: SweeperParts, tombstone: Tombstone): Promise<void> {
  const { guards, lifetimes, tombstones } = parts;
  const { id, tenant, target } = tombstone;
  // A topic that only a later deletion covers is left for that one's turn.
  const drop = (head: Head): boolean => tombstones.coveringTopic(head)?.id !== id || lifetimes.drop(head, id);
  if (target.kind === 'tenant') {
    await eachTopic(parts, tenant, '', drop);
    await guards.clear(tenant);
    await parts.flow.pause();
    deleteTraffic(parts, tenant);
  } else if (target.kind === 'pattern') {
    await eachTopic(parts, tenant, literalPrefix(target.pattern), drop);
  } else if (target.kind === 'review') {
    await eachTopic(parts, tenant, literalPrefix(target.pattern), (head) => {
      if (covers(target.pattern, head.name) && !tombstones.coveringTopic(head)) lifetimes.review(head);
      return true;
    });
  } else if (target.kind === 'topic') {
    await inSteps(parts, tenant, target, drop);
  } else if (target.kind === 'oldest') {
    await inSteps(parts, tenant, target, (head) => lifetimes.raiseFloor(head, target.end, id));
  }
}

/** Does a bounded piece of work on a topic, and returns whether that was all. */
type Step = (head: Head) => boolean;
type Life = { topic: string; topicId: number };

async function inSteps(parts: SweeperParts, tenant: number, { topic, topicId }: Life, step: Step): Promise<void> {
  const { state, flow } = parts;
  for (;;) {
    if (state.catalog.named(tenant, topic)?.topicId !== topicId) return;
    await flow.pause();
    const head = state.catalog.named(tenant, topic);
    if (head?.topicId !== topicId || step(head)) return;
  }
}

async function eachTopic(parts: SweeperParts, tenant: number, prefix: string, step: Step): Promise<void> {
  const { state, checkpoints, flow, committer, coverage, tombstones } = parts;
  let after: string | undefined;
  do {
    if (state.catalog.listsSlowly) await checkpoints.demand();
    await flow.pause();
    const { heads, next } = state.catalog.list(tenant, { prefix, after, limit: TOPICS_PER_SLICE });
    const slow: Life[] = [];
    const visit = (head: Head): void => {
      // A step in such a topic reads records, so it gets a slice to itself.
      if (tombstones.coversByContent(head) || !step(head)) slow.push({ topic: head.name, topicId: head.topicId });
    };
    committer.unhurried(() => coverage.together(() => heads.forEach(visit)));
    for (const life of slow) await inSteps(parts, tenant, life, step);
    // Mark these topics' segments now: a later topic that lies only in marked segments needs no index walk.
    state.deadRanges.walkSlice(state.sequence);
    after = next;
  } while (after !== undefined);
}

/** One read serves all the tombstones: of the topics that they name, and of those that hold dead letters. */
async function sweepMessages(parts: SweeperParts, tenant: number, batch: Tombstone[]): Promise<void> {
  const { committer, flow, many } = parts;
  const deletions = batch.filter(({ target }) => target.kind !== 'review');
  const named = deletions.flatMap(({ target }) => ('topics' in target ? target.topics : []));
  const topics = [...new Set([...named, ...parts.state.topics.deadLetterTopics(tenant)])];
  if (deletions.length === 0 || topics.length === 0) return;
  const { through } = deletions[deletions.length - 1];
  await committer.flush();
  for (let after = 0; after < through; ) {
    const slice = await many.read({ tenant, topics, after, ...MESSAGE_SLICE }, { covered: true });
    await flow.pause();
    parts.coverage.together(() => removeCovered(parts, slice));
    after = slice.position;
  }
}

function removeCovered(parts: SweeperParts, { messages, position }: ManySlice): void {
  const { state, journal, coverage, tombstones } = parts;
  const groups = new Map<string, { intentId: number; messages: StoredMessage[] }>();
  for (const message of messages) {
    const intentId = tombstones.coveringMessage(message)?.id;
    if (intentId === undefined) continue;
    const key = `${message.topicId} ${intentId}`;
    const group = groups.get(key) ?? { intentId, messages: [] };
    groups.set(key, group);
    group.messages.push(message);
  }
  for (const { intentId, messages: covered } of groups.values()) {
    const head = state.catalog.named(covered[0].tenant, covered[0].topic);
    if (head?.topicId !== covered[0].topicId) continue;
    const entries = covered.map(entryOf);
    const held = entries.filter((entry) => state.holdsEntry(head, entry));
    if (held.length === 0) continue;
    const bytes = held.reduce((sum, entry) => sum + countedBytes(head, entry), 0);
    journal.removeMessages(head, held, intentId);
    coverage.add(intentId, head, { messages: held.length, bytes }, head.lastSequence <= position);
  }
}
