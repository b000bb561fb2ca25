/**
 * Enforces one rate, of messages or of bytes, for every tenant and subject.
 *
 * Invariant: a subject takes at most one second of its own rate from the buckets that it shares. The rest of a larger
 * batch is its own debt, which delays nobody else's ordinary publish. The tenant pays that rest too, from whatever
 * of its rate goes unused, so it cannot pass its quota by making ever more subjects.
 */
import { Debts } from '../../scheduling/debts.js';
import { divideRate, type Party, partyName, scopeName } from '../../scheduling/party.js';
import { TokenBucket } from './token-bucket.js';

export interface Rates {
  tenant: number | null | undefined;
  perSubject: number | null | undefined;
}

/** What a publish would cost. Nothing is charged until `take` is called, which must happen in the same turn. */
export interface RateCheck {
  /** 0 if it can be taken at once. */
  waitMs: number;
  /** Whose rate sets that wait. */
  holder: 'tenant' | 'tokens' | 'subject';
  perSecond: number;
  take(): void;
}

/** Hears of each bucket that has been taken from. */
export type Took = (name: string, bucket: TokenBucket) => void;

export class RateLimiter {
  readonly #buckets = new Debts<string, TokenBucket>((bucket, nowMs) => bucket.isPaid(nowMs));
  readonly #maxBatch: number;
  readonly #took: Took | undefined;

  /** `maxBatch` is the most that one publish can cost. */
  constructor(maxBatch: number, took?: Took) {
    this.#maxBatch = maxBatch;
    this.#took = took;
  }

  /** Undefined when no rate applies. */
  check(party: Party, rates: Rates, cost: number, nowMs: number): RateCheck | undefined {
    const used: [string, TokenBucket][] = [];
    const bucket = (name: string, perSecond: number): TokenBucket => {
      const found = (this.#buckets.get(name) ?? new TokenBucket()).refill(perSecond, nowMs);
      used.push([name, found]);
      return found;
    };
    const check =
      party.subject === undefined ? checkKey(party, rates, cost, bucket) : this.#checkToken(party, rates, cost, bucket);
    if (!check) return undefined;
    const take = (): void => {
      check.take();
      for (const [name, each] of used) {
        this.#buckets.set(name, each, nowMs);
        this.#took?.(name, each);
      }
    };
    return { ...check, take };
  }

  #checkToken(party: Party, rates: Rates, cost: number, bucket: BucketOf): RateCheck | undefined {
    const shares = divideRate(rates.tenant ?? Number.POSITIVE_INFINITY, rates.perSubject ?? undefined);
    if (shares.subject === Number.POSITIVE_INFINITY) return undefined;
    const own = bucket(partyName(party), shares.subject);
    const ownWait = { waitMs: own.waitMs(cost), holder: 'subject', perSecond: shares.subject } as const;
    if (!rates.tenant) return { ...ownWait, take: () => own.take(cost) };

    const shared = Math.min(cost, shares.subject);
    const tokens = bucket(scopeName(party, 'tokens'), shares.tokens);
    const tenant = bucket(scopeName(party, 'tenant'), shares.tenant);
    // One subject's debt is at most one batch, so it alone never makes another's large batch wait.
    const deferMs = cost > shared ? tenant.waitToDeferMs(this.#maxBatch) : 0;
    const waits = [
      ownWait,
      { waitMs: Math.max(tenant.waitMs(shared), deferMs), holder: 'tenant', perSecond: shares.tenant },
      { waitMs: tokens.waitMs(shared), holder: 'tokens', perSecond: shares.tokens },
    ] as const;
    const take = (): void => {
      own.take(cost);
      tokens.take(shared);
      tenant.take(shared, cost - shared);
    };
    return { ...waits.reduce((longest, each) => (each.waitMs > longest.waitMs ? each : longest)), take };
  }
}

type BucketOf = (name: string, perSecond: number) => TokenBucket;

/** A key waits only for the part of the tenant's bucket that tokens cannot take, so tokens never delay it. */
function checkKey(party: Party, { tenant: perSecond }: Rates, cost: number, bucket: BucketOf): RateCheck | undefined {
  if (!perSecond) return undefined;
  const keys = bucket(partyName(party), perSecond);
  const tenant = bucket(scopeName(party, 'tenant'), perSecond);
  const kept = perSecond - divideRate(perSecond).tokens;
  const take = (): void => {
    keys.take(cost);
    tenant.take(cost);
  };
  return {
    waitMs: Math.max(keys.waitMs(cost), tenant.waitMs(Math.min(cost, kept))),
    holder: 'tenant',
    perSecond,
    take,
  };
}
