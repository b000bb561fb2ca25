/**
 * Runs a handler for each job of a group, and settles the job by the handler's outcome.
 *
 * Invariant: each consumer handles one job at a time. The gateway leases a topic to one pull, so a topic's jobs run in
 * order however many consumers there are.
 */
import { checkOptionNames, invalid } from '../connection/options.js';
import type { Abortable } from '../connection/waiting.js';
import type { Consumer } from './consumer.js';
import type { Job } from './job.js';

export type JobHandler = (job: Job) => unknown;

export interface WorkOptions extends Abortable {
  /** How many handlers may run at once, from 1 to 1,000. The default is 1. */
  concurrency?: number;
}

/** A connection may have 1,024 pulls open. */
const MAX_CONCURRENCY = 1000;
/** So a lease survives one extension that is lost or late. */
const EXTENSIONS_PER_ACK_WAIT = 3;

export async function work(
  open: (options: Abortable) => Consumer,
  handler: JobHandler,
  options: WorkOptions = {},
): Promise<void> {
  checkOptionNames(options, ['concurrency', 'signal']);
  const { concurrency = 1, signal } = options;
  if (typeof handler !== 'function') throw invalid('work() takes a function that handles a job.');
  if (!(Number.isInteger(concurrency) && concurrency >= 1 && concurrency <= MAX_CONCURRENCY)) {
    throw invalid(`concurrency must be a whole number from 1 to ${MAX_CONCURRENCY}.`);
  }
  const consumers = Array.from({ length: concurrency }, () => open({ signal }));
  const failures: unknown[] = [];
  const loop = async (consumer: Consumer): Promise<void> => {
    try {
      for await (const job of consumer) await handle(consumer, job, handler, signal);
    } catch (error) {
      if (signal?.aborted && error === signal.reason) return;
      if (failures.push(error) === 1) for (const other of consumers) other.fail(error);
    }
  };
  await Promise.all(consumers.map(loop));
  if (failures.length > 0) throw failures[0];
}

/** It does not wait for the gateway's answer, so that acks share requests. A job whose ack is lost comes again. */
async function handle(consumer: Consumer, job: Job, handler: JobHandler, signal?: AbortSignal): Promise<void> {
  // The handler may have settled the job itself, or a lost connection may have ended its lease.
  const extend = (): unknown => consumer.holds(job) && job.extend();
  const timer = setInterval(extend, consumer.ackWaitMs / EXTENSIONS_PER_ACK_WAIT);
  try {
    await handler(job);
    if (consumer.holds(job)) void job.ack();
  } catch (thrown) {
    const error = thrown as Error | undefined;
    // A job that the worker's own stop cut short has not failed. The consumer hands it back as it ends.
    const stopped = signal?.aborted && [error, error?.cause].includes(signal.reason);
    const reason = typeof thrown === 'string' ? thrown : error?.message;
    if (!stopped && consumer.holds(job)) void job.nack({ reason });
  } finally {
    clearInterval(timer);
  }
}
