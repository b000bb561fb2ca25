/** What Kafka's producers and consumers need of the core, beyond `Messaging`. */
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Draft } from '../../../storage/api/message.js';
import type { Caller } from './caller.js';

export interface Records {
  /** Nothing is stored. The id means nothing when another actor sends it. */
  newProducerId(caller: Caller): number;
  /**
   * Stores each batch whole or not at all, and gives one result for each. A topic may have only one batch in a call.
   * Like `Messaging.publish`, calls keep their order, and a refusal of the whole call is thrown at once.
   */
  produce(caller: Caller, batches: ProducedBatch[]): Promise<ProduceResult[]>;
  /** Call it, in order, for a batch that is refused before `produce`, so that the producer's later ones fail too. */
  refused(caller: Caller, topic: string, producer: NonNullable<ProducedBatch['producer']>): void;
  /** The first message whose record time is `timeMs` or later, or with `max`, the first that has the latest time. */
  offsetAtTime(
    caller: Caller,
    topic: string,
    timeMs: number | 'max',
    signal: AbortSignal,
  ): Promise<TimedOffset | undefined>;
}

export interface ProducedBatch {
  /** One or more, from `draftOfRecord`, all for one topic. */
  drafts: Draft[];
  /** For an idempotent producer. `sequence` is the producer's number for the first record. */
  producer?: { id: number; epoch: number; sequence: number };
}

export interface ProduceResult {
  /** Of the first record, or -1 with an error. A batch that is sent again gets the offset of its first time. */
  offset: number;
  /** 0 unless this call stored the batch. */
  topicId: number;
  error?: TopicmuxError;
  /** Says more about an `error` whose code is `conflict`. */
  sequenceError?: 'outOfOrder' | 'staleEpoch';
}

export interface TimedOffset {
  offset: number;
  timeMs: number;
}
