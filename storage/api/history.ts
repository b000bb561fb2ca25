/**
 * What an exact export and its import ask of a partition. Both speak of names and offsets, since another store gives
 * the same messages other partitions and sequences. Every write here can be repeated, and then changes nothing.
 */
import type { Commit } from './commits.js';
import type { Cause, GroupSpec, Isolation } from './groups.js';
import type { Draft } from './message.js';
import type { TopicSettings } from './rules.js';

export interface PartitionHistory {
  /** Like `listTopics`, but each topic ends where it did at the sequence `through`, and later ones are left out. */
  listTopicsAt(tenant: number, through: number, range: { after?: string; limit: number }): Promise<TopicsPage>;
  /**
   * A Kafka group's commits in topics, none of them beyond where its topic ended at `through`. `hasEarly` says that
   * `findCommits` may know more.
   */
  listCommitsAt(tenant: number, group: number, through: number): Promise<{ commits: Commit[]; hasEarly: boolean }>;
  /** Up to `limit` of the topics that a group has left unfinished behind its scan, in order of topic id. */
  readProgress(group: GroupSpec, range: { after: number; limit: number }): Promise<ProgressPage>;
  /** A page of the dead letters that a group has redriven. `after` is the `next` of the page before. */
  readRedriven(group: GroupSpec, after: string | undefined): Promise<RedrivenPage>;
  /**
   * Stores each message at its own offset, unless its topic has passed that. It passes guards, and fails with
   * `quota_exceeded` at the first message that does not fit, having stored those before it. A correction removes the
   * message that it replaces, and its first version.
   */
  restoreMessages(tenant: number, drafts: Draft[], offsets: number[]): Promise<void>;
  /** Creates the topics that are missing, gives each its `shape` if it has one, and resolves with their ids. */
  restoreTopics(tenant: number, topics: { topic: string; shape?: TopicShape }[]): Promise<number[]>;
  /** For a group that no worker has used. A topic that it already has unfinished stays as it is. */
  restoreProgress(
    group: GroupSpec,
    progress: { topics: TopicProgress[]; letters?: RedrivenLetter[]; filterFailures?: number },
  ): Promise<void>;
}

/** The part of a `TopicState` that is the same in any store. */
export interface TopicShape {
  firstOffset: number;
  nextOffset: number;
  sealed: boolean;
  createdAt: number;
  lastPublishAt: number | null;
  settings: TopicSettings;
}

export interface TopicsPage {
  topics: (TopicShape & { topic: string })[];
  next: string | undefined;
}

export interface ProgressPage {
  /** The last sequence that the group's scan has passed. */
  position: number;
  filterFailures: number;
  topics: TopicProgress[];
  next: number | undefined;
}

export interface TopicProgress {
  topic: string;
  /** Everything below this offset is finished. */
  offset: number;
  /** The messages from there on that have failed, or that were finished before an earlier one. */
  statuses?: OffsetStatus[];
}

export interface RedrivenPage {
  letters: RedrivenLetter[];
  next: string | undefined;
}

/** A place in a dead-letter topic. */
export interface RedrivenLetter {
  topic: string;
  offset: number;
  /** A redrive passes over the letters `below` this one, or over this `redriven` one. A `queued` one is unfinished. */
  state: 'below' | 'redriven' | 'queued';
  /** For a queued letter that has failed again. */
  status?: OffsetStatus;
}

export interface OffsetStatus {
  offset: number;
  attempts: number;
  cause: Cause | 'done';
  reason?: string;
  failedAt: number;
  delayMs?: number;
  isolation: Isolation;
  /** Whether it has had its last attempt, and is yet to be copied as a dead letter. */
  deadLettering?: boolean;
}
