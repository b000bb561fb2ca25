/**
 * The Kafka groups of all tenants. Each is a fact in the control partition, and is in memory only while it has members
 * or is in use.
 *
 * Invariant: a group's fact is durable before its first commit is written, and is removed after its last commit is. So
 * no crash leaves commits that nothing would expire.
 */
import { randomInt } from 'node:crypto';
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { BackgroundTask } from '../../../storage/api/background-task.js';
import { divideCount, type Party, scopesOf } from '../../scheduling/party.js';
import { SharedMemory } from '../../scheduling/shared-memory.js';
import { Tally } from '../../scheduling/tally.js';
import type { Services } from '../api/services.js';
import { KAFKA_GROUPS, type KafkaGroupFact } from '../control/facts.js';
import type { Tenants } from '../tenants/tenants.js';
import { Group } from './group.js';
import type { GroupAddress } from './protocol.js';

export const GROUP_LIMITS = divideCount(100_000, 100);
/** For all members' subscriptions and assignments. */
const MEMORY_BYTES = 256 * 1024 * 1024;
/** How often idle groups are looked for. An empty group that has never committed lasts only this long. */
const SWEEP_MS = 10 * 60_000;
/** A group's last use is stored to within this part of the retention. */
const USE_PRECISION = 0.01;

export interface RegistryParts extends Pick<Services, 'config' | 'clock' | 'log' | 'store' | 'scheduler'> {
  tenants: Pick<Tenants, 'tenant'>;
}

export interface OpenGroup {
  readonly tenant: number;
  readonly name: string;
  readonly group: Group;
  /** The writes of commits that are under way. */
  readonly commits: Set<Promise<unknown>>;
  fact: KafkaGroupFact;
  /** Undefined while a change has yet to be written. */
  saved: Promise<void> | undefined;
  users: number;
  removing: boolean;
}

export class Registry {
  readonly #parts: RegistryParts;
  readonly #open = new Map<string, OpenGroup>();
  readonly #counts = new Map<number, Tally>();
  readonly #memory = new SharedMemory(MEMORY_BYTES);
  readonly #stop = new AbortController();
  readonly #sweeper: BackgroundTask;

  constructor(parts: RegistryParts) {
    this.#parts = parts;
    const failed = (error: unknown): void => parts.log.warn('Could not remove idle Kafka groups', { error });
    this.#sweeper = new BackgroundTask(parts.clock, this.#stop.signal, () => this.#sweep(), failed);
  }

