/**
 * Who holds what. Leases are in memory only: after a crash, whatever was held is simply unfinished.
 *
 * Invariant: a topic's held messages all belong to one lease. Ending one of them without an ack ends the later ones
 * too, so that they come again behind it. Time-outs are found when the group is next used; no lease has a timer.
 */
import { randomInt } from 'node:crypto';
import { type Abandonment, type Alone, type GroupPull, type Holdings, Isolation } from '../../api/groups.js';
import type { DeliveryFailure, Progress } from './progress.js';
import type { Delivery, Lease, Unfinished } from './unfinished.js';

const LEASE_IDS = 2 ** 47;
/** A check for time-outs visits every lease, so the pause between checks grows with the number of leases. */
const LEASES_PER_REST_MS = 500;
/** A connection's leases last this much longer than `ackWait`, for the time that a job spends in the SDK's buffer. */
const CONNECTION_GRACE = 1.1;

export class Leases {
  inFlight = 0;
  /** Nothing is timed out before this. */
  checkAt = Infinity;
  readonly #progress: Progress;
  readonly #leases = new Map<number, Lease>();
  /** It starts at random, so that a handle from before a restart names nothing. */
  #lastId = randomInt(LEASE_IDS);

  constructor(progress: Progress) {
    this.#progress = progress;
  }

  /** It is kept from its first delivery until its last has ended. */
  create({ holder, isolation = Isolation.None }: GroupPull): Lease {
    return { id: ++this.#lastId, holder, isolation, alone: false, deliveries: [], open: 0, checkAt: Infinity };
  }

  deliver(lease: Lease, topic: Unfinished, sequence: number, now: number): void {
    const delivery = { topic, sequence, slot: lease.deliveries.length, lease };
    lease.deliveries.push(delivery);
    if (lease.open++ === 0) this.#leases.set(lease.id, lease);
    this.inFlight++;
    topic.held = topic.held.length === 0 ? [delivery] : [...topic.held, delivery];
    this.extend(delivery, now);
  }

  find(lease: number, slot: number): Delivery | undefined {
    return this.#leases.get(lease)?.deliveries[slot];
  }

  *all(): Generator<Delivery> {
    for (const lease of this.#leases.values()) yield* heldUnder(lease);
  }

  /** See `groupHoldings`. */
  heldBy(holder: string | undefined): Holdings['held'] {
    const held: Holdings['held'] = [];
    for (const lease of this.#leases.values()) {
      if (lease.holder !== holder || (holder === undefined && lease.isolation !== Isolation.OwnWorker)) continue;
      for (const { slot } of heldUnder(lease)) if (held.push({ lease: lease.id, slot }) === 2) return held;
    }
    return held;
  }

  setAlone({ lease }: Delivery, alone: Alone): void {
    if (lease && lease.alone !== 'always') lease.alone = lease.open === 1 && alone;
  }

  /** Gives the delivery's topic a whole `ackWait` from now. */
  extend({ topic, lease }: Delivery, now: number): void {
    if (!lease) return;
    topic.dueAt = now + this.#progress.spec.ackWaitMs * (lease.holder === undefined ? 1 : CONNECTION_GRACE);
    lease.checkAt = Math.min(lease.checkAt, topic.dueAt);
    this.checkAt = Math.min(this.checkAt, topic.dueAt);
  }

  ack(delivery: Delivery): void {
    const { topic, sequence } = delivery;
    if (!delivery.lease) return;
    this.#end(delivery);
    topic.dropEnded();
    this.#progress.finish(topic, sequence);
  }

  /** Returns the message and its topic's later ones. With a failure, the message gains an attempt. */
  giveBack(delivery: Delivery, failure?: DeliveryFailure): void {
    const { topic, sequence } = delivery;
    if (!delivery.lease) return;
    for (const other of topic.held) if (other.sequence >= sequence) this.#end(other);
    topic.dropEnded();
    if (failure) this.#progress.fail(topic, sequence, failure);
    else this.#progress.schedule(topic);
  }

  abandon({ holder, outcome }: Abandonment, now: number): void {
    for (const lease of this.#leases.values()) {
      if (lease.holder !== holder) continue;
      for (const delivery of heldUnder(lease)) {
        if (outcome === 'release') this.giveBack(delivery);
        else this.#lose(delivery, { cause: 'disconnect', at: now, shared: outcome === 'suspect' });
      }
    }
  }

  /** Returns whether anything had timed out. */
  timeOut(now: number): boolean {
    if (now < this.checkAt) return false;
    const before = this.inFlight;
    let next = Infinity;
    for (const lease of this.#leases.values()) {
      if (lease.checkAt <= now) {
        lease.checkAt = Infinity;
        for (const delivery of heldUnder(lease)) {
          const deadline = delivery.topic.dueAt;
          if (deadline > now) lease.checkAt = Math.min(lease.checkAt, deadline);
          else {
            const anonymous = lease.holder === undefined;
            this.#lose(delivery, { cause: 'timeout', at: deadline, shared: !lease.alone, anonymous });
          }
        }
      }
      next = Math.min(next, lease.checkAt);
    }
    this.checkAt = Math.max(next, now + this.#leases.size / LEASES_PER_REST_MS);
    return this.inFlight < before;
  }

  /** Takes back and fails all of the topic's messages that the worker holds, since any of them may have broken it. */
  #lose(first: Delivery, failure: DeliveryFailure): void {
    const { topic } = first;
    const { held } = topic;
    this.giveBack(first);
    for (const { sequence } of held) this.#progress.fail(topic, sequence, failure);
  }

  #end(delivery: Delivery): void {
    const lease = delivery.lease as Lease;
    delivery.lease = undefined;
    lease.deliveries[delivery.slot] = undefined;
    if (--lease.open === 0) this.#leases.delete(lease.id);
    if (--this.inFlight === 0) this.checkAt = Infinity;
  }
}

/** Yields each topic's deliveries in order. A delivery that ends during the iteration is left out. */
function* heldUnder(lease: Lease): Generator<Delivery> {
  for (const delivery of lease.deliveries) if (delivery) yield delivery;
}
