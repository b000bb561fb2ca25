/**
 * A reader that is pulled, under a credential and within the send budget.
 *
 * Invariant: it does work, and holds live messages, only while someone waits for a page. At all other times it is a
 * cursor. Whatever ends it settles the waiting call at once, whatever read is still under way.
 */
import type { Cursor } from '../../../../sdk/protocol/cursor.js';
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import type { Permits } from '../../../scheduling/permits.js';
import type { SendBudget } from '../../../scheduling/send-budget.js';
import type { Caller } from '../../api/caller.js';
import type { Feed, FeedBounds, Page } from '../../api/messaging.js';
import type { Meters } from '../../api/services.js';
import type { Subscriber } from './hub.js';
import type { LiveBatch } from './live-buffer.js';
import type { PartyPlan, Reader, RemovalScope } from './reader.js';

export interface SubscriptionHost {
  sendBudget: SendBudget;
  meters: Meters;
  permits: Permits;
  /** Called once for each subscription, when it ends. */
  release(subscription: Subscription): void;
}

interface Waiter {
  bounds: FeedBounds;
  /** Whether an empty page will do. */
  any: boolean;
  resolve(page: Page | undefined): void;
  reject(error: unknown): void;
}

export class Subscription implements Feed, Subscriber {
  readonly plan: PartyPlan;
  cursor: Cursor;
  ended: boolean;
  /** Whether the last page read, returned or not, reached the end. */
  upToDate = false;
  readonly #host: SubscriptionHost;
  readonly #reader: Reader;
  #waiter: Waiter | undefined;
  #working = false;
  #wasUpToDate = false;
  #end: { error: unknown } | undefined;
  #stopWatchingCaller: (() => void) | undefined;
  #stopWaitingForRoom: (() => void) | undefined;

  constructor(host: SubscriptionHost, plan: PartyPlan, reader: Reader) {
    this.#host = host;
    this.plan = plan;
    this.#reader = reader;
    this.cursor = reader.cursor;
    this.ended = reader.ended;
  }

  next(bounds: FeedBounds): Promise<Page | undefined> {
    return this.#wait(bounds, false);
  }

  /** Like `next`, but returns the first page that it reads, even an empty one. */
  poll(bounds: FeedBounds): Promise<Page | undefined> {
    return this.#wait(bounds, true);
  }

  renew(caller: Caller): void {
    if (this.#end) return;
    try {
      caller.assertValid();
      if (caller.tenant.id !== this.plan.tenant) {
        throw new TopicmuxError('forbidden', 'The new credential belongs to another tenant. Open a new connection.');
      }
      caller.require('subscribe', this.plan.topics);
    } catch (error) {
      this.fail(error);
      throw error;
    }
    this.#stopWatchingCaller?.();
    this.#stopWatchingCaller = caller.onInvalid((error) => this.fail(error));
  }

  close(): void {
    this.fail(undefined);
  }

  /** Ends the subscription: the waiting call and all later ones reject with `error`, if there is one. */
  fail(error: unknown): void {
    if (this.#end) return;
    this.#end = { error };
    this.#stopWatchingCaller?.();
    this.#stopWaitingForRoom?.();
    this.#reader.dropHeld();
    this.#host.release(this);
    if (error === undefined) this.#waiter?.resolve(undefined);
    else this.#waiter?.reject(error);
    this.#waiter = undefined;
  }

  offer(partition: number, batch: LiveBatch): void {
    this.#reader.offer(partition, batch, this.#waiter !== undefined && !this.#stopWaitingForRoom);
    this.#wake();
  }

  removed(partition: number, removal: RemovalScope): void {
    this.#reader.removed(partition, removal);
    this.#wake();
  }

  #wait(bounds: FeedBounds, any: boolean): Promise<Page | undefined> {
    if (this.#end) return this.#end.error === undefined ? Promise.resolve(undefined) : Promise.reject(this.#end.error);
    if (this.#waiter) throw new Error('A feed serves one call at a time.');
    return new Promise((resolve, reject) => {
      this.#waiter = { bounds, any, resolve, reject };
      this.#wake();
    });
  }

  get #hasWork(): boolean {
    if (this.#end || this.#stopWaitingForRoom) return false;
    return this.#reader.holding || (this.#waiter !== undefined && this.#reader.behind);
  }

  #wake(): void {
    if (!this.#working && this.#hasWork) void this.#work();
  }

  async #work(): Promise<void> {
    const { party, scheduler } = this.plan;
    this.#working = true;
    try {
      while (this.#hasWork) {
        await scheduler.takeTurn(party);
        // Live messages that did not fit the last page are kept for one turn, in which the next call usually comes.
        if (!this.#waiter) this.#reader.dropHeld();
        else if (this.#reader.behind) await this.#host.permits.run(party, () => this.#readPage());
        else await this.#readPage();
      }
    } catch (error) {
      this.fail(error);
    } finally {
      this.#working = false;
    }
  }

  async #readPage(): Promise<void> {
    const waiter = this.#waiter;
    if (!waiter) return;
    const allowance = this.#host.sendBudget.allowance(this.plan.party);
    const backlog = waiter.bounds.backlog?.();
    if (backlog || allowance === 0) return this.#waitForRoom(backlog);
    const { limit, maxBytes } = waiter.bounds;
    const stopTimer = this.#reader.behind ? this.#host.meters.readSeconds.startTimer() : undefined;
    const page = await this.#reader.read({
      limit: Math.max(1, limit),
      maxBytes: Math.max(1, Math.min(maxBytes, allowance)),
    });
    stopTimer?.();
    if (this.#end) return;
    this.#host.meters.delivered += page.messages.length;

    const caughtUp = page.upToDate && !this.#wasUpToDate;
    this.#wasUpToDate ||= page.upToDate;
    this.upToDate = page.upToDate;
    this.cursor = page.cursor;
    this.ended = page.ended;
    if (page.messages.length === 0 && !page.ended && !caughtUp && !waiter.any) return;
    this.#waiter = undefined;
    waiter.resolve(page);
    if (page.ended) this.close();
  }

  /** Waits for the socket's own backlog if there is one, and else for the send budget. */
  #waitForRoom(backlog: Promise<void> | undefined): void {
    this.#reader.dropHeld();
    const resume = (): void => {
      this.#stopWaitingForRoom = undefined;
      this.#wake();
    };
    this.#stopWaitingForRoom = backlog ? () => {} : this.#host.sendBudget.onRoom(this.plan.party, resume);
    void backlog?.then(resume);
  }
}
