/** A small seeded generator: one seed, one stream of choices. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = seed | 0;
  }

  /** From 0 up to, but not including, 1. */
  next() {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
  }

  below(limit: number) {
    return Math.floor(this.next() * limit);
  }

  /** Both ends are included. */
  between(low: number, high: number) {
    return low + this.below(high - low + 1);
  }

  chance(probability: number) {
    return this.next() < probability;
  }

  pick<T>(choices: readonly T[]) {
    return choices[this.below(choices.length)];
  }

  weighted<Name extends string>(weights: Record<Name, number>) {
    const entries = Object.entries(weights) as [Name, number][];
    let left = this.next() * entries.reduce((sum, [, weight]) => sum + weight, 0);
    for (const [name, weight] of entries) {
      left -= weight;
      if (left < 0) return name;
    }
    return entries[0][0];
  }

  /** An independent stream, so that one user's draws do not shift another's. */
  fork() {
    return new Random(this.below(2 ** 32));
  }
}
