/**
 * The coordinator of every Kafka group. It runs where the control partition is owned, and its calls take and give only
 * data, so any node can make them. Whoever calls has checked the grants.
 */
import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { shorten } from '../../../sdk/protocol/errors.js';
import type { Commit, CommitResult, CommitTarget, Committed } from '../../../storage/api/commits.js';
import type { Partition } from '../../../storage/api/partition.js';
import { KAFKA_GROUPS } from '../control/facts.js';
import type * as protocol from './protocol.js';
import { type OpenGroup, Registry, type RegistryParts } from './registry.js';

type Address = protocol.GroupAddress;
type Refusal = protocol.Refusal;

/** A view's target says which of its partitions is meant. */
export type Placed<T> = T & { partition?: number };

export type Method = Exclude<keyof Coordinator, 'start' | 'close' | 'answer'>;
export type CoordinatorCall = { [M in Method]: [M, ...Parameters<Coordinator[M]>] }[Method];

const MAX_SESSION_MS = 30 * 60_000;
const MAX_PROTOCOLS = 32;
export const MAX_NAME_BYTES = 255;
const OFFERS = 10_000;

export class Coordinator {
  readonly #parts: RegistryParts;
  readonly #registry: Registry;
  /** Member ids that clients may join with. One that has been forgotten only makes its client ask again. */
  readonly #offers = new LRUCache<string, string>({ maxSize: OFFERS, sizeCalculation: () => 1 });

  constructor(parts: RegistryParts) {
    this.#parts = parts;
    this.#registry = new Registry(parts);
  }

  start(): void {
    this.#registry.start();
  }

  close(): Promise<void> {
    return this.#registry.close();
  }

  answer([method, ...args]: CoordinatorCall): Promise<unknown> {
    return Reflect.apply(this[method], this, args);
  }

  /**
   * A client that is offered an id joins again with it. So one that retries does not leave a member behind each time.
   */
  async join(address: Address, request: protocol.Join): Promise<protocol.Joined | { offer: string } | Refusal> {
    const { memberId, instanceId, protocolType, protocols, sessionTimeoutMs } = request;
    if (sessionTimeoutMs <= 0 || sessionTimeoutMs > MAX_SESSION_MS) return 'INVALID_SESSION_TIMEOUT';
    if (protocolType === '' || protocols.length === 0 || protocols.length > MAX_PROTOCOLS) {
      return 'INCONSISTENT_GROUP_PROTOCOL';
    }
    const names = [protocolType, instanceId ?? '', ...protocols.map(({ name }) => name)];
    if (names.some((name) => Buffer.byteLength(name) > MAX_NAME_BYTES)) return 'INCONSISTENT_GROUP_PROTOCOL';
    const clientId = shorten(request.clientId, MAX_NAME_BYTES);
    const group = `${address.party.tenant.id}/${address.name}`;
    let newId = memberId === '' ? `${shorten(instanceId ?? clientId, 64)}-${randomUUID()}` : undefined;
    if (newId !== undefined && instanceId === null && request.takesOffer) {
      this.#offers.set(newId, group);
      return { offer: newId };
    }
    if (instanceId === null && this.#offers.get(memberId) === group && this.#offers.delete(memberId)) newId = memberId;
    const rebalanceTimeoutMs = request.rebalanceTimeoutMs > 0 ? request.rebalanceTimeoutMs : sessionTimeoutMs;
    const join = { ...request, clientId, rebalanceTimeoutMs };
    const create = newId !== undefined;
    const joined = await this.#registry.use(address, (open) => open.group.join(address.party, join, newId), create);
    return joined ?? 'UNKNOWN_MEMBER_ID';
  }

  async sync(address: Address, request: protocol.Sync): Promise<protocol.Synced | Refusal> {
    return (
      (await this.#registry.use(address, ({ group }) => group.sync(address.party, request))) ?? 'UNKNOWN_MEMBER_ID'
    );
  }

  async heartbeat({ party, name }: Address, claim: protocol.MemberClaim): Promise<Refusal | undefined> {
    const group = this.#registry.peek(party.tenant.id, name);
    return group ? group.heartbeat(claim) : 'UNKNOWN_MEMBER_ID';
  }

  async leave(address: Address, members: protocol.MemberName[]): Promise<(Refusal | undefined)[]> {
    const left = await this.#registry.use(address, ({ group }) => members.map((member) => group.leave(member)));
    return left ?? members.map(() => 'UNKNOWN_MEMBER_ID');
  }

  async commit(
    address: Address,
    claim: protocol.MemberClaim,
    commits: Placed<Commit>[],
  ): Promise<CommitResult[] | Refusal> {
    const results = await this.#registry.use(
      address,
      async (open) => {
        const refusal = open.group.admitCommit(claim);
        if (refusal) return refusal;
        this.#registry.noteCommit(open);
        return this.#store(address, open, commits);
      },
      claim.generation < 0,
    );
    return results ?? 'ILLEGAL_GENERATION';
  }

  /** Removes commits. `subscribed` marks a target that was left because a member reads it. */
  async uncommit(
    address: Address,
    targets: Placed<CommitTarget>[],
  ): Promise<(CommitResult | 'subscribed')[] | Refusal> {
    const results = await this.#registry.use(address, async (open) => {
      const subscribed = open.group.subscriptions();
      if (!subscribed) return 'NON_EMPTY_GROUP';
      const removals = targets.filter(({ topic }) => !subscribed.has(topic));
      const commits = removals.map((target) => ({ ...target, offset: -1, metadata: '' }));
      const removed = (await this.#store(address, open, commits)).reverse();
      return targets.map(({ topic }) => (subscribed.has(topic) ? 'subscribed' : (removed.pop() as CommitResult)));
    });
    return results ?? 'GROUP_ID_NOT_FOUND';
  }

