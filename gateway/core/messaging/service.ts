/** Publishing and reading for every transport. It owns the hub and all open subscriptions, and ends them on a drain. */
import { TopicmuxError } from '../../../sdk/protocol/errors.js';
import { isReserved } from '../../../sdk/protocol/names.js';
import type { Draft } from '../../../storage/api/message.js';
import { Permits } from '../../scheduling/permits.js';
import type { Caller } from '../api/caller.js';
import { drainingError, malformed } from '../api/errors.js';
import type { Fetcher } from '../api/fetching.js';
import type {
  Acknowledgements,
  Feed,
  Messaging,
  Page,
  PageRequest,
  PublishOptions,
  ReadRequest,
} from '../api/messaging.js';
import type { Services } from '../api/services.js';
import type { ViewFact } from '../control/facts.js';
import { requireAccess } from '../operations/run.js';
import type { HeldInterests, Interest, Relay } from '../presence/relay.js';
import type { ViewDirectory } from '../views/directory.js';
import { PublishRouter, type Quotas } from './publish/router.js';
import { holdRight, type RightWatcher } from './read/held-right.js';
import { Hub } from './read/hub.js';
import { ManyTopicReader } from './read/many-topic-reader.js';
import { NamedMemberships } from './read/named-memberships.js';
import { OffsetFetcher } from './read/offset-fetcher.js';
import { OneTopicReader } from './read/one-topic-reader.js';
import { MAX_PAGE_BYTES, PlainPages } from './read/plain-pages.js';
import { planAccess } from './read/read-access.js';
import {
  checkCount,
  DEFAULT_PAGE_MESSAGES,
  MAX_PAGE_MESSAGES,
  MAX_WAIT_MS,
  planRead,
  reachTime,
} from './read/read-plan.js';
import type { PartyPlan, Reader, ReadSource } from './read/reader.js';
import { SelectionLoad } from './read/selection-load.js';
import { Subscription, type SubscriptionHost } from './read/subscription.js';
import { type ViewNews, ViewReader } from './read/view-reader.js';

type Parts = Pick<Services, 'config' | 'clock' | 'log' | 'scheduler' | 'sendBudget' | 'draining' | 'meters'> & {
  store: ReadSource;
  quotas: Quotas;
  views: ViewDirectory;
  relay?: Pick<Relay, 'want'>;
};

