/** The cluster's buckets, to which every node's charges are added. All use the one on the control partition's owner. */
import { type BucketLevel, TokenBucket } from '../../core/tenants/token-bucket.js';
import { Debts } from '../../scheduling/debts.js';

/** What one node has taken from a bucket since it last said. */
export interface Charge extends BucketLevel {
  bucket: string;
  perSecond: number;
  /** How long ago it took the first of that. */
  ageMs: number;
}

export class RateLedger {
  readonly #buckets = new Debts<string, TokenBucket>((bucket, nowMs) => bucket.isPaid(nowMs));

  /** Returns each bucket's level with its charge. Nothing is refused: a bucket goes into debt, which all then pay. */
  add(charges: readonly Charge[], nowMs: number): BucketLevel[] {
    return charges.map(({ bucket: name, perSecond, ageMs, taken, deferred }) => {
      const bucket = this.#buckets.get(name) ?? new TokenBucket(nowMs - ageMs);
      bucket.refill(perSecond, nowMs - ageMs).take(taken, deferred);
      this.#buckets.set(name, bucket.refill(perSecond, nowMs), nowMs);
      return bucket.level;
    });
  }
}
