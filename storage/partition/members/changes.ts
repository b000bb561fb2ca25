/** Adds and removes members, and moves their read marks. Each change is one record. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { storageFull } from '../../api/failures.js';
import type { MemberChange, MemberResult, Membership, MemberTerms } from '../../api/members.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND, type Lifetimes } from '../../erasure/deletion/lifetimes.js';
import { membershipBytes, membershipKey } from '../../state/memberships.js';
import type { NameWait } from '../publish/name-wait.js';
import type { PartitionPublisher } from '../publish/publisher.js';

interface Parts extends Uses<'state' | 'journal' | 'committer' | 'flow' | 'space'> {
  names: Pick<NameWait, 'free'>;
  lifetimes: Lifetimes;
  publisher: Pick<PartitionPublisher, 'withUsage' | 'requireRoom'>;
}

const CHANGES_PER_SLICE = 128;

export async function changeMembers(parts: Parts, tenant: number, changes: MemberChange[]): Promise<MemberResult[]> {
  const { state, committer, flow, lifetimes, publisher } = parts;
  const results: MemberResult[] = [];
  const stageSlice = (): void => {
    for (const change of changes.slice(results.length, results.length + CHANGES_PER_SLICE)) {
      if (lifetimes.stepTowardsWriting(state.catalog.named(tenant, change.topic)) === BEHIND) return;
      results.push(stage(parts, tenant, change));
    }
  };
  while (results.length < changes.length) {
    await flow.waitForCapacity();
    await publisher.withUsage(tenant, () => flow.read(tenant, stageSlice));
  }
  await committer.flush();
  return results;
}

export async function markRead(
  parts: Parts,
  tenant: number,
  { subject, topic, offset }: { subject: string; topic: string; offset: number },
): Promise<Membership | undefined> {
  const { committer, flow, names, space } = parts;
  await names.free(tenant, topic);
  await flow.waitForCapacity();
  const marked = await flow.read(tenant, () => {
    const { head, membership } = find(parts, tenant, subject, topic);
    if (!head || !membership || offset <= (membership.readThrough ?? -1)) return membership;
    if (space.full) return storageFull();
    if (offset >= head.nextOffset) {
      const reason = `${quote(topic)} has not reached offset ${offset}: its next offset is ${head.nextOffset}.`;
      return new TopicmuxError('invalid_request', `${reason} Give the offset of the last message that was read.`);
    }
    return put(parts, tenant, { ...membership, readThrough: offset });
  });
  await committer.flush();
  if (marked instanceof TopicmuxError) throw marked;
  return marked;
}

function stage(parts: Parts, tenant: number, { subject, topic, terms }: MemberChange): MemberResult {
  const { state, journal, publisher } = parts;
  const { head, membership: old } = find(parts, tenant, subject, topic);
  if (!terms) {
    if (old) journal.deleteFact(keyOf(parts, tenant, old));
    return { existed: old !== undefined };
  }
  try {
    if (!old) publisher.requireRoom(tenant, { topics: head ? 0 : 1, storedBytes: membershipBytes(subject, topic) });
  } catch (error) {
    if (error instanceof TopicmuxError) return { error: error.toJSON() };
    throw error;
  }
  if (!head) journal.createTopic(tenant, topic, undefined);
  const { topicId, nextOffset } = head ?? (state.catalog.named(tenant, topic) as Head);
  if (!head) parts.lifetimes.review(state.catalog.named(tenant, topic) as Head);
  const { publish, restored } = terms;
  const from = firstReadable(terms, old, nextOffset);
  const readThrough = restored ? restored.readThrough : old?.readThrough;
  const sameRights = old?.publish === publish && old.from === from;
  if (!sameRights || old.readThrough !== readThrough) {
    const since = old?.since ?? state.sequence + 1;
    const changed = old && !sameRights ? state.sequence + 1 : old?.changed;
    put(parts, tenant, { subject, topic, topicId, publish, from, readThrough, since, changed });
  }
  return { existed: old !== undefined };
}

function firstReadable(terms: MemberTerms, old: Membership | undefined, nextOffset: number): number | undefined {
  if (terms.restored) return terms.restored.from;
  return terms.history ? undefined : (old?.from ?? nextOffset);
}

function find(parts: Parts, tenant: number, subject: string, topic: string): { head?: Head; membership?: Membership } {
  const { catalog, memberships } = parts.state;
  const head = parts.lifetimes.forWriting(catalog.named(tenant, topic));
  return { head, membership: head && memberships.of(head, memberships.hashOf(tenant, subject)) };
}

function put(parts: Parts, tenant: number, membership: Membership): Membership {
  const { topic: _, ...stored } = membership;
  parts.journal.putFact(keyOf(parts, tenant, membership), stored);
  return membership;
}

function keyOf({ state }: Parts, tenant: number, { subject, topic }: Membership): string {
  return membershipKey(tenant, state.memberships.hashOf(tenant, subject), topic);
}
