/** The quotas that this process enforces: rates and connections. Storage enforces topics and stored bytes. */
import { quote, TopicmuxError } from '../../../sdk/protocol/errors.js';
import type { Clock } from '../../../storage/api/clock.js';
import { divideCount, type Party } from '../../scheduling/party.js';
import type { Caller } from '../api/caller.js';
import type { Limits } from '../api/config.js';
import { type AuditAllowance, CORRECTION_BYTES } from '../audit/allowance.js';
import { NO_TENANT, type TenantFact } from '../control/facts.js';
import { type ConnectionCounts, ConnectionQuota, HOLDERS } from './connection-quota.js';
import { type RateCheck, RateLimiter, type Took } from './rate-limiter.js';
import { missingTenant, type Tenants } from './tenants.js';

/** What makes a tenant's rates and connections those of a whole cluster. */
export interface SharedQuotas {
  took: Took;
  /** The counts of the other nodes that answer. */
  connectionsElsewhere(party: Party): Promise<ConnectionCounts[]>;
}

/** The admin's connections are no tenant's, so the operator and a tenant cannot shut each other out. */
const OPERATOR: Party = { tenant: { id: NO_TENANT }, subject: undefined };

/** The import of an exact export is the only writer that its tenant admits. */
type Writer = { importing: boolean };

export class QuotaKeeper {
  readonly #tenants: Tenants;
  readonly #clock: Clock;
  readonly #allowance: AuditAllowance;
  readonly #messages: RateLimiter;
  readonly #bytes: RateLimiter;
  readonly #connections: ConnectionQuota;

  constructor(tenants: Tenants, clock: Clock, limits: Limits, allowance: AuditAllowance, shared?: SharedQuotas) {
    this.#allowance = allowance;
    this.#tenants = tenants;
    this.#clock = clock;
    const took = (unit: string): Took | undefined =>
      shared && ((name, bucket) => shared.took(`${unit} ${name}`, bucket));
    this.#messages = new RateLimiter(limits.batchMessages, took('messages'));
    this.#bytes = new RateLimiter(limits.requestBytes, took('bytes'));
    this.#connections = new ConnectionQuota(shared?.connectionsElsewhere.bind(shared));
  }

  /** Charges a publish to the tenant's and subject's rates. Throws `rate_limited`, or `forbidden` when suspended. */
  admit(caller: Caller, messages: number, bytes: number, writer?: Writer): void {
    const tenant = this.#tenantOf(caller, writer);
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

  /** What is recorded of a correction counts toward the allowance for receipts. Throws for a token that is over it. */
  admitCorrection({ tenant, actor, kind }: Caller): void {
    if (kind === 'token') this.#allowance.check(tenant.id, { actor, byToken: true }, CORRECTION_BYTES, true);
  }

  /** Counts a socket or a stream, or rejects with `quota_exceeded`. Call the result to release it. */
  async connect(caller: Caller): Promise<() => void> {
    if (caller.kind === 'admin') return this.#connections.admit(OPERATOR, divideCount(Infinity, undefined));
    const { connections, perSubject } = this.#tenants.tenant(caller.tenant.id)?.fact.quotas ?? {};
    const allowed = divideCount(connections ?? Number.POSITIVE_INFINITY, perSubject?.connections ?? undefined);
    return this.#connections.admit(caller, allowed);
  }

  /** For another node that is admitting one of the party's connections. */
  countConnections(party: Party): ConnectionCounts {
    return this.#connections.countsOf(party);
  }

  /** The open connections of all tenants. */
  get connections(): number {
    return this.#connections.total;
  }

  connectionsOf(tenant: number): number {
    return this.countConnections({ tenant: { id: tenant }, subject: undefined }).open.tenant;
  }

  /** For a change other than a publish. The admin can still configure, and erase, a suspended tenant's topics. */
  requireWritable(caller: Caller, writer?: Writer): void {
    const tenant = this.#tenantOf(caller, writer);
    if (tenant.suspended && caller.kind !== 'admin') throw suspended(tenant);
  }

  #tenantOf(caller: Caller, writer?: Writer): TenantFact {
    const tenant = this.#tenants.tenant(caller.tenant.id);
    if (!tenant) throw missingTenant(caller.tenant.name);
    if (tenant.fact.importing && !writer?.importing) throw importUnderWay(caller.tenant.name);
    return tenant.fact;
  }
}

function rateLimited({ holder, perSecond, waitMs }: RateCheck, unit: string): TopicmuxError {
  const message = `${HOLDERS[holder]} of ${Number(perSecond.toFixed(2))} ${unit} a second. Try again in ${waitMs} ms.`;
  return new TopicmuxError('rate_limited', message, { retryAfterMs: waitMs });
}

export function importUnderWay(tenant: string): TopicmuxError {
  const advice = 'Finish that with the same file, or give it up with "topicmux import --abandon"';
  return new TopicmuxError('conflict', `The tenant ${quote(tenant)} is importing an exact export. ${advice}.`);
}

function suspended({ name }: TenantFact): TopicmuxError {
  const message = `The tenant ${quote(name)} is suspended: it can read but not write. Ask the operator to resume it.`;
  return new TopicmuxError('forbidden', message);
}
