/**
 * The groups that are in memory. One is loaded when it is used, and leaves when it has been idle and holds no lease.
 *
 * Invariant: a group is loaded in at most one epoch, and never in one that an intent has ended.
 */
import { LRUCache } from 'lru-cache';
import type { BackgroundTask } from '../../api/background-task.js';
import { ALL_TENANTS, type GroupSpec } from '../../api/groups.js';
import type { Uses } from '../../engine/parts.js';
import type { Arrivals } from './arrivals.js';
import { LoadedGroup } from './loaded-group.js';

type Parts = Uses<'log' | 'state' | 'journal' | 'tasks' | 'signal' | 'clock' | 'partitions'>;

/** The most unfinished topics of one group, divided among the partitions. At the limit it starts no other topic. */
const UNFINISHED_PER_GROUP = 2 ** 19;
/** All groups together are limited to twice that, but each may always have this many in a partition. */
const GUARANTEED_UNFINISHED = 1024;
const IDLE_MS = 60_000;
/** Changes are remembered only to refuse calls that were already under way, so the recent ones are enough. */
const REMEMBERED_CHANGES = 4096;

export class Roster {
  readonly #parts: Parts;
  readonly #arrivals: Arrivals;
  readonly #groups = new Map<number, LoadedGroup>();
  readonly #changes = new LRUCache<number, { epoch: number; revision: number }>({ max: REMEMBERED_CHANGES });
  readonly #unloading: BackgroundTask;
  /** Of all the groups, each as it was when it was last used. */
  #unfinished = 0;

  constructor(parts: Parts, arrivals: Arrivals) {
    this.#parts = parts;
    this.#arrivals = arrivals;
    this.#unloading = parts.tasks.leaderTask('Unloading idle groups', async () => this.#unloadIdle());
    parts.signal.addEventListener('abort', () => {
      for (const group of this.#groups.values()) this.#unload(group);
    });
  }

  has({ id }: GroupSpec): boolean {
    return this.#groups.has(id);
  }

  isCurrent({ tenant, id, epoch }: GroupSpec): boolean {
    const first = Math.max(this.#changes.get(id)?.epoch ?? 0, this.#groups.get(id)?.spec.epoch ?? 0);
    return epoch >= first && (tenant === ALL_TENANTS || this.#parts.state.config.rules.tenant(tenant) !== undefined);
  }

  /** The group with its time-outs counted, or undefined if that epoch has ended. */
  use(spec: GroupSpec): LoadedGroup | undefined {
    this.#parts.signal.throwIfAborted();
    if (!this.isCurrent(spec)) return undefined;
    const now = this.#parts.clock.now();
    let group = this.#groups.get(spec.id);
    if (group?.spec.epoch !== spec.epoch) {
      if (group) this.#unload(group);
      group = new LoadedGroup(this.#parts, spec);
      group.announcedRevision = this.#changes.get(spec.id)?.revision ?? 0;
      this.#groups.set(spec.id, group);
      this.#arrivals.add(group);
      this.#unloading.wakeAt(now + IDLE_MS);
    } else if (spec.revision > group.spec.revision) {
      group.define(spec);
      this.#arrivals.add(group);
    }
    group.usedAt = now;
    this.#count(group);
    this.timeOut(group);
    return group;
  }

  timeOut(group: LoadedGroup): void {
    if (!group.leases.timeOut(group.progress.now())) return;
    group.progress.save();
    group.wake();
  }

  room(group: LoadedGroup): number {
    const cap = Math.ceil(UNFINISHED_PER_GROUP / this.#parts.partitions);
    const own = this.#count(group);
    return Math.min(cap - own, Math.max(2 * cap - this.#unfinished, GUARANTEED_UNFINISHED - own));
  }

  /** Ends the group's epochs below `epoch`. Whoever waits on it must look at its definition again. */
  end(id: number, epoch: number, revision: number): void {
    const group = this.#groups.get(id);
    this.#changes.set(id, { epoch, revision });
    if (group) group.announcedRevision = revision;
    if (group && group.spec.epoch < epoch) this.#unload(group);
    else if (group) this.#arrivals.setCaughtUp(group, false);
  }

  #count(group: LoadedGroup): number {
    const own = group.closed ? 0 : group.progress.ledger.topics.size;
    this.#unfinished += own - group.counted;
    group.counted = own;
    return own;
  }

  #unload(group: LoadedGroup): void {
    group.closed = true;
    this.#count(group);
    this.#groups.delete(group.spec.id);
    this.#arrivals.remove(group);
    group.wake();
  }

  #unloadIdle(): number {
    const now = this.#parts.clock.now();
    for (const group of this.#groups.values()) {
      this.timeOut(group);
      if (group.usedAt + IDLE_MS > now || group.leases.inFlight > 0) continue;
      group.progress.save();
      this.#unload(group);
    }
    return this.#groups.size > 0 ? now + IDLE_MS : Infinity;
  }
}
