/**
 * Lets new deletions in. A receipt costs about as much to finish as to make, so a flood that kept its pace during a
 * pass would leave a larger pass behind it, until no deadline was met. During a pass they therefore get a small share
 * of the event loop, with tenants, and the keys and subjects of each, in rotation. They are slowed, and never stopped;
 * a pass that is waiting slows nobody.
 */
import { type Clock, nextTurn } from '../../../storage/api/clock.js';
import { FairQueue } from '../../scheduling/fair-queue.js';
import { type Party, partyName } from '../../scheduling/party.js';

/** A deletion enters for each so many turns, and another for each stretch of this length, since turns can be long. */
const TURNS_PER_DELETION = 8;
const MS_PER_DELETION = 8;

export class Intake {
  /** Whether a pass is under way. */
  paced = false;
  readonly #clock: Clock;
  /** Open requests bound these. */
  readonly #waiting = new FairQueue<() => void>();
  /** By party: the last of its calls of `oneAtATime`. */
  readonly #busy = new Map<string, Promise<unknown>>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async enter(party: Party): Promise<void> {
    const idle = this.#waiting.empty;
    if (idle && !this.paced) return;
    const entered = new Promise<void>((resume) => this.#waiting.add(party, resume));
    if (idle) void this.#run();
    await entered;
  }

  /** Runs work after the party's earlier work. Storage takes turns only by tenant, so one subject gets one search. */
  async oneAtATime<T>(party: Party, work: () => Promise<T>): Promise<T> {
    const name = partyName(party);
    const result = (this.#busy.get(name) ?? Promise.resolve()).then(work, work);
    this.#busy.set(name, result);
    try {
      return await result;
    } finally {
      if (this.#busy.get(name) === result) this.#busy.delete(name);
    }
  }

  async #run(): Promise<void> {
    for (let places = 1; !this.#waiting.empty; places %= 1) {
      const sinceMs = this.#clock.monotonic();
      await nextTurn();
      places += 1 / TURNS_PER_DELETION + (this.#clock.monotonic() - sinceMs) / MS_PER_DELETION;
      for (let left = this.paced ? Math.floor(places) : Infinity; left > 0 && !this.#waiting.empty; left--) {
        this.#waiting.take()?.();
      }
    }
  }
}
