/** Schedules messages, and cancels them. */
import type { Draft, DraftOptions } from '../../api/message.js';
import type { Cancellation, ScheduledSummary } from '../../api/scheduled.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import type { Lifetimes } from '../../erasure/deletion/lifetimes.js';
import { type UnscheduleParts, unschedule } from '../../erasure/deletion/scheduled.js';
import { encodeFields } from '../../log/extensions.js';
import { cancelledPlace } from '../../state/schedule.js';
import { stageNote } from '../publish/corrections.js';
import type { MadeIds } from './made-ids.js';
import { headOfScheduled, summaryOf } from './scheduled-reader.js';

export interface SchedulingParts extends UnscheduleParts, Uses<'state' | 'committer' | 'keyedHash'> {
  lifetimes: Lifetimes;
}

/**
 * Stages a draft that has been admitted, in place of the waiting message with its id. Without a head, it creates the
 * topic. Returns the sequence of the message's record.
 */
export function stageScheduled(
  parts: SchedulingParts,
  ids: MadeIds,
  tenant: number,
  draft: Draft,
  known: Head | undefined,
): number {
  const { state, journal, lifetimes } = parts;
  const options = draft.options as DraftOptions;
  if (!known) journal.createTopic(tenant, draft.topic, undefined);
  const head = known ?? (state.catalog.named(tenant, draft.topic) as Head);
  const replaced = options.id === undefined ? undefined : state.schedule.find(head, options.id, options.publisher);
  if (replaced) unschedule(parts, replaced);
  const sequence = state.sequence + 1;
  const id = options.id ?? ids.of(tenant, options.deliverAt as number, sequence);
  journal.schedule(head, draft, encodeFields({ ...options, id }));
  if (!known) lifetimes.review(head);
  return sequence;
}

export async function cancelScheduled(
  parts: SchedulingParts,
  { tenant, topic, id, publisher, author, ifDueBy = Infinity }: Cancellation,
): Promise<ScheduledSummary | undefined> {
  const { state, committer, lifetimes, keyedHash } = parts;
  const named = state.catalog.named(tenant, topic);
  const entry = named && state.schedule.find(named, id, publisher);
  const head = entry && entry.deliverAt <= ifDueBy ? headOfScheduled(parts, entry) : undefined;
  if (entry && head) {
    unschedule(parts, entry);
    // A store that is restored from an older backup repeats the cancellation from this note.
    stageNote(parts, { tenant, author, offsets: { [cancelledPlace(entry, keyedHash)]: [entry.sequence] } });
    // This message may have been all that kept an idle topic.
    lifetimes.expire(head);
  }
  await committer.flush();
  return entry && head && summaryOf(entry);
}