  /** It waits for the commits that were accepted before it, so a topic's new owner sees its last owner's. */
  async find(address: Address, targets: Placed<CommitTarget>[]): Promise<(Committed | undefined)[]> {
    const tenant = address.party.tenant.id;
    // No group has the id 0. Asking for it still tells which life of each topic a first consumer is about to read.
    const id = (await this.#settledId(address)) ?? 0;
    return this.#spread(tenant, targets, (partition, share) => partition.findCommits(tenant, id, share));
  }

  async findAll(address: Address): Promise<Placed<Committed>[]> {
    const id = await this.#settledId(address);
    if (id === undefined) return [];
    const lists = this.#parts.store.partitions.map(async (partition) =>
      (await partition.listCommits(address.party.tenant.id, id)).map((found) =>
        found.view === undefined ? found : { ...found, partition: partition.index },
      ),
    );
    return (await Promise.all(lists)).flat();
  }

  async describe(address: Address): Promise<protocol.GroupDescription | undefined> {
    return this.#registry.use(address, ({ group }) => ({ name: address.name, ...group.describe() }));
  }

  /** In byte order of the names. Fewer than `limit` means that there are no more. */
  async list(tenant: number, range: { after: string | undefined; limit: number }): Promise<protocol.GroupSummary[]> {
    return KAFKA_GROUPS.list(this.#parts.store.control, tenant, range).map(({ key: name, value }) => {
      const { state = 'Empty', memberCount = 0 } = this.#registry.peek(tenant, name) ?? {};
      return { name, state, protocolType: value.protocolType, memberCount };
    });
  }

  async delete(address: Address): Promise<Refusal | undefined> {
    const outcome = await this.#registry.use(address, (open) =>
      open.group.state === 'Empty' ? this.#registry.remove(open).then(() => 'deleted' as const) : 'NON_EMPTY_GROUP',
    );
    return outcome === 'deleted' ? undefined : (outcome ?? 'GROUP_ID_NOT_FOUND');
  }

  #settledId(address: Address): Promise<number | undefined> {
    return this.#registry.use(address, ({ commits, fact }) => Promise.allSettled(commits).then(() => fact.id));
  }

  #store({ party }: Address, open: OpenGroup, commits: Placed<Commit>[]): Promise<CommitResult[]> {
    const batch = {
      tenant: open.tenant,
      group: open.fact.id,
      byToken: party.subject !== undefined,
      doubtAfterMs: open.group.restoredFromMs,
    };
    const write = (partition: Partition, share: Commit[]): Promise<CommitResult[]> =>
      partition.commitOffsets({ ...batch, commits: share });
    const stored = this.#registry.save(open).then(() => this.#spread(open.tenant, commits, write));
    open.commits.add(stored);
    return stored.finally(() => open.commits.delete(stored));
  }

  /** Asks each partition about its share of the targets, and puts the answers in the targets' order. */
  async #spread<T extends Placed<CommitTarget>, R>(
    tenant: number,
    targets: T[],
    ask: (partition: Partition, share: T[]) => Promise<R[]>,
  ): Promise<R[]> {
    const { store } = this.#parts;
    const shares = store.partitions.map((): number[] => []);
    for (const [index, { topic, partition }] of targets.entries()) {
      shares[partition ?? store.partitionOf(tenant, topic).index].push(index);
    }
    const results = new Array<R>(targets.length);
    const asked = shares.map(async (indexes, partition) => {
      if (indexes.length === 0) return;
      const answers = await ask(
        store.partitions[partition],
        indexes.map((index) => targets[index]),
      );
      for (const [at, index] of indexes.entries()) results[index] = answers[at];
    });
    // A failure is told only once the other partitions are done, so that a retry cannot overtake them.
    await Promise.allSettled(asked);
    await Promise.all(asked);
    return results;
  }
}
