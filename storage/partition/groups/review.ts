/**
 * Lets a topic go on without waiting out its pause when the message that it waits for has been deleted, has expired,
 * or no longer matches the group's patterns and filter.
 */

import { unlessDamaged } from '../../api/failures.js';
import { READ_SLICE_MS } from '../../api/scheduler.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { Backlog, type BacklogParts } from './backlog.js';
import type { LoadedGroup } from './loaded-group.js';

const REVIEWS_PER_SLICE = 256;
const MIN_PAUSE_MS = 1000;
const PAUSE_PER_TOPIC_MS = 1;

/** Does one slice of a round, if one is under way or due. Call it in the group's turn. */
export async function reviewWaiting(parts: BacklogParts, group: LoadedGroup): Promise<void> {
  const { progress } = group;
  if (group.unreviewed.length === 0) {
    if (progress.nextRetryAt === Infinity) group.redefined = false;
    if (progress.nextRetryAt === Infinity || group.reviewAt > progress.now()) return;
    group.unreviewed = progress.waiting();
    group.reviewAt = progress.now() + MIN_PAUSE_MS + group.unreviewed.length * PAUSE_PER_TOPIC_MS;
  }
  await parts.view.slice(group.spec.tenant, () => {
    const backlog = new Backlog(parts);
    const endMs = progress.now() + READ_SLICE_MS;
    for (let count = 0; count < REVIEWS_PER_SLICE && !group.closed; count++) {
      if (group.filter && count > 0 && progress.now() > endMs) return;
      const topic = group.unreviewed.pop();
      if (!topic) return;
      if (group.unreviewed.length === 0) group.redefined = false;
      const record = topic.retryIndex < 0 ? BEHIND : unlessDamaged(() => backlog.message(topic.from), BEHIND);
      const status = topic.statusAt(topic.from);
      // The status says whether it has met this definition: a worker may have held the message when that came.
      if (record === BEHIND || (record && status?.wantedBy === group.spec.revision)) continue;
      const verdict = record && group.judge(record, topic);
      if (verdict === 'wanted') {
        if (status) status.wantedBy = group.spec.revision;
        continue;
      }
      if (verdict === 'uncounted') progress.countFilterFailure();
      progress.advance(topic, topic.from + 1);
      progress.schedule(topic);
    }
  });
}

/** Resolves when every waiting topic has met the group's present definition, so that what is shown of it is true. */
export async function finishReview(parts: BacklogParts, group: LoadedGroup): Promise<void> {
  while (group.redefined && !group.closed) await group.inTurn(() => reviewWaiting(parts, group));
}
