import type { MessageIndex, Run } from '../index/message-index.js';
import type { Log } from '../log/log.js';
import type { JobRunner } from './jobs/job-runner.js';

/** Replaces neighbouring runs with one, and returns the files that the index no longer uses. */
export async function mergeRuns(index: MessageIndex, log: Log, jobs: JobRunner, sources: Run[]): Promise<string[]> {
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
