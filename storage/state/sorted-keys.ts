import { bisect } from '../platform/numbers.js';

const MAX_CHUNK_KEYS = 256;

/** A sorted set of strings, in chunks so that a change moves few of them. */
export class SortedKeys {
  /** None is empty. */
  #chunks: string[][] = [];

  /** The key must not be in the set. */
  add(key: string): void {
    const index = Math.min(this.#chunkOf(key), this.#chunks.length - 1);
    if (index < 0) {
      this.#chunks.push([key]);
      return;
    }
    const chunk = this.#chunks[index];
    chunk.splice(placeIn(chunk, key), 0, key);
    if (chunk.length > MAX_CHUNK_KEYS) this.#chunks.splice(index + 1, 0, chunk.splice(MAX_CHUNK_KEYS / 2));
  }

  /** The key must be in the set. */
  delete(key: string): void {
    const index = this.#chunkOf(key);
    const chunk = this.#chunks[index];
    chunk.splice(placeIn(chunk, key), 1);
    if (chunk.length === 0) this.#chunks.splice(index, 1);
  }

  retain(keep: (key: string) => boolean): void {
    this.#chunks = this.#chunks.map((chunk) => chunk.filter(keep)).filter((chunk) => chunk.length > 0);
  }

  /** Up to `limit` keys strictly between the bounds. */
  between(after: string, before: string, descending: boolean, limit: number): string[] {
    const keys: string[] = [];
    const chunks = this.#chunks;
    const from = descending ? before : after;
    const step = descending ? -1 : 1;
    for (let index = Math.min(this.#chunkOf(from), chunks.length - 1); chunks[index]; index += step) {
      const chunk = chunks[index];
      for (let at = placeIn(chunk, from) - (descending ? 1 : 0); at >= 0 && at < chunk.length; at += step) {
        const key = chunk[at];
        if (keys.length >= limit || (descending ? key <= after : key >= before)) return keys;
        if (key !== from) keys.push(key);
      }
    }
    return keys;
  }

  #chunkOf(key: string): number {
    const chunks = this.#chunks;
    return bisect(chunks.length, (index) => chunks[index][chunks[index].length - 1] >= key);
  }
}

function placeIn(chunk: string[], key: string): number {
  return bisect(chunk.length, (index) => chunk[index] >= key);
}
