/** Tells those who watch a partition of what has become durable. They outlast the partition's engines. */

import type { MembershipEvent } from '../../api/members.js';
import type { StoredMessage } from '../../api/message.js';
import { LoggedMessage } from '../../log/logged-message.js';
import { RecordType, RecordView } from '../../log/record.js';
import { membershipEventOf } from '../../state/memberships.js';

/** Hears each `PartitionEvent` inside the commit, on the partition's own thread. It must not throw. */
export interface PartitionWatcher {
  wants(tenant: number): boolean;
  published(messages: StoredMessage[]): void;
  /** While it is false, no record is examined for a change of membership. */
  readonly wantsMemberships?: boolean;
  membershipChanged?(event: MembershipEvent): void;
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

  /** The commit's buffer is about to be reused, so wanted messages point into a copy of it, which watchers share. */
  published(records: Buffer): void {
    let copy: Buffer | undefined;
    /** With several watchers: the messages that have been made, by their place in the commit. */
    const made: LoggedMessage[] | undefined = this.#watchers.size > 1 ? [] : undefined;
    for (const watcher of this.#watchers) {
      const record = new RecordView(records);
      let messages: LoggedMessage[] = [];
      let tenant = -1;
      let wanted = false;
      for (let place = 0; record.start < records.length; record.start = record.end, place++) {
        if (record.type !== RecordType.Message) {
          const event = watcher.wantsMemberships && membershipEventOf(record);
          if (!event || !watcher.wants(event.tenant)) continue;
          if (messages.length > 0) watcher.published(messages);
          messages = [];
          watcher.membershipChanged?.(event);
          continue;
        }
        if (record.tenant !== tenant) {
          tenant = record.tenant;
          wanted = watcher.wants(tenant);
        }
        if (!wanted) continue;
        copy ??= Buffer.from(records);
        if (record.bytes !== copy) record.over(copy);
        const message = made?.[place] ?? new LoggedMessage(this.#partition, record);
        if (made) made[place] = message;
        messages.push(message);
      }
      if (messages.length > 0) watcher.published(messages);
    }
  }

  removed(tenant: number, topic: string | undefined, ending?: readonly string[]): void {
    for (const watcher of this.#watchers) watcher.removed(tenant, topic, ending);
  }
}
