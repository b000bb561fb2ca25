/** What a tenant's group has redriven, by names and offsets, for an exact export and its import. */
import { unlessDamaged } from '../../api/failures.js';
import type { RedrivenLetter, RedrivenPage } from '../../api/history.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { Column } from '../../index/entry.js';
import { fieldsOf } from '../../log/extensions.js';
import { fromSortable, sortable } from '../../platform/numbers.js';
import { entryNear } from '../history/topics.js';
import { Backlog, type BacklogParts } from './backlog.js';
import { redrivenKey, tenantScope } from './keys.js';
import type { LoadedGroup } from './loaded-group.js';
import { Redriven, redrivenId } from './redriven.js';
import { restoreStatus, statusAtOffset } from './transfer.js';

type Parts = BacklogParts & Uses<'journal' | 'keyedHash'>;

const LETTERS_PER_PAGE = 128;
const QUEUES = 'queue/';

/** One slice. The queued letters come first, and then those that a redrive passes over. */
export function readRedriven(parts: Parts, group: LoadedGroup, after = QUEUES): RedrivenPage | typeof BEHIND {
  return after.startsWith(QUEUES) ? readQueued(parts, group, after) : readPassed(parts, group, after);
}

function readQueued(parts: Parts, { spec, progress }: LoadedGroup, after: string): RedrivenPage | typeof BEHIND {
  const range = { prefix: QUEUES, after, limit: LETTERS_PER_PAGE };
  const facts = parts.state.facts.list(tenantScope(spec, spec.tenant), range);
  const backlog = new Backlog(parts);
  const letters: RedrivenLetter[] = [];
  for (const { key } of facts) {
    const [id, sequence] = key.split('/').slice(1).map(fromSortable);
    const record = backlog.message(sequence);
    if (record === BEHIND) return BEHIND;
    const status = progress.ledger.topics.get(id)?.statusAt(sequence);
    if (!record || status?.cause === 'done') continue;
    const { name: topic, offset } = record;
    letters.push({ topic, offset, state: 'queued', status: status && statusAtOffset(progress, status, offset) });
  }
  return { letters, next: facts.length === LETTERS_PER_PAGE ? facts[facts.length - 1].key : '' };
}

function readPassed({ state }: Parts, { spec }: LoadedGroup, after: string): RedrivenPage {
  const { tenant, deadLetter: topic } = spec;
  const head = topic === undefined ? undefined : state.catalog.named(tenant, topic);
  if (!head) return { letters: [], next: undefined };
  const floorKey = redrivenKey(spec, tenant, head.topicId);
  const facts = state.facts.list(`${floorKey}/`, { after, limit: LETTERS_PER_PAGE });
  const letters = facts.map(
    ({ key }): RedrivenLetter => ({ topic: head.name, offset: fromSortable(key), state: 'redriven' }),
  );
  if (facts.length === LETTERS_PER_PAGE) return { letters, next: facts[facts.length - 1].key };
  const floor = state.facts.get<number>(floorKey);
  if (floor !== undefined) letters.push({ topic: head.name, offset: floor, state: 'below' });
  return { letters, next: undefined };
}

/** The caller saves the progress. It passes over what is no dead letter here, such as one that a filter left out. */
export function restoreRedriven(parts: Parts, { spec, progress }: LoadedGroup, letters: RedrivenLetter[]): void {
  const { state, journal, log } = parts;
  const { tenant } = spec;
  for (const { topic, offset, state: kind, status } of letters) {
    const head = state.catalog.named(tenant, topic);
    if (!head) continue;
    const floorKey = redrivenKey(spec, tenant, head.topicId);
    if (kind === 'below') {
      journal.putFact(floorKey, Math.min(offset, head.nextOffset));
      continue;
    }
    const entry = entryNear(parts, head, Column.Offset, offset);
    if (entry?.offset !== offset || entry.sequence > log.sequence) continue;
    const { sequence } = entry;
    const record = unlessDamaged(() => log.segmentOf(sequence).readRecord(sequence, 0), undefined);
    const origin = record && fieldsOf(record)?.origins?.[0];
    if (!origin) continue;
    if (kind === 'redriven') {
      journal.putFact(`${floorKey}/${sortable(offset)}`, true);
      continue;
    }
    const id = redrivenId(parts, tenant, origin.topic);
    let queue = progress.ledger.topics.get(id) as Redriven | undefined;
    if (queue?.has(sequence)) continue;
    if (!queue) {
      queue = new Redriven(parts, spec, tenant, id, sequence);
      progress.ledger.add(queue);
    }
    queue.enqueue(sequence);
    if (status) restoreStatus(parts, progress, queue, sequence, status);
    progress.ledger.changed(queue);
    progress.schedule(queue);
  }
}
