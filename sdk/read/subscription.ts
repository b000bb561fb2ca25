/**
 * Subscriptions, across connections.
 *
 * Invariant: `#resumeCursor` is just after the last page received, and every page received is kept until it has been
 * consumed, so subscribing again from there leaves no gap and repeats nothing. The gateway sends only while it has
 * credit, and credit is returned only for what has been consumed, so a slow consumer falls behind in the log.
 */
import type { Channel, Connection } from '../connection/connection.js';
import { errorFrom } from '../connection/link.js';
import { Listeners } from '../connection/listeners.js';
import { checkNoMoreArguments, checkOptionNames, checkPositive, invalid } from '../connection/options.js';
import { deferred, onAbort, retryDelayMs } from '../connection/waiting.js';
import { type Message, type Page, readPage } from '../messages/message.js';
import { SUBSCRIBE_OPTIONS, type SubscribeOptions, type Topics } from '../messages/selection.js';
import { readSignal, type Signal } from '../messages/signal.js';
import type { Reader } from '../protocol/bytes.js';
import { TopicmuxError } from '../protocol/errors.js';
import { ClientFrame, ServerFrame, startFrame } from '../protocol/frames.js';
import { requestFrame } from '../requests/requests.js';

export interface Subscription extends AsyncIterableIterator<Message> {
  /** Resolves when the position is fixed: whatever is published after that will arrive. */
  readonly ready: Promise<void>;
  /** Continues after the last message that was handed out. Undefined until `ready`. */
  readonly cursor: string | undefined;
  /** Whether all that was stored when the gateway last sent something has been handed out. */
  readonly upToDate: boolean;
  /**
   * Calls `listener` with each signal as it arrives, until the returned function is called. It needs `signals: true`.
   */
  onSignal(listener: (signal: Signal) => void): () => void;
  /** Unsubscribes, and ends the iteration. Leaving a `for await` loop does the same. */
  close(): void;
}

type Result = IteratorResult<Message, undefined>;

const DEFAULT_BUFFER_BYTES = 2 ** 20;
const DONE = { done: true, value: undefined } as const;

/** Routes frames to the subscriptions that the gateway should be serving. */
export class Subscriptions implements Channel {
  readonly active = new Map<number, Stream>();

  constructor(readonly connection: Connection) {
    connection.channels.push(this);
  }

  open(topics: Topics, options: SubscribeOptions): Subscription {
    return new Stream(this, topics, options);
  }

  opened(): void {
    for (const stream of this.active.values()) stream.subscribe();
  }

  frame(type: number, id: number, reader: Reader): boolean {
    const stream = this.active.get(id);
    if (!stream) return false;
    if (type === ServerFrame.Page) stream.received(readPage(reader), reader.buffer.length);
    else if (type === ServerFrame.Signal) stream.listeners.call(readSignal(reader));
    else if (type === ServerFrame.Failure) stream.failed(errorFrom(reader.json()));
    else return false;
    return true;
  }

  lost(): void {
    for (const stream of this.active.values()) stream.suspend();
  }

  closed(error: TopicmuxError): void {
    for (const stream of this.active.values()) {
      if (error.code === 'closed') stream.close();
      else stream.end({ error });
    }
  }
}

class Stream implements Subscription {
  readonly listeners = new Listeners<[Signal]>();
  readonly #owner: Subscriptions;
  readonly #id: number;
  readonly #ready = deferred();
  readonly #pages: { page: Page; bytes: number }[] = [];
  #request: SubscribeOptions & { topics?: Topics } = {};
  #windowBytes = 0;
  #bufferedBytes = 0;
  /** Bytes that have been consumed, but not yet returned to the gateway as credit. */
  #consumedBytes = 0;
  #nextIndex = 0;
  #passed: { cursor: string; upToDate?: boolean } | undefined;
  #resumeCursor: string | undefined;
  /** Whether the gateway is serving it on the present link. */
  #live = false;
  #ending: { error?: unknown } | undefined;
  /** The calls of `next` that have found no message. */
  readonly #waiting: ((result: Result | Promise<Result>) => void)[] = [];
  #failures = 0;
  /** When the gateway first refused to resume it because too many subscriptions were open. */
  #crowdedSinceMs: number | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #stopListening: (() => void) | undefined;

