/**
 * What the gateway may ask of a partition about memberships. A membership is kept in its topic's partition, and ends
 * with that life of the topic. No answer tells of a change that is not yet durable.
 */
import type { ErrorBody } from '../../sdk/protocol/errors.js';
import type { StoredMessage } from './message.js';

export interface Membership {
  subject: string;
  topic: string;
  topicId: number;
  publish: boolean;
  /** The first offset that the subject may read. It is absent if the subject may read the whole history. */
  from?: number;
  /** The read mark: the last offset that the subject has read. */
  readThrough?: number;
  /** The sequence of the record that made the membership. */
  since: number;
  /** The sequence of the record that last changed `publish` or `from`, if one has. */
  changed?: number;
}

export interface MemberTerms {
  publish: boolean;
  /** False hides what the topic holds now. A membership that already has a `from` keeps it. */
  history: boolean;
  /** An import gives these as they were exported. */
  restored?: Pick<Membership, 'from' | 'readThrough'>;
}

/** Without `terms`, it removes the membership. */
export interface MemberChange {
  subject: string;
  topic: string;
  terms?: MemberTerms;
}

/** `existed` says whether the subject was a member before the change. */
export type MemberResult = { existed: boolean } | { error: ErrorBody };

export interface MembershipPage {
  memberships: Membership[];
  /** The `after` that continues the listing. A page can be short, or even empty, and still have one. */
  next: string | undefined;
  /** The page reflects every change up to this sequence, and none after it. */
  sequence: number;
}

export interface PageRange {
  after?: string;
  limit: number;
}

export interface InboxEntry extends Membership {
  unread: number;
  lastMessage: StoredMessage | undefined;
}

/** It comes in log order among the partition's messages. A moved read mark causes none. */
export interface MembershipEvent {
  kind: 'membership';
  tenant: number;
  /** `Store.keyedHash` of the tenant and the subject. */
  subjectHash: string;
  topic: string;
  sequence: number;
  /** Undefined when it has ended. When its topic is deleted, this follows the `removed` event a little later. */
  membership: Membership | undefined;
}

export interface PastMembershipEvents {
  events: MembershipEvent[];
  /** The `after` that continues the search. */
  position: number;
}

/** What a many-topic read takes through one subject's memberships. */
export interface MemberSelection {
  /** `Store.keyedHash` of the tenant and the subject. */
  subjectHash: string;
  /** Names and patterns. Of the topics that they match, only those count that the subject is a member of. */
  topics: readonly string[];
}

/** Messages of one topic, and the members reading on this node whom all of them are for. */
export interface Audience {
  /** Into the event's `messages`, so that each message crosses between threads once, and stays one object. */
  indexes: number[];
  subjectHashes: string[];
}

/** An intent by which a restore repeats removals. Each is the keyed hashes of a subject and of a topic's name. */
export interface MemberRemovals {
  kind: 'members';
  removed: [subjectHash: string, topicHash: string][];
}

export const MAX_UNREAD = 100;

export interface PartitionMembers {
  /** Makes the changes in order, each standing alone. An addition creates its topic, guarded or not. */
  changeMembers(tenant: number, changes: MemberChange[]): Promise<MemberResult[]>;
  /** One answer for each of the topics. */
  findMemberships(tenant: number, subject: string, topics: string[]): Promise<(Membership | undefined)[]>;
  /** A subject's memberships, in byte order of the topics' names. */
  membershipsOf(tenant: number, subject: string, range: PageRange): Promise<MembershipPage>;
  /** A topic's members, in byte order of the subjects. Undefined if the topic does not exist. */
  membersOf(tenant: number, topic: string, range: PageRange): Promise<MembershipPage | undefined>;
  /** All of a tenant's memberships, in an order that means nothing. */
  listMemberships(tenant: number, range: PageRange): Promise<MembershipPage>;
  /** The events of all tenants after one sequence, and up to another. The work of one call is bounded. */
  readMembershipEvents(after: number, through: number): Promise<PastMembershipEvents>;
  /**
   * Moves a read mark forward, and returns the membership, or undefined if there is none. It fails with
   * `invalid_request` if the topic has not reached the offset.
   */
  markRead(tenant: number, subject: string, topic: string, offset: number): Promise<Membership | undefined>;
  /**
   * One answer for each of the topics, undefined where the subject is no member. It answers only for the first few if
   * their last messages take more than `maxBytes`.
   */
  readInbox(tenant: number, subject: string, topics: string[], maxBytes: number): Promise<(InboxEntry | undefined)[]>;
}
