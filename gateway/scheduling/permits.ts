/** Bounds how much asynchronous work is under way at once. Work that finds no permit waits in the order of arrival. */
import { divideCount, type Party, partyName, scopeName, scopesOf } from './party.js';

const READ_PERMITS = divideCount(8);

export class Permits {
  /** By scope. */
  readonly #queues = new Map<string, { running: number; waiting: Set<() => void> }>();

  /**
   * Runs a read with a permit of the subject, of the tenant's tokens and of the tenant. Ten thousand replays thus hold
   * a few pages in memory. The narrowest permit is taken first, so a subject has few reads in any queue that it shares.
   */
  run<T>(party: Party, read: () => Promise<T>): Promise<T> {
    let work = read;
    for (const scope of scopesOf(party)) {
      const inner = work;
      work = () => this.#withPermit(scopeName(party, scope), READ_PERMITS[scope], inner);
    }
    return work();
  }

  /** Runs work once the party's earlier calls of this method have settled. */
  oneAtATime<T>(party: Party, work: () => Promise<T>): Promise<T> {
    return this.#withPermit(`alone ${partyName(party)}`, 1, work);
  }

  async #withPermit<T>(name: string, permits: number, work: () => Promise<T>): Promise<T> {
    const queue = this.#queues.get(name) ?? { running: 0, waiting: new Set() };
    this.#queues.set(name, queue);
    if (queue.running < permits) queue.running++;
    else await new Promise<void>((resolve) => queue.waiting.add(resolve));
    try {
      return await work();
    } finally {
      const [next] = queue.waiting;
      if (next) {
        queue.waiting.delete(next);
        next();
      } else if (--queue.running === 0) this.#queues.delete(name);
    }
  }
}
