/**
 * What a cluster may ask of a store whose logs are on Kafka. Each node holds a copy of the control partition, and of
 * its share of the others. A copy follows its Kafka partition, or leads it for a *term* while this node is the
 * partition's owner. A *note* is a record that the cluster writes to Kafka for itself, such as a node's registration
 * or a *claim* to own a partition.
 */
import type { EventEmitter } from 'node:events';
import type { Clock } from './clock.js';
import type { InFlight } from './in-flight.js';

export interface Replication {
  /** One for each Kafka partition, held here or not, in their order. So the control partition's is last. */
  readonly copies: readonly PartitionCopy[];
  readonly control: PartitionCopy;
  /** The id that the data folder was given when it was made. */
  readonly nodeId: string;
  /** Why this node cannot use the Kafka topic, if it cannot. */
  readonly problem: string | undefined;
  /** Whether that is because it has seen Kafka lose records. */
  readonly sawLoss: boolean;
  readonly nodeFile: NodeFile;
  readonly packing: Packing;
  /** Makes this node's member of the Kafka group. It joins only when it is started. */
  createMembership(self: () => MemberSettings): GroupMembership;
  /** Registers a node in the control partition, or retires it if there is no note. Resolves with the note's offset. */
  writeNote(id: string, note: Omit<RegisteredNode, 'id'> | undefined): Promise<number>;
  /** Tells the nodes without a copy who owns a data partition. Resolves when this node has read the note back. */
  announceOwner(index: number, owner: Owner): Promise<void>;
  /** Rejects if Kafka does not answer. */
  ping(): Promise<unknown>;
  /** Whether the clock is known to be within `toleranceMs` of a broker's. */
  matchesBroker(clock: Clock, toleranceMs: number): Promise<boolean>;
  /** Stops using Kafka. Every copy must have resigned first. */
  close(): Promise<void>;
}

/**
 * A copy is `building` until it has caught up, whether it is new or was found in the folder at the start. While it is
 * `absent`, calls on it and on its partition are refused. The control partition's is always `ready`.
 */
export type CopyState = 'absent' | 'building' | 'ready';

export interface PartitionCopy {
  readonly index: number;
  readonly state: CopyState;
  /** As far as this node has heard: from the copy if it is ready, and otherwise from the control partition. */
  readonly owner: Owner | null;
  readonly position: Readonly<CopyPosition>;
  readonly leading: boolean;
  /** Whether it has never caught up, in this run or an earlier one. */
  readonly partial: boolean;
  /** Whether it takes new calls as the owner. */
  readonly serving: boolean;
  /** How long ago the copy was last known to have everything, or `Infinity` if it can take nothing more. */
  readonly lagMs: number;
  /** Whether it can take nothing more until the node is restarted. */
  readonly broken: boolean;
  /** From 0 to 1: how much of its Kafka partition it has read. */
  readonly progress: number;
  /** From 0 to 1, for the erasure that this node is running as the owner. */
  readonly erasureProgress: number;
  /** Emits `owner` and `state` when those change. */
  readonly events: EventEmitter;
  /** The calls that a handover lets finish. */
  readonly inFlight: InFlight;
  /** Begins a copy that is absent, and follows Kafka with it. */
  build(): Promise<void>;
  /** Removes the copy's files, unless it leads. Resolves with whether it has removed any. */
  remove(): Promise<boolean>;
  follow(): void;
  /** Resolves when the copy has everything that any node had acknowledged before the call. */
  current(signal?: AbortSignal): Promise<void>;
  /** Whether the copy has everything before this Kafka offset. `reach` waits for that. */
  has(offset: number): boolean;
  reach(offset: number): Promise<void>;
  /** Appends a claim to the partition. If it counts, the copy begins to lead and the result is true. */
  claim(claim: Claim): Promise<boolean>;
  /** The owner calls this every second or so. */
  heartbeat(): Promise<void>;
  /** Finishes what is staged if it still can, gives the partition up, and follows it again. */
  resign(): Promise<void>;
  /** As the owner: erases here and in Kafka. Resolves with the offset that other copies must pass to `purge`. */
  erase(deadlineMs: number): Promise<number>;
  /** Resolves when nothing that was erased from Kafka before `offset` is in any of this copy's files. */
  purge(offset: number, deadlineMs: number): Promise<void>;
  /** Rebuilds the state from the log when the copy next catches up. `has` is false until then. */
  invalidate(): void;
}

