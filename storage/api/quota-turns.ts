/**
 * Keeps a tenant's quotas exact when its partitions have several *holders*: worker threads, or a cluster's nodes. A
 * holder that has no room for a write asks for a turn. The others then give up their room and tell their usage, the
 * holder judges its write, and the room that is left is divided again. So a tenant that is far from its quotas seldom
 * needs a turn.
 *
 * Invariant: a tenant has one turn at a time, and the holders' rooms add up to no more than its tokens may still use.
 * No room is given out while a partition's usage is unknown.
 */
import type { Usage } from './partition.js';
import { keptForKeys, type TenantLimits } from './rules.js';

export const USAGE_UNKNOWN =
  "The tenant's quota cannot be checked until a partition that is unavailable is back. Try again shortly.";

/** What one tenant stores, by partition. */
export type Usages = ReadonlyMap<number, Usage>;
export type StorageLimits = Pick<TenantLimits, 'maxTopics' | 'maxStoredBytes'>;

/** How far a holder may let the tenant's total grow. It holds only under the limits that it was worked out from. */
export interface Ceiling extends Usage, StorageLimits {}

/** The steps of a turn. The first two give the tenant's usage in the holder's own partitions. */
export interface RoomHolder {
  yieldRoom(tenant: number): Promise<Usages>;
  /** Runs the work for which the holder asked with this ticket. */
  runTurn(tenant: number, ticket: number, elsewhere: Usages): Promise<Usages>;
  setCeiling(tenant: number, ceiling: Ceiling, all: Usages): void;
}

/** Resolves when the turn is over. */
export type AskForTurn = (tenant: number, ticket: number) => Promise<void>;

export class QuotaTurns {
  readonly #partitions: number;
  readonly #limitsOf: (tenant: number) => StorageLimits | undefined;
  /** By tenant: resolves when its last turn has ended. */
  readonly #tails = new Map<number, Promise<void>>();

  constructor(partitions: number, limitsOf: (tenant: number) => StorageLimits | undefined) {
    this.#partitions = partitions;
    this.#limitsOf = limitsOf;
  }

  /** It rejects if any holder does. `others` is called when the turn starts. */
  take(tenant: number, ticket: number, asker: RoomHolder, others: () => RoomHolder[]): Promise<void> {
    const turn = (this.#tails.get(tenant) ?? Promise.resolve()).then(() => this.#run(tenant, ticket, asker, others()));
    const forget = (): void => {
      if (this.#tails.get(tenant) === tail) this.#tails.delete(tenant);
    };
    const tail = turn.then(forget, forget);
    this.#tails.set(tenant, tail);
    return turn;
  }

  async #run(tenant: number, ticket: number, asker: RoomHolder, others: RoomHolder[]): Promise<void> {
    const yielded = await Promise.all(others.map((each) => each.yieldRoom(tenant)));
    const elsewhere = new Map(yielded.flatMap((usages) => [...usages]));
    const all = new Map([...elsewhere, ...(await asker.runTurn(tenant, ticket, elsewhere))]);
    if (all.size < this.#partitions) return;

    const holders = [asker, ...others];
    const { maxTopics, maxStoredBytes } = this.#limitsOf(tenant) ?? {};
    const withShare = (amount: keyof Usage, quota: number | undefined): number => {
      const used = [...all.values()].reduce((sum, usage) => sum + usage[amount], 0);
      return used + Math.floor(Math.max(0, (quota ?? Infinity) - keptForKeys(quota) - used) / holders.length);
    };
    const room = { topics: withShare('topics', maxTopics), storedBytes: withShare('storedBytes', maxStoredBytes) };
    for (const holder of holders) holder.setCeiling(tenant, { ...room, maxTopics, maxStoredBytes }, all);
  }
}