  constructor(owner: Subscriptions, topics: Topics, options: SubscribeOptions) {
    this.#owner = owner;
    this.#id = owner.connection.nextId();
    owner.active.set(this.#id, this);
    try {
      checkOptionNames(options, SUBSCRIBE_OPTIONS);
      const { signal, bufferBytes = DEFAULT_BUFFER_BYTES, ...selection } = options;
      this.#request = { ...selection, topics: Array.isArray(topics) ? [...topics] : topics };
      this.#request.cursor ??= undefined;
      this.#windowBytes = checkPositive('bufferBytes', bufferBytes);
      this.#stopListening = onAbort(signal, () => this.#discard({ error: signal?.reason }));
      if (!this.#ending) this.subscribe();
    } catch (error) {
      this.end({ error });
    }
  }

  get ready(): Promise<void> {
    return this.#ready.promise;
  }

  get cursor(): string | undefined {
    return this.#passed?.cursor;
  }

  get upToDate(): boolean {
    return this.#pages.length === 0 && this.#passed?.upToDate === true;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<Result> {
    if (this.#pages.length > 0) return Promise.resolve(this.#take());
    const ending = this.#ending;
    if (!ending) return new Promise((resolve) => this.#waiting.push(resolve));
    this.#discard({});
    return 'error' in ending ? Promise.reject(ending.error) : Promise.resolve(DONE);
  }

  async return(): Promise<Result> {
    this.close();
    return DONE;
  }

  onSignal(listener: (signal: Signal) => void, ...extra: []): () => void {
    // One that has ended may have refused its options, and the iteration reports that.
    if (!this.#request.signals && !this.#ending) throw invalid('Subscribe with { signals: true } to get signals.');
    return this.listeners.add(listener, extra);
  }

  close(...extra: []): void {
    checkNoMoreArguments(extra);
    this.#discard({});
  }

  subscribe(): void {
    const { connection } = this.#owner;
    const { topics, filter, signals } = this.#request;
    const request = this.#resumeCursor ? { topics, filter, signals, cursor: this.#resumeCursor } : this.#request;
    // With a full buffer this is zero or less. That much must be consumed before any credit is returned.
    const room = this.#windowBytes - this.#bufferedBytes;
    this.#consumedBytes = Math.min(0, room);
    try {
      const body = { ...request, credit: Math.max(0, room) };
      const frame = requestFrame(connection, ClientFrame.Subscribe, this.#id, body);
      connection.link?.send(frame);
      this.#live = connection.link !== undefined;
    } catch (error) {
      this.end({ error });
    }
  }

  suspend(): void {
    this.#live = false;
    clearTimeout(this.#timer);
  }

  received(page: Page, bytes: number): void {
    if (page.messages.length > 0 || page.upToDate) this.#failures = 0;
    this.#crowdedSinceMs = undefined;
    if (this.#resumeCursor === undefined) this.#ready.resolve();
    this.#resumeCursor = page.cursor;
    this.#pages.push({ page, bytes });
    this.#bufferedBytes += bytes;
    this.#dropConsumed();
    if (page.ended) {
      this.suspend();
      this.end({});
    } else this.#wake();
  }

  failed(error: TopicmuxError): void {
    this.suspend();
    if (error.retryable || this.#mayFindRoom(error)) {
      this.#timer = setTimeout(() => this.subscribe(), retryDelayMs(error, this.#failures++));
    } else this.end({ error });
  }

  /** Takes no more pages. The consumer gets the buffered messages first, and then the end or the error. */
  end(ending: { error?: unknown }): void {
    this.#ending = ending;
    if (this.#live) this.#owner.connection.link?.send(startFrame(ClientFrame.Cancel, this.#id).view());
    this.suspend();
    this.#owner.active.delete(this.#id);
    this.#ready.reject(ending.error ?? closedEarly());
    this.#wake();
  }

  /** The gateway counts a lost socket's subscriptions until it notices the loss, so a refusal may soon pass. */
  #mayFindRoom({ code }: TopicmuxError): boolean {
    const { link } = this.#owner.connection;
    if (code !== 'quota_exceeded' || this.#resumeCursor === undefined || !link) return false;
    this.#crowdedSinceMs ??= performance.now();
    return performance.now() - this.#crowdedSinceMs < link.welcome.keepMs;
  }

  #discard(ending: { error?: unknown }): void {
    this.#stopListening?.();
    this.#pages.length = 0;
    this.end(ending);
  }

  #take(): Result {
    const { messages } = this.#pages[0].page;
    const value = messages[this.#nextIndex++];
    this.#passed = value;
    if (this.#nextIndex === messages.length) this.#dropConsumed();
    return { done: false, value };
  }

  #dropConsumed(): void {
    while (this.#pages.length > 0 && this.#nextIndex === this.#pages[0].page.messages.length) {
      const { page, bytes } = this.#pages[0];
      this.#pages.shift();
      this.#passed = { cursor: page.cursor, upToDate: page.upToDate };
      this.#nextIndex = 0;
      this.#bufferedBytes -= bytes;
      this.#consumedBytes += bytes;
    }
    if (!this.#live || this.#consumedBytes < this.#windowBytes / 4) return;
    this.#owner.connection.link?.send(startFrame(ClientFrame.Credit, this.#id).number(this.#consumedBytes).view());
    this.#consumedBytes = 0;
  }

  #wake(): void {
    while (this.#waiting.length > 0 && (this.#pages.length > 0 || this.#ending)) {
      this.#waiting.shift()?.(this.#pages.length > 0 ? this.#take() : this.next());
    }
  }
}

function closedEarly(): TopicmuxError {
  return new TopicmuxError('closed', 'The subscription was closed before it was ready.');
}
