/**
 * Lets new deletions in. A receipt costs about as much to finish as to make, so a flood that kept its pace during a
 * pass would leave a larger pass behind it, until no deadline was met. During a pass they therefore get a small share
 * of the event loop, with tenants in rotation. They are slowed, and never stopped; a pass that is waiting slows nobody.
 */
import { type Clock, nextTurn } from '../../../storage/clock.js';

/** A deletion enters for each so many turns, and another for each stretch of this length, since turns can be long. */
const TURNS_PER_DELETION = 8;
const MS_PER_DELETION = 8;

export class Intake {
  /** Whether a pass is under way. */
  paced = false;
  readonly #clock: Clock;
  /** By tenant. A map keeps its order, so moving a tenant to the end rotates it. Open requests bound these. */
  readonly #waiting = new Map<number, (() => void)[]>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async enter(tenant: number): Promise<void> {
    const idle = this.#waiting.size === 0;
    if (idle && !this.paced) return;
    const line = this.#waiting.get(tenant) ?? [];
    this.#waiting.set(tenant, line);
    const entered = new Promise<void>((resume) => line.push(resume));
    if (idle) void this.#run();
    await entered;
  }

  async #run(): Promise<void> {
    for (let places = 1; this.#waiting.size > 0; places %= 1) {
      const sinceMs = this.#clock.now();
      await nextTurn();
      places += 1 / TURNS_PER_DELETION + Math.max(0, this.#clock.now() - sinceMs) / MS_PER_DELETION;
      this.#admit(this.paced ? Math.floor(places) : Number.POSITIVE_INFINITY);
    }
  }

  #admit(places: number): void {
    let left = places;
    for (const [tenant, line] of this.#waiting) {
      if (left-- === 0) return;
      line.shift()?.();
      this.#waiting.delete(tenant);
      if (line.length > 0) this.#waiting.set(tenant, line);
    }
  }
}
