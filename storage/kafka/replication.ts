/** Makes a data folder a copy of the physical topic: what `LocalStore.open` needs, and a `Copy` for each partition. */

import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { quote } from '../../sdk/protocol/errors.js';
import { type Clock, systemClock } from '../api/clock.js';
import type { Report } from '../api/failures.js';
import { KEEP_FOLDERS, misconfigured } from '../api/kafka-errors.js';
import type { KafkaSettings } from '../api/kafka-settings.js';
import type { NodeFacts, NodeFile, RegisteredNode, Replication } from '../api/replication.js';
import type { StoreSettings } from '../api/settings.js';
import { SteadyClock } from '../api/steady-clock.js';
import { CONTROL_PARTITION, logFolder, partitionNumbers } from '../log/layout.js';
import { type Manifest, newManifest } from '../log/manifest.js';
import { pack, unpack } from '../partition/packing.js';
import type { Member } from './assignment.js';
import { BOOKMARK_FILE, isFit, readBookmark } from './bookmark.js';
import { matchesBroker } from './broker-clock.js';
import { Cleaner } from './cleaner.js';
import { NULLS_KEPT } from './config-rules.js';
import { Copy } from './copy.js';
import { loadIdentity } from './identity.js';
import type { TenantNames } from './mapping.js';
import { Membership } from './membership.js';
import { fingerprintOf, readNodeFile, writeNodeFile } from './node-file.js';
import { NODE_PREFIX } from './replay.js';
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

  constructor(options: ReplicationOptions) {
    this.#options = options;
    this.watch = new StoreWatch(options.kafka, options.report);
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

  createMembership(self: () => Omit<Member, 'owns'>): Membership {
    const { kafka, report } = this.#options;
    const { sessionTimeoutMs } = kafka;
    return new Membership({ topic: this.topic, partitions: this.copies.length, sessionTimeoutMs, self, report });
  }

  writeNote(id: string, note: Omit<RegisteredNode, 'id'> | undefined): Promise<number> {
    return this.topic.note(this.control.index, [[NODE_PREFIX + id, note]]);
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
    await retryAtStartup(kafka, () => this.#checkNothingLost(partitions));
    const config = new PhysicalTopicConfig(topic, () => ({ ...kafka, ...store }), report);
    await retryAtStartup(kafka, () => config.start());
    void config.keep(signal);

    const shared = { topic, watch, config, cleaner: new Cleaner(topic, config, report), tenantNames, report, signal };
    for (let index = 0; index <= partitions; index++) {
      this.copies.push(new Copy({ ...shared, index, isControl: index === partitions }));
    }
    this.nodeId = local.node as string;
    if (!found) return { ...local, ...identity };
    return this.#discardUnfit(partitions, Number(configFound[NULLS_KEPT])) ? { ...found } : found;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all(this.copies.map((copy) => copy.close()));
    this.topic.close();
    this.watch.close();
  }

  /** The folder may be discarded next, so Kafka must be seen to have each partition from its start to the bookmark. */
  async #checkNothingLost(partitions: number): Promise<void> {
    const { topic } = this;
    for (let index = 0; index <= partitions; index++) {
      const bookmark = readBookmark(logFolder(this.#options.folder, index < partitions ? index : CONTROL_PARTITION));
      const [start, end] = await Promise.all([topic.startOffset(index), topic.endOffset(index)]);
      if (start > 0) throw misconfigured(startLost(topic.name, index));
      if (end < (bookmark?.position.offset ?? 0)) await topic.lost(index);
    }
  }

  /** Removes a copy that may have missed nulls, since it would keep what they erased. Returns whether it has done so. */
  #discardUnfit(partitions: number, nullsKeptMs: number): boolean {
    const { folder, report } = this.#options;
    const folders = partitionNumbers(partitions).map((partition) => logFolder(folder, partition));
    const bookmarks = folders.map(readBookmark);
    if (bookmarks.every((bookmark) => bookmark && isFit(bookmark, this.topic.clock.now(), nullsKeptMs))) return false;
    report('warn', 'Rebuilding from Kafka, since the local copy is incomplete or older than delete.retention.ms');
    // The bookmarks go first, so that a crash in between leads here again.
    for (const path of folders) rmSync(join(path, BOOKMARK_FILE), { force: true });
    for (const path of folders) rmSync(path, { recursive: true, force: true });
    return true;
  }
}
