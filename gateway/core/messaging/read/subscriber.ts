/** What the hub needs of an open read. */
import type { MembershipEvent } from '../../../../storage/api/members.js';
import type { Signal } from '../../api/signal.js';
import type { LiveBatch } from './live-buffer.js';
import type { ReadAccess } from './read-access.js';
import type { ReadPlan } from './read-plan.js';
import type { RemovalScope } from './reader.js';

/** The hub calls these for each event of a partition, so they only take note, and never throw. */
export interface Subscriber {
  readonly plan: ReadAccess & Pick<ReadPlan, 'tenant' | 'single' | 'topics' | 'signals'>;
  /** Set if it only holds a right and reads nothing, so that it does not keep a topic from being deleted. */
  readonly passive?: boolean;
  /** Without `mayKeep` the batch is not the subscriber's to read: it only says that the log has grown. */
  offer(partition: number, batch: LiveBatch, mayKeep: boolean): void;
  membershipChanged(partition: number, event: MembershipEvent): void;
  removed(partition: number, removal: RemovalScope): void;
  signal(signal: Signal): void;
}
