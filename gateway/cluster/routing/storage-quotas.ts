/**
 * Takes `QuotaTurns` across nodes, so that quotas on topics and stored bytes hold over all owners. The owner of the
 * control partition gives the turns.
 *
 * Invariant: a turn never fails, because a partition's other tenants wait behind it. A node that does not answer is
 * left out, and the asker gets its partitions' usage from their other copies. If that node gives the turns, the asker
 * takes its turn by itself.
 */
import type { Partition, Usage } from '../../../storage/api/partition.js';
import { QuotaTurns, type RoomHolder, type StorageLimits, type Usages } from '../../../storage/api/quota-turns.js';
import type { GroupTable, NodeAddress, Replication } from '../../../storage/api/replication.js';
import { type CallsTo, callsTo, type QuotaCalls } from '../links/calls.js';
import { linkLost } from '../links/link.js';
import { Moved } from '../links/link-protocol.js';
import type { RemoteNode } from '../links/remote-node.js';
import { within } from '../links/within.js';

const STEP_TIMEOUT_MS = 1500;
/** A turn may have to wait for one node that does not answer. */
const TURN_TIMEOUT_MS = 2 * STEP_TIMEOUT_MS;
/** Copies are asked within a step. */
const COPY_TIMEOUT_MS = 1000;
/** How long a node that has not answered in time is left out, unless it is heard from. */
const SILENCE_MS = 5000;

interface Parts {
  self: { readonly id: string };
  replication: Replication;
  membership: GroupTable;
  /** This node's copies. */
  partitions: readonly Pick<Partition, 'usage'>[];
  /** This node's own partitions. */
  holder: RoomHolder;
  limitsOf(tenant: number): StorageLimits | undefined;
  link(node: NodeAddress): Promise<Pick<RemoteNode, 'quotas'>>;
}

export class StorageQuotas {
  /** What other nodes may ask. */
  readonly calls: CallsTo<QuotaCalls>;
  readonly #parts: Parts;
  readonly #holder: RoomHolder;
  readonly #turns: QuotaTurns;
  readonly #silentUntilMs = new Map<string, number>();

  constructor(parts: Parts) {
    const { replication, holder, limitsOf } = parts;
    this.#parts = parts;
    this.#turns = new QuotaTurns(replication.control.index, limitsOf);
    this.#holder = {
      yieldRoom: (...args) => holder.yieldRoom(...args),
      runTurn: async (tenant, ticket, heard) => holder.runTurn(tenant, ticket, await this.#completed(tenant, heard)),
      setCeiling: (...args) => holder.setCeiling(...args),
    };
    this.calls = callsTo<QuotaCalls>({
      ...this.#holder,
      setCeiling: async (...args) => holder.setCeiling(...args),
      giveTurn: (...args) => this.#giveTurn(...args),
      usageInCopy: (...args) => this.#usageInCopy(...args),
    });
  }

  async askForTurn(tenant: number, ticket: number): Promise<void> {
    const { self, replication } = this.#parts;
    const giver = replication.control.owner?.id ?? self.id;
    const alone = (): Promise<void> => this.#giveTurn(self.id, tenant, ticket);
    if (giver === self.id) return alone();
    return this.#ask(giver, TURN_TIMEOUT_MS, (call) => call('giveTurn', self.id, tenant, ticket)).catch(alone);
  }

  #giveTurn(asker: string, tenant: number, ticket: number): Promise<void> {
    const { copies, control } = this.#parts.replication;
    this.#silentUntilMs.delete(asker);
    return this.#turns.take(tenant, ticket, this.#holderAt(asker), () => {
      const owners = new Set(copies.flatMap((copy) => (copy !== control && copy.owner ? [copy.owner.id] : [])));
      return [...owners].filter((id) => id !== asker).map((id) => this.#holderAt(id));
    });
  }

  /** Adds the partitions that no owner has spoken for, each from the first of its copies to answer. */
  async #completed(tenant: number, heard: Usages): Promise<Usages> {
    const { self, replication, membership } = this.#parts;
    const { copies, control } = replication;
    const usages = new Map(heard);
    const add = async (index: number): Promise<void> => {
      const holders = [...(membership.holders[index] ?? []), ...(membership.leaving[index] ?? [])];
      const answers = holders.map((id) =>
        id === self.id
          ? within(COPY_TIMEOUT_MS, this.#usageInCopy(tenant, index))
          : this.#ask(id, COPY_TIMEOUT_MS, (call) => call('usageInCopy', tenant, index)),
      );
      usages.set(index, await Promise.any(answers));
    };
    const missing = copies.filter((copy) => copy !== control && !copy.serving && !heard.has(copy.index));
    await Promise.allSettled(missing.map(({ index }) => add(index)));
    return usages;
  }

  async #usageInCopy(tenant: number, index: number): Promise<Usage> {
    const { replication, partitions } = this.#parts;
    const copy = replication.copies[index];
    if (copy.state !== 'ready') throw new Moved();
    await copy.current();
    return partitions[index].usage(tenant);
  }

  #holderAt(id: string): RoomHolder {
    if (id === this.#parts.self.id) return this.#holder;
    const ask = <T>(step: (call: CallsTo<QuotaCalls>) => Promise<T>): Promise<T> =>
      this.#ask(id, STEP_TIMEOUT_MS, step);
    return {
      yieldRoom: (tenant) => ask((call) => call('yieldRoom', tenant)).catch(() => new Map()),
      runTurn: (...args) => ask((call) => call('runTurn', ...args)),
      setCeiling: (...args) => void ask((call) => call('setCeiling', ...args)).catch(() => {}),
    };
  }

  async #ask<T>(id: string, timeoutMs: number, step: (call: CallsTo<QuotaCalls>) => Promise<T>): Promise<T> {
    const { replication, link } = this.#parts;
    const node = replication.control.position.nodes.find((each) => each.id === id);
    const startMs = performance.now();
    if (!node || startMs < (this.#silentUntilMs.get(id) ?? 0)) throw linkLost();
    const answer = link(node).then(({ quotas }) => step(quotas));
    answer.then(
      () => this.#silentUntilMs.delete(id),
      () => {},
    );
    try {
      return await within(timeoutMs, answer);
    } catch (error) {
      // A node that refuses at once costs nothing to ask again.
      const nowMs = performance.now();
      if (nowMs - startMs > timeoutMs / 2) this.#silentUntilMs.set(id, nowMs + SILENCE_MS);
      throw error;
    }
  }
}
