/** The right to read or publish one topic, which comes from a grant or from a membership. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Membership } from '../../../storage/api/members.js';
import type { Partition } from '../../../storage/api/partition.js';
import type { Store } from '../../../storage/api/store.js';
import type { Caller, MemberAction } from '../api/caller.js';

type Partitions = Pick<Store, 'partitionOf'>;

/** Rejects with `forbidden` unless the caller has the right now. It may see the messages from `fromOffset` on. */
export async function requireRight(
  store: Partitions,
  caller: Caller,
  action: MemberAction,
  topic: string,
): Promise<{ fromOffset: number }> {
  if (!needsMembership(caller, action, topic)) {
    caller.require(action, [topic]);
    return { fromOffset: 0 };
  }
  const [membership] = await requireMemberships(store, caller.tenant.id, caller.subject as string, [topic]);
  if (action === 'publish' && !membership.publish) {
    throw new TopicmuxError('forbidden', `The subject's membership of ${quote(topic)} is for reading only.`);
  }
  return { fromOffset: membership.from ?? 0 };
}

/** Whether no grant gives the right, but a membership would. */
export function needsMembership(caller: Caller, action: MemberAction, topic: string): boolean {
  return caller.allowsAsMember(action, topic) && !caller.allows(action, topic);
}

/** Rejects with `forbidden` unless the subject is a member of each topic. The answers are in no particular order. */
export async function requireMemberships(
  store: Partitions,
  tenant: number,
  subject: string,
  topics: readonly string[],
): Promise<Membership[]> {
  const shares = new Map<Partition, string[]>();
  for (const topic of topics) {
    const partition = store.partitionOf(tenant, topic);
    const share = shares.get(partition);
    if (share) share.push(topic);
    else shares.set(partition, [topic]);
  }
  const found = [...shares].map(async ([partition, share]) => {
    const memberships = await partition.findMemberships(tenant, subject, share);
    const missing = memberships.indexOf(undefined);
    if (missing >= 0) throw notMember(share[missing]);
    return memberships as Membership[];
  });
  return (await Promise.all(found)).flat();
}

/** It reads the same whether or not the topic exists, which a stranger to it may not learn. */
export function notMember(topic: string): TopicmuxError {
  const message = `The subject is not a member of ${quote(topic)}, and no grant of the token covers it. Add the subject from your backend.`;
  return new TopicmuxError('forbidden', message);
}
