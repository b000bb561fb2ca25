/**
 * What the gateway may ask of a partition about consumer groups. A partition keeps no definitions: each call brings
 * its group's, and one with an epoch that has been replaced finds nothing to pull and nothing to settle.
 *
 * A time-out or a disconnection does not say which message broke the worker. So every message that the worker held
 * becomes a *suspect*, which no ordinary pull takes, and only one that it held alone gains an attempt. A worker's
 * messages come from many partitions, so it is the gateway that says which one was alone.
 */
import type { Format, MessageFields, StoredMessage } from './message.js';

export interface PartitionGroups {
  /** Leases topics, and gives their next messages. The work of one call is bounded. */
  pullGroup(group: GroupSpec, request: GroupPull): Promise<Pulled>;
  /** Resolves when a pull may find something, after `waitMs` at the latest, or when `signal` aborts. */
  awaitGroup(group: GroupSpec, waitMs: number, signal?: AbortSignal): Promise<void>;
  /** Resolves when the outcome is durable. */
  settleGroup(group: GroupSpec, request: GroupSettlement): Promise<Settled>;
  /** Makes whatever the holder has leased available at once. */
  abandonGroup(group: GroupSpec, request: Abandonment): Promise<LetterNotice & SuspectNotice>;
  /** What a connection has leased. With no holder: what pulls without one have leased in `Isolation.OwnWorker`. */
  groupHoldings(group: GroupSpec, holder: string | undefined): Promise<Holdings>;
  /** With `seek`, the `lag` is of only those messages that the group would never deliver if it started there. */
  describeGroup(group: GroupSpec, seek?: GroupStart): Promise<GroupCounts & LetterNotice>;
  /** In order of topic id. */
  stuckTopics(group: GroupSpec, range: { after: number; limit: number }): Promise<StuckPage>;
  /** Resolves, when that is durable, with the offset of the message that held the topic up, if one did. */
  freeTopic(group: GroupSpec, request: Freeing): Promise<LetterNotice & { offset?: number }>;
  /** One durable slice of a redrive. Call it on the partition that has the dead-letter topic. */
  redriveGroup(group: GroupSpec, request: Redrive): Promise<Redrove>;
  /** The name of a topic that matches, and of which a worker holds a delivery. */
  leasedTopic(tenant: number, pattern: string): Promise<string | undefined>;
  /**
   * Finishes the dead letters numbered up to `stored`, and gives the next ones in order. It leaves some tenants' alone.
   */
  takeLetters(group: GroupSpec, stored: number, except?: number[]): Promise<Letters>;
  /**
   * Stores copies of another partition's dead letters, or its own, but none whose number it has seen. False means
   * that it has carried out a deletion that the source had not, and stored nothing: take the letters again.
   */
  storeLetters(group: GroupSpec, request: LetterCopies): Promise<boolean>;
}

/** The `tenant` of a group over every tenant. No tenant has this id. */
export const ALL_TENANTS = 0;

export interface GroupSpec {
  tenant: number;
  /** Never used again for another group. */
  id: number;
  /** Rises with each seek. Progress belongs to one epoch. */
  epoch: number;
  /** Rises with each change. The highest that a partition has seen is the one that it follows. */
  revision: number;
  /** For each partition, the last sequence before the epoch's first message. */
  start: number[];
  /** The time that the epoch started from, unless it is the earliest. An older import is passed over. */
  since?: number;
  topics: string[];
  /** Compiled by `Rules.compileFilter`. */
  filter?: string;
  /** The revision that last changed the filter, if any has. */
  filterRevision?: number;
  ackWaitMs: number;
  maxInFlightPerTopic: number;
  maxDeliveries: number;
  backoffMs: number[];
  deadLetter?: string;
}

export type GroupStart = Pick<GroupSpec, 'start' | 'since'>;

/**
 * Ends a group's progress in the epochs below `epoch`, and wakes whoever waits on it. The id of its intent is the
 * group's new revision, and a pull waits for a caller to bring that one.
 */
export interface GroupChange {
  kind: 'group';
  group: number;
  epoch: number;
}

/** The `epoch` of a change that deletes its group. */
export const LAST_EPOCH = Number.MAX_SAFE_INTEGER;

