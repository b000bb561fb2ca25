/**
 * What the gateway may ask of a partition. Every call is asynchronous and takes and gives data, never a callback, so
 * that it can cross to another thread or node. Names arrive validated and in NFC; tenants are ids.
 *
 * A call fails only with a `TopicmuxError`: `unavailable`, `storage_full` or `data_corrupt`, unless it says otherwise.
 */
import type { OvertakenTopic } from '../../sdk/protocol/api.js';
import type { PartitionCommits } from './commits.js';
import type { PartitionCorrections, ReplacedTarget } from './corrections.js';
import type { GroupChange, PartitionGroups } from './groups.js';
import type { PartitionHistory } from './history.js';
import type { Audience, MemberRemovals, MemberSelection, MembershipEvent, PartitionMembers } from './members.js';
import type { Draft, StoredMessage } from './message.js';
import type { ProducerMark } from './producers.js';
import type { TopicSettings } from './rules.js';
import type { PartitionSchedule } from './scheduled.js';
import type { PartitionTraffic } from './traffic.js';
import type { Want } from './wants.js';

export interface Partition
  extends PartitionTopics,
    PartitionDeletions,
    PartitionHistory,
    PartitionCommits,
    PartitionCorrections,
    PartitionGroups,
    PartitionSchedule,
    PartitionTraffic,
    PartitionMembers {
  readonly index: number;
  /** Opens a stream of what becomes durable from now on. */
  watch(): PartitionStream;
}

export interface PartitionTopics {
  /**
   * Stores the drafts in order, and resolves when they and all that came before are durable. Calls take
   * effect in the order in which they were made. If one fails, so does every call made before it failed.
   */
  publish(batch: PublishBatch): Promise<PublishResults>;

  /** Reads forwards or backwards in one topic. */
  readTopic(request: TopicRead): Promise<TopicSlice>;
  /** Reads named topics forwards, in the order given. It gives a result for each, until `maxBytes` is used up. */
  readTopics(request: TopicsRead): Promise<TopicBatch[]>;
  /** Reads many topics in log order. The work of one call is bounded, so a slice may be empty before the end. */
  readMany(request: ManyRead): Promise<ManySlice>;
  /** The position just before the first record at or after `timeMs`; without it, the end of the durable log. */
  position(timeMs?: number): Promise<number>;

  /** With `subjectHash`, this and `listTopics` know only that subject's topics, and only the part that it may read. */
  describe(tenant: number, topic: string, subjectHash?: string): Promise<TopicState | undefined>;
  /** Up to `limit` topics in byte order of their names, reserved ones left out. Fewer means that there are no more. */
  listTopics(tenant: number, range: TopicRange, subjectHash?: string): Promise<TopicState[]>;
  /**
   * Creates a topic, guarded or not, or replaces its own settings. It can fail with `quota_exceeded`. With `by`, the
   * same commit logs the change for `takeConfigurations`. With `only`, it fails with `conflict` rather than replace
   * settings, or with `topic_not_found` rather than create a topic.
   */
  configure(
    tenant: number,
    topic: string,
    settings: TopicSettings,
    by?: Author,
    only?: 'create' | 'replace',
  ): Promise<{ created: boolean; state: TopicState }>;
  /** Forgets the changes up to the number `recorded`, and returns up to `limit` durable ones after it, in order. */
  takeConfigurations(recorded: number, limit: number): Promise<Configuration[]>;
  /** The name of each topic that `configure` has touched, for as long as that life of it lasts. */
  namesOf(tenant: number, topicIds: number[]): Promise<(string | undefined)[]>;
  usage(tenant: number): Promise<Usage>;
}

export interface PartitionDeletions {
  /** Makes durable whatever has expired by now. Call it before a policy changes, so that nothing expired returns. */
  expire(): Promise<void>;

