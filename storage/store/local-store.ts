/** A data folder, open: its control partition and its data partitions. */

import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { isReserved } from '../../sdk/protocol/names.js';
import { type Clock, systemClock } from '../api/clock.js';
import type { Control } from '../api/control.js';
import type { Report } from '../api/failures.js';
import type { Partition } from '../api/partition.js';
import type { AskForTurn, RoomHolder } from '../api/quota-turns.js';
import type { Rules, TopicSettings } from '../api/rules.js';
import { type StorageScheduler, unsharedScheduler } from '../api/scheduler.js';
import { DEFAULT_PARTITIONS, type StoreSettings } from '../api/settings.js';
import type { Store } from '../api/store.js';
import { partitionOfTopic } from '../api/topic-hash.js';
import { MAX_CACHE_BYTES } from '../catalog/head-cache.js';
import { createContext, type StoreContext } from '../engine/context.js';
import { CONTROL_PARTITION, createStore } from '../log/layout.js';
import { keyedHashOf, type Manifest, newManifest, readManifest, secretOf, upgradeManifest } from '../log/manifest.js';
import { refuseBackup, refuseUnfinished } from '../log/markers.js';
import type { ReplicaUpstream } from '../partition/host.js';
import { LocalControl } from '../partition/local-control.js';
import { type Disk, nodeDisk } from '../platform/disk.js';
import { Space } from '../platform/space.js';
import { type OpenPartitions, PartitionSet } from './partition-set.js';

export interface LocalStoreOptions {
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
  replication?: ReplicaSource;
  /** On a cluster's node, it reaches the others when a tenant's quotas need a turn. */
  askForTurn?: AskForTurn;
  /** Opens the data partitions outside this thread. They are not given `rules`. */
  openElsewhere?(context: StoreContext, manifest: Manifest): Promise<OpenPartitions>;
}

/** Makes the folder a copy of a store that is kept elsewhere. */
export interface ReplicaSource {
  /** Called once the folder is locked. It checks the manifest that was found, or gives one for a new copy. */
  adopt(found: Manifest | undefined): Promise<Manifest>;
  upstreamOf(partition: number): ReplicaUpstream;
}

interface Parts extends Pick<Store, 'control' | 'partitions'> {
  manifest: Manifest;
  context: StoreContext;
  rules: Rules;
  /** The logs in this folder, wherever `control` and `partitions` lead. */
  own: { control: LocalControl; data: OpenPartitions };
  close(): Promise<void>;
}

type Closer = () => unknown;

export class LocalStore implements Store {
  readonly id: string;
  readonly control: Control;
  readonly partitions: readonly Partition[];
  readonly #parts: Parts;

  private constructor(parts: Parts) {
    this.id = parts.manifest.id;
    this.control = parts.control;
    this.partitions = parts.partitions;
    this.#parts = parts;
  }

  static async open(options: LocalStoreOptions): Promise<LocalStore> {
    const { folder, disk = nodeDisk, replication, askForTurn } = options;
    disk.makeFolder(folder);
    refuseBackup(disk, folder);
    const closers: Closer[] = [disk.lock(folder)];
    let closing: Promise<void> | undefined;
    const close = (): Promise<void> => (closing ??= closeLastFirst(closers));
    try {
      const { manifest, context } = await prepareFolder(options, closers);
      const control = await LocalControl.open(context, replication?.upstreamOf(CONTROL_PARTITION));
      closers.push(() => control.close());
      const rules = await control.read(() => options.rules(control));
      const indexes = Array.from({ length: context.partitions }, (_, index) => index);
      const data = await (options.openElsewhere?.(context, manifest) ??
        PartitionSet.open(context, {
          indexes,
          rules,
          askForTurn,
          upstreamOf: (index) => replication?.upstreamOf(index),
        }));
      closers.push(() => data.close());
      const { partitions } = data;
      return new LocalStore({ manifest, context, rules, control, partitions, own: { control, data }, close });
    } catch (error) {
      await close();
      throw error;
    }
  }

  get usage(): RoomHolder | undefined {
    return this.#parts.own.data.usage;
  }

  get failedSync(): boolean {
    return this.#parts.own.control.failedSync || this.#parts.own.data.failedSync;
  }

