/**
 * Sets how far V8 lets the heap grow between full collections. By default, with much memory, it grows to four times
 * what is live. A tight limit causes more pauses, so it applies only while the process's memory is high.
 */
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';
import type { Config } from '../server/config/config.js';

/** Memory is high once the process takes this much beside its cache. A cluster's node also holds Kafka's batches. */
const BESIDE_CACHE_MIB = { embedded: 144, cluster: 400 };
const THREAD_MIB = 64;
const ROOMY_PERCENT = 200;
const TIGHT_PERCENT = 30;
const CHECK_MS = 250;

/**
 * V8 starts a full collection as soon as the young generation would no longer fit under the limit. So a small heap
 * needs more than `TIGHT_PERCENT`, or each collection would start when the last one ends.
 */
function tightPercent(): number {
  const spaces = getHeapSpaceStatistics();
  const youngBytes = spaces.find((space) => space.space_name === 'new_space')?.space_size ?? 0;
  const oldBytes = spaces.reduce((sum, space) => sum + space.space_size, 0) - youngBytes;
  return Math.min(Math.max(TIGHT_PERCENT, Math.round((100 * youngBytes) / oldBytes)), ROOMY_PERCENT);
}

/** The timer that it starts runs for as long as the process does. */
export function steerHeapGrowth({ store, cluster, threads }: Config): void {
  const besideMiB = BESIDE_CACHE_MIB[cluster ? 'cluster' : 'embedded'] + threads * THREAD_MIB;
  const highBytes = store.cacheBytes + besideMiB * 2 ** 20;
  let percent = 0;
  const steer = (): void => {
    const wanted = process.memoryUsage.rss() > highBytes ? tightPercent() : ROOMY_PERCENT;
    if (wanted !== percent) setFlagsFromString(`--heap-growing-percent=${wanted}`);
    percent = wanted;
  };
  steer();
  setInterval(steer, CHECK_MS).unref();
}
