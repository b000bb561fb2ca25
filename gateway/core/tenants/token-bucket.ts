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
  #updatedAtMs = 0;

  /** Call it before the other methods. A changed rate applies to the time since the last call too. */
  refill(perSecond: number, nowMs: number): this {
    const paid = ((nowMs - this.#updatedAtMs) * perSecond) / 1000;
    this.#deferred = Math.max(0, this.#deferred - Math.max(0, paid - this.#taken));
    this.#taken = Math.max(0, this.#taken - paid);
    this.#perSecond = perSecond;
    this.#updatedAtMs = nowMs;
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
  }

  #msToPay(amount: number): number {
    return amount > 0 ? Math.ceil((amount * 1000) / this.#perSecond) : 0;
  }
}
