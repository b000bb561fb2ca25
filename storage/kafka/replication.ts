/** Makes a data folder a copy of the physical topic: what `LocalStore.open` needs, and a `Copy` for each partition. */

import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { existsSync } from 'node:fs';
import { quote } from '../../sdk/protocol/errors.js';
import { type Clock, systemClock } from '../api/clock.js';
import type { Report } from '../api/failures.js';
import { KEEP_FOLDERS, misconfigured, RecordsLost } from '../api/kafka-errors.js';
import type { KafkaSettings } from '../api/kafka-settings.js';
import type { MemberSettings, NodeFacts, NodeFile, Owner, RegisteredNode, Replication } from '../api/replication.js';
import type { StoreSettings } from '../api/settings.js';
import { SteadyClock } from '../api/steady-clock.js';
import { CONTROL_PARTITION, logFolder, partitionNumbers } from '../log/layout.js';
import { type Manifest, newManifest } from '../log/manifest.js';
import { pack, unpack } from '../partition/packing.js';
import { isFit, readBookmark, removeCopyFolder } from './bookmark.js';
import { matchesBroker } from './broker-clock.js';
import { Cleaner } from './cleaner.js';
import { NULLS_KEPT } from './config-rules.js';
import { Copy } from './copy.js';
import { loadIdentity } from './identity.js';
import { noteLoss } from './loss.js';
import type { TenantNames } from './mapping.js';
import { Membership } from './membership.js';
import { fingerprintOf, readNodeFile, writeNodeFile } from './node-file.js';
import { NODE_PREFIX, OWNER_PREFIX } from './replay.js';
import { prepareTopic, retryAtStartup } from './setup.js';
import { StoreWatch } from './store-watch.js';
import { PhysicalTopic } from './topic.js';
import { PhysicalTopicConfig } from './topic-config.js';

export interface KafkaOptions {
  kafka: KafkaSettings;
  adminKeys: readonly string[];
  /** Those of the admin keys that are too long to guess. */
  sealingKeys: readonly string[];
  /** Hears what the node remembered, before the logs are replayed by the store's settings. */
  resume(saved: NodeFacts | undefined): void;
}

interface ReplicationOptions extends KafkaOptions {
  folder: string;
  store: StoreSettings;
  tenantNames: TenantNames;
  report: Report;
}

function startLost(topic: string, partition: number): string {
  const problem = `Kafka has deleted the oldest records of partition ${partition} of ${quote(topic)}`;
  return `${problem}, as it does under cleanup.policy=delete. ${KEEP_FOLDERS}`;
}

export class KafkaReplication implements Replication {
  readonly topic: PhysicalTopic;
  /** Its `fault` says why this node has stopped using the topic, if it has. */
  readonly watch: StoreWatch;
  /** By Kafka partition, so the control partition's is last. */
  readonly copies: Copy[] = [];
  readonly nodeFile: NodeFile;
  readonly packing = { pack, unpack };
  nodeId = '';
  readonly #options: ReplicationOptions;
  readonly #closing = new AbortController();
  #store: Pick<Manifest, 'id' | 'partitions'> | undefined;
  #notingLoss: Promise<void> | undefined;

