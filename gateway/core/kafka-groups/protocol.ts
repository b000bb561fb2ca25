/** What Kafka's classic group protocol says, as plain data that can cross to the coordinator's node. */
import type { KafkaGroupState } from '../../../sdk/protocol/kafka-groups.js';
import type { Party } from '../../scheduling/party.js';

/** The protocol's own answers, by Kafka's names for them. Any other failure is a `TopicmuxError`. */
export type Refusal =
  | 'UNKNOWN_MEMBER_ID'
  | 'ILLEGAL_GENERATION'
  | 'REBALANCE_IN_PROGRESS'
  | 'FENCED_INSTANCE_ID'
  | 'INCONSISTENT_GROUP_PROTOCOL'
  | 'INVALID_SESSION_TIMEOUT'
  | 'INVALID_GROUP_ID'
  | 'GROUP_MAX_SIZE_REACHED'
  | 'GROUP_ID_NOT_FOUND'
  | 'NON_EMPTY_GROUP'
  | 'NOT_COORDINATOR';

/** A group, and who asks about it. The party's `subject` is a keyed hash, so that it can be stored. */
export interface GroupAddress {
  party: Party;
  name: string;
}

export interface MemberName {
  /** Empty for a client that has yet to join, or that only commits. */
  memberId: string;
  /** A static member keeps this across its restarts. */
  instanceId: string | null;
}

export interface MemberClaim extends MemberName {
  generation: number;
}

export interface Protocol {
  name: string;
  metadata: Uint8Array;
}

export interface Join extends MemberName {
  clientId: string;
  clientHost: string;
  sessionTimeoutMs: number;
  rebalanceTimeoutMs: number;
  protocolType: string;
  /** In the order of the member's preference. */
  protocols: Protocol[];
  /** Whether the client knows how to join again with an id that it is offered. */
  takesOffer: boolean;
  /** Whether the client knows how to lead without assigning. */
  skipsAssignment: boolean;
}

export interface Joined {
  memberId: string;
  generation: number;
  protocolType: string;
  protocol: string;
  leader: string;
  /** Tells a leader that the assignments stand. It still watches the members' topics for changes. */
  skipAssignment?: boolean;
  /** Only the leader is told. */
  members: (MemberName & { metadata: Uint8Array })[];
}

export interface Sync extends MemberClaim {
  protocolType: string | null;
  protocol: string | null;
  assignments: { memberId: string; assignment: Uint8Array }[];
}

export interface Synced {
  protocolType: string;
  protocol: string;
  assignment: Uint8Array;
}

export interface GroupSummary {
  name: string;
  state: KafkaGroupState;
  /** Empty for a group that has only ever committed. */
  protocolType: string;
  memberCount: number;
}

export interface GroupDescription extends GroupSummary {
  generation: number;
  protocol: string;
  members: (MemberName & { clientId: string; clientHost: string; metadata: Uint8Array; assignment: Uint8Array })[];
}

/** The topics in a subscription of the protocol type `consumer`, sorted. Undefined if the bytes are not one. */
export function subscribedTopics(metadata: Uint8Array): string[] | undefined {
  const bytes = Buffer.from(metadata.buffer, metadata.byteOffset, metadata.byteLength);
  // A version of two bytes comes first.
  let at = 6;
  if (bytes.length < at) return undefined;
  const topics: string[] = [];
  for (let left = bytes.readUInt32BE(2); left > 0; left--) {
    const end = at + 2 > bytes.length ? Infinity : at + 2 + bytes.readUInt16BE(at);
    if (end > bytes.length || end === at + 2) return undefined;
    topics.push(bytes.toString('utf8', at + 2, end));
    at = end;
  }
  return topics.sort();
}