/** What a copy has learnt from its Kafka partition so far. */
export interface CopyPosition {
  /** The next Kafka offset to read. */
  offset: number;
  /** The offset of the latest claim that counted. */
  epoch: number;
  owner: Owner | null;
  /** In the control partition: every node that has a folder. */
  nodes: RegisteredNode[];
  /** There too: the owner that each data partition last announced. */
  owners?: Record<number, Owner>;
  /** There too: the losses that nodes have seen. */
  losses?: Loss[];
}

/** A node's word that Kafka no longer has records that it holds. It counts until that node is retired. */
export interface Loss {
  seenBy: string;
  partition: number;
  /** The nodes that were registered then. Those that are given new folders go on without the records. */
  nodes: string[];
}

/** What a node tells the group's leader, beside which copies it has. */
export interface MemberSettings {
  node: string;
  refusesDeletions: boolean;
  standbys: number;
  /** It is to hold nothing, once others have its share. */
  draining: boolean;
}

/** How the group's leader has shared out the partitions. Outside the group, every list is empty. */
export interface GroupTable {
  /** The nodes in the group, as of the last time that this one joined. */
  readonly members: readonly string[];
  /** The node that each partition has been given to. */
  readonly assignment: readonly string[];
  /** For each data partition, the nodes that are to hold it: its owner and standbys, once all have caught up. */
  readonly holders: readonly (readonly string[])[];
  /** For each data partition, the other nodes that keep their copies until then. */
  readonly leaving: readonly (readonly string[])[];
  /** The data partitions of which no node has a copy that has caught up. */
  readonly rebuilding: readonly number[];
}

/** This node's place in the Kafka group that shares out the partitions. */
export interface GroupMembership extends GroupTable {
  /** Whether this node is not rejoining, and the table was made knowing of all its copies that have caught up. */
  readonly informed: boolean;
  /** Set when the brokers refuse this node for a reason that will not pass. */
  readonly refusal: Error | undefined;
  readonly active: boolean;
  /** Emits `changed` when the table or `refusal` does. */
  readonly events: EventEmitter;
  /** It may follow a `leave` that has ended. */
  start(): void;
  /** Whether the coordinator says, now, that `assignment` is the group's latest. */
  confirm(): Promise<boolean>;
  /** Tells the group, so that the others need not wait for this node's session to time out. */
  leave(): Promise<void>;
}

/** Lets the arguments and results of a partition's methods go through a structured clone with their classes. */
export interface Packing {
  pack(value: unknown): unknown;
  /** `signal` gives what takes the place of a packed signal: one that aborts when the caller's does. */
  unpack(clone: unknown, signal?: () => AbortSignal | undefined): unknown;
}

/** What a node remembers about itself between starts. */
export interface NodeFile {
  /** Undefined if the file is missing or damaged. */
  read(): NodeFacts | undefined;
  write(facts: NodeFacts): Promise<void>;
  /** Identifies the data folder. A rename keeps it, and a copy of the files does not. */
  fingerprint(): string;
}

export interface NodeFacts {
  id: string;
  /** The folder that the id was given to, as its fingerprint. */
  folder: string;
  /** The runs of which one is in the node's note, unless another folder has registered under the id. */
  runs: string[];
  /** The shared settings that were last in force. The next start replays its logs by them. */
  settings?: Record<string, number>;
  /** The folder may hold what has been erased while no receipt waited for it. */
  mustPurge?: boolean;
  /** The node's clock has been ahead, so its state may lack guards and message ids that have yet to expire. */
  mustRebuild?: boolean;
}

export interface NodeAddress {
  id: string;
  url: string;
}

/** What a node says about itself in its `node:` note. Format 1 has only the address. */
export interface RegisteredNode extends NodeAddress {
  /** Different for each start. It tells apart two folders that have one id. */
  run?: string;
  /** Its values of the settings that nodes must agree on. */
  settings?: Record<string, number>;
  /** Where Kafka's clients reach it, if it serves them. */
  kafkaApi?: { host: string; port: number };
}

export interface Owner extends NodeAddress {
  /** Different for each time that a node takes a partition. It lasts across the claims that renew it. */
  term: string;
}

export interface Claim {
  /** The epoch that it ends, or -1 for the first claim. */
  after: number;
  /** Null gives the partition up. */
  owner: Owner | null;
}
