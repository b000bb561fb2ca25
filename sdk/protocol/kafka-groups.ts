/** The consumer groups of Kafka's clients, as the API shows them. */

/** Kafka's own names. */
export type KafkaGroupState = 'Empty' | 'PreparingRebalance' | 'CompletingRebalance' | 'Stable';

export interface KafkaGroupSummary {
  group: string;
  state: KafkaGroupState;
  memberCount: number;
  /** The sum over the topics that it has committed and that the caller may read. */
  lag: number;
  lagIsLowerBound?: true;
}

export interface KafkaGroupMember {
  memberId: string;
  /** A static member's `group.instance.id`. */
  instanceId: string | null;
  clientId: string;
  clientHost: string;
}

export interface KafkaGroupOffset {
  topic: string;
  /** 0, except in a view. */
  partition: number;
  offset: number;
  metadata: string;
  nextOffset: number;
  /** How many offsets are left to read. In a view, how many messages. */
  lag: number;
  /** The count of a view's messages stopped before the end. */
  lagIsLowerBound?: true;
}

export interface KafkaGroupInfo extends KafkaGroupSummary {
  generation: number;
  members: KafkaGroupMember[];
  /** One page, in name order. */
  offsets: KafkaGroupOffset[];
  next: string | null;
}

export interface KafkaSeek {
  /** `earliest`, `latest`, an RFC 3339 time or, with a `topic` that is no view, an offset. */
  from: string | number;
  /** A topic or a view. Without it, all that the group has committed in. */
  topic?: string;
}

export interface KafkaSeekPreview {
  /** How much of the group's lag the seek would skip. */
  passesOver: number;
  /** The count of a view's messages stopped before the end. */
  isLowerBound?: true;
}
