/**
 * Each tenant's totals. What it stores follows from the heads and the memberships, and what it has published from its
 * message records.
 *
 * Invariant: a published total counts each message record once. A replay sets it to the last logged total, and adds the
 * messages after that. So compaction logs the total before it drops a message that no logged total includes.
 */
import type { Traffic } from '../../sdk/protocol/traffic.js';
import type { Usage } from '../api/partition.js';
import { RecordType, type RecordView } from '../log/record.js';
import { factKey, parseFactKey } from './fact-keys.js';
import type { Facts } from './facts.js';

const MAX_OPEN_TENANTS = 4096;

/** The spaces of the logged facts that count traffic. They hold only numbers, so no erasure is due when one changes. */
export const TrafficSpace = { Published: 'published', Delivered: 'delivered', Reports: 'reported' } as const;
const TRAFFIC_SCOPES = Object.values(TrafficSpace).map((space) => `${space}/`);
const PUBLISHED_SCOPE = `${TrafficSpace.Published}/`;

export function countsTraffic(key: string): boolean {
  return TRAFFIC_SCOPES.some((scope) => key.startsWith(scope));
}

interface Totals extends Usage {
  publishedMessages: number;
  publishedBytes: number;
  /** The sequence of the last record that holds the published total, or 0. */
  loggedThrough: number;
}

interface OpenTotals extends Totals {
  saved: Totals;
}

const NOTHING: Totals = { topics: 0, storedBytes: 0, publishedMessages: 0, publishedBytes: 0, loggedThrough: 0 };
const FIELDS = Object.keys(NOTHING) as (keyof Totals)[];

export class Tallies {
  readonly #facts: Facts;
  /** Changed in place by every publish, and written to the facts before a checkpoint. */
  readonly #open = new Map<number, OpenTotals>();
  /** Over all tenants. Undefined until it is first asked for. */
  #topics: number | undefined;
  #watcher: ((tenant: number, usage: Usage) => void) | undefined;

  constructor(facts: Facts) {
    this.#facts = facts;
  }

  /** `watcher` hears each change of usage, and takes the place of any earlier one. */
  watch(watcher: (tenant: number, usage: Usage) => void): void {
    this.#watcher = watcher;
  }

  add(tenant: number, topics: number, storedBytes: number): void {
    const totals = this.#totals(tenant);
    totals.topics += topics;
    totals.storedBytes += storedBytes;
    if (this.#topics !== undefined) this.#topics += topics;
    this.#watcher?.(tenant, totals);
  }

  usage(tenant: number): Readonly<Usage> {
    return this.#totals(tenant);
  }

  /** The topics of all tenants, without the gateway's own. Only the first call looks at each tenant. */
  topics(): number {
    if (this.#topics === undefined) {
      let topics = 0;
      for (const { value } of this.#facts.listAll<Usage>('usage/')) topics += value.topics;
      for (const usage of this.#open.values()) topics += usage.topics - usage.saved.topics;
      this.#topics = topics;
    }
    return this.#topics;
  }

  /** Does what `add` does for a message's bytes, and counts the message as published. */
  addPublished(tenant: number, storedBytes: number, payloadBytes: number): void {
    const totals = this.#totals(tenant);
    totals.storedBytes += storedBytes;
    totals.publishedMessages++;
    totals.publishedBytes += payloadBytes;
    this.#watcher?.(tenant, totals);
  }

  published(tenant: number): Traffic {
    const { publishedMessages, publishedBytes } = this.#totals(tenant);
    return { messages: publishedMessages, bytes: publishedBytes };
  }

  /** Whether the tenant's published total would be wrong after a replay that lacked this message. */
  needs({ tenant, sequence }: RecordView): boolean {
    const totals = this.#totals(tenant);
    return totals.publishedMessages > 0 && sequence > totals.loggedThrough;
  }

  /** Takes each record that puts or deletes a fact. */
  apply(key: string, record: RecordView): void {
    if (!key.startsWith(PUBLISHED_SCOPE)) return;
    const logged: Traffic | undefined =
      record.type === RecordType.Put ? JSON.parse(record.payload.toString()) : undefined;
    const totals = this.#totals(parseFactKey(key).tenant);
    totals.publishedMessages = logged?.messages ?? 0;
    totals.publishedBytes = logged?.bytes ?? 0;
    totals.loggedThrough = logged ? record.sequence : 0;
  }

  /** The tenants that store something in this partition, or have published to it. */
  tenants(): number[] {
    this.close();
    return Array.from(this.#facts.listAll('usage/'), ({ key }) => Number.parseInt(key, 10));
  }

  close(): void {
    for (const [tenant, open] of this.#open) {
      const { saved, ...totals } = open;
      if (isSame(totals, saved)) continue;
      if (isSame(totals, NOTHING)) this.#facts.forget(factKey('usage', tenant));
      else this.#facts.derive(factKey('usage', tenant), totals);
    }
    this.#open.clear();
  }

  #totals(tenant: number): OpenTotals {
    let totals = this.#open.get(tenant);
    if (!totals) {
      if (this.#open.size >= MAX_OPEN_TENANTS) this.close();
      const saved = this.#facts.get<Totals>(factKey('usage', tenant)) ?? NOTHING;
      const { topics, storedBytes, publishedMessages, publishedBytes, loggedThrough } = saved;
      totals = { topics, storedBytes, publishedMessages, publishedBytes, loggedThrough, saved };
      this.#open.set(tenant, totals);
    }
    return totals;
  }
}

function isSame(one: Totals, other: Totals): boolean {
  return FIELDS.every((field) => one[field] === other[field]);
}
