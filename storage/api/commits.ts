/**
 * What the gateway may ask of a partition about the offsets that Kafka groups commit. An offset is kept in its topic's
 * partition, and ends with that life of the topic. A view has one in every partition. Groups are ids.
 */

export interface CommitTarget {
  topic: string;
  /** The id of the view that has this name, if one does. */
  view?: number;
}

export interface Commit extends CommitTarget {
  /** A negative one removes the commit. */
  offset: number;
  metadata: string;
  /** If it is given, the commit is `stale` unless the topic has this id. */
  topicId?: number;
  /**
   * If the topic is missing, an offset of 0 without metadata is kept for its name, until another commit replaces it.
   */
  early?: boolean;
}

export interface CommitBatch {
  tenant: number;
  group: number;
  commits: Commit[];
  /** Tokens have less room than keys. */
  byToken: boolean;
  /** A topic that was created after this time takes an offset above 0 only if the group has one there already. */
  doubtAfterMs?: number;
}

export interface CommitResult {
  /** `full` means that the group has no more room for topics or metadata. `doubtful` is by `doubtAfterMs`. */
  outcome: 'stored' | 'missing' | 'stale' | 'doubtful' | 'full';
  /** Of the topic as it is now, or 0 if it is missing. */
  topicId: number;
  nextOffset: number;
}

/** A commit beside its topic's range. For a view, `topicId` is the view's id, and the range is of sequences. */
export interface Committed extends CommitTarget {
  topicId: number;
  /** -1 if the group has committed none. */
  offset: number;
  metadata: string;
  firstOffset: number;
  nextOffset: number;
}

export interface PartitionCommits {
  /** Each commit stands alone, and has one result. One that changes nothing writes nothing. */
  commitOffsets(batch: CommitBatch): Promise<CommitResult[]>;
  /**
   * One answer for each target, undefined for a missing topic unless it has an early commit. Its `topicId` is then 0.
   */
  findCommits(tenant: number, group: number, targets: CommitTarget[]): Promise<(Committed | undefined)[]>;
  /** All but the group's early commits, in no order. A view's `topic` is empty, and the view may be gone. */
  listCommits(tenant: number, group: number): Promise<Committed[]>;
  dropCommits(tenant: number, group: number): Promise<void>;
}
