import type { Clock } from '../../api/clock.js';

/** How long reads may hold one turn of the event loop, and how many of them may share it. */
export const TURN_MS = 2;
const SLICES_PER_TURN = 256;

/** Runs slices of reads a few to a turn, taking the tenants in rotation, so that none can starve another or a write. */
export class ReadTurns {
  readonly #clock: Clock;
  /** A map keeps its order, so moving a tenant to the end rotates it. */
  readonly #queues = new Map<number, { slices: (() => void)[]; next: number }>();
  #scheduled = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  run<T>(tenant: number, slice: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      const queue = this.#queues.get(tenant) ?? { slices: [], next: 0 };
      this.#queues.set(tenant, queue);
      queue.slices.push(() => {
        try {
          resolve(slice());
        } catch (error) {
          reject(error);
        }
      });
      this.#schedule();
    });
  }

  #schedule(): void {
    if (this.#scheduled || this.#queues.size === 0) return;
    this.#scheduled = true;
    setImmediate(() => this.#turn());
  }

  #turn(): void {
    const endMs = this.#clock.monotonic() + TURN_MS;
    let budget = SLICES_PER_TURN;
    for (const [tenant, queue] of this.#queues) {
      const slice = queue.slices[queue.next++];
      this.#queues.delete(tenant);
      if (2 * queue.next >= queue.slices.length) {
        queue.slices.splice(0, queue.next);
        queue.next = 0;
      }
      if (queue.slices.length > 0) this.#queues.set(tenant, queue);
      slice();
      if (--budget === 0 || this.#clock.monotonic() >= endMs) break;
    }
    this.#scheduled = false;
    this.#schedule();
  }
}
