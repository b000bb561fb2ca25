/** A position in one topic or in many, and the way forward from it. */

import type { Cursor } from '../../../../sdk/protocol/cursor.js';
import { quote, TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { Store } from '../../../../storage/api/store.js';
import type { Party } from '../../../scheduling/party.js';
import type { Scheduler } from '../../../scheduling/scheduler.js';
import type { Page } from '../../api/messaging.js';
import type { LiveBatch } from './live-buffer.js';
import type { NamedMemberships } from './named-memberships.js';
import type { ReadAccess } from './read-access.js';
import type { ReadPlan } from './read-plan.js';

export interface PageBounds {
  limit: number;
  maxBytes: number;
  /** See `TopicRead`. */
  strict?: boolean;
}

/** What reading needs of the store. */
export type ReadSource = Pick<Store, 'id' | 'partitions' | 'partitionOf' | 'keyedHash' | 'wasRolledBack'>;

/** A plan, the rights by which it reads, and the party whose turns and memory it uses. */
export interface PartyPlan extends ReadPlan, ReadAccess {
  memberships: NamedMemberships | undefined;
  party: Party;
  scheduler: Scheduler;
}

/**
 * What a deletion may have removed: some messages, or a topic that the reader depends on. With `named`, that topic did
 * exist. With `unknown`, the hub has missed events, so messages may also have been added.
 */
export type RemovalScope = 'messages' | 'topic' | 'named' | 'unknown';

export interface Reader {
  readonly cursor: Cursor;
  readonly ended: boolean;
  /** Whether the next page must come from the log. */
  readonly behind: boolean;
  /** Whether it holds live messages. */
  readonly holding: boolean;

  /** The next page, which may be empty. One call at a time. */
  read(bounds: PageBounds): Promise<Page>;
  /**
   * The same from live messages alone, within the party's turn. Undefined if the reader is `behind`, or falls behind.
   */
  readHeld(bounds: PageBounds): Page | undefined;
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
