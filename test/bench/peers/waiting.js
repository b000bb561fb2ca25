/** Waits without a deadline of their own: the cap of the workload that calls them ends the process. */
import { setTimeout as sleep } from 'node:timers/promises';

export async function until(condition) {
  while (!(await condition())) await sleep(5);
}

export async function retry(call) {
  for (;;) {
    try {
      return await call();
    } catch {
      await sleep(10);
    }
  }
}
