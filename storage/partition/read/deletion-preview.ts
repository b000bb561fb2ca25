/** Finds out, without changing anything, whether a deletion would remove something from the partition. */

import { covers, hasWildcard, literalPrefix } from '../../../sdk/protocol/names.js';
import type { DeletionTarget } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
import { MESSAGE_SLICE } from '../../erasure/deletion/readers.js';
import { walkScheduled } from '../../erasure/deletion/scheduled.js';
import { TenantTombstones } from '../../erasure/deletion/tenant-tombstones.js';
import type { Tombstones } from '../../erasure/deletion/tombstones.js';
import type { ManyReader } from './many-reader.js';
import type { TopicView } from './topic-view.js';

const TOPICS_PER_PAGE = 256;

interface Parts extends Uses<'log' | 'state' | 'flow' | 'keyedHash'> {
  view: TopicView;
  many: ManyReader;
  tombstones: Tombstones;
}

export async function wouldRemove(parts: Parts, tenant: number, target: DeletionTarget): Promise<boolean> {
  const forgets = 'hash' in target && target.forgets;
  if (forgets && parts.state.memberships.ofSubject(tenant, target.hash, { limit: 1 }).length > 0) return true;
  return (await coversTopic(parts, tenant, target)) || coversMessage(parts, tenant, target);
}

async function coversTopic({ view }: Parts, tenant: number, target: DeletionTarget): Promise<boolean> {
  if ('hash' in target) return false;
  if ('topic' in target) {
    const state = await view.describe(tenant, target.topic);
    return state?.topicId === target.topicId && (target.kind === 'topic' || target.end > state.firstOffset);
  }
  const pattern = target.kind === 'pattern' ? target.pattern : '**';
  const prefix = literalPrefix(pattern);
  if (!hasWildcard(pattern)) return (await view.describe(tenant, pattern)) !== undefined;
  for (let after: string | undefined; ; ) {
    const page = await view.list(tenant, { prefix, after, limit: TOPICS_PER_PAGE });
    if (page.some(({ topic }) => covers(pattern, topic))) return true;
    if (page.length < TOPICS_PER_PAGE) return false;
    after = page[page.length - 1].topic;
  }
}

async function coversMessage(parts: Parts, tenant: number, target: DeletionTarget): Promise<boolean> {
  const { log, state, keyedHash, many, tombstones } = parts;
  const topics = [...new Set([...('topics' in target ? target.topics : []), ...state.topics.deadLetterTopics(tenant)])];
  const through = log.sequence;
  const trial = new TenantTombstones(0);
  trial.add({ id: 0, tenant, target, through });
  for (let after = 0; topics.length > 0 && after < through; ) {
    const { messages, position } = await many.read({ tenant, topics, after, ...MESSAGE_SLICE });
    if (messages.some((message) => trial.coveringMessage(message, keyedHash))) return true;
    after = position;
  }
  return walkScheduled(parts, tenant, [target], (entries) =>
    entries.some((entry) => trial.coveringScheduled(entry, keyedHash) && !tombstones.coveringScheduled(entry)),
  );
}
