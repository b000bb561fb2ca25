/** Sorts packed heads by key, so that SQLite meets each of its pages once. */
import { headBytes, KEY_AT, NAME_AT, NAME_BYTES_AT } from './head.js';

/** Fewer heads than this fit in a page or two, so they are not worth sorting. */
const UNSORTED_HEADS = 32;
/** How much of a key is fetched at a time. Each fetch misses the processor's cache. */
const WORD_BYTES = 4;

/** The start of each head, nearly in key order. */
export function orderHeads(heads: Uint8Array): Uint32Array {
  let count = 0;
  for (let at = 0; at < heads.length; at += headBytes(heads[at + NAME_BYTES_AT])) count++;
  const starts = new Uint32Array(count);
  for (let at = 0, index = 0; at < heads.length; at += headBytes(heads[at + NAME_BYTES_AT])) starts[index++] = at;
  new HeadSorter(heads, starts).sort(0, count, KEY_AT);
  return starts;
}

/** A radix sort from the most significant byte. */
class HeadSorter {
  readonly #heads: Uint8Array;
  readonly #starts: Uint32Array;
  /** For each of `starts`, the part of its key that is being sorted by. */
  readonly #words: Int32Array;
  readonly #movedStarts: Uint32Array;
  readonly #movedWords: Int32Array;

  constructor(heads: Uint8Array, starts: Uint32Array) {
    this.#heads = heads;
    this.#starts = starts;
    this.#words = new Int32Array(starts.length);
    this.#movedStarts = new Uint32Array(starts.length);
    this.#movedWords = new Int32Array(starts.length);
  }

  /** Sorts a range of heads whose keys agree before `position`. */
  sort(first: number, end: number, position: number): void {
    if (end - first <= UNSORTED_HEADS || position >= NAME_AT + 255) return;
    const heads = this.#heads;
    for (let index = first; index < end; index++) {
      const start = this.#starts[index];
      const keyEnd = start + NAME_AT + heads[start + NAME_BYTES_AT];
      let word = 0;
      for (let at = start + position; at < start + position + WORD_BYTES; at++) {
        word = (word << 8) | (at < keyEnd ? heads[at] : 0);
      }
      this.#words[index] = word;
    }
    this.#split(first, end, position);
  }

  /** Groups the range by the first byte in which its words differ, and goes on in each group. */
  #split(first: number, end: number, position: number): void {
    const words = this.#words;
    let differences = 0;
    for (let index = first; index < end; index++) differences |= words[index] ^ words[first];
    if (differences === 0) {
      this.sort(first, end, position + WORD_BYTES);
      return;
    }
    const shift = 24 - (Math.clz32(differences) & 24);
    const ends = new Array<number>(256).fill(0);
    for (let index = first; index < end; index++) ends[(words[index] >>> shift) & 255]++;
    for (let byte = 0, next = first; byte < 256; byte++) [ends[byte], next] = [next, next + ends[byte]];
    for (let index = first; index < end; index++) {
      const place = ends[(words[index] >>> shift) & 255]++;
      this.#movedStarts[place] = this.#starts[index];
      this.#movedWords[place] = words[index];
    }
    this.#starts.set(this.#movedStarts.subarray(first, end), first);
    words.set(this.#movedWords.subarray(first, end), first);
    for (let byte = 0, from = first; byte < 256; from = ends[byte++]) {
      if (ends[byte] - from > UNSORTED_HEADS) this.#split(from, ends[byte], position);
    }
  }
}
