/**
 * Adds and removes members for a caller.
 *
 * Invariant: a request's audit entry is durable before any of its changes is made, so no change is without one. The
 * entry holds each removal as two keyed hashes, from which a restore can repeat it.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { MemberChange, MemberResult } from '../../../storage/api/members.js';
import type { Partition } from '../../../storage/api/partition.js';
import type { Store } from '../../../storage/api/store.js';
import type { Caller } from '../api/caller.js';
import { toTopicmuxError } from '../api/errors.js';
import { type AuditEvent, authorOf } from '../audit/audit.js';
import type { ControlPlane } from '../control/control-plane.js';

type Parts = Pick<ControlPlane, 'store' | 'clock' | 'audit' | 'quotas'>;

/** Each change stands alone, and has its own result. `action` is the operation's name, for the audit trail. */
export async function changeMembers(
  parts: Parts,
  caller: Caller,
  action: string,
  changes: MemberChange[],
): Promise<MemberResult[]> {
  const { store, clock, audit } = parts;
  const tenant = caller.tenant.id;
  if (caller.kind === 'token') {
    throw new TopicmuxError('forbidden', 'A token cannot change memberships. Use a key, from your backend.');
  }
  const results = new Map<MemberChange, MemberResult>();
  const undecided = (): MemberChange[] => changes.filter((change) => !results.has(change));
  for (const change of changes) {
    try {
      requireRights(parts, caller, change);
    } catch (error) {
      results.set(change, { error: toTopicmuxError(error).toJSON() });
    }
  }
  const shortage = audit.shortage(caller, entryOf(store, tenant, action, undecided()));
  // Without room in the audit trail, only the removal of someone who is a member goes ahead. A lone removal of someone
  // who is not gets no entry either.
  for (const change of shortage || changes.length === 1 ? undecided() : []) {
    const { subject, topic, terms } = change;
    if (terms && shortage) results.set(change, { error: shortage.toJSON() });
    if (terms) continue;
    const [membership] = await store.partitionOf(tenant, topic).findMemberships(tenant, subject, [topic]);
    if (!membership) results.set(change, { existed: false });
  }
  const allowed = undecided();
  if (allowed.length > 0) {
    caller.assertValid();
    await audit.record({ ...authorOf(caller), tenant, at: clock.now() }, entryOf(store, tenant, action, allowed), []);
  }
  await Promise.all(
    Array.from(byPartition(store, tenant, allowed), async ([partition, share]) => {
      const failAll = (error: unknown): MemberResult[] => share.map(() => ({ error: toTopicmuxError(error).toJSON() }));
      const answers = await partition.changeMembers(tenant, share).catch(failAll);
      for (const [index, change] of share.entries()) results.set(change, answers[index]);
    }),
  );
  return changes.map((change) => results.get(change) as MemberResult);
}

/** Keeps the items' order within each partition. */
export function byPartition<T extends { topic: string }>(
  store: Store,
  tenant: number,
  items: T[],
): Map<Partition, T[]> {
  const shares = new Map<Partition, T[]>();
  for (const item of items) {
    const partition = store.partitionOf(tenant, item.topic);
    const share = shares.get(partition) ?? [];
    shares.set(partition, share);
    share.push(item);
  }
  return shares;
}

/** Like a revocation, a removal works in a suspended tenant too. */
function requireRights({ quotas }: Parts, caller: Caller, { topic, terms }: MemberChange): void {
  caller.require('manage', [topic]);
  if (!terms) return;
  caller.require('subscribe', [topic]);
  if (terms.publish) caller.require('publish', [topic]);
  quotas.requireWritable(caller);
}

function entryOf(store: Store, tenant: number, action: string, changes: MemberChange[]): AuditEvent {
  const hashOf = (text: string): string => store.keyedHash(tenant, text);
  const removals = changes.filter(({ terms }) => !terms);
  const subjects = new Set(changes.map(({ subject }) => subject));
  const hash = subjects.size === 1 ? hashOf(changes[0].subject) : undefined;
  return {
    action,
    target: { kind: 'memberships', added: changes.length - removals.length, removed: removals.length, hash },
    removedMembers:
      removals.length > 0 ? removals.map(({ subject, topic }) => [hashOf(subject), hashOf(topic)]) : undefined,
  };
}
