/**
 * A reader that is pulled, under a credential and within the send budget.
 *
 * Invariant: it does work, and holds live messages, only while someone waits for a page. At all other times it is a
 * cursor. Whatever ends it settles the waiting call at once, whatever read is still under way.
 */
import type { Cursor } from '../../../../sdk/protocol/cursor.js';
import { TopicmuxError } from '../../../../sdk/protocol/errors.js';
import { covers } from '../../../../sdk/protocol/names.js';
import type { MembershipEvent } from '../../../../storage/api/members.js';
import type { Permits } from '../../../scheduling/permits.js';
import type { SendBudget } from '../../../scheduling/send-budget.js';
import type { Caller } from '../../api/caller.js';
import type { Feed, FeedBounds, Page, PageReceiver, Reading } from '../../api/messaging.js';
import type { Meters } from '../../api/services.js';
import type { Signal, SignalSink } from '../../api/signal.js';
import { notMember } from '../../auth/rights.js';
import type { LiveBatch } from './live-buffer.js';
import { isSameAccess, planAccess } from './read-access.js';
import type { PageBounds, PartyPlan, Reader, ReadSource, RemovalScope } from './reader.js';
import type { Subscriber } from './subscriber.js';

/** A notice is never dropped, so a subscription whose client leaves this much unread is ended instead. */
const MAX_UNREAD_BYTES = 8 * 2 ** 20;

export interface SubscriptionHost {
  store: ReadSource;
  sendBudget: SendBudget;
  meters: Meters;
  permits: Permits;
  /** Called once for each subscription, when it ends. */
  release(subscription: Subscription): void;
}

interface Waiter extends PageReceiver {
  /** Whether an empty page will do. */
  any?: boolean;
  /** Whether it takes the page through a promise, and so goes on working after `receive` has returned. */
  awaits?: boolean;
}

export class Subscription implements Feed, Subscriber {
  readonly plan: PartyPlan;
  cursor: Cursor;
  ended: boolean;
  /** Whether the last page read, returned or not, reached the end. */
  upToDate = false;
  readonly #host: SubscriptionHost;
  readonly #reader: Reader;
  #caller: Caller;
  #waiter: Waiter | undefined;
  #sink: SignalSink | undefined;
  #working = false;
  /** The topics whose membership has ended during the read that is under way, with the sequence of each end. */
  #leftDuringRead: Map<string, number> | undefined;
  #reading = false;
  #wasUpToDate = false;
  /** Undefined while it keeps up. */
  #behindSinceMs: number | undefined = performance.now();
  #end: { error: unknown } | undefined;
  #stopWatchingCaller: (() => void) | undefined;
  #stopWaitingForRoom: (() => void) | undefined;

  constructor(host: SubscriptionHost, caller: Caller, plan: PartyPlan, reader: Reader) {
    this.#host = host;
    this.#caller = caller;
    this.plan = plan;
    this.#reader = reader;
    this.cursor = reader.cursor;
    this.ended = reader.ended;
  }

  get reading(): Reading {
    const { cursor, plan } = this;
    const behindMs = this.#behindSinceMs === undefined ? 0 : performance.now() - this.#behindSinceMs;
    return { topics: plan.topics, offset: cursor.kind === 'topic' ? cursor.offset : undefined, behindMs };
  }

  next(bounds: FeedBounds): Promise<Page | undefined> {
    return this.#wait(bounds, false);
  }

