/** A position in one topic or in many, and the way forward from it. */

import type { Cursor } from '../../../../sdk/protocol/cursor.js';
import { quote, TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { Store } from '../../../../storage/api/store.js';
import type { Party } from '../../../scheduling/party.js';
import type { Scheduler } from '../../../scheduling/scheduler.js';
import type { Page } from '../../api/messaging.js';
import type { LiveBatch } from './live-buffer.js';
import type { ReadPlan } from './read-plan.js';

export interface PageBounds {
  limit: number;
  maxBytes: number;
}

/** What reading needs of the store. */
export type ReadSource = Pick<Store, 'id' | 'partitions' | 'partitionOf' | 'wasRolledBack'>;

/** A plan, and the party whose turns and memory the read uses. */
export interface PartyPlan extends ReadPlan {
  party: Party;
  scheduler: Scheduler;
}

/** What a deletion may have removed: some messages, or the reader's one topic. With `named`, that topic did exist. */
export type RemovalScope = 'messages' | 'topic' | 'named';

export interface Reader {
  readonly cursor: Cursor;
  readonly ended: boolean;
  /** Whether the next page must come from the log. */
  readonly behind: boolean;
  /** Whether it holds live messages. */
  readonly holding: boolean;

  /** The next page, which may be empty. One call at a time. */
  read(bounds: PageBounds): Promise<Page>;
  /** Tells of live messages. Without `keep`, the reader will fetch them from the log when asked. */
  offer(partition: number, batch: LiveBatch, keep: boolean): void;
  removed(partition: number, removal: RemovalScope): void;
  /** Drops the live messages that it holds. */
  dropHeld(): void;
}

export function topicNotFound(topic: string): TopicmuxError {
  const message = `The topic ${quote(topic)} does not exist. Check its name, or publish to it first.`;
  return new TopicmuxError('topic_not_found', message);
}

export function rolledBack(firstOffset?: number): TopicmuxError {
  const message =
    'The cursor is from history that was lost, in a restore or with the end of a log. Start again without it.';
  return new TopicmuxError('cursor_expired', message, firstOffset === undefined ? {} : { firstOffset });
}
