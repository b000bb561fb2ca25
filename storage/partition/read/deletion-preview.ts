/** Finds out, without changing anything, whether a deletion would remove something from the partition. */

import { covers, hasWildcard, literalPrefix } from '../../../sdk/protocol/names.js';
import type { DeletionTarget } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
import { MESSAGE_SLICE } from '../../erasure/deletion/readers.js';
import { TenantTombstones } from '../../erasure/deletion/tenant-tombstones.js';
import type { ManyReader } from './many-reader.js';
import type { TopicView } from './topic-view.js';

const TOPICS_PER_PAGE = 256;

interface Parts extends Uses<'log' | 'state' | 'keyedHash'> {
  view: TopicView;
  many: ManyReader;
}

export async function wouldRemove(parts: Parts, tenant: number, target: DeletionTarget): Promise<boolean> {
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

async function coversMessage(
  { log, state, keyedHash, many }: Parts,
  tenant: number,
  target: DeletionTarget,
): Promise<boolean> {
  const topics = [...new Set([...('topics' in target ? target.topics : []), ...state.topics.deadLetterTopics(tenant)])];
  const through = log.sequence;
  const trial = new TenantTombstones(0);
  trial.add({ id: 0, tenant, target, through });
  for (let after = 0; topics.length > 0 && after < through; ) {
    const { messages, position } = await many.read({ tenant, topics, after, ...MESSAGE_SLICE });
    if (messages.some((message) => trial.coveringMessage(message, keyedHash))) return true;
    after = position;
  }
  return false;
}