export class MessagingService implements Messaging {
  readonly #parts: Parts;
  readonly #publisher: PublishRouter;
  readonly #hub: Hub;
  readonly #host: SubscriptionHost;
  readonly #load: SelectionLoad;
  readonly #plainPages: PlainPages;
  readonly #open = new Map<Subscription, { onDrain: 'fail' | 'close'; unload(): void; interests?: HeldInterests }>();
  readonly #drain = (): void => {
    for (const [subscription, { onDrain }] of this.#open) {
      subscription.fail(onDrain === 'fail' ? drainingError() : undefined);
    }
  };

  constructor(parts: Parts) {
    const { store, config, quotas, sendBudget, meters } = parts;
    this.#parts = parts;
    this.#publisher = new PublishRouter(store.partitions, { config, quotas, clock: parts.clock });
    this.#hub = new Hub(store.partitions);
    this.#load = new SelectionLoad(config.selectionBudgetBytes);
    const release = (subscription: Subscription): void => {
      const open = this.#open.get(subscription);
      open?.unload();
      open?.interests?.release();
      this.#open.delete(subscription);
      this.#hub.leave(subscription);
    };
    this.#host = { store, sendBudget, meters, permits: new Permits(), release };
    this.#plainPages = new PlainPages({ ...parts, permits: this.#host.permits, load: this.#load });
    parts.draining.addEventListener('abort', this.#drain);
  }

  /** Open subscriptions, streams and reads. */
  get subscriptions(): number {
    return this.#open.size;
  }

  publish(caller: Caller, drafts: Draft[], options: PublishOptions): Promise<Acknowledgements> {
    requireAccess(caller, 'tenant');
    const result = this.#publisher.publish(caller, drafts, options);
    this.#parts.meters.watchPublish(result);
    return result;
  }

  /** Stores the gateway's own messages, unchecked and past quotas and guards. Rejects if one is refused. */
  publishInternal(tenant: number, drafts: Draft[]): Promise<void> {
    return this.#publisher.publishInternal(tenant, drafts);
  }

  async subscribe(caller: Caller, request: ReadRequest, signal?: AbortSignal): Promise<Feed> {
    const plan = await this.#plan(caller, request, 'latest');
    const reader = await this.#openReader(plan, true);
    if (reader instanceof OneTopicReader) {
      await reader.rewind(() => {
        caller.assertValid();
        if (signal?.aborted) throw new TopicmuxError('unavailable', 'The subscription was cancelled.');
        if (this.#parts.draining.aborted) throw drainingError();
      });
    }
    const subscription = this.#start(caller, request, plan, reader, 'fail');
    this.#join(subscription);
    if (plan.signals) await this.#askForSignals(subscription);
    return subscription;
  }

  async read(caller: Caller, request: PageRequest, signal: AbortSignal): Promise<Page> {
    const limit = checkCount('limit', request.limit, 1, MAX_PAGE_MESSAGES) ?? DEFAULT_PAGE_MESSAGES;
    const { waitMs = 0 } = request;
    if (!(waitMs >= 0 && waitMs <= MAX_WAIT_MS)) throw malformed('wait', 'from 0s to 60s');
    const plan = await this.#plan(caller, request, 'earliest');
    // A missing topic fails a read that does not wait, but a reserved topic reads as empty before its first message.
    if (plan.single && waitMs === 0 && !isReserved(plan.topics[0])) plan.ifMissing ??= 'fail';
    const plain = plan.single && waitMs === 0 && !plan.filter ? await this.#plainPages.read(plan, limit) : undefined;
    if (plain) {
      caller.assertValid();
      if (plan.counted) this.#parts.meters.deliver(caller, plain.messages);
      return plain;
    }
    const subscription = this.#start(caller, request, plan, await this.#openReader(plan, waitMs > 0), 'close');
    request.onOpen?.(subscription);
    const start = subscription.cursor;
    const stop = (): void => subscription.close();
    signal.addEventListener('abort', stop);
    try {
      if (signal.aborted) stop();
      else if (waitMs > 0) this.#join(subscription);
      const page = await this.#awaitPage(subscription, limit, waitMs);
      caller.assertValid();
      const { cursor, upToDate } = subscription;
      return page ?? { messages: [], start, cursor, upToDate, ended: false };
    } finally {
      signal.removeEventListener('abort', stop);
      stop();
    }
  }

  openFetcher(caller: Caller): Fetcher {
    requireAccess(caller, 'tenant');
    const partitions = this.#parts.store.partitions.length;
    const openView = this.openView.bind(this);
    return new OffsetFetcher({ ...this.#parts, hub: this.#hub, load: this.#load, partitions, openView }, caller);
  }

  /** Rejects unless the caller may read all of the view's patterns. Close the reader after use. */
  async openView(caller: Caller, view: ViewFact, onNews?: ViewNews): Promise<ViewReader> {
    const plan = await this.#plan(caller, { topics: view.topics, filter: view.filter }, 'earliest');
    const parts = { store: this.#parts.store, hub: this.#hub, load: this.#load, permits: this.#host.permits };
    return new ViewReader(parts, view, plan, onNews);
  }

  /** The names under a pattern that an open subscription, stream or long-poll spells out. */
  subscribedNames(tenant: number, pattern: string): Promise<string[]> {
    return this.#hub.named(tenant, pattern);
  }

  /** Rejects unless the caller may read the topic, and calls back when it loses the membership that lets it. */
  holdRight(caller: Caller, topic: string, watcher: RightWatcher): Promise<() => void> {
    return holdRight({ store: this.#parts.store, hub: this.#hub }, caller, topic, watcher);
  }

  visitSignalReaders(...args: Parameters<Hub['visitSignalReaders']>): Promise<void> {
    return this.#hub.visitSignalReaders(...args);
  }

  close(): void {
    this.#parts.draining.removeEventListener('abort', this.#drain);
    this.#drain();
    this.#hub.close();
  }

  async #plan(caller: Caller, request: PageRequest, defaultFrom: 'earliest' | 'latest'): Promise<PartyPlan> {
    const { store, config, scheduler } = this.#parts;
    const tenant = caller.tenant.id;
    // Compiling a filter is work like any other.
    if (request.filter !== undefined) await scheduler.takeTurn(caller);
    caller.assertValid();
    requireAccess(caller, 'tenant');
    const plan = planRead(request, { storeId: store.id, tenant, limits: config.limits, defaultFrom });
    const access = planAccess(store, caller, plan);
    if (plan.start.kind === 'time') await reachTime(this.#parts.clock, plan.start.timeMs);
    const memberships = access.member && (await NamedMemberships.find(store, tenant, access.member));
    // What came before a membership without history was never the subject's, so starting after it skips nothing.
    if (memberships && plan.start.kind === 'offset')
      plan.start.offset = Math.max(plan.start.offset, memberships.fromOffset);
    return Object.assign(plan, access, { memberships, party: caller, scheduler });
  }

  #join(subscription: Subscription): void {
    this.#hub.join(subscription);
    // The hub tells only of what happens from now on.
    subscription.checkMemberships();
  }

  /** In a cluster, it resolves when a signal that is sent on any node will reach the subscription. */
  async #askForSignals(subscription: Subscription): Promise<void> {
    const { relay } = this.#parts;
    const open = this.#open.get(subscription);
    if (!relay || !open) return;
    const { tenant, granted, member } = subscription.plan;
    const interests = [...granted, ...(member?.named ?? [])].map((topic): Interest => ['signals', tenant, topic]);
    if (member?.mine) interests.push(['members', tenant]);
    open.interests = relay.want(interests);
    await Promise.all([open.interests.ready, member && this.#hub.settled()]);
  }

  #openReader(plan: PartyPlan, live: boolean): Promise<Reader> {
    const { store } = this.#parts;
    return plan.single
      ? OneTopicReader.open(store, plan)
      : ManyTopicReader.open(store, plan, live ? this.#hub.announced : []);
  }

  #start(
    caller: Caller,
    { filter }: ReadRequest,
    plan: PartyPlan,
    reader: Reader,
    onDrain: 'fail' | 'close',
  ): Subscription {
    if (this.#parts.draining.aborted) throw drainingError();
    const subscription = new Subscription(this.#host, caller, plan, reader);
    this.#open.set(subscription, { onDrain, unload: this.#load.admit(caller, plan.topics, filter) });
    subscription.renew(caller);
    return subscription;
  }

  /** Reads once however short the wait. Then it waits for a page that has messages or ends the topic. */
  async #awaitPage(subscription: Subscription, limit: number, waitMs: number): Promise<Page | undefined> {
    const { clock } = this.#parts;
    const bounds = { limit, maxBytes: MAX_PAGE_BYTES };
    const endsAtMs = clock.monotonic() + waitMs;
    const first = await subscription.poll(bounds);
    const hasNews = (page: Page): boolean => page.messages.length > 0 || page.ended;
    if (!first || waitMs === 0 || hasNews(first)) return first;
    // A `last` page that stopped short of either end continues backwards, not by waiting.
    if (first.before !== undefined && (first.before !== null || !first.upToDate)) return first;
    const cancel = clock.after(Math.min(waitMs, endsAtMs - clock.monotonic()), () => subscription.close());
    try {
      let page = await subscription.next(bounds);
      while (page && !hasNews(page)) page = await subscription.next(bounds);
      const { cursor, upToDate } = subscription;
      return page ? { ...page, before: first.before } : { ...first, cursor, upToDate };
    } finally {
      cancel();
    }
  }
}
