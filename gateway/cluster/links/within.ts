import { systemClock } from '../../../storage/api/clock.js';
import { linkLost } from './link.js';

/** Gives up on another node's answer after so long. */
export function within<T>(timeoutMs: number, answer: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = systemClock.after(timeoutMs, () => reject(linkLost()));
    answer.then(resolve, reject).finally(cancel);
  });
}
