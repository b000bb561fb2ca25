/**
 * Makes this node's copies match the group's table: it builds those that the node is to hold, a few at a time, and
 * removes the others. Outside the group a node keeps what it has.
 *
 * A copy takes records whether or not there is room. So a full disk ends those that are being built, before they leave
 * none for the copies that the node serves.
 */
import { sleep, systemClock } from '../../../storage/api/clock.js';
import { explain } from '../../../storage/api/kafka-errors.js';
import type { GroupMembership, PartitionCopy, Replication } from '../../../storage/api/replication.js';
import type { Store } from '../../../storage/api/store.js';
import type { Log } from '../../core/api/services.js';

/** How many copies a node builds at once. Twice as many may be of partitions that nobody serves meanwhile. */
const MAX_BUILDING = 4;
const CHECK_MS = 1000;
/** After copies have filled the disk, no other is begun for so long, unless a node joins or leaves. */
const FULL_DISK_PAUSE_MS = 10 * 60_000;

export interface PlacementParts {
  replication: Replication;
  membership: GroupMembership;
  registration: { readonly id: string };
  store: Pick<Store, 'diskFull'>;
  log: Log;
  /** Why no copy may be begun just now, if there is a reason. */
  obstacle(): Promise<string | undefined>;
}

export class Placement {
  readonly #parts: PlacementParts;
  readonly #copies: readonly PartitionCopy[];
  readonly #stop = new AbortController();
  readonly #running: Promise<void>;
  #pause: { untilMs: number; members: string } | undefined;
  #wake = new AbortController();
  #loggedObstacle: string | undefined;

  constructor(parts: PlacementParts) {
    const { replication, membership } = parts;
    const wake = (): void => this.#wake.abort();
    this.#parts = parts;
    this.#copies = replication.copies.filter((copy) => copy !== replication.control);
    for (const copy of this.#copies) copy.events.on('state', wake).on('owner', wake);
    membership.events.on('changed', wake);
    this.#running = this.#run();
  }

  /** Whether this node has its share and nothing else, and no other node keeps a copy for want of a replacement. */
  get settled(): boolean {
    const { membership, registration } = this.#parts;
    const isPlaced = (copy: PartitionCopy): boolean =>
      copy.state === (membership.holders[copy.index]?.includes(registration.id) ? 'ready' : 'absent');
    return membership.informed && this.#copies.every(isPlaced) && membership.leaving.flat().length === 0;
  }

  async close(): Promise<void> {
    this.#stop.abort();
    this.#wake.abort();
    await this.#running;
  }

  async #run(): Promise<void> {
    while (!this.#stop.signal.aborted) {
      this.#wake = new AbortController();
      try {
        await this.#makeRoom();
        await this.#build();
        await this.#remove();
        this.#loggedObstacle = undefined;
      } catch (error) {
        this.#logObstacle(explain(error));
      }
      await sleep(systemClock, CHECK_MS, this.#wake.signal);
    }
  }

  async #makeRoom(): Promise<void> {
    const { membership, store, log } = this.#parts;
    for (const copy of store.diskFull ? this.#copies : []) {
      // A copy that was whole before a restart is kept, since it has little to catch up on.
      if (!copy.partial || !(await copy.remove())) continue;
      this.#pause = { untilMs: performance.now() + FULL_DISK_PAUSE_MS, members: String(membership.members) };
      log.error('Giving up the copy of a partition, since the disk has no room for it', { partition: copy.index });
    }
  }

  #lackOfRoom(): string | undefined {
    const { membership, store } = this.#parts;
    if (store.diskFull) return "This node's disk is full";
    const pause = this.#pause;
    const isPaused = pause?.members === String(membership.members) && performance.now() < pause.untilMs;
    return isPaused ? "This node's share does not fit on its disk" : undefined;
  }

  async #build(): Promise<void> {
    const { obstacle, log } = this.#parts;
    if (!this.#nextToBuild()) return;
    const reason = this.#lackOfRoom() ?? (await obstacle());
    if (reason) {
      // Removing may be what makes room.
      await this.#remove();
      throw new Error(reason);
    }
    for (let copy = this.#nextToBuild(); copy && !this.#stop.signal.aborted; copy = this.#nextToBuild()) {
      await copy.build();
      log.info('Building a copy of a partition', { partition: copy.index });
    }
  }

  #nextToBuild(): PartitionCopy | undefined {
    const { membership, registration } = this.#parts;
    const { holders, rebuilding } = membership;
    const building = this.#copies.filter(({ state }) => state === 'building').length;
    const missing = this.#copies.filter(
      ({ state, index }) => state === 'absent' && holders[index]?.includes(registration.id),
    );
    const unserved = missing.find(({ index }) => rebuilding.includes(index));
    if (unserved && building < 2 * MAX_BUILDING) return unserved;
    return building < MAX_BUILDING ? missing[0] : undefined;
  }

  async #remove(): Promise<void> {
    for (const copy of this.#copies) {
      if (this.#stop.signal.aborted || !this.#isSurplus(copy)) continue;
      if (await copy.remove()) this.#parts.log.info('Removed the copy of a partition', { partition: copy.index });
    }
  }

  /** A former owner waits for the next one's claim, since until then its disk may be the only one with a write. */
  #isSurplus({ index, state, owner }: PartitionCopy): boolean {
    const { membership, registration } = this.#parts;
    const { holders, leaving } = membership;
    // While a node rejoins, the next table counts on the copies that it has just reported.
    if (!membership.informed || [...holders[index], ...leaving[index]].includes(registration.id)) return false;
    return state !== 'ready' || (owner !== null && owner.id !== registration.id);
  }

  #logObstacle(reason: string): void {
    if (reason === this.#loggedObstacle || this.#stop.signal.aborted) return;
    this.#loggedObstacle = reason;
    this.#parts.log.warn("Cannot change this node's copies; trying again", { reason });
  }
}
