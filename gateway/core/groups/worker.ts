/**
 * One connection as a holder of leases. A crash ends all of its consumers, in every group, at once. So a failure can be
 * blamed on a message only if the whole connection held nothing else.
 *
 * Invariant: a message is blamed for a disconnection only if the connection held no other. It is blamed for a time-out
 * only if that was so, or if it was a suspect and the process was still running late in its lease.
 * A frozen process still has pulls waiting. What they get after its leases have run out is never blamed.
 */
import { randomUUID } from 'node:crypto';
import type { Abandonment } from '../../../storage/api/groups.js';
import type { Services } from '../api/services.js';
import type { Group } from './directory.js';
import { findHeld, type Held, setAlone, type Taken } from './holdings.js';

/** The longest that a pull waits before it tries again, after this class has turned it away. */
export const MAX_TURNED_AWAY_MS = 100;
/** A worker's leases are counted once it has had no delivery for this long, or for a quarter of `ackWait`. */
const QUIET_MS = 1000;

export class Worker {
  readonly holder = randomUUID();
  readonly #parts: Pick<Services, 'clock' | 'store'>;
  /** The groups that have delivered to this worker, by tenant and name. */
  readonly #groups = new Map<string, Group>();
  /** How many pulls are leasing just now, and how many have leased anything. */
  #taking = 0;
  #taken = 0;
  /** Whether the worker is known to hold no lease. */
  #empty = true;
  /** Whether it held several messages when they were counted after its last delivery. */
  #heldSeveral = false;
  /** It is `reserving` while it asks for a suspect that needs its own worker, and `reserved` while it holds one. */
  #mode: 'shared' | 'reserving' | 'reserved' = 'shared';
  /** Until this time the worker gets no ordinary message, so that it empties and can take such a suspect. */
  #emptyingUntilMs = 0;
  /** The delivery that a partition has been told is the only one. */
  #sole: Held | undefined;
  /** The suspects that it was given, oldest first, each with the time at which half of its lease is over. */
  readonly #suspects: { held: Held; halfwayAtMs: number }[] = [];
  #heardAtMs = 0;
  /** The `ackWait` of its last delivery, or `Infinity` once it is known to have settled everything. */
  #answerWithinMs = Infinity;
  /** Whether its last delivery came after it had fallen silent, so that the process may never have seen it. */
  #frozen = false;
  #counting: Promise<Held[]> | undefined;
  #cancelCount: (() => void) | undefined;

  constructor(parts: Pick<Services, 'clock' | 'store'>) {
    this.#parts = parts;
  }

  /** Call it for each pull or ping. A suspect that has been held this long is slow, but has not stopped the process. */
  heardFrom(): void {
    const { clock, store } = this.#parts;
    this.#heardAtMs = clock.monotonic();
    this.#frozen = false;
    while (this.#suspects[0]?.halfwayAtMs <= clock.monotonic()) {
      setAlone(store.partitions, this.#suspects[0].held, 'always');
      this.#suspects.shift();
    }
  }

  /** Runs `take` whatever else the connection holds. Undefined means that it may not take anything just now. */
  async shared(take: () => Promise<Taken>): Promise<Taken | undefined> {
    if (this.#mode === 'reserved') await this.#count();
    if (this.#mode !== 'shared' || this.#parts.clock.monotonic() < this.#emptyingUntilMs) return undefined;
    this.#taking++;
    try {
      return this.#note(await take());
    } finally {
      this.#taking--;
    }
  }

  /** Runs `take` if the connection holds nothing, and lets it have no more until that is settled. */
  async exclusive(take: () => Promise<Taken>): Promise<Taken | undefined> {
    this.#emptyingUntilMs = this.#parts.clock.monotonic() + 2 * MAX_TURNED_AWAY_MS;
    await this.#count();
    if (!this.#empty || this.#taking > 0 || this.#mode !== 'shared') return undefined;
    this.#mode = 'reserving';
    let taken: Taken | undefined;
    try {
      taken = this.#note(await take());
      return taken;
    } finally {
      this.#mode = taken?.messages.length ? 'reserved' : 'shared';
      this.#emptyingUntilMs = 0;
    }
  }

  async holdsAny(): Promise<boolean> {
    return (await this.#count()).length > 0;
  }

  /** Call it once no pull runs. Says what becomes of the messages that the connection held, and where they are. */
  async end(): Promise<{ groups: Group[]; outcome: Abandonment['outcome'] }> {
    this.#cancelCount?.();
    // A count that is under way may have begun before the last settlement.
    await this.#counting;
    const alone = (await this.#count()).length === 1 && !this.#heldSeveral && !this.#frozen;
    return { groups: [...this.#groups.values()], outcome: alone ? 'blame' : 'suspect' };
  }

  #note(taken: Taken): Taken {
    const { clock } = this.#parts;
    const { group, only, suspect } = taken;
    if (taken.messages.length === 0) return taken;
    const { ackWaitMs } = group.spec;
    this.#groups.set(`${group.spec.tenant} ${group.name}`, group);
    this.#taken++;
    this.#heldSeveral = false;
    this.#frozen = this.#isSilent();
    this.#answerWithinMs = ackWaitMs;
    this.#setSole(this.#empty && !this.#frozen ? only : undefined);
    this.#empty = false;
    if (suspect && only && !this.#frozen)
      this.#suspects.push({ held: only, halfwayAtMs: clock.monotonic() + ackWaitMs / 2 });
    this.#cancelCount?.();
    this.#cancelCount = clock.after(Math.min(QUIET_MS, ackWaitMs / 4), () => void this.#countWhenQuiet());
    return taken;
  }

  #isSilent(): boolean {
    return this.#parts.clock.monotonic() - this.#heardAtMs >= this.#answerWithinMs;
  }

  async #countWhenQuiet(): Promise<void> {
    const taken = this.#taken;
    await this.#counting;
    const held = await this.#count();
    if (this.#taken !== taken) return;
    this.#heldSeveral = held.length > 1;
    if (held.length === 1 && !this.#sole && !this.#frozen) this.#setSole(held[0]);
  }

  #setSole(held: Held | undefined): void {
    const { partitions } = this.#parts.store;
    if (this.#sole) setAlone(partitions, this.#sole, false);
    if (held) setAlone(partitions, held, true);
    this.#sole = held;
  }

  /** Asks the partitions what the worker holds. Concurrent callers share one request. */
  #count(): Promise<Held[]> {
    const { partitions } = this.#parts.store;
    const taken = this.#taken;
    const groups = this.#empty ? [] : [...this.#groups.values()];
    this.#counting ??= Promise.all(groups.map((group) => findHeld(partitions, group, this.holder))).then((shares) => {
      const held = shares.flat();
      this.#counting = undefined;
      if (held.length > 0 || this.#taken !== taken) return held;
      if (!this.#isSilent()) this.#answerWithinMs = Infinity;
      this.#empty = true;
      this.#sole = undefined;
      this.#suspects.length = 0;
      if (this.#mode === 'reserved') this.#mode = 'shared';
      return held;
    });
    return this.#counting;
  }
}
