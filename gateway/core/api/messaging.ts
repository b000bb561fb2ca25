/** Publishing and reading, as the transports see them. All validation and access checks happen behind this. */
import type { Cursor } from '../../../sdk/protocol/cursor.js';
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Draft, StoredMessage } from '../../../storage/api/message.js';
import type { SessionMark } from '../../../storage/api/partition.js';
import type { Caller } from './caller.js';

export interface Messaging {
  /**
   * Validates and stores drafts as a client sent them. It hands them to the partitions before it returns, so calls
   * keep their order, and a refusal of the whole call that is known at once (such as `rate_limited`) is thrown, not
   * rejected: the caller can then hold back the calls behind it.
   */
  publish(caller: Caller, drafts: Draft[], options: PublishOptions): Promise<Acknowledgements>;
  /** One page. With `waitMs` it waits for a message, and ends early without an error when `signal` aborts. */
  read(caller: Caller, request: PageRequest, signal: AbortSignal): Promise<Page>;
  /** History, then live messages, with no gap or repeat. Resolves when the position is fixed; `signal` ends the search for it. */
  subscribe(caller: Caller, request: ReadRequest, signal?: AbortSignal): Promise<Feed>;
}

export interface PublishOptions {
  /**
   * True: one malformed draft refuses the call (with its `index`), and a topic's drafts are stored together or not
   * at all. False: each draft succeeds or fails alone.
   */
  atomic: boolean;
  session?: SessionMark;
  /** A buffer that the transport has scanned: JSON payloads that point into it are not validated again. */
  scanned?: Buffer;
  /** Called as soon as a partition fails its share, before the others have answered. */
  onPartitionFailure?: (error: TopicmuxError) => void;
}

/** Columns with one entry for each draft. A partition's failure is an error for each draft that was bound for it. */
export interface Acknowledgements {
  errors: Map<number, TopicmuxError>;
  partitions: Uint8Array;
  topicIds: Float64Array;
  offsets: Float64Array;
  duplicates: Uint8Array;
}

/** As the client sent it: the core validates every field. */
export interface ReadRequest {
  /** A string is a one-topic read; a list of names and patterns is a many-topic read. */
  topics: string | string[];
  /** `earliest`, `latest`, an RFC 3339 time, or an offset as a number or as digits. */
  from?: string | number;
  cursor?: string;
  last?: number;
  lastPerTopic?: number;
  filter?: string;
  ifMissing?: 'wait' | 'fail';
}

export interface PageRequest extends ReadRequest {
  before?: number;
  limit?: number;
  waitMs?: number;
}

export interface Page {
  messages: StoredMessage[];
  /** Passing each message in turn to `advanceCursor`, beginning with this, gives that message's own cursor. */
  start: Cursor;
  /** Continues after the page, and after whatever was filtered out. */
  cursor: Cursor;
  upToDate: boolean;
  /** The reader is past a sealed topic's last message. */
  ended: boolean;
  /** For a `last` read: the next `before` to pass, or null at the start. */
  before?: number | null;
}

export interface FeedBounds {
  limit: number;
  maxBytes: number;
  /** Called before each page is read. If it returns a promise, the feed waits for that and then calls it again. */
  backlog?: () => Promise<void> | undefined;
}

/** A subscription that is pulled. While nobody waits in `next`, it holds no messages: it is a cursor into the log. */
export interface Feed {
  /** The position after the last page returned, and after any messages that were filtered out since. */
  readonly cursor: Cursor;
  /** Whether `cursor` is past a sealed topic's last message. */
  readonly ended: boolean;
  /**
   * Waits for a page that has messages, has `ended`, or is the first to be `upToDate`. Resolves undefined once closed,
   * and rejects with what ends the subscription, such as `topic_deleted` or `token_expired`. One call at a time.
   * `maxBytes` is lowered further when the gateway's send budget runs short.
   */
  next(bounds: FeedBounds): Promise<Page | undefined>;
  /** Continues under a renewed credential, or throws `forbidden` and ends if its grants no longer cover the topics. */
  renew(caller: Caller): void;
  close(): void;
}
