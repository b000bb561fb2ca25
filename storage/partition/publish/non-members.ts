/** Checks the drafts that only a membership can allow, in the same step that stores the rest. */
import type { PublishBatch } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
import type { Lifetimes } from '../../erasure/deletion/lifetimes.js';

/** Marks as `refused` each of those drafts whose subject is not a member of its topic, or may only read it. */
export function refuseNonMembers(
  { state, lifetimes }: Uses<'state'> & { lifetimes: Lifetimes },
  { tenant, drafts, asMember }: PublishBatch,
): void {
  if (!asMember) return;
  const subjectHash = state.memberships.hashOf(tenant, asMember.subject);
  const verdicts = new Map<string, boolean>();
  for (const index of asMember.indexes) {
    const draft = drafts[index];
    const { topic } = draft;
    let allowed = verdicts.get(topic);
    if (allowed === undefined) {
      const head = lifetimes.forWriting(state.catalog.named(tenant, topic));
      allowed = head !== undefined && state.memberships.of(head, subjectHash)?.publish === true;
      verdicts.set(topic, allowed);
    }
    if (!allowed) draft.refused = true;
    else if (draft.options?.deliverAt !== undefined) draft.options.asMember = true;
  }
}
