/**
 * Divides a read's topics into those that the caller's grants cover, and those that it reads as a member.
 *
 * Invariant: a topic of the second kind is never matched by its name alone. The partition checks the membership for
 * each of its messages, live or from the log, so no delay in hearing of a removal can let one through.
 */
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { hasWildcard, MINE } from '../../../../sdk/protocol/names.js';
import type { MemberSelection } from '../../../../storage/api/members.js';
import type { Store } from '../../../../storage/api/store.js';
import type { Caller } from '../../api/caller.js';
import { invalidRequest } from '../../api/errors.js';
import { Identity } from '../../auth/identity.js';
import { needsMembership } from '../../auth/rights.js';
import type { ReadPlan } from './read-plan.js';

export interface ReadAccess {
  /** The names and patterns that grants cover. */
  granted: string[];
  member: MemberRead | undefined;
}

export interface MemberRead extends MemberSelection {
  subject: string;
  /** Whether the read has `$mine`. */
  mine: boolean;
  /** The topics that it names, and that only a membership opens. Losing one ends the read. */
  named: ReadonlySet<string>;
  /** Whether a topic matches `topics`, and so is read if the subject is its member. */
  selects(topic: string): boolean;
}

/** Throws `forbidden` for what neither a grant nor a membership could allow. It looks up no membership. */
export function planAccess(
  store: Pick<Store, 'keyedHash'>,
  caller: Caller,
  { topics, single }: Pick<ReadPlan, 'topics' | 'single'>,
): ReadAccess {
  const mine = topics.includes(MINE);
  if (mine && single)
    throw invalidRequest(`"${MINE}" stands for many topics. Read it as a list of topics, as you would a pattern.`);
  if (mine && !caller.member) {
    throw new TopicmuxError('forbidden', `Only a token made with "member": true can read "${MINE}".`);
  }
  const named = new Set(topics.filter((topic) => !hasWildcard(topic) && needsMembership(caller, 'subscribe', topic)));
  const granted = topics.filter((topic) => topic !== MINE && !named.has(topic));
  caller.require('subscribe', granted);
  return { granted, member: mine || named.size > 0 ? memberRead(store, caller, { mine, named }) : undefined };
}

export function memberRead(
  store: Pick<Store, 'keyedHash'>,
  caller: Caller,
  { mine, named }: Pick<MemberRead, 'mine' | 'named'>,
): MemberRead {
  const subject = caller.subject as string;
  return {
    subject,
    subjectHash: store.keyedHash(caller.tenant.id, subject),
    mine,
    named,
    topics: mine ? (Identity.of(caller).memberships?.within?.patterns('subscribe') ?? ['**']) : [...named],
    selects: (topic) => (mine ? caller.allowsAsMember('subscribe', topic) : named.has(topic)),
  };
}

/** Whether a read that was planned with one may go on under the other. */
export function isSameAccess(one: ReadAccess, other: ReadAccess): boolean {
  const summary = ({ granted, member }: ReadAccess): string =>
    JSON.stringify([granted, member?.subjectHash, member?.topics]);
  return summary(one) === summary(other);
}
