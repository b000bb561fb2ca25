import type { Run } from '../index/message-index.js';
import type { Uses } from './parts.js';

type Parts = Uses<'log' | 'state' | 'checkpointer' | 'checkpoints' | 'tasks' | 'signal' | 'jobs'>;

/** Each checkpoint adds a run to the index. This merges them in the background, so that a look-up visits few. */
export function startMerging(parts: Parts): void {
  const { state, checkpointer, checkpoints, tasks, signal } = parts;
  const task = tasks.replicaTask('Merging the index', async () => {
    for (let sources = state.index.pickMerge(); sources; sources = state.index.pickMerge()) {
      checkpointer.retire(await mergeRuns(parts, sources));
      signal.throwIfAborted();
      checkpoints.changed();
    }
    return Infinity;
  });
  checkpoints.on('saved', () => state.index.pickMerge() && task.wakeAt(0));
}

/** Replaces neighbouring runs with one, and returns the files that the index no longer uses. */
async function mergeRuns({ state: { index }, log, jobs }: Parts, sources: Run[]): Promise<string[]> {
  const merged = index.plan(sources[0].first, sources[sources.length - 1].last);
  const compacted = log.segments
    .filter((segment) => segment.compacted && segment.end >= merged.first && segment.base <= merged.last)
    .map(({ base, end, mapPath, salt }) => ({ base, end, mapPath, salt }));
  const staleRows = (): number => sources.reduce((sum, run) => sum + run.staleRows, 0);
  const staleBefore = staleRows();
  const files = sources.map((run) => index.fileOf(run));
  const target = index.fileOf(merged);
  merged.rows = await jobs.run('mergeRuns', { sources: files, target, compacted });
  merged.staleRows = staleRows() - staleBefore;
  const kept = merged.rows > 0 ? [index.open(merged)] : [];
  index.runs.splice(index.runs.indexOf(sources[0]), sources.length, ...kept);
  return [...files, ...(merged.rows > 0 ? [] : [target])].map((file) => file.path);
}
