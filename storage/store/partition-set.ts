/** The data partitions that one thread holds. They share that thread's context, its rules and its board of usage. */
import type { Partition } from '../api/partition.js';
import type { AskForTurn, RoomHolder } from '../api/quota-turns.js';
import type { Rules } from '../api/rules.js';
import type { StoreContext } from '../engine/context.js';
import type { ReplicaUpstream } from '../partition/host.js';
import { LocalPartition } from '../partition/local-partition.js';
import { UsageBoard } from '../partition/publish/usage-board.js';

/** A store's data partitions, in whichever threads they are. */
export interface OpenPartitions {
  readonly partitions: readonly Partition[];
  /** Undefined if they are in other threads. */
  readonly usage?: RoomHolder;
  readonly failedSync: boolean;
  close(): Promise<void>;
}

export interface PartitionSetOptions {
  indexes: number[];
  rules: Rules;
  upstreamOf?(index: number): ReplicaUpstream | undefined;
  /** Given if other threads or nodes take writes too. */
  askForTurn?: AskForTurn;
  syncFailed?(): void;
}

export class PartitionSet implements OpenPartitions {
  readonly local: LocalPartition[] = [];
  readonly usage: UsageBoard;
  failedSync = false;

  private constructor({ askForTurn, indexes, upstreamOf }: PartitionSetOptions) {
    const pushAll = (tenant: number): Promise<unknown> =>
      Promise.allSettled(this.local.map((partition) => partition.pushUsage(tenant)));
    const inCluster = indexes.filter((index) => upstreamOf?.(index));
    this.usage = new UsageBoard(pushAll, askForTurn, inCluster);
  }

  /** If one partition cannot be opened, those before it are closed again. */
  static async open(context: StoreContext, options: PartitionSetOptions): Promise<PartitionSet> {
    const set = new PartitionSet(options);
    const syncFailed = (): void => {
      set.failedSync = true;
      options.syncFailed?.();
    };
    const shared = { rules: options.rules, usage: set.usage, syncFailed };
    try {
      for (const index of options.indexes) {
        set.local.push(await LocalPartition.open(context, { ...shared, index, upstream: options.upstreamOf?.(index) }));
      }
      return set;
    } catch (error) {
      await set.close();
      throw error;
    }
  }

  get partitions(): Partition[] {
    return this.local.map(({ calls }) => calls);
  }

  async close(): Promise<void> {
    await Promise.all(this.local.map((partition) => partition.close()));
  }
}
