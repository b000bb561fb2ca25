/**
 * A rate with one second's burst. A full bucket admits a cost of any size and goes into debt for it, so a batch larger
 * than the rate is slowed down rather than refused for ever, and the average still holds.
 */
export class TokenBucket {
  /** What has been taken and not yet paid back by the passing of time. */
  #taken = 0;
  #updatedAtMs = 0;

  /** How long until `cost` can be taken: 0 if at once. */
  waitMs(cost: number, perSecond: number, nowMs: number): number {
    const elapsedMs = Math.max(0, nowMs - this.#updatedAtMs);
    this.#taken = Math.max(0, this.#taken - (elapsedMs * perSecond) / 1000);
    this.#updatedAtMs = nowMs;
    const excess = this.#taken + Math.min(cost, perSecond) - perSecond;
    return excess > 0 ? Math.ceil((excess * 1000) / perSecond) : 0;
  }

  take(cost: number): void {
    this.#taken += cost;
  }
}
