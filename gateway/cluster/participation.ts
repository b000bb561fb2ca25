/**
 * When this node takes part in the cluster. It registers, then copies the control partition, then the others, and is
 * in the group only while its copies are current: a partition given to a node that is far behind would go unserved.
 */
import { sleep, systemClock } from '../../storage/clock.js';
import { explain } from '../../storage/kafka/errors.js';
import { Membership } from '../../storage/kafka/membership.js';
import type { NodeAddress } from '../../storage/kafka/replay.js';
import type { KafkaReplication } from '../../storage/kafka/replication.js';
import type { Log } from '../log.js';
import { MAX_CONTROL_LAG_MS } from './node-service.js';
import { register } from './nodes.js';
import { type Duty, Ownership } from './ownership.js';
import { PATIENCE_MS } from './route.js';

const JOIN_LAG_MS = 3000;
const LEAVE_LAG_MS = 30_000;
const CHECK_MS = 50;

interface Parts {
  replication: KafkaReplication;
  self: NodeAddress;
  sessionTimeoutMs: number;
  controlDuty: Duty;
  log: Log;
}

export class Participation {
  readonly membership: Membership;
  readonly #parts: Parts;
  readonly #ownerships: Ownership[];
  readonly #stop = new AbortController();
  readonly #running: Promise<void>;
  #leaving: Promise<void> | undefined;
  /** When each partition last had an owner in the group. */
  #ownedAt = -Infinity;

  constructor(parts: Parts) {
    const { replication, self, sessionTimeoutMs, controlDuty, log } = parts;
    const { topic, copies, control } = replication;
    this.#parts = parts;
    this.membership = new Membership({
      ...{ topic, sessionTimeoutMs, node: self.id, partitions: copies.length },
      report: (level, message, fields) => log[level](message, fields),
      changed: () => {
        for (const ownership of this.#ownerships) ownership.wake();
      },
    });
    this.#ownerships = copies.map((copy) => {
      const duty = copy === control ? controlDuty : undefined;
      const ownership = new Ownership({ copy, membership: this.membership, self, log, duty });
      copy.events.on('owner', () => ownership.wake());
      return ownership;
    });
    this.#running = this.#run();
  }

  /**
   * Whether the copies are current, and each partition has an owner or is between two. Requests wait that out, and a
   * load balancer must not drop every node at each handover.
   */
  get ready(): boolean {
    const { members } = this.membership;
    return members.length > 0 && this.#lagMs < MAX_CONTROL_LAG_MS && performance.now() - this.#ownedAt < PATIENCE_MS;
  }

  /** Whether every partition is where the group wants it. */
  get settled(): boolean {
    const { assignment } = this.membership;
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
      await this.membership.leave();
    })();
    return this.#leaving;
  }

  get #lagMs(): number {
    return Math.max(...this.#parts.replication.copies.map(({ lagMs }) => lagMs));
  }

  async #run(): Promise<void> {
    const { replication, self, log } = this.#parts;
    const { control, copies } = replication;
    const { membership } = this;
    const { signal } = this.#stop;
    const isRegistered = (): boolean =>
      control.position.nodes.some(({ id, url }) => id === self.id && url === self.url);
    for (let started = false; !signal.aborted; await sleep(systemClock, started ? CHECK_MS : 10 * CHECK_MS, signal)) {
      try {
        // A node that was retired while it was cut off holds a copy all the same.
        if (!started || (control.lagMs < JOIN_LAG_MS && !isRegistered())) {
          await register(replication, self.id, self.url);
          control.follow();
          await control.current(signal);
          for (const copy of started ? [] : copies) copy.follow();
          started = true;
        }
        const isOwned = copies.every(({ position }) => membership.members.includes(position.owner?.id ?? ''));
        if (isOwned) this.#ownedAt = performance.now();
        if (!membership.active && this.#lagMs < JOIN_LAG_MS) membership.start();
        if (membership.active && this.#lagMs > LEAVE_LAG_MS) {
          log.warn('Leaving the group until this node can keep up with Kafka');
          await membership.leave();
        }
      } catch (error) {
        if (!signal.aborted) log.info('Still catching up with Kafka', { reason: explain(error) });
      }
    }
  }
}
