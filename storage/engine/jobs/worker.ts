/** The thread that runs jobs. A long merge gives way at each write, so checkpoints need not wait for it. */
import { parentPort } from 'node:worker_threads';
import { codeOf, reasonOf } from '../../api/failures.js';
import { nodeDisk } from '../../platform/disk.js';
import { type JobReply, type JobRequest, runJob } from './jobs.js';

parentPort?.on('message', async ({ id, name, input }: JobRequest) => {
  const reply: JobReply = { id };
  try {
    reply.output = await runJob(nodeDisk, name, input);
  } catch (error) {
    reply.error = { message: reasonOf(error), code: codeOf(error) };
  }
  parentPort?.postMessage(reply);
});
