/** Reading many named topics and views at once, each from an offset that the client keeps, as Kafka's consumers do. */
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { FetchedBatch, TopicState } from '../../../storage/api/partition.js';

export interface FetchStart {
  /** A valid name in NFC. A fetch names each topic, or each partition of a view, once. */
  topic: string;
  /** For a view, one of the store's partitions. For a topic, 0. */
  index: number;
  offset: number;
  maxBytes: number;
}

export interface FetchBounds {
  /** Only a fetch's first message can pass this, or its topic's `maxBytes`. */
  maxBytes: number;
  /** The fetch waits up to `waitMs` for this many bytes. */
  minBytes: number;
  waitMs: number;
  /** Ends the wait early, without an error. */
  signal: AbortSignal;
}

export type OffsetRange = Pick<TopicState, 'topicId' | 'firstOffset' | 'nextOffset'>;

export interface Fetched {
  error?: TopicmuxError;
  /** Undefined for a missing topic. An offset outside it is for the transport to refuse. */
  range?: OffsetRange;
  /** Undefined if the topic was not read, or has nothing from the offset on. */
  batch?: FetchedBatch;
  /** A view's offsets are its messages' sequences, and one outside its range is an `error`. */
  ofView?: true;
}

/** It remembers where its topics end, so that a topic without news costs no read. */
export interface Fetcher {
  /**
   * Gives one result for each start. It waits only while `accepts` holds for every result, so that a client hears of
   * a failure at once. One call at a time.
   */
  fetch(
    starts: readonly FetchStart[],
    bounds: FetchBounds,
    accepts: (index: number, result: Fetched) => boolean,
  ): Promise<Fetched[]>;
  close(): void;
}
