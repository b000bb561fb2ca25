/** A data folder, open: its control partition and its data partitions. */

import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { type Clock, systemClock } from '../api/clock.js';
import type { Control } from '../api/control.js';
import type { Report } from '../api/failures.js';
import type { Partition, Usage } from '../api/partition.js';
import type { Rules } from '../api/rules.js';
import { type StorageScheduler, unsharedScheduler } from '../api/scheduler.js';
import { DEFAULT_PARTITIONS, type StoreSettings } from '../api/settings.js';
import type { Store } from '../api/store.js';
import { partitionOfTopic } from '../api/topic-hash.js';
import { createContext, type StoreContext } from '../engine/context.js';
import { CONTROL_PARTITION, createStore } from '../log/layout.js';
import { keyedHashOf, type Manifest, newManifest, readManifest, secretOf, upgradeManifest } from '../log/manifest.js';
import { refuseBackup, refuseUnfinished } from '../log/markers.js';
import type { ReplicaUpstream } from '../partition/host.js';
import { LocalControl } from '../partition/local-control.js';
import { LocalPartition } from '../partition/local-partition.js';
import { StoreUsage } from '../partition/publish/store-usage.js';
import { type Disk, nodeDisk } from '../platform/disk.js';
import { Space } from '../platform/space.js';

export interface StoreOptions {
  folder: string;
  settings: StoreSettings;
  /** Called once the control partition is open, and before any data partition is. */
  rules(control: Control): Rules;
  clock?: Clock;
  scheduler?: StorageScheduler;
  disk?: Disk;
  /** A thread uses the real disk, so with another the default is `inline`. */
  jobs?: 'worker' | 'inline';
  report?: Report;
  replication?: Replication;
}

/** Makes the folder a copy of a store that is kept elsewhere. */
export interface Replication {
  /** Called once the folder is locked. It checks the manifest that was found, or gives one for a new copy. */
  adopt(found: Manifest | undefined): Promise<Manifest>;
  upstreamOf(partition: number): ReplicaUpstream;
}

export class LocalStore implements Store {
  readonly id: string;
  readonly partitions: Partition[] = [];
  control!: Control;
  readonly #manifest: Manifest;
  readonly #keyedHash: (tenant: number, text: string) => string;
  #space: Space | undefined;
  /** Run last first. */
  readonly #closers: (() => void | Promise<void>)[];
  /** This machine's own, which a cluster does not replace. */
  readonly #logs: (LocalControl | LocalPartition)[] = [];
  #closing: Promise<void> | undefined;

  private constructor(manifest: Manifest, unlock: () => void) {
    this.id = manifest.id;
    this.#manifest = manifest;
    this.#keyedHash = keyedHashOf(manifest);
    this.#closers = [unlock];
  }

  static async open(options: StoreOptions): Promise<LocalStore> {
    const { folder, settings, disk = nodeDisk } = options;
    disk.makeFolder(folder);
    refuseBackup(disk, folder);
    const unlock = disk.lock(folder);
    let store: LocalStore | undefined;
    try {
      refuseUnfinished(disk, folder);
      const found = readManifest(disk, folder);
      if (found && settings.partitions !== undefined && settings.partitions !== found.partitions) {
        const problem = `The data in ${folder} has ${found.partitions} partitions, not ${settings.partitions}`;
        throw new TopicmuxError(
          'invalid_request',
          `${problem}, and that is fixed when it is created. Leave --partitions out.`,
        );
      }
      if (found?.node && !options.replication) {
        throw new TopicmuxError(
          'invalid_request',
          `The folder ${folder} is a cluster node's copy of Kafka. Give --kafka, or another --data.`,
        );
      }
      const manifest = (await options.replication?.adopt(found)) ?? found;
      store = new LocalStore(manifest ?? newManifest(settings.partitions ?? DEFAULT_PARTITIONS), unlock);
      const context = await store.#prepare(options);
      if (!found || manifest !== found) await createStore(context, store.#manifest);
      // A first start that was killed may have left the manifest's name only in the page cache.
      else await disk.syncFolder(folder);
      await upgradeManifest(disk, folder, store.#manifest);
      await store.#openPartitions(context, options);
      return store;
    } catch (error) {
      if (store) await store.close();
      else unlock();
      throw error;
    }
  }

  get failedSync(): boolean {
    return this.#logs.some((log) => log.failedSync);
  }

  get diskFull(): boolean {
    return this.#space?.full === true;
  }

  partitionOf(tenant: number, topic: string): Partition {
    return this.partitions[partitionOfTopic(tenant, topic, this.partitions.length)];
  }

  keyedHash(tenant: number, text: string): string {
    return this.#keyedHash(tenant, text);
  }

  deriveSecret(purpose: string): Buffer {
    return secretOf(this.#manifest, purpose);
  }

  wasRolledBack(partition: number, sequence: number): boolean {
    const { rollbacks } = this.#manifest;
    return rollbacks.some((lost) => lost.partition === partition && sequence > lost.after && sequence <= lost.through);
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      for (const close of this.#closers.reverse()) await close();
    })();
    return this.#closing;
  }

  async #prepare(options: StoreOptions): Promise<StoreContext> {
    const { folder, settings, clock = systemClock, disk = nodeDisk, report = () => {} } = options;
    const space = await Space.open({ folder, disk, clock, report, segmentBytes: settings.segmentBytes });
    this.#space = space;
    const context = createContext({
      ...{ folder, settings, clock, disk, report, space },
      scheduler: options.scheduler ?? unsharedScheduler,
      storeId: this.id,
      partitions: this.#manifest.partitions,
      keyedHash: (tenant, text) => this.keyedHash(tenant, text),
      jobs: options.jobs ?? (disk === nodeDisk ? 'worker' : 'inline'),
    });
    this.#closers.push(
      () => space.close(),
      () => context.files.close(),
      () => context.jobs.close(),
    );
    return context;
  }

  async #openPartitions(context: StoreContext, options: StoreOptions): Promise<void> {
    const control = await LocalControl.open(context, options.replication?.upstreamOf(CONTROL_PARTITION));
    this.control = control;
    const partitions: LocalPartition[] = [];
    this.#closers.push(
      () => control.close(),
      async () => void (await Promise.all(partitions.map((partition) => partition.close()))),
    );
    const rules = options.rules(control);
    const usage = new StoreUsage(partitions);
    for (let index = 0; index < context.partitions; index++) {
      const usageElsewhere = (tenant: number): Usage => usage.outside(index, tenant);
      const upstream = options.replication?.upstreamOf(index);
      partitions.push(await LocalPartition.open(context, { index, rules, upstream, usageElsewhere }));
    }
    this.partitions.push(...partitions);
    this.#logs.push(control, ...partitions);
  }
}
