/** A map of debts that shrink with time. Paid debts are dropped, so idle parties take no memory. */
const MIN_SWEPT_SIZE = 1024;

export class Debts<Name, Debt> {
  readonly #debts = new Map<Name, Debt>();
  readonly #isPaid: (debt: Debt, nowMs: number) => boolean;
  #sweepAtSize = MIN_SWEPT_SIZE;

  constructor(isPaid: (debt: Debt, nowMs: number) => boolean) {
    this.#isPaid = isPaid;
  }

  get size(): number {
    return this.#debts.size;
  }

  get(name: Name): Debt | undefined {
    return this.#debts.get(name);
  }

  /** Drops the paid debts whenever the map has doubled in size, so the cost for each entry is constant. */
  set(name: Name, debt: Debt, nowMs: number): void {
    if (this.#debts.size >= this.#sweepAtSize) {
      for (const [other, existing] of this.#debts) if (this.#isPaid(existing, nowMs)) this.#debts.delete(other);
      this.#sweepAtSize = Math.max(MIN_SWEPT_SIZE, 2 * this.#debts.size);
    }
    this.#debts.set(name, debt);
  }
}