  request(receiver: PageReceiver): void {
    if (this.#waiter) throw new Error('A feed serves one call at a time.');
    this.#waiter = receiver;
    if (this.#end) this.#settleEnded(this.#end.error);
    else this.#wake();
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
      if (!isSameAccess(this.plan, planAccess(this.#host.store, caller, this.plan))) {
        throw new TopicmuxError(
          'unavailable',
          'The new token reads these topics by other rights. Resume from the cursor.',
        );
      }
    } catch (error) {
      this.fail(error);
      throw error;
    }
    this.#caller = caller;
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
    this.#settleEnded(error);
  }

  offer(partition: number, batch: LiveBatch, mayKeep: boolean): void {
    const keep = mayKeep && this.#waiter !== undefined && !this.#stopWaitingForRoom;
    if (!keep) this.#behindSinceMs ??= performance.now();
    this.#reader.offer(partition, batch, keep);
    this.#wake();
  }

  removed(partition: number, removal: RemovalScope): void {
    if (removal !== 'messages') this.checkMemberships();
    this.#reader.removed(partition, removal);
    this.#wake();
  }

  membershipChanged(partition: number, event: MembershipEvent): void {
    const { topic, membership, sequence } = event;
    const { member, memberships, signals } = this.plan;
    const joined = membership?.since === sequence;
    if (signals && member?.mine && (joined || !membership)) this.signal({ type: joined ? 'joined' : 'left', topic });
    if (memberships?.isEndedBy(event)) this.fail(notMember(topic));
    if (joined) return;
    if (!membership && this.#reading) this.#leftDuringRead = (this.#leftDuringRead ?? new Map()).set(topic, sequence);
    this.removed(partition, 'messages');
  }

  /** Ends the subscription if it has lost a membership that it names. */
  checkMemberships(): void {
    this.plan.memberships?.check().catch((error) => this.fail(error));
  }

  onSignal(sink: SignalSink): void {
    this.#sink = sink;
  }

  signal(signal: Signal): void {
    const sink = this.#sink;
    if (!sink || this.#end) return;
    if (signal.type === 'signal') {
      if (!sink.behind() && this.#host.sendBudget.allowance(this.plan.party) > 0) sink.send(signal);
    } else if (sink.queuedBytes() < MAX_UNREAD_BYTES) sink.send(signal);
    else
      this.fail(new TopicmuxError('unavailable', 'The subscription fell too far behind. Resume it from its cursor.'));
  }

  #wait(bounds: FeedBounds, any: boolean): Promise<Page | undefined> {
    return new Promise((receive, fail) => {
      const waiter: Waiter = { bounds, any, awaits: true, receive, fail };
      this.request(waiter);
    });
  }

  #settleEnded(error: unknown): void {
    const waiter = this.#waiter;
    this.#waiter = undefined;
    if (error === undefined) waiter?.receive(undefined);
    else waiter?.fail(error);
  }

  get #hasWork(): boolean {
    if (this.#end || this.#stopWaitingForRoom) return false;
    return this.#reader.holding || (this.#waiter !== undefined && this.#reader.behind);
  }

  #wake(): void {
    if (this.#working || !this.#hasWork) return;
    this.#working = true;
    if (!this.#waiter || this.#waiter.awaits || this.#reader.behind) void this.#work();
    else this.plan.scheduler.inTurn(this.plan.party, this.#deliverHeld);
  }

  /** The short way, which a message to many subscribers takes for each of them. */
  readonly #deliverHeld = (): void => {
    try {
      const waiter = this.#waiter;
      const bounds = waiter && this.#roomFor(waiter);
      const page = bounds && this.#reader.readHeld(bounds);
      if (page) this.#deliver(waiter, page);
    } catch (error) {
      this.fail(error);
    }
    this.#working = false;
    this.#wake();
  };

  async #work(): Promise<void> {
    const { party, scheduler } = this.plan;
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
    const bounds = waiter && this.#roomFor(waiter);
    if (!bounds) return;
    const stopTimer = this.#reader.behind ? this.#host.meters.readSeconds.startTimer() : undefined;
    this.#reading = true;
    const page = await this.#reader.read(bounds);
    stopTimer?.();
    this.#reading = false;
    if (this.#end) return;
    if (this.#leftDuringRead) this.#dropLeft(page, this.#leftDuringRead);
    this.#deliver(waiter, page);
  }

  /** How large the waiter's page may be. If there is no room for one, the subscription starts to wait for that. */
  #roomFor({ bounds }: Waiter): PageBounds | undefined {
    const allowance = this.#host.sendBudget.allowance(this.plan.party);
    const backlog = bounds.backlog?.();
    if (backlog || allowance === 0) {
      this.#waitForRoom(backlog);
      return undefined;
    }
    return { limit: Math.max(1, bounds.limit), maxBytes: Math.max(1, Math.min(bounds.maxBytes, allowance)) };
  }

  #deliver(waiter: Waiter, page: Page): void {
    if (this.plan.counted) this.#host.meters.deliver(this.#caller, page.messages);
    this.#behindSinceMs = page.upToDate ? undefined : (this.#behindSinceMs ?? performance.now());
    const caughtUp = page.upToDate && !this.#wasUpToDate;
    this.#wasUpToDate ||= page.upToDate;
    this.upToDate = page.upToDate;
    this.cursor = page.cursor;
    this.ended = page.ended;
    if (page.messages.length === 0 && !page.ended && !caughtUp && !waiter.any) return;
    this.#waiter = undefined;
    try {
      waiter.receive(page);
    } catch (error) {
      waiter.fail(error);
    }
    if (page.ended) this.close();
  }

  /** Once a removal is answered nothing more of the topic is sent, not even what had been read by then. */
  #dropLeft(page: Page, left: Map<string, number>): void {
    this.#leftDuringRead = undefined;
    if (this.plan.single) return;
    for (const topic of left.keys())
      if (this.plan.granted.some((pattern) => covers(pattern, topic))) left.delete(topic);
    page.messages = page.messages.filter(({ topic, sequence }) => sequence > (left.get(topic) ?? 0));
  }

  /** Waits for the socket's own backlog if there is one, and else for the send budget. */
  #waitForRoom(backlog: Promise<void> | undefined): void {
    this.#behindSinceMs ??= performance.now();
    this.#reader.dropHeld();
    const resume = (): void => {
      this.#stopWaitingForRoom = undefined;
      this.#wake();
    };
    this.#stopWaitingForRoom = backlog ? () => {} : this.#host.sendBudget.onRoom(this.plan.party, resume);
    void backlog?.then(resume);
  }
}
