/**
 * When this node takes part in the cluster. It registers, then copies the control partition, then the others. It is in
 * the group only while its copies are current, since a partition given to a node that is far behind would go unserved,
 * and only while its clock agrees with the cluster's.
 */

import { isDeepStrictEqual } from 'node:util';
import { sleep, systemClock } from '../../storage/api/clock.js';
import { brokerCodeOf, explain } from '../../storage/api/kafka-errors.js';
import type { NodeAddress } from '../../storage/api/replication.js';
import type { Log } from '../core/api/services.js';
import type { ClockCheck } from './clock-check.js';
import { type Duty, Ownership } from './ownership.js';
import type { Routing } from './routing.js';

const JOIN_LAG_MS = 3000;
const LEAVE_LAG_MS = 30_000;
const CHECK_MS = 50;
const RETRY_MS = 500;
const TIMESTAMPS_REFUSED =
  "Kafka refuses this node's timestamps, because its clock disagrees with the brokers'. Correct it, and restart the node.";

interface Parts extends Pick<Routing, 'replication' | 'registration' | 'agreement' | 'membership'> {
  clocks: ClockCheck;
  url: string;
  controlDuty: Duty;
  log: Log;
}

export class Participation {
  /** When each partition last had an owner in the group. */
  ownedAtMs = -Infinity;
  readonly #parts: Parts;
  readonly #ownerships: Ownership[];
  readonly #stop = new AbortController();
  readonly #running: Promise<void>;
  #leaving: Promise<void> | undefined;
  #following = false;
  #timestampsRefused = false;
  /** A rebuild may outlast the wait for it, and must not begin again then. */
  #rebuilding = false;

  constructor(parts: Parts) {
    const { replication, registration, url, membership, controlDuty, log } = parts;
    const { copies, control } = replication;
    const self = (): NodeAddress => ({ id: registration.id, url });
    this.#parts = parts;
    this.#ownerships = copies.map((copy) => {
      const duty = copy === control ? controlDuty : undefined;
      const ownership = new Ownership({ copy, membership, self, log, duty });
      copy.events.on('owner', () => ownership.wake());
      membership.events.on('changed', () => ownership.wake());
      return ownership;
    });
    this.#running = this.#run();
  }

  /** What is wrong with this node's clock, if anything is. */
  get clockProblem(): string | undefined {
    return this.#parts.clocks.problem ?? (this.#timestampsRefused ? TIMESTAMPS_REFUSED : undefined);
  }

  /** That of the copy which is furthest behind. */
  get lagMs(): number {
    return Math.max(...this.#parts.replication.copies.map(({ lagMs }) => lagMs));
  }

  /** Whether every partition is where the group wants it. */
  get settled(): boolean {
    const { assignment } = this.#parts.membership;
    return this.#parts.replication.copies.every(({ index, position }) => position.owner?.id === assignment[index]);
  }

  /** Gives up every partition, and then tells the group. */
  leave(): Promise<void> {
    this.#leaving ??= (async () => {
      this.#stop.abort();
      // The control partition's owner goes first, since what it is finishing may need the others.
      for (const group of [this.#ownerships.slice(-1), this.#ownerships.slice(0, -1)]) {
        await Promise.all(group.map((ownership) => ownership.close()));
      }
      await this.#running;
      await this.#parts.membership.leave();
    })();
    return this.#leaving;
  }

  async #run(): Promise<void> {
    const { log } = this.#parts;
    const { signal } = this.#stop;
    while (!signal.aborted) {
      const waitMs = await this.#step().then(
        () => CHECK_MS,
        (error: unknown) => {
          const refused = brokerCodeOf(error) === 'INVALID_TIMESTAMP';
          if (refused && !this.#timestampsRefused) log.error(TIMESTAMPS_REFUSED, { reason: explain(error) });
          if (!refused && !signal.aborted) log.info('Still catching up with Kafka', { reason: explain(error) });
          this.#timestampsRefused = refused;
          return RETRY_MS;
        },
      );
      await sleep(systemClock, waitMs, signal);
    }
  }

  async #step(): Promise<void> {
    const { replication, registration, membership, agreement, clocks, url, log } = this.#parts;
    const { copies } = replication;
    if (clocks.problem) await membership.leave();
    if (clocks.actsEarly && !registration.facts.mustRebuild) await registration.remember({ mustRebuild: true });
    // This holds for a running node too: one that was retired while it was cut off has a copy all the same.
    if (!registration.holds) {
      await membership.leave();
      await registration.register(url, this.#stop.signal);
      this.#timestampsRefused = false;
    }
    const settings = agreement.inForce;
    if (!isDeepStrictEqual(settings, registration.facts.settings)) await registration.remember({ settings });
    for (const copy of this.#following ? [] : copies) copy.follow();
    this.#following = true;
    if (copies.every(({ position }) => membership.members.includes(position.owner?.id ?? ''))) {
      this.ownedAtMs = performance.now();
    }
    if (!membership.active && this.lagMs < JOIN_LAG_MS) await this.#join();
    if (membership.active && this.lagMs > LEAVE_LAG_MS) {
      log.warn('Leaving the group until this node can keep up with Kafka');
      await membership.leave();
    }
  }

  async #join(): Promise<void> {
    const { replication, registration, clocks, log } = this.#parts;
    const { copies } = replication;
    const { signal } = this.#stop;
    if (registration.facts.mustPurge) {
      await Promise.all(copies.map((copy) => copy.current(signal).then(() => copy.purge(0, 0))));
      await registration.remember({ mustPurge: false });
    }
    if (!clocks.problem) await clocks.check();
    if (clocks.problem || signal.aborted) return;
    if (registration.facts.mustRebuild) {
      if (!this.#rebuilding) log.info("Rebuilding from the log what expired early while this node's clock was ahead");
      for (const copy of this.#rebuilding ? [] : copies) copy.invalidate();
      this.#rebuilding = true;
      await Promise.all(copies.map((copy) => copy.current(signal)));
      await registration.remember({ mustRebuild: false });
      this.#rebuilding = false;
    }
    this.#parts.membership.start();
  }
}
