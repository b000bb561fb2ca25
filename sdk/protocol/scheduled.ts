/** The JSON of scheduled messages. Times are milliseconds since 1970. */

/** The answer to a publish that has `deliverAt` or `delay`. */
export interface ScheduledAcknowledgement {
  topic: string;
  /** The one that was given, or else one that the gateway has made. */
  id: string;
  deliverAt: number;
  /** Set if its time had passed and a message with its id was already in the topic, so that nothing was scheduled. */
  duplicate?: true;
}

export interface CancelledMessage {
  topic: string;
  id: string;
  deliverAt: number;
  publisher?: string;
}

/** A damaged message has no content, and neither has one that a key lists without the right to read the topic. */
export interface ScheduledMessage extends CancelledMessage {
  /** A failed message is never appended, and stays listed until it is cancelled. */
  state: 'waiting' | 'failed';
  /** Why it has failed. */
  error?: { code: 'topic_sealed' | 'data_corrupt'; message: string };
  scheduledAt?: number;
  key?: string;
  headers?: Record<string, string>;
  contentType?: string;
  /** The JSON value or the text. */
  data?: unknown;
  /** In place of `data`: for bytes, and for JSON with a number that is too large to parse exactly. */
  dataBase64?: string;
}