  /**
   * Carries out intents, which must come in rising order of `id`, and resolves when they are durable. From then on
   * no read returns what they cover. One at or below the highest id seen is skipped, so repeating a call is safe,
   * and after a failure the same intents must be sent again before any later one.
   */
  apply(intents: Intent[]): Promise<void>;
  /**
   * Starts erasing at once, and resolves when nothing that was deleted or had expired before the call is in any
   * of the partition's files. It keeps to the compaction rate unless that would miss `deadlineMs`.
   */
  erase(deadlineMs: number): Promise<void>;
  /** What each of these deletions has removed here. The totals are final once `erase` has resolved. */
  coverage(intentIds: number[]): Promise<Coverage[]>;
  /** Call it when receipts hold these deletions' totals. */
  forgetCoverage(intentIds: number[]): Promise<void>;
  /** Whether the deletion would remove anything now. It may read all that the deletion's sweep would. */
  wouldRemove(tenant: number, target: DeletionTarget): Promise<boolean>;
  stats(): Promise<PartitionStats>;
}

export interface PublishBatch {
  tenant: number;
  drafts: Draft[];
  /** Whether a topic's drafts are stored together or not at all. Otherwise each stands alone. */
  atomic: boolean;
  /** In an atomic batch: but for their size, whatever refuses one of a topic's drafts refuses them all. */
  alike?: boolean;
  producers?: ProducerMark[];
  /** The gateway's own messages pass quotas, guards and `autoCreate`, and use the room kept on a full disk. */
  internal?: boolean;
  /** Tokens stop short of the tenant's quotas on topics and stored bytes: the rest is kept for keys. */
  byToken?: boolean;
  /** These drafts are `Refused` unless the subject is a member of their topic, and may publish there. */
  asMember?: { subject: string; indexes: number[] };
  /** In a cluster the owner checks it, since the batch may have been long on its way. */
  revocation?: RevocationCheck;
  session?: SessionBatch;
}

/** What shows that a sender's credential has been revoked. */
export interface RevocationCheck {
  /** The tenant's key that it is, or that made it. */
  keyId?: string;
  marks: RevocationMark[];
}

/** A token is void once its tenant's revocation under `key` has reached `value`. */
export interface RevocationMark {
  key: string;
  value: number;
}

/**
 * Makes a batch safe to send again. A batch whose number is not above the session's highest is not stored again: it
 * gets the results of its first time, or `Outcome.Forgotten`. It must hold the same drafts each time.
 */
export interface SessionBatch {
  /** Chosen by the client: up to 64 characters of ASCII. */
  id: string;
  /** The batch's number in its session, rising from 1. A partition need not see every number. */
  number: number;
  /** The client has the results of every batch up to this number. */
  confirmed: number;
  /** The partition remembers the session at least until this time. */
  keepUntilMs: number;
}

/** What became of one draft. The numbers are stored in the log. */
export const Outcome = {
  Stored: 0,
  /** Its `id` was seen before; the offset is the first one's. */
  Duplicate: 1,
  /** `expectedOffset` was wrong; the offset is the topic's next. */
  OffsetConflict: 2,
  Sealed: 3,
  /** The name is guarded after a deletion. */
  Guarded: 4,
  /** `generation` names another life than the current one. */
  WrongGeneration: 5,
  /** The topic is missing and `autoCreate` is off. */
  NotCreated: 6,
  /** The topic is compacted by key, and the draft has none. */
  KeyRequired: 7,
  /** In an atomic batch, another draft for the same topic was refused. */
  Companion: 8,
  TopicQuota: 9,
  BytesQuota: 10,
  /** The draft came marked as `refused`, or needed a membership that its publisher lacks. */
  Refused: 11,
  TenantGone: 12,
  /** The session sent this batch before, and has since confirmed it. */
  Forgotten: 13,
  /** Its `id` was seen before, but that message has since been deleted. The offset is that message's. */
  IdDeleted: 14,
  /** A token has reached the part of the tenant's quota that only keys may use. See `keptForKeys`. */
  TokenTopicQuota: 15,
  TokenBytesQuota: 16,
  /** It needs room under a quota, and no node can tell what the tenant stores in one of the partitions. */
  UsageUnknown: 17,
  /** It waits for its time, which stands in place of the offset. The topic id is the sequence of its record. */
  Scheduled: 40,
  /** The topic has no message at the offset in `replaces`. */
  NotReplaceable: 30,
  /** That message has another publisher, and the corrector may replace only its own. */
  NotOwn: 31,
  /** The draft's `timestamp` is before that of the topic's last message. */
  TooEarly: 32,
  /** A message with the draft's id waits for another time, and the sender may not replace it. */
  StillWaiting: 41,
  /** The token that sent it was revoked before the batch reached the partition's owner. */
  Revoked: 33,
  /** The producer's batch is neither its next nor one of its last five. */
  OutOfOrder: 50,
  /** The producer has since stored a batch with a higher epoch. */
  StaleEpoch: 51,
  /** The topic is missing, and a view has its name. */
  IsView: 52,
} as const;
export type Outcome = (typeof Outcome)[keyof typeof Outcome];

