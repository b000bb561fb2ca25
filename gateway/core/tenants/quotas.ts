/** The quotas that this process enforces: rates and connections. Storage enforces topics and stored bytes. */
import { LRUCache } from 'lru-cache';
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Clock } from '../../../storage/clock.js';
import type { Caller } from '../caller.js';
import type { Quotas } from '../core.js';
import type { TenantFact } from '../facts.js';
import { missingTenant, type Tenants } from './tenants.js';
import { TokenBucket } from './token-bucket.js';

/** Past this, the tenant that published least recently starts again with full buckets. */
const MAX_METERED_TENANTS = 50_000;

export class QuotaKeeper implements Quotas {
  readonly #tenants: Tenants;
  readonly #clock: Clock;
  readonly #meters = new LRUCache<number, { messages: TokenBucket; bytes: TokenBucket }>({ max: MAX_METERED_TENANTS });
  /** Only tenants that have any. */
  readonly #connections = new Map<number, number>();

  constructor(tenants: Tenants, clock: Clock) {
    this.#tenants = tenants;
    this.#clock = clock;
  }

  admit(caller: Caller, messages: number, bytes: number): void {
    const tenant = this.#tenantOf(caller);
    if (tenant.suspended) throw suspended(tenant);
    const { messagesPerSecond, bytesPerSecond } = tenant.quotas;
    if (!messagesPerSecond && !bytesPerSecond) return;

    let meter = this.#meters.get(caller.tenant.id);
    if (!meter) {
      meter = { messages: new TokenBucket(), bytes: new TokenBucket() };
      this.#meters.set(caller.tenant.id, meter);
    }
    const nowMs = this.#clock.now();
    const messagesWaitMs = messagesPerSecond ? meter.messages.waitMs(messages, messagesPerSecond, nowMs) : 0;
    const bytesWaitMs = bytesPerSecond ? meter.bytes.waitMs(bytes, bytesPerSecond, nowMs) : 0;
    const retryAfterMs = Math.max(messagesWaitMs, bytesWaitMs);
    if (retryAfterMs > 0) {
      const rate = messagesWaitMs > bytesWaitMs ? `${messagesPerSecond} messages` : `${bytesPerSecond} bytes`;
      const message = `The tenant is over its quota of ${rate} a second. Try again in ${retryAfterMs} ms.`;
      throw new TopicmuxError('rate_limited', message, { retryAfterMs });
    }
    if (messagesPerSecond) meter.messages.take(messages);
    if (bytesPerSecond) meter.bytes.take(bytes);
  }

  connect(caller: Caller): () => void {
    const { id } = caller.tenant;
    const allowed = this.#tenants.tenant(id)?.fact.quotas.connections ?? Number.POSITIVE_INFINITY;
    if (this.connectionsOf(id) >= allowed) {
      throw new TopicmuxError(
        'quota_exceeded',
        `The tenant has reached its quota of ${allowed} connections. Close one, or have the quota raised.`,
      );
    }
    this.#connections.set(id, this.connectionsOf(id) + 1);
    let released = false;
    return () => {
      if (released) return;
      released = true;
      if (this.connectionsOf(id) > 1) this.#connections.set(id, this.connectionsOf(id) - 1);
      else this.#connections.delete(id);
    };
  }

  /** Of all tenants. */
  get connections(): number {
    let total = 0;
    for (const count of this.#connections.values()) total += count;
    return total;
  }

  connectionsOf(tenant: number): number {
    return this.#connections.get(tenant) ?? 0;
  }

  /** For a change other than a publish. The admin can still configure, and erase, a suspended tenant's topics. */
  requireWritable(caller: Caller): void {
    const tenant = this.#tenantOf(caller);
    if (tenant.suspended && caller.kind !== 'admin') throw suspended(tenant);
  }

  #tenantOf(caller: Caller): TenantFact {
    const tenant = this.#tenants.tenant(caller.tenant.id);
    if (!tenant) throw missingTenant(caller.tenant.name);
    return tenant.fact;
  }
}

function suspended({ name }: TenantFact): TopicmuxError {
  const message = `The tenant ${quote(name)} is suspended: it can read but not write. Ask the operator to resume it.`;
  return new TopicmuxError('forbidden', message);
}