/** How far a message is kept from others when it is next delivered. The numbers are stored in the log. */
export const Isolation = {
  None: 0,
  /** It is a suspect, and is the only message of its pull. */
  OwnPull: 1,
  /** That was not enough to tell it from others, so its worker must hold nothing else. */
  OwnWorker: 2,
} as const;
export type Isolation = (typeof Isolation)[keyof typeof Isolation];

export interface GroupPull {
  /** Asks for one read of the log at most, so that the caller can give others a turn before the next. */
  brief?: boolean;
  /** At most 65,536. */
  limit: number;
  maxBytes: number;
  /** Names a connection, whose loss `abandonGroup` will report. */
  holder?: string;
  /** Asks for one suspect that needs this much isolation, in place of ordinary messages. */
  isolation?: Isolation;
}

export interface Abandonment {
  holder: string;
  /** What its messages get: nothing against them, suspicion, or a failed attempt as well. */
  outcome: 'release' | 'suspect' | 'blame';
}

export interface SuspectNotice {
  /** The kinds of isolation for which a suspect is waiting to be delivered. */
  suspectsDue: Isolation[];
}

export interface Holdings extends SuspectNotice {
  /** At most two of the deliveries, which is enough to tell none from one and from several. */
  held: { lease: number; slot: number }[];
}

export interface LetterNotice {
  /** When `takeLetters` may next have something: 0 for now, and Infinity for not before another call. */
  lettersInMs: number;
}

export interface Pulled extends LetterNotice, SuspectNotice {
  /** Below 2^48. With a message's index in `messages`, which is its slot, it names one delivery. */
  lease: number;
  messages: StoredMessage[];
  /** For each message, from 1. */
  attempts: number[];
  /** The slots of the messages that are redriven dead letters, which `originalOf` must turn back. */
  redriven?: number[];
  /** Whether the call stopped before it had looked everywhere. */
  more: boolean;
  /** How long the group's filter held the event loop during the call. */
  filterMs?: number;
}

export type Verdict =
  | { kind: 'ack' | 'extend' | 'release' }
  | { kind: 'nack'; delayMs?: number; reason?: string; terminal?: boolean }
  /** From the gateway, not the worker. */
  | { kind: 'alone'; alone: Alone };

/** Whether a time-out of a delivery would be its message's own failure. `always` cannot be taken back. */
export type Alone = boolean | 'always';

export interface GroupSettlement {
  verdict: Verdict;
  /** Columns with one entry for each delivery. */
  leases: number[];
  slots: number[];
}

export interface Settled extends LetterNotice {
  /** The indexes of the deliveries that were no longer held. */
  expired: number[];
}

export interface GroupCounts {
  lag: number;
  inFlight: number;
  stuck: number;
  filterFailures: number;
}

/** How a delivery failed. The words are stored in the log. */
export type Cause = 'nack' | 'timeout' | 'disconnect';

export interface Failure {
  attempts: number;
  cause: Cause;
  reason?: string;
}

export interface Stuck extends Failure {
  tenant: number;
  topic: string;
  generation: string;
  offset: number;
  state: 'waiting' | 'inFlight' | 'deadLettering';
  retryAt: number;
}

export interface StuckPage {
  topics: Stuck[];
  /** The `after` that continues it, or undefined at the end. */
  next: number | undefined;
}

export interface Freeing {
  tenant: number;
  topic: string;
  action: 'retry' | 'skip';
  /** If it is given, no other message is retried or skipped. */
  offset?: number;
}

export interface Redrive {
  tenant: number;
  /** The group's name, which its dead letters carry. */
  name: string;
  /** These select by the original's topic. */
  topics?: string[];
  filter?: string;
  /** From the last slice's answer. */
  resume?: { topicId: number; offset: number; end: number };
}

export interface Redrove extends Pick<Redrive, 'resume'> {
  redriven: number;
  /** Whether it stopped because the group may have no more unfinished topics. */
  full?: boolean;
}

export interface Letters extends LetterNotice {
  messages: StoredMessage[];
  /** For each message. Numbers rise within a group's epoch in one partition, and are durable. */
  failures: (Failure & { number: number; redriven?: boolean })[];
  /** The last intent that the partition had carried out when it read the messages. */
  applied: number;
}

export interface LetterCopies {
  tenant: number;
  topic: string;
  source: number;
  applied: number;
  copies: { number: number; payload: Uint8Array; format: Format; fields: MessageFields }[];
}
