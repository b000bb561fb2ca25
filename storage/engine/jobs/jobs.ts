/** The work that would hold up the event loop. Each job takes and gives only what can be sent to a thread. */
import { type CheckpointChanges, writeCheckpoint } from '../../catalog/checkpoint-writer.js';
import { mergeHeadRuns, writeHeadRun } from '../../catalog/head-run-jobs.js';
import { mergeRuns, writeRun } from '../../index/run-jobs.js';
import type { Disk } from '../../platform/disk.js';

export const JOBS = {
  writeRun,
  mergeRuns,
  writeHeadRun,
  mergeHeadRuns,
  writeCheckpoint: async (_disk: Disk, changes: CheckpointChanges): Promise<number[]> => writeCheckpoint(changes),
};

export type JobName = keyof typeof JOBS;
export type JobInput<Name extends JobName> = Parameters<(typeof JOBS)[Name]>[1];
export type JobOutput<Name extends JobName> = Awaited<ReturnType<(typeof JOBS)[Name]>>;

export interface JobRequest {
  id: number;
  name: JobName;
  input: unknown;
}

export interface JobReply {
  id: number;
  output?: unknown;
  error?: { message: string; code: string };
}

export function runJob(disk: Disk, name: JobName, input: unknown): Promise<unknown> {
  return (JOBS[name] as (disk: Disk, input: unknown) => Promise<unknown>)(disk, input);
}