  constructor(options: ReplicationOptions) {
    this.#options = options;
    this.watch = new StoreWatch(options.kafka, options.report, (fault) => this.#noteLoss(fault));
    // Brokers keep real time, even when the gateway is given another clock. The gateway's clock already reports steps.
    this.topic = new PhysicalTopic(options.kafka, this.watch, new SteadyClock(systemClock, () => {}));
    const { folder } = options;
    this.nodeFile = {
      read: () => readNodeFile(folder),
      write: (facts) => writeNodeFile(folder, facts),
      fingerprint: () => fingerprintOf(folder),
    };
    setMaxListeners(0, this.#closing.signal);
  }

  get control(): Copy {
    return this.copies[this.copies.length - 1];
  }

  get problem(): string | undefined {
    return this.watch.problem;
  }

  get sawLoss(): boolean {
    return this.watch.fault instanceof RecordsLost;
  }

  createMembership(self: () => MemberSettings): Membership {
    const { kafka, report } = this.#options;
    const { sessionTimeoutMs } = kafka;
    return new Membership({ topic: this.topic, copies: this.copies.slice(0, -1), sessionTimeoutMs, self, report });
  }

  writeNote(id: string, note: Omit<RegisteredNode, 'id'> | undefined): Promise<number> {
    return this.topic.note(this.control.index, [[NODE_PREFIX + id, note]]);
  }

  async announceOwner(index: number, owner: Owner): Promise<void> {
    await this.topic.note(this.control.index, [[OWNER_PREFIX + index, owner]]);
    await this.control.current();
  }

  ping(): Promise<unknown> {
    return this.topic.describe();
  }

  matchesBroker(clock: Clock, toleranceMs: number): Promise<boolean> {
    return matchesBroker(this.topic, this.control.index, clock, toleranceMs);
  }

  upstreamOf(partition: number): Copy {
    return partition === CONTROL_PARTITION ? this.control : this.copies[partition];
  }

  async adopt(found: Manifest | undefined): Promise<Manifest> {
    const { folder, kafka, store, adminKeys, sealingKeys, tenantNames, report } = this.#options;
    const { topic, watch } = this;
    const { signal } = this.#closing;
    if (found && !found.node) {
      const problem = `The folder ${quote(folder)} holds an embedded gateway's data, which a cluster cannot take over.`;
      throw misconfigured(`${problem} Give --data an empty folder, and move the messages with export and import.`);
    }
    const { partitions, config: configFound } = await prepareTopic(topic, kafka, store, found?.partitions);
    const local = found ?? { ...newManifest(partitions), node: randomBytes(6).toString('hex') };
    const wanted = { partitions, adminKeys, sealingKeys, local, known: found !== undefined };
    const identity = await retryAtStartup(kafka, () => loadIdentity(topic, wanted));
    watch.watch(identity.id, partitions);
    this.#store = { id: identity.id, partitions };
    this.nodeId = local.node as string;
    await retryAtStartup(kafka, () => this.#checkNothingLost(partitions));
    const config = new PhysicalTopicConfig(topic, () => ({ ...kafka, ...store }), report);
    await retryAtStartup(kafka, () => config.start());
    void config.keep(signal);

    const isEmptied = found && (await this.#discardUnfit(partitions, Number(configFound[NULLS_KEPT])));
    const shared = { topic, watch, config, cleaner: new Cleaner(topic, config, report), tenantNames, report, signal };
    for (let index = 0; index <= partitions; index++) {
      const isControl = index === partitions;
      const place = logFolder(folder, isControl ? CONTROL_PARTITION : index);
      this.copies.push(new Copy({ ...shared, index, isControl, folder: place }));
    }
    this.#passOnOwners();
    if (!found) return { ...local, ...identity };
    return isEmptied ? { ...found } : found;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all(this.copies.map((copy) => copy.close()));
    await this.#notingLoss;
    this.topic.close();
    this.watch.close();
  }

  #passOnOwners(): void {
    const { control, copies } = this;
    let passed: Record<number, Owner> | undefined;
    control.events.on('moved', () => {
      if (this.#closing.signal.aborted || control.position.owners === passed) return;
      passed = control.position.owners;
      for (const copy of copies) copy.hearOwner(passed?.[copy.index] ?? null);
    });
  }

  #noteLoss(fault: unknown): void {
    if (!(fault instanceof RecordsLost) || !this.#store) return;
    const { kafka, folder, report } = this.#options;
    const { id: storeId, partitions: index } = this.#store;
    // A start that is refused has opened no copy.
    const { position } = this.copies[index] ?? readBookmark(logFolder(folder, CONTROL_PARTITION)) ?? {};
    if (!position) return;
    const node = this.nodeFile.read()?.id ?? this.nodeId;
    // A second note would also stop the nodes that have been given new folders since the first.
    if (position.losses?.some(({ seenBy }) => seenBy === node)) return;
    this.#notingLoss ??= noteLoss(fault.partition, { kafka, storeId, node, control: { index, position }, report });
  }

  /** The folder may be discarded next, so Kafka must be seen to have each partition from its start to the bookmark. */
  async #checkNothingLost(partitions: number): Promise<void> {
    const { topic } = this;
    for (let index = 0; index <= partitions; index++) {
      const bookmark = readBookmark(logFolder(this.#options.folder, index < partitions ? index : CONTROL_PARTITION));
      const [start, end] = await Promise.all([topic.startOffset(index), topic.endOffset(index)]);
      if (start > 0) throw misconfigured(startLost(topic.name, index));
      if (end >= (bookmark?.position.offset ?? 0)) continue;
      await topic.lost(index).catch((error: unknown) => {
        this.#noteLoss(error);
        throw error;
      });
    }
  }

  /**
   * Removes each copy that is incomplete, or may have missed nulls and so would keep what they erased. If that is the
   * control partition's, all go, and the result is true.
   */
  async #discardUnfit(partitions: number, nullsKeptMs: number): Promise<boolean> {
    const { folder, report } = this.#options;
    const isUnfit = (path: string): boolean => {
      const bookmark = readBookmark(path);
      return !bookmark || !isFit(bookmark, this.topic.clock.now(), nullsKeptMs);
    };
    const [control, ...data] = partitionNumbers(partitions).map((partition) => logFolder(folder, partition));
    const isAll = isUnfit(control);
    // The control partition goes first, so that a crash in between leads here again.
    const unfit = isAll ? [control, ...data] : data.filter((path) => existsSync(path) && isUnfit(path));
    if (unfit.length === 0) return false;
    report('warn', 'Rebuilding from Kafka, since a local copy is incomplete or older than delete.retention.ms');
    for (const path of unfit) await removeCopyFolder(path);
    return isAll;
  }
}
