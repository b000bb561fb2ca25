/**
 * A partition's busiest tenants and topics of the last minute. Nothing of this is stored.
 *
 * A tenant's counts are taken once for each batch. Its topics have every message counted until that has cost a certain
 * effort in the period, and from then on only a sample. So a flood pays little more than a countdown for each message.
 *
 * Invariant: a topic is listed only if a reader would find that life of it, and an erasure first drops the names of
 * the topics that have ended.
 */
import type { Traffic } from '../../../sdk/protocol/traffic.js';
import type { Draft } from '../../api/message.js';
import { PatternTrie } from '../../api/pattern-trie.js';
import {
  type BusiestSearch,
  messagesOf,
  noTraffic,
  periodAt,
  type RecentTenant,
  type RecentTopic,
} from '../../api/traffic.js';
import type { Head } from '../../catalog/head.js';
import type { Uses } from '../../engine/parts.js';
import type { TopicView } from '../read/topic-view.js';
import { BusyTopics } from './busy-topics.js';
import { LastMinute } from './last-minute.js';

/** A store's partitions divide this many topics among them, and as many tenants. */
const STORE_ROWS = 32_768;
const MIN_ROWS = 256;
/** The effort that a period may take for each row of the table. Counting a message for a known topic takes 1. */
const TENANT_EFFORT = 2;
const PARTITION_EFFORT = 8;
const NEW_TOPIC_EFFORT = 16;
const SAMPLED_MESSAGES = 128;

interface Parts extends Uses<'clock' | 'partitions' | 'state'> {
  view: Pick<TopicView, 'describe'>;
}

export class TenantActivity {
  readonly published = new LastMinute();
  readonly delivered = new LastMinute();
  /** The publisher counts it down, and calls `sample` for the message that takes it to 0. */
  untilSample = 1;
  /** How many messages that one stands for. */
  weight = 1;
  /** The period of the latest batch, and the effort that the tenant's topics have cost in it. */
  period = 0;
  effort = 0;
  /** The tenant's published total when that batch began. */
  before = noTraffic();
}

export class Busiest {
  readonly #parts: Parts;
  readonly #capacity: number;
  readonly #tenants = new Map<number, TenantActivity>();
  readonly #topics: BusyTopics;
  /** The effort that all tenants' topics have cost in this period. */
  #period = 0;
  #effort = 0;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#capacity = Math.max(MIN_ROWS, Math.floor(STORE_ROWS / parts.partitions));
    this.#topics = new BusyTopics(this.#capacity);
  }

  /** Call `endBatch` before the next `await`. */
  beginBatch(tenant: number, nowMs: number): TenantActivity {
    const period = periodAt(nowMs);
    const activity = this.#activityOf(tenant, period);
    if (period !== this.#period) {
      this.#period = period;
      this.#effort = 0;
    }
    if (period !== activity.period) Object.assign(activity, { period, effort: 0, untilSample: 1, weight: 1 });
    activity.before = this.#parts.state.tallies.published(tenant);
    return activity;
  }

  sample(activity: TenantActivity, head: Head, { payloadStart, payloadEnd, options }: Draft): void {
    if (!head.reserved && !options?.origins?.length) {
      const isNew = this.#topics.count(head, payloadEnd - payloadStart, activity.period, activity.weight);
      const effort = isNew ? NEW_TOPIC_EFFORT : 1;
      activity.effort += effort;
      this.#effort += effort;
    }
    const isExact =
      activity.effort < TENANT_EFFORT * this.#capacity && this.#effort < PARTITION_EFFORT * this.#capacity;
    // The gaps are random, so that a publisher's own rhythm hides no topic.
    activity.untilSample = isExact ? 1 : 1 + Math.floor(Math.random() * (2 * SAMPLED_MESSAGES - 1));
    activity.weight = isExact ? 1 : SAMPLED_MESSAGES;
  }

  endBatch(tenant: number, { published, period, before }: TenantActivity): void {
    const { messages, bytes } = this.#parts.state.tallies.published(tenant);
    published.add(period, messages - before.messages, bytes - before.bytes);
  }

  countDeliveries(tenant: number, { messages, bytes }: Traffic): void {
    const period = periodAt(this.#parts.clock.now());
    this.#activityOf(tenant, period).delivered.add(period, messages, bytes);
  }

  tenants(limit: number): RecentTenant[] {
    return this.#rankedTenants(periodAt(this.#parts.clock.now())).slice(0, limit);
  }

  async topics({ tenant, topics, limit }: BusiestSearch): Promise<RecentTopic[]> {
    const { clock, view } = this.#parts;
    const patterns = topics && PatternTrie.of(topics);
    const ranked = this.#topics.ranked(
      periodAt(clock.now()),
      (row) => (tenant === undefined || row.tenant === tenant) && (patterns?.matches(row.topic) ?? true),
    );
    const found: RecentTopic[] = [];
    for (let next = 0; next < ranked.length && found.length < limit; ) {
      const some = ranked.slice(next, next + limit - found.length);
      next += some.length;
      const states = await Promise.all(some.map(([row]) => view.describe(row.tenant, row.topic)));
      for (const [at, [row, published]] of some.entries()) {
        if (states[at]?.topicId === row.topicId) found.push({ tenant: row.tenant, topic: row.topic, published });
      }
    }
    return found;
  }

  /** Call it before an erasure, once the sweeps are over. */
  forgetEnded(): void {
    const { clock, state } = this.#parts;
    const period = periodAt(clock.now());
    this.#topics.retain(
      ({ tenant, topic, topicId, counts }) =>
        counts.total(period).messages > 0 && state.catalog.named(tenant, topic)?.topicId === topicId,
    );
  }

  #activityOf(tenant: number, period: number): TenantActivity {
    let activity = this.#tenants.get(tenant);
    if (!activity) {
      if (this.#tenants.size >= this.#capacity) this.#keepTenants(period, this.#capacity / 2);
      activity = new TenantActivity();
      this.#tenants.set(tenant, activity);
    }
    return activity;
  }

  #rankedTenants(period: number): RecentTenant[] {
    const all = Array.from(this.#tenants, ([tenant, { published, delivered }]) => {
      return { tenant, published: published.total(period), delivered: delivered.total(period) };
    });
    return all.filter((each) => messagesOf(each) > 0).sort((one, other) => messagesOf(other) - messagesOf(one));
  }

  #keepTenants(period: number, count: number): void {
    const kept = new Set(this.#rankedTenants(period).flatMap(({ tenant }, at) => (at < count ? tenant : [])));
    for (const tenant of this.#tenants.keys()) if (!kept.has(tenant)) this.#tenants.delete(tenant);
  }
}
