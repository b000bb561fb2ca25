/** The one way to open a store, embedded or on Kafka. The Kafka client is loaded only for the second. */
import type { Control } from '../api/control.js';
import { LostEnd, type Report } from '../api/failures.js';
import type { RoomHolder } from '../api/quota-turns.js';
import type { Replication } from '../api/replication.js';
import type { RuleChange, Rules } from '../api/rules.js';
import type { Store } from '../api/store.js';
import type { KafkaOptions, KafkaReplication } from '../kafka/replication.js';
import { nodeDisk } from '../platform/disk.js';
import type { MendOptions } from '../tools/mend.js';
import { LocalStore, type LocalStoreOptions } from './local-store.js';
import { RuleBook } from './rule-book.js';
import { ThreadPool, type Threads } from './threads/thread-pool.js';

export interface StoreOptions
  extends Omit<LocalStoreOptions, 'rules' | 'replication' | 'openElsewhere'>,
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
  /** Puts the data partitions in worker threads. Those use the real disk and the system's timers, and not Kafka. */
  threads?: Threads;
}

export interface OpenedStore {
  /** On Kafka its partitions are this node's copies, which take writes only while they lead. */
  store: Store;
  replication: Replication | undefined;
  /** Answers the turns that `askForTurn` leads to. Undefined with worker threads. */
  usage: RoomHolder | undefined;
  close(): Promise<void>;
}

export async function openStore(options: StoreOptions): Promise<OpenedStore> {
  const { folder, settings, report, kafka, threads, reserved, started, compileFilter, disk = nodeDisk } = options;
  const book = new RuleBook();
  const rules = (control: Control): Rules => {
    options.feedRules(control, (change) => book.apply(change));
    return { reserved, started, compileFilter, tenant: (id) => book.tenant(id) };
  };
  let replication: KafkaReplication | undefined;
  if (kafka) {
    const { KafkaReplication } = await import('../kafka/replication.js');
    const tenantNames = (id: number): string | undefined => book.tenant(id)?.name;
    replication = new KafkaReplication({ ...kafka, folder, store: settings, report, tenantNames });
    kafka.resume(replication.nodeFile.read());
  }
  const openElsewhere: LocalStoreOptions['openElsewhere'] =
    threads && ((context, manifest) => ThreadPool.open({ ...threads, context, manifest, book, reserved, started }));
  const open = (): Promise<LocalStore> => LocalStore.open({ ...options, rules, replication, openElsewhere });
  try {
    const store = await open().catch(async (error: unknown) => {
      if (!(error instanceof LostEnd)) throw error;
      const { repairLostEnd } = await import('../tools/lost-end.js');
      await repairLostEnd(folder, disk, report, options.skipLostNumbers);
      return open();
    });
    const close = async (): Promise<void> => {
      await replication?.close();
      await store.close();
    };
    return { store, replication, usage: store.usage, close };
  } catch (error) {
    await replication?.close();
    throw error;
  }
}
