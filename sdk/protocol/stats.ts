/** The answer of `GET /v1/stats`: the whole gateway, over all tenants. It names no topic and no tenant. */
import type { ErrorCode } from './errors.js';

/** One log file, or in a long log several neighbours taken together. */
export interface SegmentSpan {
  files: number;
  bytes: number;
  /** Deleted, expired or superseded, and waiting for compaction. */
  deadBytes: number;
  /** False for the file that is being written. */
  sealed: boolean;
}

export interface PartitionSummary {
  partition: number;
  /** Set on a cluster's node that has no whole copy of the partition. The figures are then its owner's. */
  elsewhere?: true;
  /** Why writes are refused, or null while they are taken. */
  refusing: 'storage_full' | 'unavailable' | null;
  topics: number;
  bytes: number;
  deadBytes: number;
  /** From 0 to 1 while compaction runs, and otherwise null. */
  compaction: number | null;
  /** Oldest first, and at most 128. */
  segments: SegmentSpan[];
}

/** Counted since `startedAt`. A rate is the difference between two answers, over that of their `at`. */
export interface Totals {
  published: number;
  delivered: number;
  syncs: number;
  syncMs: number;
  bytesAppended: number;
  bytesRewritten: number;
  bytesReclaimed: number;
  compactionPasses: number;
  checkpoints: number;
}

/** A node's part in its cluster. */
export interface ClusterStats {
  node: string;
  kafkaReachable: boolean;
  /** How long ago the node was last caught up with Kafka. Null before the first time, and if it can read no more. */
  kafkaLagMs: number | null;
  /** How far its clock is ahead of the cluster's. */
  clockSkewMs: number;
  /** The flags that nodes must agree on, and in which another differs from this one. */
  differingSettings: string[];
}

export interface Stats {
  at: number;
  startedAt: number;
  ready: boolean;
  /** Why it is not ready. */
  problem?: string;
  /** Only with `--kafka`. */
  cluster?: ClusterStats;
  topics: number;
  /** The size of the log, dead bytes included. */
  bytes: number;
  deadBytes: number;
  /** WebSockets, event streams, long-polls and exports. */
  connections: number;
  subscriptions: number;
  memoryBytes: number;
  /** Deletions that are not erased yet, and those of them that are past their deadline. */
  erasures: { pending: number; overdue: number };
  totals: Totals;
  /** Requests and messages refused since `startedAt`. */
  refusals: Partial<Record<ErrorCode, number>>;
  partitions: PartitionSummary[];
}
