/** How many worker threads a gateway starts unless it is told. */
import { availableParallelism, totalmem } from 'node:os';

/** One core is for the main thread, and one for syncs, checkpoints and garbage collection. */
const KEPT_CORES = 2;
/** The main thread cannot keep more than this many busy. */
const MAX_THREADS = 4;
/** Both are well above what is usually taken, so that threads never cause a small container to be killed. */
const KEPT_BYTES = 512 * 2 ** 20;
const THREAD_BYTES = 256 * 2 ** 20;

/** A container's limit, if it has one. */
function memoryLimit(): number {
  return Math.min(totalmem(), process.constrainedMemory() || Infinity);
}

export function defaultThreads(
  cacheBytes: number,
  cores = availableParallelism(),
  memoryBytes = memoryLimit(),
): number {
  const affordable = Math.floor((memoryBytes - cacheBytes - KEPT_BYTES) / THREAD_BYTES);
  return Math.max(0, Math.min(cores - KEPT_CORES, affordable, MAX_THREADS));
}
