/** Tells those who watch a partition of what has become durable. They outlast the partition's engines. */

import type { StoredMessage } from '../../api/message.js';
import { LoggedMessage } from '../../log/logged-message.js';
import { RecordType, RecordView } from '../../log/record.js';

/** Hears each `PartitionEvent` inside the commit, on the partition's own thread. It must not throw. */
export interface PartitionWatcher {
  wants(tenant: number): boolean;
  published(messages: StoredMessage[]): void;
  removed(tenant: number, topic: string | undefined, ending?: readonly string[]): void;
}

export class Watchers {
  readonly #partition: number;
  readonly #watchers = new Set<PartitionWatcher>();

  constructor(partition: number) {
    this.#partition = partition;
  }

  add(watcher: PartitionWatcher): () => void {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  /** The commit's buffer is about to be reused, so wanted messages point into a copy of it. */
  published(records: Buffer): void {
    for (const watcher of this.#watchers) {
      const record = new RecordView(records);
      const messages: LoggedMessage[] = [];
      let tenant = -1;
      let wanted = false;
      for (; record.start < records.length; record.start = record.end) {
        if (record.type !== RecordType.Message) continue;
        if (record.tenant !== tenant) {
          tenant = record.tenant;
          wanted = watcher.wants(tenant);
        }
        if (!wanted) continue;
        if (messages.length === 0) record.over(Buffer.from(records));
        messages.push(new LoggedMessage(this.#partition, record));
      }
      if (messages.length > 0) watcher.published(messages);
    }
  }

  removed(tenant: number, topic: string | undefined, ending?: readonly string[]): void {
    for (const watcher of this.#watchers) watcher.removed(tenant, topic, ending);
  }
}
