/** The one way to open a store, embedded or on Kafka. The Kafka client is loaded only for the second. */
import type { Control } from '../api/control.js';
import { LostEnd, type Report } from '../api/failures.js';
import type { Replication } from '../api/replication.js';
import type { RuleChange, Rules } from '../api/rules.js';
import type { Store } from '../api/store.js';
import type { KafkaOptions, KafkaReplication } from '../kafka/replication.js';
import { nodeDisk } from '../platform/disk.js';
import type { MendOptions } from '../tools/mend.js';
import { LocalStore, type LocalStoreOptions } from './local-store.js';
import { RuleBook } from './rule-book.js';

export interface StoreOptions
  extends Omit<LocalStoreOptions, 'rules' | 'replication'>,
    Omit<Rules, 'tenant'>,
    Pick<MendOptions, 'skipLostNumbers'> {
  report: Report;
  /**
   * Called once the control partition is open. It must push all the rules before it returns, since the data partitions
   * recover by them, and then each change.
   */
  feedRules(control: Control, push: (change: RuleChange) => void): void;
  /** Makes the folder one node's copy of a Kafka topic. */
  kafka?: KafkaOptions;
}

export interface OpenedStore {
  /** On Kafka its partitions are this node's copies, which take writes only while they lead. */
  store: Store;
  replication: Replication | undefined;
  close(): Promise<void>;
}

export async function openStore(options: StoreOptions): Promise<OpenedStore> {
  const { folder, settings, report, kafka, reserved, compileFilter, disk = nodeDisk } = options;
  const book = new RuleBook();
  const rules = (control: Control): Rules => {
    options.feedRules(control, (change) => book.apply(change));
    return { reserved, compileFilter, tenant: (id) => book.tenant(id) };
  };
  let replication: KafkaReplication | undefined;
  if (kafka) {
    const { KafkaReplication } = await import('../kafka/replication.js');
    const tenantNames = (id: number): string | undefined => book.tenant(id)?.name;
    replication = new KafkaReplication({ ...kafka, folder, store: settings, report, tenantNames });
    kafka.resume(replication.nodeFile.read());
  }
  const open = (): Promise<LocalStore> => LocalStore.open({ ...options, rules, replication });
  try {
    const store = await open().catch(async (error: unknown) => {
      if (!(error instanceof LostEnd)) throw error;
      const { repairLostEnd } = await import('../tools/lost-end.js');
      await repairLostEnd(folder, disk, report, options.skipLostNumbers);
      return open();
    });
    for (const partition of store.localPartitions) {
      replication?.copies[partition.index].events.on('stale', (tenants) => partition.announceRemovals(tenants));
    }
    const close = async (): Promise<void> => {
      await replication?.close();
      await store.close();
    };
    return { store, replication, close };
  } catch (error) {
    await replication?.close();
    throw error;
  }
}
