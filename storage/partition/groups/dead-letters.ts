/**
 * The two ends of a dead letter's move, which may be in different partitions.
 *
 * Exactly once: the source numbers its letters durably and hands them out in that order. The target logs the highest
 * number that it has stored for the tenant in the same commit as the copies, and keeps it for as long as the group's
 * epoch lasts.
 *
 * Never after a deletion: a tenant's deletions reach every partition in one order. A copy that is stored before the
 * target carries one out is covered by it. After that, the target takes copies only from a source that has carried it
 * out too, and such a source no longer shows what it covers.
 */

import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { storageFull, unlessDamaged } from '../../api/failures.js';
import type { Cause, GroupSpec, LetterCopies, Letters } from '../../api/groups.js';
import { Draft } from '../../api/message.js';
import { Outcome } from '../../api/partition.js';
import { topicHash } from '../../api/topic-hash.js';
import type { Uses } from '../../engine/parts.js';
import { appliedIntent } from '../../erasure/deletion/intents.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { MESSAGE_SLICE } from '../../erasure/deletion/readers.js';
import { fieldsOf } from '../../log/extensions.js';
import type { PartitionPublisher } from '../publish/publisher.js';
import { SliceBuilder } from '../read/slice-builder.js';
import { Backlog, type BacklogParts } from './backlog.js';
import { fenceKey, tenantScope } from './keys.js';
import type { LoadedGroup } from './loaded-group.js';
import { Redriven } from './redriven.js';

type Parts = BacklogParts & Uses<'journal' | 'committer' | 'clock' | 'space'> & { publisher: PartitionPublisher };

/** Groups that feed each other would grow a message's origins without end. Past this many, it is retried instead. */
const MAX_ORIGINS = 16;

export async function takeLetters(
  parts: Parts,
  group: LoadedGroup,
  stored: number,
  except: ReadonlySet<number>,
): Promise<Letters> {
  const { view, committer, clock, log } = parts;
  const { progress } = group;
  for (const [status, topic] of progress.letters) {
    if (status.letter > stored) break;
    if (!except.has(topic.tenant)) progress.finish(topic, status.sequence);
  }
  const { lastLetter: lastDurable } = progress;
  progress.save();
  await committer.flush();
  return view.slice(group.spec.tenant, () => {
    const builder = new SliceBuilder(MESSAGE_SLICE, clock);
    const backlog = new Backlog(parts);
    const failures: Letters['failures'] = [];
    for (const [status, topic] of group.closed ? [] : progress.letters) {
      if (except.has(topic.tenant)) continue;
      if (status.letter > lastDurable || !builder.step()) break;
      const record = unlessDamaged(() => backlog.message(status.sequence), null);
      if (record === BEHIND) break;
      if (record === undefined) progress.finish(topic, status.sequence);
      else if (!record || (fieldsOf(record)?.origins?.length ?? 0) >= MAX_ORIGINS)
        progress.returnToWorkers(status, topic);
      else if (!builder.add(record)) break;
      else {
        const { letter: number, attempts, cause } = status;
        failures.push({
          number,
          attempts,
          cause: cause as Cause,
          reason: progress.reasonOf(status),
          redriven: topic instanceof Redriven,
        });
      }
    }
    const messages = builder.finish(log.place.partition);
    const lettersInMs = group.closed ? Infinity : group.lettersInMs;
    return { messages, failures, applied: appliedIntent(parts), lettersInMs };
  });
}

/** Stages the copies before it returns. */
export function storeLetters(
  { state, journal, committer, space, publisher }: Parts,
  group: GroupSpec,
  { tenant, topic, source, applied, copies }: LetterCopies,
): Promise<boolean> {
  if ((state.facts.get<number>(fenceKey(tenant)) ?? 0) > applied) return Promise.resolve(false);
  // The room kept on a full disk is for deletions. The letters wait where they are.
  if (space.full) throw storageFull();
  const key = `${tenantScope(group, tenant)}letters/${source}`;
  const highest = state.facts.get<number>(key) ?? 0;
  const fresh = copies.filter(({ number }) => number > highest);
  if (fresh.length > 0) {
    const drafts = fresh.map(({ payload, format, fields }) => {
      const draft = Draft.of(topic, Buffer.from(payload.buffer, payload.byteOffset, payload.length), format, fields);
      draft.hash = topicHash(tenant, draft.topicBytes, draft.topicStart, draft.topicEnd);
      return draft;
    });
    const { outcomes } = publisher.stageInternal(tenant, drafts);
    if (outcomes[0] === Outcome.TenantGone) return Promise.resolve(false);
    if (outcomes[0] !== Outcome.Stored) {
      throw new TopicmuxError('topic_sealed', 'The dead-letter topic is sealed. Give the group another, or delete it.');
    }
    journal.putFact(key, fresh[fresh.length - 1].number);
  }
  return committer.flush().then(() => true);
}
