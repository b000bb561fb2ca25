/** What reaches a subscription beside its messages. None of it is stored, so none of it has an offset or a cursor. */
import type { Format } from '../../../storage/api/message.js';

/** What a client sent to the readers of a topic. It is dropped for a reader that is behind. */
export interface SentSignal {
  type: 'signal';
  topic: string;
  publisher: string | undefined;
  format: Format;
  /** Overrides the format's content type. */
  contentType: string | undefined;
  payload: Buffer;
}

/** Tells a reader of `$mine` that it has gained or lost a topic. It is not dropped while the subscription lasts. */
export interface Notice {
  type: 'joined' | 'left';
  topic: string;
}

export type Signal = SentSignal | Notice;

/** Where a transport takes a feed's signals. */
export interface SignalSink {
  /** Whether the client has fallen behind, so that a signal should be dropped. */
  behind(): boolean;
  /** What has been sent to the client and has not left yet. */
  queuedBytes(): number;
  send(signal: Signal): void;
}
