/** An open store: its control partition and its data partitions. `openStore` in `storage/store/open.ts` gives one. */

import type { Control } from './control.js';
import type { Partition } from './partition.js';
import type { TopicSettings } from './rules.js';

export interface Store {
  readonly id: string;
  readonly control: Control;
  readonly partitions: readonly Partition[];
  /** Whether any log on this machine has failed a sync, and so takes no writes until a restart. */
  readonly failedSync: boolean;
  /** Whether only the room kept for deleting is left. */
  readonly diskFull: boolean;
  partitionOf(tenant: number, topic: string): Partition;
  /** Whether the tenant's rules have been pushed. That happens only once its creation is durable on this machine. */
  hasRules(tenant: number): boolean;
  /** What the tenant's policies give a topic of this name, or the fixed settings of a `$` topic. */
  inheritedSettings(tenant: number, topic: string): TopicSettings;
  /** Stands for a text that may not be kept. Nobody can test a guess against it without the store's secret. */
  keyedHash(tenant: number, text: string | Buffer): string;
  /** 32 bytes that are the same at every start, and differ for each purpose. */
  deriveSecret(purpose: string): Buffer;
  /** Whether a restore from a backup has lost this sequence. */
  wasRolledBack(partition: number, sequence: number): boolean;
  /** The same store, with other ways to its partitions. A cluster gives ones that lead to their owners. */
  withPartitions(control: Control, partitions: readonly Partition[]): Store;
}