/** Columns with one entry for each draft. */
export interface PublishResults {
  outcomes: Uint8Array;
  offsets: Float64Array;
  topicIds: Float64Array;
  /** By index: the ids of the scheduled drafts that came without one. */
  madeIds?: Map<number, string>;
}

export interface TopicRange {
  prefix: string;
  after?: string;
  limit: number;
  /** Only the topics in which a message may have given way to one after this sequence. Each has `overtaken`. */
  overtakenSince?: number;
}

export interface TopicState {
  topic: string;
  partition: number;
  topicId: number;
  /** Offsets below this have been deleted or have expired. */
  firstOffset: number;
  nextOffset: number;
  messages: number;
  /** Payloads and their optional fields. */
  bytes: number;
  sealed: boolean;
  createdAt: number;
  lastPublishAt: number | null;
  /** Only `describe` tells this: a deletion by content awaits its sweep, so the counts may include what it hides. */
  deleting?: true;
  /** The topic's own settings. */
  settings: TopicSettings;
  /**
   * The newest key-removal marker that compaction has dropped. A cursor at or below `offset` that was made before
   * `sequence` has missed it.
   */
  droppedMarker?: { offset: number; sequence: number };
  /** In a listing with `overtakenSince`. The later messages begin at `offset`. */
  overtaken?: { offset: number } & Pick<OvertakenTopic, 'edited' | 'compacted' | 'expired'>;
}

/** Who changes a topic's settings. */
export interface Author {
  /** As the audit trail names it. */
  actor: string;
  byToken: boolean;
}

/** One call of `configure` that took effect. Numbers rise along the partition. */
export interface Configuration extends Author {
  number: number;
  at: number;
  tenant: number;
  topicId: number;
  settings: TopicSettings;
}

export interface Coverage {
  /** The topics that a deletion has ended, or has taken messages from. */
  topics: number;
  messages: number;
  /** What those messages take in the log. */
  bytes: number;
}

export interface Usage {
  topics: number;
  storedBytes: number;
}

/** A slice holds at least one message if there is one, even when that alone is over `maxBytes`. */
interface ReadBounds {
  tenant: number;
  limit: number;
  maxBytes: number;
}

export interface TopicRead extends ReadBounds {
  topic: string;
  /** Reads as this member: `firstOffset` is the first that it may read, and the topic is missing if it is no member. */
  subjectHash?: string;
  /**
   * Forwards from an offset or a time, or backwards from below an offset. Offsets are clamped to the topic's range,
   * so `{ offset: Infinity }` is its end. With `limit` 0 the read only finds the place.
   */
  start: { offset: number } | { timeMs: number } | { before: number };
  /** Even the first message must fit `maxBytes`, so the slice may be empty before the end. */
  strict?: boolean;
}

/** Its `limit` is for each topic, and its `maxBytes` for all of them. */
export interface TopicsRead extends ReadBounds {
  topics: TopicStart[];
}

export interface TopicStart extends Pick<TopicRead, 'topic' | 'subjectHash' | 'maxBytes'> {
  offset: number;
}

export interface TopicBatch {
  state: TopicState | undefined;
  /** Undefined if the offset is the topic's end, or outside it, or the read's `limit` is 0. */
  batch: FetchedBatch | undefined;
}

/** Messages in the form of Kafka's record batches. It has none if all from the offset on have been removed. */
export interface FetchedBatch {
  bytes: Buffer;
  messages: number;
  /** What they take in the log. */
  recordBytes: number;
  payloadBytes: number;
  /** The offset that a consumer fetches next. */
  continueOffset: number;
}