  get diskFull(): boolean {
    return this.#parts.context.space.full;
  }

  partitionOf(tenant: number, topic: string): Partition {
    return this.partitions[partitionOfTopic(tenant, topic, this.partitions.length)];
  }

  hasRules(tenant: number): boolean {
    return this.#parts.rules.tenant(tenant) !== undefined;
  }

  inheritedSettings(tenant: number, topic: string): TopicSettings {
    const { rules } = this.#parts;
    return isReserved(topic) ? rules.reserved : (rules.tenant(tenant)?.policy?.(topic) ?? {});
  }

  keyedHash(tenant: number, text: string | Buffer): string {
    return this.#parts.context.keyedHash(tenant, text);
  }

  deriveSecret(purpose: string): Buffer {
    return secretOf(this.#parts.manifest, purpose);
  }

  wasRolledBack(partition: number, sequence: number): boolean {
    const { rollbacks } = this.#parts.manifest;
    return rollbacks.some((lost) => lost.partition === partition && sequence > lost.after && sequence <= lost.through);
  }

  withPartitions(control: Control, partitions: readonly Partition[]): Store {
    return new LocalStore({ ...this.#parts, control, partitions });
  }

  close(): Promise<void> {
    return this.#parts.close();
  }
}

async function closeLastFirst(closers: Closer[]): Promise<void> {
  for (const close of closers.reverse()) await close();
}

function refuseMismatch(found: Manifest, { folder, settings, replication }: LocalStoreOptions): void {
  if (settings.partitions !== undefined && settings.partitions !== found.partitions) {
    const problem = `The data in ${folder} has ${found.partitions} partitions, not ${settings.partitions}`;
    throw new TopicmuxError(
      'invalid_request',
      `${problem}, and that is fixed when it is created. Leave --partitions out.`,
    );
  }
  if (found.node && !replication) {
    const problem = `The folder ${folder} is a cluster node's copy of Kafka`;
    throw new TopicmuxError('invalid_request', `${problem}. Give --kafka, or another --data.`);
  }
}

function refuseOversizedCache(cacheBytes: number, partitions: number): void {
  if (cacheBytes <= partitions * MAX_CACHE_BYTES) return;
  const most = `${(partitions * MAX_CACHE_BYTES) / 2 ** 30}GiB`;
  const problem = `A partition can use 1GiB of cache, and this data has ${partitions}`;
  throw new TopicmuxError('invalid_request', `${problem}. Lower --cache-size to ${most} or less.`);
}

/** Reads or makes the manifest of a locked folder, and opens what its partitions share. */
async function prepareFolder(
  options: LocalStoreOptions,
  closers: Closer[],
): Promise<Pick<Parts, 'manifest' | 'context'>> {
  const { folder, settings, clock = systemClock, disk = nodeDisk, report = () => {} } = options;
  refuseUnfinished(disk, folder);
  const found = readManifest(disk, folder);
  if (found) refuseMismatch(found, options);
  if (found?.format === 1) (await import('../tools/upgrade-check.js')).refuseLossyUpgrade(disk, folder);
  const manifest =
    (await options.replication?.adopt(found)) ?? found ?? newManifest(settings.partitions ?? DEFAULT_PARTITIONS);
  refuseOversizedCache(settings.cacheBytes, manifest.partitions);
  const space = await Space.open({ folder, disk, clock, report, segmentBytes: settings.segmentBytes });
  const context = createContext({
    ...{ folder, settings, clock, disk, report, space },
    scheduler: options.scheduler ?? unsharedScheduler,
    storeId: manifest.id,
    partitions: manifest.partitions,
    keyedHash: keyedHashOf(manifest),
    jobs: options.jobs ?? (disk === nodeDisk ? 'worker' : 'inline'),
  });
  closers.push(
    () => space.close(),
    () => context.files.close(),
    () => context.jobs.close(),
  );
  if (manifest !== found) await createStore(context, manifest);
  // A first start that was killed may have left the manifest's name only in the page cache.
  else await disk.syncFolder(folder);
  await upgradeManifest(disk, folder, manifest);
  return { manifest, context };
}
