/**
 * Compares this node's clock with the other nodes'. An owner stamps and expires by its own clock, so a node whose
 * clock is outvoted must own nothing.
 *
 * Invariant: an outvoted node keeps the last readings of nodes that have stopped answering, so being left alone does
 * not make its clock right.
 */
import { sleep, systemClock } from '../../../storage/api/clock.js';
import type { NodeAddress } from '../../../storage/api/replication.js';
import type { SteadyClock } from '../../../storage/api/steady-clock.js';
import type { Log } from '../../core/api/services.js';
import type { Registration } from '../registry/registration.js';
import { agree, leadMs, MAX_SKEW_MS, referenceAmong, type Standing, type Times, type Voter } from './clock-vote.js';

/** A clock that moves further than this between two checks has stepped. */
const STEP_MS = 1000;
const BROKER_TIMEOUT_MS = 1000;

export interface ClockReading extends Standing {
  nowMs: number;
  systemNowMs: number;
}

interface Parts {
  clock: SteadyClock;
  self: Pick<Registration, 'id' | 'offset'>;
  log: Log;
  registered(): readonly NodeAddress[];
  matchesBroker(): Promise<boolean>;
  link(node: NodeAddress): Promise<{ status(): Promise<ClockReading> }>;
}

export class ClockCheck {
  /** Why this node may own nothing, for as long as that is so. */
  problem: string | undefined;
  /** How far its clock was ahead of the cluster's at the last check. */
  skewMs = 0;
  /** Whether the time that it acts on is ahead, and not only the system's. */
  actsEarly = false;
  readonly #parts: Parts;
  readonly #voters = new Map<string, Voter>();
  /** This node's times when all clocks last agreed. */
  #agreed: Times;
  /** The comparison with a broker's clock in the present dispute, and this node's times when it was made. */
  #comparison: (Times & { matches: boolean }) | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#agreed = this.#ownTimes();
  }

  read(): ClockReading {
    const { clock, self } = this.#parts;
    return {
      nowMs: clock.now(),
      systemNowMs: clock.systemNow(),
      matchesBroker: this.#isStill(this.#comparison) && this.#comparison?.matches === true,
      outvoted: this.problem !== undefined,
      stepped: !this.#isStill(this.#agreed),
      registeredAt: self.offset,
    };
  }

  async check(): Promise<void> {
    const { self, registered } = this.#parts;
    const others = registered().filter(({ id }) => id !== self.id);
    await Promise.all(others.map((node) => this.#ask(node)));
    const voters = others.flatMap(({ id }) => this.#voters.get(id) ?? []);
    let own = this.#ownVote();
    if (voters.every((voter) => agree(own, voter))) {
      this.#agreed = own;
      this.#comparison = undefined;
    } else if (!this.#isStill(this.#comparison)) {
      // The verdict waits only a moment for Kafka, since meanwhile a wrong clock may own partitions.
      await Promise.race([this.#compareWithBroker(), sleep(systemClock, BROKER_TIMEOUT_MS)]);
      own = this.#ownVote();
    }
    this.#judge(own, referenceAmong([own, ...voters]));
  }

  #ownVote(): Voter {
    return { ...this.read(), ...this.#ownTimes(), id: this.#parts.self.id, errorMs: 0 };
  }

  /** Whether this node's clock has not stepped since it had those times. */
  #isStill(times: Times | undefined): boolean {
    return times !== undefined && Math.abs(leadMs(this.#ownTimes(), times)) <= STEP_MS;
  }

  async #compareWithBroker(): Promise<void> {
    const times = this.#ownTimes();
    this.#comparison = { ...times, matches: false };
    // Until the node accepts a step of the system's clock, one of its two times is wrong.
    if (Math.abs(times.believedMs - times.systemMs) > STEP_MS) return;
    this.#comparison = await this.#parts.matchesBroker().then(
      (matches) => ({ ...times, matches }),
      () => undefined,
    );
  }

  #ownTimes(): Times {
    const { clock } = this.#parts;
    return { believedMs: clock.now() - clock.monotonic(), systemMs: clock.systemNow() - clock.monotonic() };
  }

  async #ask(node: NodeAddress): Promise<void> {
    const { clock, link } = this.#parts;
    try {
      const remote = await link(node);
      const askedAtMs = clock.monotonic();
      const { nowMs, systemNowMs, ...standing } = await remote.status();
      const errorMs = (clock.monotonic() - askedAtMs) / 2;
      const times = { believedMs: nowMs - askedAtMs - errorMs, systemMs: systemNowMs - askedAtMs - errorMs };
      // A node that stalled while it waited has learnt nothing, and must not take that for agreement.
      if (errorMs < MAX_SKEW_MS) {
        this.#voters.set(node.id, { ...standing, ...times, id: node.id, errorMs });
      }
    } catch {
      if (!this.problem) this.#voters.delete(node.id);
    }
  }

  #judge(own: Voter, reference: Voter): void {
    const { log } = this.#parts;
    const wasOutvoted = this.problem !== undefined;
    this.skewMs = Math.round(leadMs(own, reference));
    this.actsEarly = own.believedMs - reference.believedMs - reference.errorMs > MAX_SKEW_MS;
    if (agree(own, reference)) {
      this.problem = undefined;
      if (wasOutvoted) log.info("This node's clock agrees with the cluster's again");
      return;
    }
    const distance = `${Math.round(Math.abs(this.skewMs) / 1000)} s ${this.skewMs > 0 ? 'ahead of' : 'behind'}`;
    this.problem =
      `This node's clock is ${distance} the cluster's, as node ${reference.id} has it, so it owns nothing and takes ` +
      'no requests. Correct whichever clock is wrong, and restart that node.';
    if (!wasOutvoted) log.error(this.problem);
  }
}
