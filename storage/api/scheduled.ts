/**
 * Messages that wait for their time. `Partition.publish` schedules a draft that has `deliverAt`. It waits in its
 * topic's partition, which appends it when it is due.
 */
import type { Corrector } from './corrections.js';
import type { StoredMessage } from './message.js';

export interface PartitionSchedule {
  /** In byte order of their topics, and soonest first within a topic. */
  listScheduled(request: ScheduledRead): Promise<ScheduledPage>;
  /** The scheduled messages of a topic that have this id: one for each publisher, and at most `limit`. */
  findScheduled(request: ScheduledId & { limit: number }): Promise<ScheduledSummary[]>;
  /** Resolves when it is durable that the message will never be appended, or with undefined if there is none. */
  cancelScheduled(request: Cancellation): Promise<ScheduledSummary | undefined>;
}

export interface ScheduledId {
  tenant: number;
  topic: string;
  id: string;
}

export interface Cancellation extends ScheduledId {
  publisher: string | undefined;
  /** Leave a message that is due after this time. */
  ifDueBy?: number;
  /** Whose allowance for receipts the record of the cancellation counts toward. */
  author?: Corrector['author'];
}

export interface ScheduledRead {
  tenant: number;
  /** Without it, all of the tenant's topics. */
  topic?: string;
  /** Only this publisher's messages, or with null only those that have no publisher. */
  publisher?: string | null;
  /**
   * In place of `topic`: only the messages that came after this sequence and may have replaced another. They come in
   * the order of their ids, which a new time does not change.
   */
  replacedSince?: number;
  /** The `next` of the page before. */
  after?: string;
  limit: number;
  /** A page holds at least one message if there is one, even when that alone is over this. */
  maxBytes: number;
}

export interface ScheduledSummary {
  topic: string;
  id: string;
  publisher: string | undefined;
  deliverAt: number;
}

export interface ScheduledMessage extends ScheduledSummary {
  /** Why it will never be appended: its topic was sealed by its time, or its record cannot be read. */
  failure: 'sealed' | 'damaged' | undefined;
  /** Undefined if it is damaged. Its `timestamp` is when it was scheduled, and its `offset` means nothing. */
  message: StoredMessage | undefined;
  /** Whether it depends on its publisher's membership. */
  asMember?: true;
  /** Continues the listing behind this message. In byte order, these have the listing's order. */
  after: string;
}

export interface ScheduledPage {
  scheduled: ScheduledMessage[];
  /** Undefined on the last page. */
  next: string | undefined;
}
