/**
 * How a node follows a partition's owner. It opens a stream there, says what its clients want, and then keeps asking
 * for the next step. One step at a time is on its way, and asking for the next confirms it.
 */
import type { PastMembershipEvents } from '../../../storage/api/members.js';
import type { PartitionEvent } from '../../../storage/api/partition.js';
import type { WantChange } from '../../../storage/api/wants.js';

/**
 * A deletion or a change of members waits this long for a node to confirm a step. So a node throws away a step that
 * took longer to come: it may hold messages whose deletion has been answered.
 */
export const STEP_TIMEOUT_MS = 3000;

/** A call for a stream that has ended throws `Moved`. */
export interface StreamCalls {
  /** The reader chooses the id. */
  open(id: string, index: number, node: string): Promise<void>;
  /** It takes effect at once, and resolves with the end of the log. All that follows is selected by the new wants. */
  change(id: string, changes: WantChange[]): Promise<number>;
  /** Waits up to a second for something to tell. Aborting it ends the stream. */
  next(id: string, signal: AbortSignal): Promise<StreamStep>;
  /** Some of the membership events between two sequences that concern the stream's readers. */
  missed(id: string, after: number, through: number): Promise<PastMembershipEvents>;
  readingMembers(id: string, tenant: number, topic: string): Promise<string[]>;
  /** The nodes on which any of the topic's members is reading. */
  readingNodes(index: number, tenant: number, topic: string): Promise<string[]>;
  /** Resolves when every node that answers has handled the partition's events so far. */
  delivered(index: number): Promise<void>;
}

export interface StreamStep {
  events: PartitionEvent[];
  /** This step and those before it hold every wanted event up to this sequence. */
  passed: number;
}