export interface TopicSlice {
  /** The topic as the read saw it, or undefined if it does not exist. */
  state: TopicState | undefined;
  /** How far the partition's durable log went when `state` was taken. No message in the slice is later. */
  sequence: number;
  /** In the direction of the read. */
  messages: StoredMessage[];
  /** Where the read began, after clamping. */
  startOffset: number;
  /** The `offset`, or going backwards the `before`, that continues it. At the end: `nextOffset`, or `firstOffset`. */
  continueOffset: number;
}

export interface ManyRead extends ReadBounds {
  /** Names and patterns. */
  topics: readonly string[];
  /** What it reads besides, through memberships. */
  member?: MemberSelection;
  /** The last sequence already passed. */
  after: number;
  /** Up to the sequence `through`, leave out all but each topic's newest `count`. */
  newest?: { count: number; through: number };
}

export interface ManySlice {
  messages: StoredMessage[];
  /** The `after` that continues the read. It has passed whatever did not match. */
  position: number;
  /** Whether `position` was the end of the durable log at some moment during the call. */
  atEnd: boolean;
}

/**
 * Each step gives all the events since the step before, in order. An event is queued before the call that caused it
 * resolves. On one machine nothing bounds the queue, so the reader must not wait for anything else between steps.
 */
export interface PartitionStream extends AsyncIterable<PartitionEvent[]> {
  /** A stream starts with no wants. The change takes effect before any later read of the partition does. */
  want(want: Want, wanted: boolean): void;
  /** In a cluster, it resolves when the changes so far hold for the calls of other nodes too. */
  settled?(): Promise<void>;
  /** The hashes of a topic's members who are reading. */
  readingMembers(tenant: number, topic: string): Promise<string[]>;
  close(): void;
}

export type PartitionEvent =
  /**
   * Consecutive messages of the wanted tenants from one commit. `audiences` is undefined if they could not be found.
   */
  | { kind: 'published'; messages: StoredMessage[]; audiences: Audience[] | undefined }
  | MembershipEvent
  /** Events may have been lost, so only the log can tell what has happened since the one before. */
  | { kind: 'gap' }
  /**
   * Something was deleted from this topic, or the topic itself; without a name, from any of the tenant's. If `ending`
   * is given, only topics that match one of its names and patterns can have ended: the rest lost messages at most.
   */
  | { kind: 'removed'; tenant: number; topic: string | undefined; ending?: readonly string[] };

export type DeletionTarget =
  /**
   * One life of a name.
   * If that has already ended, only the guard and the dead letters of it and earlier lives are left.
   */
  | { kind: 'topic'; topic: string; topicId: number; generation: string; guardUntilMs: number }
  | { kind: 'pattern'; pattern: string; guardUntilMs: number }
  /**
   * `hash` is `Store.keyedHash` of the tenant and the key or the publisher.
   * `forgets` also ends that publisher's memberships.
   */
  | { kind: 'key' | 'publisher'; topics: string[]; hash: string; forgets?: true }
  /** Offsets from `start` up to, but not including, `end`. One message leaves a hole; the oldest raise the floor. */
  | { kind: 'message' | 'oldest'; topic: string; topicId: number; generation: string; start: number; end: number }
  | { kind: 'tenant' };

/**
 * A decision made in the control partition. A deletion also covers the dead-letter copies that the partition holds,
 * so for a tenant that has dead letters every partition must get it. `review` follows a change of policy.
 */
export interface Intent {
  id: number;
  tenant: number;
  target: DeletionTarget | ReplacedTarget | { kind: 'review'; pattern: string } | GroupChange | MemberRemovals;
}

export interface PartitionStats {
  /** Set on a node that has no whole copy. All but `counters` is then what the owner last said. */
  elsewhere?: true;
  /** Why writes are refused, if they are. */
  refusing: 'storage_full' | 'unavailable' | undefined;
  sequence: number;
  topics: number;
  segments: { file: string; bytes: number; deadBytes: number; sealed: boolean }[];
  /** From 0 to 1 while `erase` or a compaction pass runs. */
  progress: number | undefined;
  /** Totals since the partition was opened. */
  counters: {
    syncs: number;
    syncMs: number;
    bytesAppended: number;
    bytesRewritten: number;
    bytesReclaimed: number;
    compactionPasses: number;
    checkpoints: number;
  };
}
