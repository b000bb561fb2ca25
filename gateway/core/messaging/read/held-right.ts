/** The right to read one topic, held without reading it. */
import type { Caller } from '../../api/caller.js';
import { needsMembership, notMember } from '../../auth/rights.js';
import type { Hub } from './hub.js';
import { NamedMemberships } from './named-memberships.js';
import { memberRead, planAccess } from './read-access.js';
import type { ReadSource } from './reader.js';
import type { Subscriber } from './subscriber.js';

export interface RightWatcher {
  /** Called once, when the membership that gave the right to read has ended. */
  onLost(error: unknown): void;
  /** A membership that could give the right to publish may have changed. */
  onChanged(): void;
}

/**
 * Rejects with `forbidden` unless the caller may read the topic. It does not watch the credential. Call the result to
 * stop holding the right.
 */
export async function holdRight(
  { store, hub }: { store: ReadSource; hub: Hub },
  caller: Caller,
  topic: string,
  { onLost, onChanged }: RightWatcher,
): Promise<() => void> {
  const read = { tenant: caller.tenant.id, topics: [topic], single: true, signals: false };
  const access = planAccess(store, caller, read);
  const memberships = await NamedMemberships.find(store, read.tenant, access.member);
  if (!memberships && !needsMembership(caller, 'publish', topic)) return () => {};
  const member = access.member ?? memberRead(store, caller, { mine: false, named: new Set([topic]) });
  let held = true;
  const release = (): void => {
    held = false;
    hub.leave(holder);
  };
  const lose = (error: unknown): void => {
    if (!held) return;
    release();
    onLost(error);
  };
  const holder: Subscriber = {
    plan: { ...read, granted: [], member },
    passive: true,
    offer() {},
    signal() {},
    removed(_partition, removal) {
      if (removal === 'messages') return;
      memberships?.check().catch(lose);
      onChanged();
    },
    membershipChanged(_partition, event) {
      if (memberships?.isEndedBy(event)) lose(notMember(topic));
      else onChanged();
    },
  };
  hub.join(holder);
  // The hub tells only of what happens from now on.
  memberships?.check().catch(lose);
  return release;
}
