import { LRUCache } from 'lru-cache';

const LIFE_MS = 120_000;

/**
 * A cache of what clients bring and soon abandon: filters, tokens, the topics of a read. Bounded by size alone, it
 * would creep up to that bound with entries that nobody will use again. So a new entry empties it once the others
 * are a few minutes old, and those still in use are made again. It needs no timer, and a hit costs nothing more.
 */
export class PassingCache<Value extends object> extends LRUCache<string, Value> {
  #emptiedAtMs = performance.now();

  admit(key: string, value: Value, nowMs = performance.now()): void {
    if (nowMs - this.#emptiedAtMs > LIFE_MS) {
      this.clear();
      this.#emptiedAtMs = nowMs;
    }
    this.set(key, value);
  }
}