  /** Stored members get one session from now in which to come back. */
  start(): void {
    this.#parts.store.control.mapAll(KAFKA_GROUPS.name, ({ tenant, key, value }) => {
      const fact = value as KafkaGroupFact;
      this.#count(tenant, fact, 1);
      if (fact.members.length > 0) this.#load(tenant, key, fact);
    });
  }

  async close(): Promise<void> {
    this.#stop.abort();
    for (const { group } of this.#open.values()) group.close();
    await this.#sweeper.stopped();
  }

  /** The group, if it is in memory. Every group that has members is. */
  peek(tenant: number, name: string): Group | undefined {
    return this.#open.get(`${tenant}/${name}`)?.group;
  }

  /** Runs `work` on the group, and resolves once what that changed is durable. Undefined if there is no such group. */
  async use<T>(
    address: GroupAddress,
    work: (open: OpenGroup) => T | Promise<T>,
    create = false,
  ): Promise<T | undefined> {
    const { party, name } = address;
    const tenant = party.tenant.id;
    let open = this.#open.get(`${tenant}/${name}`);
    if (this.#stop.signal.aborted || open?.removing) {
      throw new TopicmuxError('unavailable', 'The group is being moved or deleted. Try again shortly.');
    }
    const fact = open ? undefined : KAFKA_GROUPS.get(this.#parts.store.control, tenant, name);
    if (fact) open = this.#load(tenant, name, fact);
    open ??= create ? this.#create(party, name) : undefined;
    if (!open) return undefined;
    open.users++;
    try {
      const result = await work(open);
      await this.save(open);
      return result;
    } finally {
      open.users--;
      this.#release(open);
    }
  }

  /** Call it, and then `save`, before each commit. */
  noteCommit(open: OpenGroup): void {
    const { clock, config } = this.#parts;
    const { committed, usedAt } = open.fact;
    if (committed && clock.now() - usedAt < USE_PRECISION * config.kafkaGroupRetentionMs) return;
    open.fact = { ...open.fact, committed: true };
    open.saved = undefined;
  }

  save(open: OpenGroup): Promise<void> {
    const { clock, store, tenants } = this.#parts;
    if (open.saved) return open.saved;
    // On a full disk consumers can still rebalance, and they commit nothing.
    if (open.removing || store.diskFull || !tenants.tenant(open.tenant) || this.#stop.signal.aborted) {
      return Promise.resolve();
    }
    open.fact = { ...open.fact, ...open.group.stored, usedAt: clock.now() };
    const saved = store.control.write([KAFKA_GROUPS.set(open.tenant, open.name, open.fact)]);
    open.saved = saved;
    saved.catch(() => {
      if (open.saved === saved) open.saved = undefined;
    });
    return saved;
  }

  /** Call it within `use`, for a group without members. */
  async remove(open: OpenGroup): Promise<void> {
    const { store } = this.#parts;
    const { tenant, name, fact } = open;
    open.removing = true;
    try {
      await Promise.allSettled(open.commits);
      if (fact.committed)
        await Promise.all(store.partitions.map((partition) => partition.dropCommits(tenant, fact.id)));
      await store.control.write([KAFKA_GROUPS.remove(tenant, name)]);
    } catch (error) {
      open.removing = false;
      throw error;
    }
    this.#open.delete(`${tenant}/${name}`);
    this.#count(tenant, fact, -1);
  }

  #create(party: Party, name: string): OpenGroup {
    const tenant = party.tenant.id;
    const counts = this.#counts.get(tenant)?.of(party);
    const full = scopesOf(party).find((scope) => counts && counts[scope] >= GROUP_LIMITS[scope]);
    if (full) {
      const holder = { tenant: 'A tenant', tokens: "A tenant's tokens", subject: "One subject's tokens" }[full];
      throw new TopicmuxError('quota_exceeded', `${holder} can have ${GROUP_LIMITS[full]} Kafka groups. Delete some.`);
    }
    const fact = { id: randomInt(1, 2 ** 48), creator: party.subject, committed: false, usedAt: 0 };
    const open = this.#load(tenant, name, { ...fact, protocolType: '', generation: 0, members: [] });
    open.saved = undefined;
    this.#count(tenant, open.fact, 1);
    return open;
  }

  #load(tenant: number, name: string, fact: KafkaGroupFact): OpenGroup {
    const changed = (): void => {
      open.saved = undefined;
      // If the write fails, the next request or sweep makes it again.
      this.save(open).then(
        () => this.#release(open),
        () => {},
      );
    };
    const group = new Group(fact, { clock: this.#parts.clock, memory: this.#memory, changed });
    const unused = { commits: new Set<Promise<unknown>>(), saved: Promise.resolve(), users: 0, removing: false };
    const open: OpenGroup = { tenant, name, group, fact, ...unused };
    this.#open.set(`${tenant}/${name}`, open);
    return open;
  }

  #release(open: OpenGroup): void {
    const key = `${open.tenant}/${open.name}`;
    if (open.users > 0 || open.group.state !== 'Empty' || this.#open.get(key) !== open) return;
    if (open.saved || !this.#parts.tenants.tenant(open.tenant)) this.#open.delete(key);
  }

  #count(tenant: number, { creator }: KafkaGroupFact, amount: number): void {
    const tally = this.#counts.get(tenant) ?? new Tally();
    tally.count({ tenant: { id: tenant }, subject: creator }, amount);
    if (tally.total > 0) this.#counts.set(tenant, tally);
    else this.#counts.delete(tenant);
    this.#sweeper.wakeAt(this.#nextSweepAt);
  }

  get #nextSweepAt(): number {
    return this.#parts.clock.now() + Math.min(SWEEP_MS, this.#parts.config.kafkaGroupRetentionMs);
  }

  async #sweep(): Promise<number> {
    const { store, scheduler, tenants } = this.#parts;
    const nextSweepAt = this.#nextSweepAt;
    for (const open of [...this.#open.values()]) if (!open.saved) await this.save(open).then(() => this.#release(open));
    for (const id of [...this.#counts.keys()]) {
      if (!tenants.tenant(id)) {
        this.#counts.delete(id);
        continue;
      }
      const party = { tenant: { id }, subject: undefined };
      for (const facts of KAFKA_GROUPS.scan(store.control, id)) {
        for (const { key: name } of facts.filter(({ value }) => this.#isIdle(value))) {
          await this.use({ party, name }, async (open) => {
            if (open.users === 1 && open.group.state === 'Empty' && this.#isIdle(open.fact)) await this.remove(open);
          });
        }
        await scheduler.backgroundTurn();
        this.#stop.signal.throwIfAborted();
      }
    }
    return this.#counts.size > 0 ? nextSweepAt : Infinity;
  }

  #isIdle({ members, committed, usedAt }: KafkaGroupFact): boolean {
    const { clock, config } = this.#parts;
    const lifeMs = committed ? (1 + USE_PRECISION) * config.kafkaGroupRetentionMs : SWEEP_MS;
    return members.length === 0 && clock.now() >= usedAt + lifeMs;
  }
}
