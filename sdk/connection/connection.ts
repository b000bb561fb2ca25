/**
 * Keeps one link (an authenticated socket) to a gateway open, trying each address in turn.
 *
 * Invariant: there is at most one link. Each channel gets `opened` and `lost` in strict alternation, then `closed`
 * once. State that must survive a reconnection is kept by the channels.
 */

import type { Reader } from '../protocol/bytes.js';
import { TopicmuxError } from '../protocol/errors.js';
import { PROTOCOL_VERSION, type SocketLimits } from '../protocol/frames.js';
import { Credential } from './credential.js';
import { type Ending, Link } from './link.js';
import type { Settings } from './options.js';
import type { OpenSocket } from './socket.js';
import { backoffMs, deferred } from './waiting.js';

export type ConnectionState = 'connected' | 'reconnecting' | 'closed';
/** `error` is why the connection was lost, or why the client closed if that was not by `close()`. */
export type StateListener = (state: ConnectionState, error: TopicmuxError | undefined) => void;

/** A part of the client that uses the connection, such as publishing, requests or subscriptions. */
export interface Channel {
  opened(link: Link): void;
  /** A channel reads only the frames that are its own. It may return true for those, so that no other need be asked. */
  frame?(type: number, id: number, reader: Reader): unknown;
  /** `orderly` says that the gateway answered everything that had an effect. */
  lost(orderly: boolean): void;
  /** `getToken` gave a token of another user, and no link was opened with it. */
  userChanged?(error: TopicmuxError): void;
  closed?(error: TopicmuxError): void;
}

/** Once a link has lasted this many heartbeat ticks, the reconnection backoff is reset. */
const STEADY_TICKS = 2;
/** After a timeout the heartbeat interval grows, up to this factor, so a large frame can cross a slow network. */
const MAX_HEARTBEAT_FACTOR = 8;
const FACTOR_RESET_TICKS = 16;

export class Connection {
  state: ConnectionState = 'reconnecting';
  /** Set while connected. */
  link: Link | undefined;
  /** The limits that the gateway sent in its latest Welcome. */
  limits!: SocketLimits;
  /** Set once closed: what every later call fails with. */
  failure: TopicmuxError | undefined;
  /** Why there is no link: the latest loss or failed attempt. */
  error: TopicmuxError | undefined;
  readonly credential: Credential;
  readonly channels: Channel[] = [];
  readonly listeners = new Set<StateListener>();
  readonly #settings: Settings;
  readonly #openSocket: OpenSocket;
  readonly #session = Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join('-');
  readonly #first = deferred();
  readonly #closing = new AbortController();
  #attempt: Link | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #urlIndex = 0;
  #failures = 0;
  #heartbeatFactor = 1;
  /** The channel that last said a frame was its own. It is asked first. */
  #lastOwner: Channel | undefined;
  #lastId = 0;

  constructor(settings: Settings, openSocket: OpenSocket) {
    this.#settings = settings;
    this.#openSocket = openSocket;
    this.credential = new Credential(settings, this.#closing.signal, (error) => this.close(error));
  }

  /** Rejects when every address has failed once, or at the first refusal. */
  open(): Promise<void> {
    void this.#dial();
    return this.#first.promise;
  }

  nextId(): number {
    return ++this.#lastId;
  }

  close(error: TopicmuxError): void {
    if (this.failure) return;
    this.failure = error;
    clearTimeout(this.#timer);
    this.#closing.abort(error);
    this.#attempt?.end(error, 'lost');
    this.#first.reject(error);
    for (const channel of this.channels) channel.closed?.(error);
    this.#announce('closed', error.code === 'closed' ? undefined : error);
  }

  async #dial(): Promise<void> {
    const { urls, tenant, heartbeatMs } = this.#settings;
    const url = urls[this.#urlIndex++ % urls.length];
    try {
      const credential = await this.credential.get();
      const hello = { version: PROTOCOL_VERSION, credential, tenant, session: this.#session };
      if (this.failure) return;
      const link: Link = new Link(this.#openSocket(url), url, hello, heartbeatMs * this.#heartbeatFactor, {
        welcomed: () => this.#welcomed(link, credential),
        frame: (type, id, reader) => {
          const likely = this.#lastOwner;
          if (likely?.frame?.(type, id, reader) === true) return;
          for (const channel of this.channels) {
            if (channel !== likely && channel.frame?.(type, id, reader) === true) this.#lastOwner = channel;
          }
        },
        ended: (error, ending) => this.#ended(link, credential, error, ending),
      });
      this.#attempt = link;
    } catch (cause) {
      const error =
        cause instanceof TopicmuxError
          ? cause
          : new TopicmuxError('unavailable', `Cannot open a socket to ${url}: ${cause}`, { cause });
      this.#redial(error, false);
    }
  }

  #welcomed(link: Link, credential: string): void {
    if (!this.credential.isSameUser(link.welcome)) {
      const message = 'getToken gave a token for another tenant or subject. Use a new client for another user.';
      const error = new TopicmuxError('forbidden', message);
      link.end(error, 'lost');
      for (const channel of this.channels) channel.userChanged?.(error);
      return;
    }
    this.credential.accepted = credential;
    this.link = link;
    this.limits = link.welcome.limits;
    for (const channel of this.channels) channel.opened(link);
    this.#first.resolve();
    this.#announce('connected', undefined);
  }

  #ended(link: Link, greeting: string, error: TopicmuxError, ending: Ending): void {
    const wasOpen = link === this.link;
    this.link = undefined;
    if (wasOpen) {
      for (const channel of this.channels) channel.lost(ending === 'goodbye');
      if (link.ticks >= STEADY_TICKS || ending === 'goodbye') this.#failures = 0;
      if (link.ticks >= FACTOR_RESET_TICKS) this.#heartbeatFactor = 1;
    }
    // With several addresses, a node that never answers must not slow the search for one that does.
    if (ending === 'silence' && (wasOpen || this.#settings.urls.length === 1)) {
      this.#heartbeatFactor = Math.min(MAX_HEARTBEAT_FACTOR, 2 * this.#heartbeatFactor);
    }
    // A protocol error closes the client too, because the same frame would be sent again on every new link.
    const broken = wasOpen && error.code === 'invalid_request';
    this.#redial(error, broken || this.credential.isWithdrawn(wasOpen ? this.credential.accepted : greeting, error));
    if (wasOpen && !this.failure) this.#announce('reconnecting', error);
  }

  #redial(error: TopicmuxError, final: boolean): void {
    if (this.failure) return;
    const addresses = this.#settings.urls.length;
    const everOpened = this.limits !== undefined;
    if (everOpened ? final : !error.retryable || this.#urlIndex >= addresses) {
      this.close(error);
      return;
    }
    this.error = error;
    const delayMs = everOpened ? backoffMs(Math.floor(this.#failures++ / addresses)) : 0;
    this.#timer = setTimeout(() => void this.#dial(), delayMs);
  }

  #announce(state: ConnectionState, error: TopicmuxError | undefined): void {
    this.state = state;
    this.error = error;
    // Listeners run in a microtask, so they can neither throw into the client nor call it halfway through a change.
    for (const listener of this.listeners) queueMicrotask(() => listener(state, error));
  }
}
