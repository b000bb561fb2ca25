/** A real store on the fake disk and clock, and short ways to use it. */

import { onTestFinished } from 'vitest';
import { Scheduler } from '../../gateway/scheduling/scheduler.js';
import { Draft, type DraftOptions, Format } from '../../storage/api/message.js';
import type { DeletionTarget } from '../../storage/api/partition.js';
import type { Rules } from '../../storage/api/rules.js';
import { DEFAULT_STORE_SETTINGS, type StoreSettings } from '../../storage/api/settings.js';
import { topicHash } from '../../storage/api/topic-hash.js';
import { LocalStore } from '../../storage/store/local-store.js';
import { FakeClock } from '../simulator/fake-clock.js';
import { FakeDisk, type FakeDiskOptions, type Restart } from '../simulator/fake-disk.js';

export const TENANT = 1;
export const FOLDER = '/data';
export const PARTITION_FOLDER = `${FOLDER}/partition-00`;

const NO_RULES: Rules = {
  tenant: () => ({ maxTopics: undefined, maxStoredBytes: undefined, policy: undefined }),
  reserved: {},
};

export function draftOf(topic: string, text: string, options?: DraftOptions) {
  const draft = Draft.of(topic, Buffer.from(text), Format.Text, options);
  draft.hash = topicHash(TENANT, draft.topicBytes, 0, draft.topicEnd);
  return draft;
}

/** One partition, closed and removed when the test ends. */
export class Rig {
  readonly clock = new FakeClock();
  readonly reports: string[] = [];
  readonly settings: StoreSettings;
  rules = NO_RULES;
  disk: FakeDisk;
  store!: LocalStore;
  #lastIntent = 0;

  constructor(settings: Partial<StoreSettings> = {}, disk: FakeDiskOptions = {}) {
    const small = { partitions: 1, cacheBytes: 2 ** 16, compactionBytesPerSecond: 2 ** 50 };
    this.settings = { ...DEFAULT_STORE_SETTINGS, ...small, ...settings };
    this.disk = new FakeDisk(disk);
    onTestFinished(() => this.dispose());
  }

  static async open(settings?: Partial<StoreSettings>, disk?: FakeDiskOptions) {
    const rig = new Rig(settings, disk);
    await rig.open();
    return rig;
  }

  get partition() {
    return this.store.partitions[0];
  }

  async open() {
    const { settings, clock, disk, rules } = this;
    const report = (_level: string, message: string) => void this.reports.push(message);
    this.store = await LocalStore.open({
      folder: FOLDER,
      settings,
      clock,
      disk,
      rules: () => rules,
      report,
      scheduler: new Scheduler(clock),
    });
  }

  /** Ends the process, and by default the power too. */
  async crash(restart?: Restart) {
    this.disk.crash();
    await this.store?.close();
    this.disk = this.disk.restart(restart);
  }

  async restart(restart?: Restart) {
    await this.crash(restart);
    await this.open();
  }

  async dispose() {
    this.disk.crash();
    await this.store?.close();
    this.disk.dispose();
  }

  publish(topic: string, ...texts: string[]) {
    return this.partition.publish({ tenant: TENANT, drafts: texts.map((text) => draftOf(topic, text)), atomic: false });
  }

  async read(topic: string) {
    const bounds = { tenant: TENANT, limit: 10_000, maxBytes: 2 ** 24 };
    const { messages } = await this.partition.readTopic({ ...bounds, topic, start: { offset: 0 } });
    return messages.map(({ payload }) => payload.toString());
  }

  delete(target: DeletionTarget) {
    return this.partition.apply([{ id: ++this.#lastIntent, tenant: TENANT, target }]);
  }

  erase() {
    return this.partition.erase(this.clock.now());
  }

  /** The first partition's segments, oldest first. */
  segments() {
    return this.disk.paths().filter((path) => path.startsWith(PARTITION_FOLDER) && path.endsWith('.log'));
  }
}
