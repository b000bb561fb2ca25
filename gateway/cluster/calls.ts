/** The calls that one node can make of another. `RemoteNode` sends them over a link, and `link-service.ts` answers. */

import type { Partition, PublishBatch, PublishResults } from '../../storage/api/partition.js';
import type { AuthenticateOptions } from '../core/api/caller.js';
import type { Restrictions } from '../core/control/control-plane.js';
import type { OperationResult } from '../core/operations/operation.js';
import type { ClockReading } from './clock-check.js';

/** The methods that are forwarded unchanged to a partition's owner. `cluster-partition.ts` handles the others. */
export type OwnerMethod = Exclude<keyof Partition, 'index' | 'publish' | 'erase' | 'watch' | 'stats'>;
export type ArgumentsOf<M extends OwnerMethod> = Parameters<Partition[M]>;
export type ResultOf<M extends OwnerMethod> = Awaited<ReturnType<Partition[M]>>;

/** One ordered path for publishes to one owner. */
export type Lane = (batch: PublishBatch) => Promise<PublishResults>;

/** What a node does with its copies of the partitions. A call that needs the owner throws `Moved` on any other node. */
export interface PartitionCalls {
  partition<M extends OwnerMethod>(index: number, method: M, args: ArgumentsOf<M>): Promise<ResultOf<M>>;
  openLane(index: number): Promise<Lane>;
  /** Erases on the owner and in Kafka, and resolves with the offset to pass to `purge`. */
  erase(index: number, deadlineMs: number): Promise<number>;
  /** How far that erasure has got. */
  progress(index: number): Promise<number>;
  purge(index: number, offset: number, deadlineMs: number): Promise<void>;
  /** Resolves when the node's copy has everything that was acknowledged before the call. */
  catchUp(index: number): Promise<void>;
  /** Whether the node takes calls as the partition's owner. */
  serves(index: number): Promise<boolean>;
}

/** What a node's gateway does beside that. */
export interface GatewayCalls {
  /** Runs on the owner of the control partition. */
  operation(operation: ForwardedOperation, signal: AbortSignal | undefined): Promise<OperationResult>;
  /** The names within a pattern that the node's own subscribers spell out. */
  subscribed(tenant: number, pattern: string): Promise<string[]>;
  /** It waits for nothing, not even for the control partition. */
  status(): Promise<NodeStatus>;
}

export interface ForwardedOperation {
  name: string;
  credential?: string;
  options?: AuthenticateOptions;
  input: { params: unknown; query: unknown; body: unknown };
  /** Those of the node that took the request. */
  restrictions?: Restrictions;
}

export interface NodeStatus extends ClockReading {
  run: string;
  problem: string | undefined;
}

/** Each call as it crosses a link. A lane goes by its number, and the signal of an operation as a cancellation. */
export type LinkCalls = Omit<PartitionCalls & GatewayCalls, 'openLane' | 'operation'> & {
  publish(index: number, lane: number, batch: PublishBatch): Promise<PublishResults>;
  operation(operation: ForwardedOperation): Promise<OperationResult>;
};
export type LinkCall = { [Name in keyof LinkCalls]: [Name, ...Parameters<LinkCalls[Name]>] }[keyof LinkCalls];
