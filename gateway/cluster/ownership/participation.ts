/**
 * When this node takes part in the cluster. It registers, copies the control partition, joins the group, and then
 * builds the share that the group gives it. It is in the group only while the copies that it has called ready are
 * current, since a partition given to a node that is far behind would go unserved, and only while its clock agrees
 * with the cluster's and no node has seen Kafka lose records.
 */

import { isDeepStrictEqual } from 'node:util';
import { sleep, systemClock } from '../../../storage/api/clock.js';
import { brokerCodeOf, explain, RecordsLost } from '../../../storage/api/kafka-errors.js';
import type { NodeAddress, PartitionCopy } from '../../../storage/api/replication.js';
import type { Log } from '../../core/api/services.js';
import type { ClockCheck } from '../clocks/clock-check.js';
import type { Reachability } from '../links/reachability.js';
import type { Addresses } from '../registry/registration.js';
import type { Routing } from '../routing/routing.js';
import { type Duty, Ownership } from './ownership.js';
import { Placement, type PlacementParts } from './placement.js';

const JOIN_LAG_MS = 3000;
const LEAVE_LAG_MS = 30_000;
const CHECK_MS = 50;
const RETRY_MS = 500;
const TIMESTAMPS_REFUSED =
  "Kafka refuses this node's timestamps, because its clock disagrees with the brokers'. Correct it, and restart the node.";

interface Parts extends Pick<Routing, 'replication' | 'registration' | 'agreement' | 'membership'>, Addresses {
  clocks: ClockCheck;
  reachability: Reachability;
  controlDuty: Duty;
  store: PlacementParts['store'];
  obstacle: PlacementParts['obstacle'];
  log: Log;
}

export class Participation {
  /** When each partition last had an owner in the group or, once all have had one, was being rebuilt. */
  ownedAtMs = -Infinity;
  readonly #parts: Parts;
  readonly #ownerships: Ownership[];
  readonly #placement: Placement;
  readonly #stop = new AbortController();
  readonly #running: Promise<void>;
  #leaving: Promise<void> | undefined;
  #following = false;
  #loggedLoss: string | undefined;
  #timestampsRefused = false;
  /** A rebuild may outlast the wait for it, and must not begin again then. */
  #rebuilding = false;
  #readingOwners = false;

  constructor(parts: Parts) {
    const { replication, registration, url, membership, controlDuty, log } = parts;
    const { copies, control } = replication;
    const self = (): NodeAddress => ({ id: registration.id, url });
    this.#parts = parts;
    this.#ownerships = copies.map((copy) => {
      const duty = copy === control ? controlDuty : undefined;
      const ownership = new Ownership({ copy, replication, membership, self, log, duty });
      copy.events.on('owner', () => ownership.wake()).on('state', () => ownership.wake());
      membership.events.on('changed', () => ownership.wake());
      return ownership;
    });
    this.#placement = new Placement(parts);
    this.#running = this.#run();
  }

  /** What is wrong with this node's clock, if anything is. */
  get clockProblem(): string | undefined {
    return this.#parts.clocks.problem ?? (this.#timestampsRefused ? TIMESTAMPS_REFUSED : undefined);
  }

  /** Says what Kafka has lost, if this node has seen that or been told. */
  get loss(): string | undefined {
    const { replication, registration } = this.#parts;
    if (replication.sawLoss) return replication.problem;
    const { losses, nodes } = replication.control.position;
    const loss = losses?.find(
      (each) => each.nodes.includes(registration.id) && nodes.some(({ id }) => id === each.seenBy),
    );
    return loss && `Node ${loss.seenBy} has found that ${new RecordsLost(loss.partition).message}`;
  }

  /** That of the copy which is furthest behind, of those that are not being built. */
  get lagMs(): number {
    const counted = this.#parts.replication.copies.filter(({ state, broken }) => state === 'ready' || broken);
    return Math.max(...counted.map(({ lagMs }) => lagMs));
  }

  /** Whether this node has its share, and every partition is where the group wants it. */
  get settled(): boolean {
    return this.#placement.settled && this.#ownersAreKnown;
  }

  get #ownersAreKnown(): boolean {
    const { assignment } = this.#parts.membership;
    return this.#parts.replication.copies.every(({ index, owner }) => owner?.id === assignment[index]);
  }

  /** Gives up every partition, and then tells the group. */
  leave(): Promise<void> {
    this.#leaving ??= (async () => {
      this.#stop.abort();
      const placed = this.#placement.close();
      // The control partition's owner goes first, since what it is finishing may need the others.
      for (const group of [this.#ownerships.slice(-1), this.#ownerships.slice(0, -1)]) {
        await Promise.all(group.map((ownership) => ownership.close()));
      }
      await this.#running;
      await this.#parts.membership.leave();
      await placed;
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
    const { replication, registration, membership, agreement, clocks, log } = this.#parts;
    const { copies } = replication;
    if (clocks.problem) await membership.leave();
    if (clocks.actsEarly && !registration.facts.mustRebuild) await registration.remember({ mustRebuild: true });
    // This holds for a running node too: one that was retired while it was cut off has a copy all the same.
    if (!registration.holds) {
      await membership.leave();
      await registration.register(this.#parts, this.#stop.signal);
      this.#timestampsRefused = false;
    }
    const settings = agreement.inForce;
    if (!isDeepStrictEqual(settings, registration.facts.settings)) await registration.remember({ settings });
    for (const copy of this.#following ? [] : copies) copy.follow();
    this.#following = true;
    this.#watchOwners();
    const { loss } = this;
    if (loss && loss !== this.#loggedLoss && !replication.sawLoss) log.error('Stopped serving', { reason: loss });
    this.#loggedLoss = loss;
    if (loss) return membership.leave();
    if (!membership.active && this.lagMs < JOIN_LAG_MS) await this.#join();
    if (membership.active && this.lagMs > LEAVE_LAG_MS) {
      log.warn('Leaving the group until this node can keep up with Kafka');
      await membership.leave();
    }
  }

  #watchOwners(): void {
    const { replication, membership } = this.#parts;
    const { copies, control } = replication;
    const isOwned = ({ index, owner }: PartitionCopy): boolean =>
      membership.rebuilding.includes(index) ? this.ownedAtMs > -Infinity : membership.members.includes(owner?.id ?? '');
    if (copies.every(isOwned)) this.ownedAtMs = performance.now();
    // The control partition's owner does not follow it, so it would hear of a new owner only at its next heartbeat.
    if (!control.leading || this.#readingOwners || this.#ownersAreKnown) return;
    this.#readingOwners = true;
    void Promise.allSettled([control.current(this.#stop.signal)]).then(() => {
      this.#readingOwners = false;
    });
  }

  async #join(): Promise<void> {
    const { replication, registration, clocks, reachability, log } = this.#parts;
    const copies = replication.copies.filter(({ state }) => state !== 'absent');
    const { signal } = this.#stop;
    if (registration.facts.mustPurge) {
      await Promise.all(copies.map((copy) => copy.current(signal).then(() => copy.purge(0, 0))));
      await registration.remember({ mustPurge: false });
    }
    const [reachable] = await Promise.all([reachability.check(signal), clocks.problem ? undefined : clocks.check()]);
    if (!reachable || clocks.problem || signal.aborted) return;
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
