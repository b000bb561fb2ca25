/** This node's open connections. A transport adds each one, and is asked about it only when someone lists them. */
import { randomBytes } from 'node:crypto';
import type { ConnectionInfo, SubscriptionInfo, Transport } from '../../../sdk/protocol/connections.js';
import { shorten, TopicmuxError } from '../../../sdk/protocol/errors.js';
import { sleep, systemClock } from '../../../storage/api/clock.js';
import type { Caller } from '../api/caller.js';
import type { Reading } from '../api/messaging.js';
import type { ConnectionSearch } from '../api/nodes.js';
import type { Services } from '../api/services.js';

export const LISTED_SUBSCRIPTIONS = 20;
const LISTED_TOPICS = 10;
const MAX_CLIENT_LENGTH = 255;
const LAG_TIMEOUT_MS = 1500;
/** An id starts with its time and its number within that millisecond, in base 36. So ids sort oldest first. */
const TIME_DIGITS = 9;
const NUMBER_DIGITS = 4;

export interface ConnectionState {
  client: string | undefined;
  queuedBytes: number;
  /** All of its subscriptions, or at least those that a listing would show. */
  readings: readonly Reading[];
  subscriptionCount?: number;
}

export interface OpenConnection {
  transport: Transport;
  address: string | undefined;
  describe(): ConnectionState;
  /** Closes it, and tells its client the reason if the transport can. */
  end(reason: TopicmuxError): void;
}

export interface Registration {
  readonly id: string;
  /** Calling it again is harmless. */
  remove(): void;
}

interface Entry extends Pick<Caller, 'kind' | 'actor' | 'subject'> {
  connectedAt: number;
  connection: OpenConnection;
}

export class Connections {
  readonly #parts: Pick<Services, 'clock' | 'store' | 'scheduler'>;
  /** Each tenant's are in the order of their ids. */
  readonly #byTenant = new Map<number, Map<string, Entry>>();
  /** It tells this node's ids from those of the others. */
  readonly #suffix = randomBytes(4).toString('hex');
  #lastTimeMs = 0;
  #number = 0;

  constructor(parts: Pick<Services, 'clock' | 'store' | 'scheduler'>) {
    this.#parts = parts;
  }

  add({ tenant: { id: tenant }, kind, actor, subject }: Caller, connection: OpenConnection): Registration {
    const connectedAt = Math.floor(this.#parts.clock.now());
    const id = this.#nextId(connectedAt);
    const entries = this.#byTenant.get(tenant) ?? new Map();
    this.#byTenant.set(tenant, entries.set(id, { kind, actor, subject, connectedAt, connection }));
    const remove = (): void => {
      if (entries.delete(id) && entries.size === 0) this.#byTenant.delete(tenant);
    };
    return { id, remove };
  }

  async list(search: ConnectionSearch): Promise<ConnectionInfo[]> {
    const { tenant, withOperators, subject, id: wanted, after = '', limit } = search;
    const { scheduler } = this.#parts;
    const found: Promise<ConnectionInfo>[] = [];
    for (const [id, entry] of this.#byTenant.get(tenant) ?? []) {
      if (id <= after || (wanted ?? id) !== id || (subject ?? entry.subject) !== entry.subject) continue;
      if (!withOperators && (entry.kind === 'admin' || entry.kind === 'metrics')) continue;
      if (found.push(this.#describe(tenant, id, entry)) === limit) break;
      if (scheduler.turnIsOver()) await scheduler.takeTurn({ tenant: { id: tenant }, subject: undefined });
    }
    return Promise.all(found);
  }

  end(tenant: number, id: string): void {
    const reason = new TopicmuxError('unavailable', 'An operator has ended this connection. Connect again.');
    this.#byTenant.get(tenant)?.get(id)?.connection.end(reason);
  }

  #nextId(nowMs: number): string {
    if (nowMs > this.#lastTimeMs) [this.#lastTimeMs, this.#number] = [nowMs, 0];
    else if (++this.#number === 36 ** NUMBER_DIGITS) [this.#lastTimeMs, this.#number] = [this.#lastTimeMs + 1, 0];
    const time = this.#lastTimeMs.toString(36).padStart(TIME_DIGITS, '0');
    return time + this.#number.toString(36).padStart(NUMBER_DIGITS, '0') + this.#suffix;
  }

  async #describe(tenant: number, id: string, entry: Entry): Promise<ConnectionInfo> {
    const { actor, subject = null, connectedAt, connection } = entry;
    const { transport, address = null } = connection;
    const { client, queuedBytes, readings, subscriptionCount = readings.length } = connection.describe();
    const listed = readings.toSorted(furthestBehindFirst).slice(0, LISTED_SUBSCRIPTIONS);
    const subscriptions = await Promise.all(listed.map((reading) => this.#progressOf(tenant, reading)));
    return {
      ...{ id, transport, actor, subject, address, client: client ? shorten(client, MAX_CLIENT_LENGTH) : null },
      ...{ connectedAt, queuedBytes, subscriptions: subscriptions.sort(furthestBehindFirst), subscriptionCount },
    };
  }

  async #progressOf(tenant: number, { topics, offset, behindMs }: Reading): Promise<SubscriptionInfo> {
    const lag = offset === undefined ? null : behindMs === 0 ? 0 : await this.#lagOf(tenant, topics[0], offset);
    const named = { topics: topics.slice(0, LISTED_TOPICS), topicCount: topics.length };
    return { ...named, lag, behindMs: lag === 0 ? 0 : Math.ceil(behindMs) };
  }

  /** Null while the topic's partition is away, which is just when an operator wants the list. */
  async #lagOf(tenant: number, topic: string, offset: number): Promise<number | null> {
    const done = new AbortController();
    const lag = this.#parts.store
      .partitionOf(tenant, topic)
      .describe(tenant, topic)
      .then((state) => (state ? Math.max(0, state.nextOffset - Math.max(offset, state.firstOffset)) : 0));
    const late = sleep(systemClock, LAG_TIMEOUT_MS, done.signal).then(() => null);
    return Promise.race([lag.catch(() => null), late]).finally(() => done.abort());
  }
}

function furthestBehindFirst(one: { behindMs: number }, other: { behindMs: number }): number {
  return other.behindMs - one.behindMs;
}
