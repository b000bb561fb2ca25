/** What tenants have published and been delivered: ever, for billing, and in the last minute. Bytes are payloads'. */
import type { Traffic } from '../../sdk/protocol/traffic.js';

export interface PartitionTraffic {
  /** The tenant's durable totals in this partition. Dead letters and the gateway's own messages are not published. */
  traffic(tenant: number): Promise<TenantTraffic>;
  /** Adds to the tenants' totals, and resolves when that is durable. A repeat of a sender's last report is skipped. */
  addDeliveries(report: DeliveryReport): Promise<void>;
  /** Busiest first. Like `busiestTopics`, it knows only what has happened since this node began to write the log. */
  busiestTenants(limit: number): Promise<RecentTenant[]>;
  /** Busiest first, and only those that still exist. */
  busiestTopics(search: BusiestSearch): Promise<RecentTopic[]>;
}

export interface TenantTraffic {
  published: Traffic;
  delivered: Traffic;
}

export interface DeliveryReport {
  /** The node that made the deliveries. */
  sender: string;
  /** Differs each time that the sender starts. */
  run: string;
  /** Rises with each report of a run. */
  number: number;
  deliveries: [tenant: number, traffic: Traffic][];
}

export interface BusiestSearch {
  /** Without it, the topics of all tenants. */
  tenant?: number;
  /** Names and patterns. Without them, all topics. */
  topics?: readonly string[];
  limit: number;
}

export interface RecentTenant extends TenantTraffic {
  tenant: number;
}

export interface RecentTopic {
  tenant: number;
  topic: string;
  published: Traffic;
}

/** The last minute is the current period and the twelve before it. */
const PERIOD_MS = 5000;
export const EARLIER_PERIODS = 12;

export function periodAt(timeMs: number): number {
  return Math.floor(timeMs / PERIOD_MS);
}

export function lastMinuteStart(nowMs: number): number {
  return (periodAt(nowMs) - EARLIER_PERIODS) * PERIOD_MS;
}

export function noTraffic(): Traffic {
  return { messages: 0, bytes: 0 };
}

export function sumOf(one: Traffic, other: Traffic): Traffic {
  return { messages: one.messages + other.messages, bytes: one.bytes + other.bytes };
}

/** What tenants are ranked by. */
export function messagesOf({ published, delivered }: TenantTraffic): number {
  return published.messages + delivered.messages;
}
