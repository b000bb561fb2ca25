/** The quotas that this process enforces: rates and connections. Storage enforces topics and stored bytes. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Clock } from '../../../storage/api/clock.js';
import { divideCount, type Scopes, scopesOf } from '../../scheduling/party.js';
import { Tally } from '../../scheduling/tally.js';
import type { Caller } from '../api/caller.js';
import type { Limits } from '../api/config.js';
import type { AuditAllowance } from '../audit/allowance.js';
import type { TenantFact } from '../control/facts.js';
import { type RateCheck, RateLimiter } from './rate-limiter.js';
import { missingTenant, type Tenants } from './tenants.js';

const HOLDERS: Record<keyof Scopes, string> = {
  tenant: 'The tenant has reached its quota',
  tokens: "The tenant's tokens have reached their share",
  subject: "The token's subject has reached its share",
};

export class QuotaKeeper {
  readonly #tenants: Tenants;
  readonly #clock: Clock;
  readonly #allowance: AuditAllowance;
  readonly #messages: RateLimiter;
  readonly #bytes: RateLimiter;
  readonly #connections = new Tally();

  constructor(tenants: Tenants, clock: Clock, limits: Limits, allowance: AuditAllowance) {
    this.#allowance = allowance;
    this.#tenants = tenants;
    this.#clock = clock;
    this.#messages = new RateLimiter(limits.batchMessages);
    this.#bytes = new RateLimiter(limits.requestBytes);
  }

  /** Charges a publish to the tenant's and subject's rates. Throws `rate_limited`, or `forbidden` when suspended. */
  admit(caller: Caller, messages: number, bytes: number): void {
    const tenant = this.#tenantOf(caller);
    if (tenant.suspended) throw suspended(tenant);
    const { quotas } = tenant;
    if (typeof quotas.storedBytes === 'number') this.#allowance.admitPublish(caller.tenant.id);
    if (!quotas.messagesPerSecond && !quotas.bytesPerSecond && !quotas.perSubject) return;

    const nowMs = this.#clock.monotonic();
    const check = (
      limiter: RateLimiter,
      name: 'messagesPerSecond' | 'bytesPerSecond',
      cost: number,
    ): RateCheck | undefined =>
      limiter.check(caller, { tenant: quotas[name], perSubject: quotas.perSubject?.[name] }, cost, nowMs);
    const forMessages = check(this.#messages, 'messagesPerSecond', messages);
    const forBytes = check(this.#bytes, 'bytesPerSecond', bytes);
    if (forMessages && forMessages.waitMs > (forBytes?.waitMs ?? 0)) throw rateLimited(forMessages, 'messages');
    if (forBytes && forBytes.waitMs > 0) throw rateLimited(forBytes, 'bytes');
    forMessages?.take();
    forBytes?.take();
  }

  /** Counts a socket or a stream, or throws `quota_exceeded`. Calling the result, even twice, releases it once. */
  connect(caller: Caller): () => void {
    const { connections, perSubject } = this.#tenants.tenant(caller.tenant.id)?.fact.quotas ?? {};
    const allowed = divideCount(connections ?? Number.POSITIVE_INFINITY, perSubject?.connections ?? undefined);
    const open = this.#connections.of(caller);
    const full = scopesOf(caller).find((scope) => open[scope] >= allowed[scope]);
    if (full) {
      const message = `${HOLDERS[full]} of ${allowed[full]} connections. Close one, or have the quota raised.`;
      throw new TopicmuxError('quota_exceeded', message);
    }
    this.#connections.count(caller, 1);
    let released = false;
    return () => {
      if (!released) this.#connections.count(caller, -1);
      released = true;
    };
  }

  /** The open connections of all tenants. */
  get connections(): number {
    return this.#connections.total;
  }

  connectionsOf(tenant: number): number {
    return this.#connections.of({ tenant: { id: tenant }, subject: undefined }).tenant;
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

function rateLimited({ holder, perSecond, waitMs }: RateCheck, unit: string): TopicmuxError {
  const message = `${HOLDERS[holder]} of ${Number(perSecond.toFixed(2))} ${unit} a second. Try again in ${waitMs} ms.`;
  return new TopicmuxError('rate_limited', message, { retryAfterMs: waitMs });
}

function suspended({ name }: TenantFact): TopicmuxError {
  const message = `The tenant ${quote(name)} is suspended: it can read but not write. Ask the operator to resume it.`;
  return new TopicmuxError('forbidden', message);
}
