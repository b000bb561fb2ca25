/** How deletions reach scheduled messages. A tombstone hides them at once, and its sweep removes them. */
import { hasWildcard, literalPrefix } from '../../../sdk/protocol/names.js';
import type { Intent } from '../../api/partition.js';
import type { Uses } from '../../engine/parts.js';
import { HEADER_BYTES } from '../../log/record.js';
import { entryKey, lifeKey, type ScheduleEntry, scheduledFactKey } from '../../state/schedule.js';
import type { CoverageCounter } from './coverage.js';
import type { Tombstone } from './tenant-tombstones.js';
import type { Tombstones } from './tombstones.js';

export interface UnscheduleParts extends Uses<'journal'> {
  coverage: CoverageCounter;
  tombstones: Tombstones;
}

const ENTRIES_PER_SLICE = 32;

/** Stages the end of a scheduled message. If a deletion covers it, that deletion's receipt counts it. */
export function unschedule({ journal, coverage, tombstones }: UnscheduleParts, entry: ScheduleEntry): void {
  const deletion = tombstones.coveringScheduled(entry);
  if (deletion) coverage.addScheduled(deletion.id, HEADER_BYTES + Buffer.byteLength(entry.name) + entry.bytes);
  journal.deleteFact(scheduledFactKey(entry));
}

export async function sweepScheduled(
  parts: UnscheduleParts & Uses<'state' | 'flow' | 'committer'>,
  batch: Tombstone[],
): Promise<void> {
  const { committer, coverage, tombstones } = parts;
  const targets = batch.map(({ target }) => target);
  await walkScheduled(parts, batch[0].tenant, targets, (entries) => {
    const covered = entries.filter((entry) => tombstones.coveringScheduled(entry));
    committer.unhurried(() =>
      coverage.together(() => {
        for (const entry of covered) unschedule(parts, entry);
      }),
    );
    return false;
  });
}

/** Shows `visit` the messages that these deletions could cover, a slice at a time. Both return true to end early. */
export async function walkScheduled(
  { state, flow }: Uses<'state' | 'flow'>,
  tenant: number,
  targets: Intent['target'][],
  visit: (entries: ScheduleEntry[]) => boolean,
): Promise<boolean> {
  if (state.schedule.count === 0) return false;
  let walked: string | undefined;
  for (const prefix of targets.flatMap(prefixesOf).sort()) {
    if (walked !== undefined && prefix.startsWith(walked)) continue;
    walked = prefix;
    let entries: ScheduleEntry[] = [];
    do {
      await flow.pause();
      const last = entries.at(-1);
      entries = state.schedule.list(tenant, { prefix, after: last && entryKey(last), limit: ENTRIES_PER_SLICE });
      if (visit(entries)) return true;
    } while (entries.length === ENTRIES_PER_SLICE);
  }
  return false;
}

/** A deletion of offsets covers no scheduled message, which has none. */
function prefixesOf(target: Intent['target']): string[] {
  const prefixOf = (pattern: string): string => (hasWildcard(pattern) ? literalPrefix(pattern) : `${pattern} `);
  if (target.kind === 'tenant') return [''];
  if (target.kind === 'topic') return [lifeKey({ name: target.topic, topicId: target.topicId })];
  if (target.kind === 'pattern') return [prefixOf(target.pattern)];
  return 'topics' in target ? target.topics.map(prefixOf) : [];
}
