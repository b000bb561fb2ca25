/**
 * A Bloom filter of the keys in one run. It wrongly admits about one key in 130. A key sets two bits in each of four
 * neighbouring words, so a test costs one access to memory and one branch.
 */
const BITS_PER_KEY = 12;
const LINE_WORDS = 4;
/** Odd numbers. Multiplying by one of them mixes all of a hash into its top bits. */
const MULTIPLIERS = Int32Array.of(0x9e3779b1, 0x85ebca6b, 0xc2b2ae35, 0x27d4eb2f);

export function filterWords(keys: number): number {
  return Math.ceil((keys * BITS_PER_KEY) / (32 * LINE_WORDS)) * LINE_WORDS;
}

function lineOf(filter: Int32Array, hash: number): number {
  return (((hash >>> 0) * 2 ** -32 * (filter.length / LINE_WORDS)) | 0) * LINE_WORDS;
}

function bitsOf(hash: number, word: number): number {
  const mixed = Math.imul(hash, MULTIPLIERS[word]);
  return (1 << (mixed >>> 27)) | (1 << (mixed >>> 22));
}

export function addToFilter(filter: Int32Array, hash: number): void {
  const line = lineOf(filter, hash);
  for (let word = 0; word < LINE_WORDS; word++) filter[line + word] |= bitsOf(hash, word);
}

export function mayHold(filter: Int32Array, hash: number): boolean {
  const line = lineOf(filter, hash);
  let missing = 0;
  for (let word = 0; word < LINE_WORDS; word++) missing |= bitsOf(hash, word) & ~filter[line + word];
  return missing === 0;
}
