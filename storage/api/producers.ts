/** Idempotent producing, as Kafka's clients do it: a producer numbers its records for each topic, from 0. */

/** A producer is forgotten in a topic once it has stored nothing there for this long. */
export const PRODUCER_MEMORY_MS = 24 * 3_600_000;

/** Makes one topic's drafts of a `PublishBatch` safe to send again. The batch must be atomic. */
export interface ProducerMark {
  /** The drafts are `count` consecutive ones, from this index. */
  first: number;
  count: number;
  /** `Store.keyedHash` of the actor, the producer's id and the topic's name. */
  hash: string;
  epoch: number;
  /** The producer's number for the first draft. */
  number: number;
  /** The producer may have been forgotten. If the partition does not know it, any `number` will do, and not only 0. */
  mayResume: boolean;
}
