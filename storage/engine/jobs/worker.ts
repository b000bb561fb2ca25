/**
 * The thread that runs jobs. A long merge gives way at each write, so checkpoints need not wait for it.
 * Merges run one at a time: together they would leave a checkpoint so little of the thread that publishers had to wait.
 */
import { parentPort } from 'node:worker_threads';
import { codeOf, reasonOf } from '../../api/failures.js';
import { nodeDisk } from '../../platform/disk.js';
import { type JobName, type JobReply, type JobRequest, runJob } from './jobs.js';

const MERGES: JobName[] = ['mergeRuns', 'mergeHeadRuns'];
let lastMerge = Promise.resolve();

async function answer({ id, name, input }: JobRequest): Promise<void> {
  const reply: JobReply = { id };
  try {
    reply.output = await runJob(nodeDisk, name, input);
  } catch (error) {
    reply.error = { message: reasonOf(error), code: codeOf(error) };
  }
  parentPort?.postMessage(reply);
}

parentPort?.on('message', (request: JobRequest) => {
  if (MERGES.includes(request.name)) lastMerge = lastMerge.then(() => answer(request));
  else void answer(request);
});
