/**
 * One socket's subscriptions.
 *
 * Invariant: a feed is asked for a page only while its subscription has credit and the socket is not congested. At
 * any other time the subscription is just a cursor, whatever is being published.
 */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { ServerFrame } from '../../../sdk/protocol/frames.js';
import type { Feed, Page, PageReceiver, Reading } from '../../core/api/messaging.js';
import { checkBody } from '../../core/operations/schema-check.js';
import { SubscribeBody, topicsOf } from './bodies.js';
import { sendPage } from './pages.js';
import type { Peer } from './peer.js';
import { signalFrame } from './signal-frames.js';

const PAGE_MESSAGES = 2000;
const PAGE_BYTES = 256 * 1024;
/** A socket's subscriptions divide this among them, since all of them may be fetching a page at once. */
const SOCKET_PAGES_BYTES = 8 * 2 ** 20;
const MIN_PAGE_BYTES = 1024;

interface Subscription extends PageReceiver {
  id: number;
  /** How many more bytes of Page frames the client will take. One page may overdraw it. */
  credit: number;
  feed?: Feed;
  /** Whether it is waiting for a page, or for room to ask for one. */
  pumping: boolean;
  /** These are of the last page sent. */
  cursor?: Page['cursor'];
  upToDate: boolean;
}

export class SocketSubscriptions {
  readonly #peer: Peer;
  readonly #active = new Map<number, Subscription>();
  /** How many subscriptions are opening. Cancelled ones count, so subscribing and cancelling cannot pile up work. */
  #opening = 0;

  constructor(peer: Peer) {
    this.#peer = peer;
  }

  has(id: number): boolean {
    return this.#active.has(id);
  }

  readings(): Reading[] {
    return [...this.#active.values()].flatMap(({ feed }) => feed?.reading ?? []);
  }

  /** Throws if the request is refused at once. A later failure is sent to the client as a frame. */
  subscribe(id: number, body: unknown): void {
    const { credit, topics, ...request } = checkBody(SubscribeBody, body);
    const { core, caller } = this.#peer;
    const limit = core.config.limits.subscriptions;
    if (this.#active.size >= limit) {
      const message = `A connection holds at most ${limit} subscriptions. End some, or use a pattern or a list.`;
      throw new TopicmuxError('quota_exceeded', message);
    }
    if (this.#opening >= limit) throw new TopicmuxError('rate_limited', 'Too many subscriptions are starting at once.');
    const opened = core.messaging.subscribe(caller, { ...request, topics: topicsOf(topics) }, this.#peer.closing);
    const subscription: Subscription = {
      id,
      credit,
      feed: undefined,
      pumping: false,
      cursor: undefined,
      upToDate: false,
      bounds: { limit: PAGE_MESSAGES, maxBytes: 0, backlog: this.#peer.outlet.backlog },
      receive: (page) => {
        if (!page || !this.#isActive(subscription)) return;
        this.#send(subscription, page);
        this.#pump(subscription);
      },
      // If the cause ends the whole socket, the socket hears of it first, and says why itself.
      fail: (error) => queueMicrotask(() => this.#fail(subscription, error)),
    };
    this.#active.set(id, subscription);
    this.#opening++;
    opened
      .then((feed) => {
        subscription.feed = feed;
        if (!this.#isActive(subscription)) return feed.close();
        if (this.#peer.caller !== caller) feed.renew(this.#peer.caller);
        const { cursor, ended } = feed;
        this.#send(subscription, { messages: [], start: cursor, cursor, upToDate: ended, ended });
        const { outlet } = this.#peer;
        feed.onSignal({
          behind: () => subscription.credit <= 0 || outlet.behind,
          queuedBytes: () => outlet.queuedBytes,
          send: (signal) => outlet.send(signalFrame(id, signal)),
        });
        this.#pump(subscription);
      })
      .catch((error) => this.#fail(subscription, error))
      .finally(() => this.#opening--);
  }

  /** An id that is unknown is ignored: the subscription may just have ended. */
  credit(id: number, bytes: number): void {
    const subscription = this.#active.get(id);
    if (!subscription) return;
    subscription.credit += bytes;
    if (!subscription.pumping) this.#pump(subscription);
  }

  cancel(id: number): void {
    this.#active.get(id)?.feed?.close();
    this.#active.delete(id);
  }

  renewed(): void {
    for (const subscription of this.#active.values()) {
      try {
        subscription.feed?.renew(this.#peer.caller);
      } catch (error) {
        this.#fail(subscription, error);
      }
    }
  }

  /**
   * Sends each subscription's cursor when its filter has skipped messages. Otherwise it might later resume from a
   * cursor that retention has passed. Call it only from a timer, when no page is between a feed and the socket.
   */
  reportProgress(): void {
    for (const subscription of this.#active.values()) {
      const { feed, cursor: sent, upToDate, credit } = subscription;
      if (!feed || !sent || feed.cursor === sent || credit <= 0 || this.#peer.outlet.congested) continue;
      const { cursor } = feed;
      this.#send(subscription, { messages: [], start: cursor, cursor, upToDate, ended: false });
    }
  }

  close(): void {
    for (const id of this.#active.keys()) this.cancel(id);
  }

  #pump(subscription: Subscription): void {
    const { outlet } = this.#peer;
    const { feed, credit } = subscription;
    subscription.pumping = feed !== undefined && credit > 0 && this.#isActive(subscription);
    if (!subscription.pumping) return;
    if (outlet.congested) {
      void outlet.room().then(() => this.#pump(subscription));
      return;
    }
    const share = Math.max(MIN_PAGE_BYTES, Math.floor(SOCKET_PAGES_BYTES / this.#active.size));
    subscription.bounds.maxBytes = Math.min(credit, PAGE_BYTES, share);
    feed?.request(subscription);
  }

  #send(subscription: Subscription, page: Page): void {
    subscription.credit -= sendPage(this.#peer.outlet, subscription.id, page);
    subscription.cursor = page.cursor;
    subscription.upToDate = page.upToDate;
    if (page.ended) this.cancel(subscription.id);
  }

  #isActive(subscription: Subscription): boolean {
    return this.#active.get(subscription.id) === subscription;
  }

  #fail(subscription: Subscription, thrown: unknown): void {
    if (!this.#isActive(subscription)) return;
    this.cancel(subscription.id);
    const error = this.#peer.explain(thrown, 'messages.subscribe');
    if (error) this.#peer.outlet.sendJson(ServerFrame.Failure, subscription.id, error);
  }
}
