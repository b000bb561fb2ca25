export interface BucketLevel {
  taken: number;
  deferred: number;
}

/**
 * A rate with one second's burst. A full bucket admits a cost of any size and goes into debt for it, so a batch larger
 * than the rate is slowed down rather than refused for ever, and the average still holds.
 */
export class TokenBucket {
  /** What has been taken and not yet paid back by the passing of time. */
  #taken = 0;
  /** What has been taken on top of that, and is paid back only from time in which the bucket is full. */
  #deferred = 0;
  #perSecond = 0;
  #updatedAtMs: number;
  /** What has been taken and deferred since the last `report`. */
  #unreported: BucketLevel = { taken: 0, deferred: 0 };

  /** It is full from that time on. */
  constructor(sinceMs = 0) {
    this.#updatedAtMs = sinceMs;
  }

  get level(): BucketLevel {
    return { taken: this.#taken, deferred: this.#deferred };
  }

  /** Call it before the other methods. A changed rate applies to the time since the last call too. */
  refill(perSecond: number, nowMs: number): this {
    const paid = (Math.max(0, nowMs - this.#updatedAtMs) * perSecond) / 1000;
    this.#deferred = Math.max(0, this.#deferred - Math.max(0, paid - this.#taken));
    this.#taken = Math.max(0, this.#taken - paid);
    this.#perSecond = perSecond;
    this.#updatedAtMs = Math.max(this.#updatedAtMs, nowMs);
    return this;
  }

  isPaid(nowMs: number): boolean {
    return this.#msToPay(this.#taken + this.#deferred) <= nowMs - this.#updatedAtMs;
  }

  /** How long until `cost` can be taken: 0 if at once. */
  waitMs(cost: number): number {
    return this.#msToPay(this.#taken - Math.max(0, this.#perSecond - cost));
  }

  /** How long, at least, until no more than `limit` is deferred. */
  waitToDeferMs(limit: number): number {
    return this.#deferred > limit ? this.#msToPay(this.#taken + this.#deferred - limit) : 0;
  }

  take(cost: number, deferred = 0): void {
    this.#taken += cost;
    this.#deferred += deferred;
    this.#unreported.taken += cost;
    this.#unreported.deferred += deferred;
  }

  /** In a cluster: what this node has to tell the others. */
  report(): BucketLevel & { perSecond: number } {
    const report = { ...this.#unreported, perSecond: this.#perSecond };
    this.#unreported = { taken: 0, deferred: 0 };
    return report;
  }

  /** Counts what all nodes had taken when the last report was made, and what has been taken here since. */
  raiseTo({ taken, deferred }: BucketLevel, reportedAtMs: number, nowMs: number): void {
    const shared = new TokenBucket(reportedAtMs);
    shared.take(taken + this.#unreported.taken, deferred + this.#unreported.deferred);
    shared.refill(this.#perSecond, nowMs);
    this.refill(this.#perSecond, nowMs);
    this.#taken = Math.max(this.#taken, shared.#taken);
    this.#deferred = Math.max(this.#deferred, shared.#deferred);
  }

  #msToPay(amount: number): number {
    return amount > 0 ? Math.ceil((amount * 1000) / this.#perSecond) : 0;
  }
}
