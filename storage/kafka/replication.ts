/** Makes a data folder a copy of the physical topic: what `Store.open` needs, and a `Copy` for each partition. */
import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { quote } from '../../sdk/protocol/errors.js';
import type { Report } from '../failures.js';
import { CONTROL_PARTITION, logFolder, partitionNumbers } from '../layout.js';
import { type Manifest, newManifest } from '../manifest.js';
import type { StoreSettings } from '../settings.js';
import type { Replication } from '../store.js';
import { BOOKMARK_FILE, hasMissedNulls, readBookmark } from './bookmark.js';
import { Cleaner } from './cleaner.js';
import { Copy } from './copy.js';
import { misconfigured } from './errors.js';
import { loadIdentity } from './identity.js';
import type { TenantNames } from './mapping.js';
import type { KafkaSettings } from './settings.js';
import { patiently, prepareTopic } from './setup.js';
import { PhysicalTopic } from './topic.js';
import { allowBatches, NULLS_KEPT, restingLagMs } from './topic-config.js';

export interface ReplicationOptions {
  folder: string;
  kafka: KafkaSettings;
  store: StoreSettings;
  adminKeys: readonly string[];
  tenantNames: TenantNames;
  report: Report;
}

export class KafkaReplication implements Replication {
  readonly topic: PhysicalTopic;
  readonly cleaner: Cleaner;
  /** By Kafka partition, so the control partition's is last. */
  readonly copies: Copy[] = [];
  nodeId = '';
  readonly #options: ReplicationOptions;
  readonly #closing = new AbortController();

  constructor(options: ReplicationOptions) {
    this.#options = options;
    this.topic = new PhysicalTopic(options.kafka);
    this.cleaner = new Cleaner(this.topic, restingLagMs(options.store.eraseWithinMs), options.report);
    setMaxListeners(0, this.#closing.signal);
  }

  get control(): Copy {
    return this.copies[this.copies.length - 1];
  }

  upstreamOf(partition: number): Copy {
    return partition === CONTROL_PARTITION ? this.control : this.copies[partition];
  }

  async adopt(found: Manifest | undefined): Promise<Manifest> {
    const { folder, kafka, store, adminKeys, tenantNames, report } = this.#options;
    const { topic, cleaner } = this;
    if (found && !found.node) {
      const problem = `The folder ${quote(folder)} holds an embedded gateway's data, which a cluster cannot take over.`;
      throw misconfigured(`${problem} Give --data an empty folder, and move the messages with export and import.`);
    }
    const { partitions, config } = await prepareTopic(topic, kafka, store);
    const local = found ?? { ...newManifest(partitions), node: randomBytes(6).toString('hex') };
    const known = found !== undefined;
    const identity = await patiently(kafka, () => loadIdentity(topic, { partitions, adminKeys, local, known }));
    await patiently(kafka, () => allowBatches(topic, config, kafka.maxBatchBytes));

    const nullsKeptMs = Number(config[NULLS_KEPT]);
    const shared = { topic, cleaner, nullsKeptMs, tenantNames, report, signal: this.#closing.signal };
    for (let index = 0; index <= partitions; index++) {
      const { maxStagedBytes } = kafka;
      this.copies.push(new Copy({ ...shared, maxStagedBytes, index, isControl: index === partitions }));
    }
    this.nodeId = local.node as string;
    if (!found) return { ...local, ...identity };
    return this.#discardUnfit(partitions, nullsKeptMs) ? { ...found } : found;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all(this.copies.map((copy) => copy.close()));
    this.topic.close();
  }

  /** A copy that may have missed nulls would keep what they erased. Returns whether it has made the folder a new one. */
  #discardUnfit(partitions: number, nullsKeptMs: number): boolean {
    const { folder, report } = this.#options;
    const folders = partitionNumbers(partitions).map((partition) => logFolder(folder, partition));
    const bookmarks = folders.map(readBookmark);
    if (bookmarks.every((bookmark) => bookmark && !hasMissedNulls(bookmark, nullsKeptMs))) return false;
    report('warn', 'Rebuilding from Kafka, since the local copy is incomplete or older than delete.retention.ms');
    // The bookmarks go first, so that a crash in between leads here again.
    for (const path of folders) rmSync(join(path, BOOKMARK_FILE), { force: true });
    for (const path of folders) rmSync(path, { recursive: true, force: true });
    return true;
  }
}
