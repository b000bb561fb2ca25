/** Publishing and reading, as the transports see them. All validation and access checks happen behind this. */
import type { Cursor } from '../../../sdk/protocol/cursor.js';
import type { TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { ScheduledAcknowledgement } from '../../../sdk/protocol/scheduled.js';
import type { Draft, StoredMessage } from '../../../storage/api/message.js';
import type { SessionBatch } from '../../../storage/api/partition.js';
import type { Caller } from './caller.js';
import type { Fetcher } from './fetching.js';
import type { SignalSink } from './signal.js';

export interface Messaging {
  /**
   * Validates and stores drafts as a client sent them. It hands them to the partitions before it returns, so calls
   * keep their order, and a refusal of the whole call that is known at once (such as `rate_limited`) is thrown, not
   * rejected: the caller can then hold back the calls behind it.
   */
  publish(caller: Caller, drafts: Draft[], options: PublishOptions): Promise<Acknowledgements>;
  /** One page. With `waitMs` it waits for a message, and ends early without an error when `signal` aborts. */
  read(caller: Caller, request: PageRequest, signal: AbortSignal): Promise<Page>;
  /**
   * History, then live messages, with no gap or repeat.
   * Resolves when the position is fixed; `signal` ends the search for it.
   */
  subscribe(caller: Caller, request: ReadRequest, signal?: AbortSignal): Promise<Feed>;
  /** For a client that keeps its own offsets in many named topics. Close it when the client leaves. */
  openFetcher(caller: Caller): Fetcher;
}

export interface PublishOptions {
  /**
   * True: one malformed draft refuses the call (with its `index`), and a topic's drafts are stored together or not
   * at all. False: each draft succeeds or fails alone.
   */
  atomic: boolean;
  /** Each draft came in a request of its own, so rates admit or refuse it alone, and its refusal names its topic. */
  separate?: boolean;
  session?: SessionBatch;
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
  /** By index: the answers to scheduled drafts, which have no offset yet. */
  scheduled?: Map<number, Omit<ScheduledAcknowledgement, 'topic'>>;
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
  /** For a subscription: whether it also gets the signals that are sent to its topics. */
  signals?: boolean;
  /** For the gateway's own export, which reads more than it sends, and counts what it sends itself. */
  uncounted?: true;
}

export interface PageRequest extends ReadRequest {
  before?: number;
  limit?: number;
  waitMs?: number;
  /** Is given the read's subscription if it needs one, for the list of connections. */
  onOpen?(feed: Pick<Feed, 'reading'>): void;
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
  /** Its messages came straight from a commit, so other subscribers may be given the very same objects. */
  live?: boolean;
}

export interface FeedBounds {
  limit: number;
  maxBytes: number;
  /** Called before each page is read. If it returns a promise, the feed waits for that and then calls it again. */
  backlog?: () => Promise<void> | undefined;
}

/** Takes the outcome of one `Feed.request`. It may be called before that returns, and may ask for the next page. */
export interface PageReceiver {
  readonly bounds: FeedBounds;
  receive(page: Page | undefined): void;
  fail(error: unknown): void;
}

/** How far a subscription has got. */
export interface Reading {
  topics: readonly string[];
  /** In a read of one topic: the next offset to send. */
  offset: number | undefined;
  /** For how long it may have had something left to send, or 0. */
  behindMs: number;
}

/** A subscription that is pulled. While nobody waits in `next`, it holds no messages: it is a cursor into the log. */
export interface Feed {
  /** The position after the last page returned, and after any messages that were filtered out since. */
  readonly cursor: Cursor;
  /** Whether `cursor` is past a sealed topic's last message. */
  readonly ended: boolean;
  readonly reading: Reading;
  /**
   * Waits for a page that has messages, has `ended`, or is the first to be `upToDate`. Resolves undefined once closed,
   * and rejects with what ends the subscription, such as `topic_deleted` or `token_expired`. One call at a time.
   * `maxBytes` is lowered further when the gateway's send budget runs short.
   */
  next(bounds: FeedBounds): Promise<Page | undefined>;
  /** The same without a promise. A live page then costs far less, and is sent within the party's turn. */
  request(receiver: PageReceiver): void;
  /** Passes signals to `sink` from now on. */
  onSignal(sink: SignalSink): void;
  /** Continues under a renewed credential, or throws `forbidden` and ends if its grants no longer cover the topics. */
  renew(caller: Caller): void;
  close(): void;
}
