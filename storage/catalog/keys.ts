/** A head's key: its tenant and name. Keys are padded with zeros, so they are compared and hashed a word at a time. */
import {
  FLAGS_AT,
  HASH_AT,
  type HeadMemory,
  KEY_AT,
  MAX_NAME_BYTES,
  NAME_AT,
  NAME_BYTES_AT,
  numbersAt,
} from './head.js';

/** The secret of `hashKey`, as two 32-bit numbers. */
export type HashSeed = [number, number];

const KEY_WORD = KEY_AT >> 2;
export const MAX_KEY_WORDS = keyWords(MAX_NAME_BYTES);

function nameBytesAt(words: Int32Array, start: number): number {
  return (words[(start + NAME_BYTES_AT) >> 2] >>> (8 * (NAME_BYTES_AT & 3))) & 255;
}

function keyWords(nameBytes: number): number {
  return (NAME_AT - KEY_AT + nameBytes + 3) >> 2;
}

function swapBytes(word: number): number {
  return (word >>> 24) | ((word >>> 8) & 0xff00) | ((word & 0xff00) << 8) | (word << 24);
}

/** That word of a head's key. As unsigned numbers, these sort as their bytes do. */
export function sortableWord(words: Int32Array, start: number, index: number): number {
  return index < keyWords(nameBytesAt(words, start)) ? swapBytes(words[(start >> 2) + KEY_WORD + index]) : 0;
}

/** The `hashKey` that a head carries. */
export function hashAt(words: Int32Array, start: number): number {
  return words[(start + HASH_AT) >> 2];
}

/** Gives a key, but no hash, to the head at the start of `memory`. */
export function setKey(memory: HeadMemory, tenant: number, name: Uint8Array, start: number, end: number): void {
  const { bytes, words } = memory;
  bytes[NAME_BYTES_AT] = end - start;
  const last = (numbersAt(memory, 0) >> 2) - 1;
  words[last] = 0;
  words[last - 1] = 0;
  words[KEY_WORD] = swapBytes(tenant);
  for (let from = start, to = NAME_AT; from < end; ) bytes[to++] = name[from++];
}

/** Orders two heads by the bytes of their keys. */
export function compareKeys(words: Int32Array, start: number, otherWords: Int32Array, otherStart: number): number {
  const length = nameBytesAt(words, start);
  const otherLength = nameBytesAt(otherWords, otherStart);
  const end = KEY_WORD + keyWords(Math.min(length, otherLength));
  for (let index = KEY_WORD; index < end; index++) {
    const word = words[(start >> 2) + index];
    const otherWord = otherWords[(otherStart >> 2) + index];
    const different = word ^ otherWord;
    if (different === 0) continue;
    const shift = (31 - Math.clz32(different & -different)) & 24;
    return ((word >>> shift) & 255) - ((otherWord >>> shift) & 255);
  }
  return length - otherLength;
}

/** The rounds of HalfSipHash-1-3. Without the seed, nobody can choose names that collide in a table or a filter. */
export function hashKey(seed: HashSeed, words: Int32Array, start: number): number {
  const length = nameBytesAt(words, start);
  const count = keyWords(length);
  let a = seed[0] | 0;
  let b = seed[1] | 0;
  let c = a ^ 0x6c796765;
  let d = b ^ 0x74656462;
  for (let round = 0; round < count + 4; round++) {
    let word = 0;
    if (round < count) word = words[(start >> 2) + KEY_WORD + round];
    else if (round === count) word = length << 24;
    else if (round === count + 1) c ^= 0xff;
    d ^= word;
    a = (a + b) | 0;
    b = ((b << 5) | (b >>> 27)) ^ a;
    a = (a << 16) | (a >>> 16);
    c = (c + d) | 0;
    d = ((d << 8) | (d >>> 24)) ^ c;
    a = (a + d) | 0;
    d = ((d << 7) | (d >>> 25)) ^ a;
    c = (c + b) | 0;
    b = ((b << 13) | (b >>> 19)) ^ c;
    c = (c << 16) | (c >>> 16);
    a ^= word;
  }
  return b ^ d;
}

/** All that `compareKeys` reads of a head comes from here on. */
const KEPT_FROM = FLAGS_AT;

/** Keys without the rest of their heads, end to end. Each has a start, as if the whole head were there. */
export class KeyList {
  words = new Int32Array(256);
  /** The start that the next key will have. The first has 0. */
  end = 0;

  /** Returns the start of the copy. */
  add(words: Int32Array, start: number): number {
    const at = this.end;
    const end = KEY_WORD + keyWords(nameBytesAt(words, start));
    if ((at >> 2) + end > this.words.length) {
      const grown = new Int32Array(2 * this.words.length);
      grown.set(this.words);
      this.words = grown;
    }
    for (let index = KEPT_FROM >> 2; index < end; index++) this.words[(at >> 2) + index] = words[(start >> 2) + index];
    this.end += 4 * end - KEPT_FROM;
    return at;
  }
}
