/** A group's progress by names and offsets, for an exact export and its import. `api/history.ts` has the promises. */
import type { OffsetStatus, PartitionHistory, ProgressPage, TopicProgress } from '../../api/history.js';
import type { Uses } from '../../engine/parts.js';
import { BEHIND } from '../../erasure/deletion/lifetimes.js';
import { Column } from '../../index/entry.js';
import { entryNear } from '../history/topics.js';
import { Backlog, type BacklogParts } from './backlog.js';
import { reasonKey } from './keys.js';
import type { LoadedGroup } from './loaded-group.js';
import type { Progress } from './progress.js';
import { FIRST_REDRIVEN_ID } from './redriven.js';
import type { Status, Unfinished } from './unfinished.js';

type Parts = BacklogParts & Uses<'journal' | 'clock'>;

const TOPICS_PER_SLICE = 64;

export async function readProgress(
  parts: Parts,
  { progress, spec }: LoadedGroup,
  { after, limit }: { after: number; limit: number },
): Promise<ProgressPage> {
  const { position, ledger, filterTally } = progress;
  // `transfer-redriven.ts` reads what was redriven.
  const ids = Float64Array.from(limit > 0 ? ledger.topics.keys() : []).filter(
    (id) => id > after && id < FIRST_REDRIVEN_ID,
  );
  const chosen = Array.from(ids.sort().subarray(0, limit));
  const topics: TopicProgress[] = [];
  for (let first = 0; first < chosen.length; first += TOPICS_PER_SLICE) {
    const slice = await parts.view.slice(spec.tenant, () => {
      const backlog = new Backlog(parts);
      const unfinished = chosen.slice(first, first + TOPICS_PER_SLICE).flatMap((id) => ledger.topics.get(id) ?? []);
      const found = unfinished.flatMap((topic) => progressOf(progress, topic, backlog) ?? []);
      return found.includes(BEHIND) ? BEHIND : (found as TopicProgress[]);
    });
    topics.push(...slice);
  }
  const next = ids.length > limit ? chosen.at(-1) : undefined;
  return { position, filterFailures: filterTally?.failures ?? 0, topics, next };
}

function progressOf(
  progress: Progress,
  topic: Unfinished,
  backlog: Backlog,
): TopicProgress | typeof BEHIND | undefined {
  let first: TopicProgress | undefined;
  const whole = backlog.walk(topic, (_, record) => {
    first = record && { topic: record.name, offset: record.offset };
    return !first;
  });
  if (!first) return whole ? undefined : BEHIND;
  const statuses: OffsetStatus[] = [];
  for (const status of topic.statuses) {
    const record = backlog.message(status.sequence);
    if (record === BEHIND) return BEHIND;
    if (!record) continue;
    statuses.push(statusAtOffset(progress, status, record.offset));
  }
  return statuses.length > 0 ? { ...first, statuses } : first;
}

export function statusAtOffset(progress: Progress, status: Status, offset: number): OffsetStatus {
  const { attempts, cause, failedAt, delayMs, isolation, letter } = status;
  const failure = { attempts, cause, reason: progress.reasonOf(status), failedAt, delayMs, isolation };
  return { offset, ...failure, deadLettering: letter > 0 || undefined };
}

/** The caller saves the progress. What lies beyond the group's start is left to its scan. */
export function restoreProgress(
  parts: Parts,
  { progress, spec }: LoadedGroup,
  { topics, filterFailures }: Parameters<PartitionHistory['restoreProgress']>[1],
): void {
  const { state } = parts;
  if (filterFailures && progress.filterTally)
    progress.filterTally = { ...progress.filterTally, failures: filterFailures };
  state.catalog.trim();
  for (const { topic: name, offset, statuses = [] } of topics) {
    const head = state.catalog.named(spec.tenant, name);
    if (!head || progress.ledger.topics.has(head.topicId)) continue;
    const first = entryNear(parts, head, Column.Offset, offset);
    const last = entryNear(parts, head, Column.Sequence, progress.position + 1, true);
    if (!first || !last || first.sequence > last.sequence) continue;
    const topic = progress.open(head.topicId, first.sequence);
    topic.last = last.sequence;
    for (const status of statuses) {
      const entry = entryNear(parts, head, Column.Offset, status.offset);
      if (entry?.offset !== status.offset || entry.offset < first.offset || entry.offset > last.offset) continue;
      restoreStatus(parts, progress, topic, entry.sequence, status);
    }
    progress.schedule(topic);
  }
}

export function restoreStatus(
  { journal }: Uses<'journal'>,
  progress: Progress,
  topic: Unfinished,
  sequence: number,
  { attempts, cause, reason, failedAt: givenAt, delayMs, isolation, deadLettering }: OffsetStatus,
): void {
  // A second status would leave the first among the dead letters to copy.
  if (topic.statusAt(sequence)) return;
  const failedAt = Math.min(givenAt, Math.floor(progress.now()));
  const status: Status = { sequence, attempts, cause, failedAt, delayMs, isolation, letter: 0 };
  topic.setStatus(status);
  if (reason !== undefined && cause === 'nack') journal.putFact(reasonKey(progress.spec, sequence), reason);
  if (deadLettering && cause !== 'done' && progress.spec.deadLetter !== undefined) progress.makeLetter(topic, status);
}
