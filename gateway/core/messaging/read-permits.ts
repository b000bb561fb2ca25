/**
 * Bounds how many reads of the log each tenant, its tokens together and each subject have under way. So ten thousand
 * replays hold a few pages in memory, and stand in line behind each other instead of in front of someone else's read.
 */
import { divideCount, type Party, scopeName, scopesOf } from '../../scheduling/party.js';

const PERMITS = divideCount(8);

export class ReadPermits {
  /** By scope. */
  readonly #lines = new Map<string, { running: number; waiting: Set<() => void> }>();

  /** The narrowest permit is taken first, so a subject has only a few reads in any line that it shares. */
  run<T>(party: Party, read: () => Promise<T>): Promise<T> {
    let work = read;
    for (const scope of scopesOf(party)) {
      const inner = work;
      work = () => this.#withPermit(scopeName(party, scope), PERMITS[scope], inner);
    }
    return work();
  }

  async #withPermit<T>(name: string, permits: number, work: () => Promise<T>): Promise<T> {
    const line = this.#lines.get(name) ?? { running: 0, waiting: new Set() };
    this.#lines.set(name, line);
    if (line.running < permits) line.running++;
    else await new Promise<void>((resolve) => line.waiting.add(resolve));
    try {
      return await work();
    } finally {
      const [next] = line.waiting;
      if (next) {
        line.waiting.delete(next);
        next();
      } else if (--line.running === 0) this.#lines.delete(name);
    }
  }
}
