/**
 * Steers how far V8 lets the heap grow between full collections. Left alone on a machine with much memory, it allows
 * four times what is live. A small step all the time means several pauses a second, so that waits for memory to be high.
 */
import { setFlagsFromString } from 'node:v8';

const HIGH_RSS_BYTES = 320 * 2 ** 20;
const ROOMY_PERCENT = 200;
const TIGHT_PERCENT = 30;
const CHECK_MS = 250;

/** Lasts as long as the process. */
export function steerHeapGrowth(): void {
  let percent = 0;
  const steer = (): void => {
    const wanted = process.memoryUsage.rss() > HIGH_RSS_BYTES ? TIGHT_PERCENT : ROOMY_PERCENT;
    if (wanted !== percent) setFlagsFromString(`--heap-growing-percent=${wanted}`);
    percent = wanted;
  };
  steer();
  setInterval(steer, CHECK_MS).unref();
}
