/**
 * Sets how far V8 lets the heap grow between full collections. By default, with much memory, it grows to four times
 * what is live. A tight limit causes several pauses a second, so it applies only while the process's memory is high.
 */
import { setFlagsFromString } from 'node:v8';
import type { Config } from '../server/config/config.js';

/** Memory is high once the process takes this much beside its cache. A cluster's node also holds Kafka's batches. */
const BESIDE_CACHE_MIB = { embedded: 144, cluster: 400 };
const ROOMY_PERCENT = 200;
const TIGHT_PERCENT = 30;
const CHECK_MS = 250;

/** The timer that it starts runs for as long as the process does. */
export function steerHeapGrowth({ store, cluster }: Config): void {
  const highBytes = store.cacheBytes + BESIDE_CACHE_MIB[cluster ? 'cluster' : 'embedded'] * 2 ** 20;
  let percent = 0;
  const steer = (): void => {
    const wanted = process.memoryUsage.rss() > highBytes ? TIGHT_PERCENT : ROOMY_PERCENT;
    if (wanted !== percent) setFlagsFromString(`--heap-growing-percent=${wanted}`);
    percent = wanted;
  };
  steer();
  setInterval(steer, CHECK_MS).unref();
}
