/**
 * Takes one partition when the group gives it to this node, and lets it go when the group gives it to another.
 *
 * Invariant: a node claims only after the coordinator has confirmed its assignment, and only against the epoch that it
 * saw before asking. So a node that wakes from a pause cannot take back what has been given away.
 */
import { randomUUID } from 'node:crypto';
import { sleep, systemClock } from '../../../storage/api/clock.js';
import { explain } from '../../../storage/api/kafka-errors.js';
import type { GroupMembership, NodeAddress, PartitionCopy, Replication } from '../../../storage/api/replication.js';
import type { Log } from '../../core/api/services.js';

/** How long an owner that is still in the group gets to finish its writes and hand over. */
const HANDOVER_MS = 3000;
const CHECK_MS = 1000;
const RETRY_MS = 100;

/** Work that only the owner does. */
export interface Duty {
  start(): Promise<void>;
  stop(): Promise<void>;
}

interface Parts {
  copy: PartitionCopy;
  replication: Pick<Replication, 'control' | 'announceOwner'>;
  membership: GroupMembership;
  /** The id changes only while the node is outside the group. */
  self(): NodeAddress;
  log: Log;
  duty: Duty | undefined;
}

export class Ownership {
  readonly #parts: Parts;
  readonly #running: Promise<void>;
  #wake = new AbortController();
  readonly #stop = new AbortController();
  #onDuty = false;
  #assignedAtMs: number | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#running = this.#run();
  }

  /** Call it when the assignment, the partition's owner or the copy's state has changed. */
  wake(): void {
    this.#wake.abort();
  }

  async close(): Promise<void> {
    this.#stop.abort();
    this.wake();
    await this.#running;
  }

  async #run(): Promise<void> {
    const { copy, log } = this.#parts;
    while (!this.#stop.signal.aborted) {
      this.#wake = new AbortController();
      const waitMs = await this.#step().catch((error: unknown) => {
        log.debug('Could not take or keep a partition', { partition: copy.index, reason: explain(error) });
        return RETRY_MS;
      });
      await sleep(systemClock, waitMs, this.#wake.signal);
    }
    await this.#dropHeld();
  }

  /** Resolves with how long to wait before the next step. */
  async #step(): Promise<number> {
    const { copy, membership, log, duty } = this.#parts;
    const self = this.#parts.self();
    const assigned = membership.assignment[copy.index] === self.id && copy.state === 'ready';
    if (assigned && copy.leading) {
      if (!this.#onDuty) await duty?.start();
      this.#onDuty = true;
      copy
        .heartbeat()
        .then(() => this.#announce())
        .catch(() => {});
      return CHECK_MS;
    }
    await this.#dropHeld();
    this.#assignedAtMs = assigned ? (this.#assignedAtMs ?? performance.now()) : undefined;
    if (this.#assignedAtMs === undefined) return CHECK_MS;

    await copy.current(this.#stop.signal);
    const { owner, epoch } = copy.position;
    const handingOver = owner && owner.id !== self.id && membership.members.includes(owner.id);
    if (handingOver && performance.now() - this.#assignedAtMs < HANDOVER_MS) return RETRY_MS;
    if (!(await membership.confirm()) || membership.assignment[copy.index] !== self.id) return RETRY_MS;
    const claim = { after: epoch, owner: { ...self, term: randomUUID() } };
    if (this.#stop.signal.aborted || !(await copy.claim(claim))) return RETRY_MS;
    log.info('Took a partition', { partition: copy.index });
    return 0;
  }

  /** A deposed owner's note can arrive after its successor's, so each heartbeat checks the latest. */
  async #announce(): Promise<void> {
    const { copy, replication } = this.#parts;
    const { control } = replication;
    const { owner, index } = copy;
    if (copy === control || !copy.serving || !owner || control.position.owners?.[index]?.term === owner.term) return;
    await replication.announceOwner(index, owner);
  }

  async #dropHeld(): Promise<void> {
    const { copy, duty } = this.#parts;
    const stopped = this.#onDuty ? duty?.stop() : undefined;
    // An owner lets the duty finish its writes first. A node that was deposed must resign at once, because the duty
    // may be waiting for the copy to follow Kafka again.
    if (copy.leading) await stopped;
    await Promise.all([stopped, copy.resign()]);
    this.#onDuty = false;
  }
}
