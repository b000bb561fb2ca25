/** The calls that one node can make of another. `RemoteNode` sends them over a link, and `link-service.ts` answers. */

import type { ClusterNode } from '../../../sdk/protocol/api.js';
import type { Partition, PartitionStats, PublishBatch, PublishResults, Usage } from '../../../storage/api/partition.js';
import type { Ceiling, RoomHolder, Usages } from '../../../storage/api/quota-turns.js';
import type { Question } from '../../core/api/nodes.js';
import type { SentSignal } from '../../core/api/signal.js';
import type { AuditEvent } from '../../core/audit/audit.js';
import type { Principal } from '../../core/auth/principal.js';
import type { Restrictions } from '../../core/control/control-plane.js';
import type { CoordinatorCall } from '../../core/kafka-groups/coordinator.js';
import type { OperationResult } from '../../core/operations/operation.js';
import type { Interest } from '../../core/presence/relay.js';
import type { PresenceEntry } from '../../core/presence/room.js';
import type { ConnectionCounts } from '../../core/tenants/connection-quota.js';
import type { BucketLevel } from '../../core/tenants/token-bucket.js';
import type { Party } from '../../scheduling/party.js';
import type { ClockReading } from '../clocks/clock-check.js';
import type { Charge } from '../rates/rate-ledger.js';
import type { StreamCalls } from '../streams/protocol.js';

/** The methods that are forwarded unchanged to a partition's owner. `cluster-partition.ts` handles the others. */
export type OwnerMethod = Exclude<
  keyof Partition,
  'index' | 'publish' | 'erase' | 'watch' | 'stats' | 'listCorrections'
>;
export type ArgumentsOf<M extends OwnerMethod> = Parameters<Partition[M]>;
export type ResultOf<M extends OwnerMethod> = Awaited<ReturnType<Partition[M]>>;

/** Calls one of a group of methods by its name, on this node or on another. */
export type CallsTo<Calls extends Record<keyof Calls, (...args: never[]) => Promise<unknown>>> = <
  M extends keyof Calls,
>(
  method: M,
  ...args: Parameters<Calls[M]>
) => ReturnType<Calls[M]>;

export function callsTo<Calls extends Record<keyof Calls, (...args: never[]) => Promise<unknown>>>(
  calls: Calls,
): CallsTo<Calls> {
  return (method, ...args) => Reflect.apply(calls[method], calls, args) as never;
}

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
  /** These two do not wait for Kafka. */
  stats(index: number): Promise<PartitionStats>;
  listCorrections(index: number, after: number): ReturnType<Partition['listCorrections']>;
  /** They wait for nothing, not even for the control partition, so that no later call overtakes them. */
  streams: CallsTo<StreamCalls>;
  /** Whether the node takes calls as the partition's owner. */
  serves(index: number): Promise<boolean>;
}

/** What a node's gateway does beside that. */
export interface GatewayCalls {
  /** Runs on the owner of the control partition. */
  operation(operation: ForwardedOperation, signal: AbortSignal | undefined): Promise<OperationResult>;
  /** Runs there too. */
  coordinate(call: CoordinatorCall): Promise<unknown>;
  /** For the control partition's owner: writes an audit entry. */
  audit(principal: Principal, entry: AuditEvent): Promise<void>;
  /** Asks that owner for a lease. Resolves with the offset of the control partition that the node must reach first. */
  lease(node: string): Promise<number>;
  /** Tells that owner what the sender has taken of tenants' rates. Resolves with what the whole cluster has. */
  charge(charges: Charge[]): Promise<BucketLevel[]>;
  countConnections(party: Party): Promise<ConnectionCounts>;
  /** Answers one of `NodeQuestions`, and says which node has answered. */
  ask(name: Question, args: unknown[]): Promise<{ node: string; answer: unknown }>;
  /** The names within a pattern that the node's own subscribers spell out. */
  subscribed(tenant: number, pattern: string): Promise<string[]>;
  /** For each topic, the ids of the lives that a Kafka client's connections to the node are reading. */
  livesRead(client: string, topics: string[]): Promise<number[][]>;
  /** Takes another node's signals, presence and interests. False asks it to send all of its items again. */
  relay(batch: RelayBatch): Promise<boolean>;
  /** Has the node hand its share to the others, until it is restarted. */
  drain(): Promise<void>;
  /** Whether the node can link to a registered one. */
  reaches(node: string): Promise<boolean>;
  quotas: CallsTo<QuotaCalls>;
  /** It waits for nothing, not even for the control partition. */
  status(): Promise<NodeStatus>;
}

/** See `StorageQuotas`. */
export interface QuotaCalls extends Pick<RoomHolder, 'yieldRoom' | 'runTurn'> {
  setCeiling(tenant: number, ceiling: Ceiling, all: Usages): Promise<void>;
  giveTurn(asker: string, tenant: number, ticket: number): Promise<void>;
  /** The tenant's usage in this node's copy of a partition, whether or not it is the owner. */
  usageInCopy(tenant: number, partition: number): Promise<Usage>;
}

export interface ForwardedOperation {
  name: string;
  principal: Principal;
  input: { params: unknown; query: unknown; body: unknown; prepared?: unknown };
  /** Those of the node that took the request. */
  restrictions?: Restrictions;
}

export type RelayItem = PresenceEntry | Interest;

export interface RelayBatch {
  /** The sender's id and run, and a number that rises with each batch that it sends. */
  node: string;
  run: string;
  sequence: number;
  /** The sender starts to send all of its items. Those that have not come when a batch is `complete` are gone. */
  restart: boolean;
  complete: boolean;
  /** An id without an item has ended. */
  changes: [id: string, item: RelayItem | undefined][];
  /** It rises with each new interest of the sender's. It counts, as `answers` does, only in a `complete` batch. */
  version: number;
  /** The version of the receiver's interests for which all presence has been sent. */
  answers: { run: string; version: number } | undefined;
  signals: { sender: Party; signal: SentSignal }[];
}

export interface NodeStatus extends ClockReading, Pick<ClusterNode, 'copies' | 'lagMs' | 'draining'> {
  run: string;
  /** What Kafka has lost, if the node knows of a loss. */
  loss: string | undefined;
  problem: string | undefined;
}

/** Each call as it crosses a link. A lane goes by its number, and the signal of an operation as a cancellation. */
export type LinkCalls = Omit<PartitionCalls & GatewayCalls, 'openLane' | 'operation'> & {
  publish(index: number, lane: number, batch: PublishBatch): Promise<PublishResults>;
  operation(operation: ForwardedOperation): Promise<OperationResult>;
};
export type LinkCall = { [Name in keyof LinkCalls]: [Name, ...Parameters<LinkCalls[Name]>] }[keyof LinkCalls];
