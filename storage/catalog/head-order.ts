/** Sorts packed heads by key: by its first word, and then each group that shares that word by the next. */
import { type HeadMemory, sizeAt } from './head.js';
import { MAX_KEY_WORDS, sortableWord } from './keys.js';

/** The start of each head, in key order. */
export function orderHeads(heads: HeadMemory): Uint32Array {
  const { length } = heads.bytes;
  let count = 0;
  for (let at = 0; at < length; at += sizeAt(heads, at)) count++;
  // Each pair has a word of the key above the head's start, so that the engine can sort it as one number.
  const pairs = new BigUint64Array(count);
  const halves = new Uint32Array(pairs.buffer);
  for (let at = 0, half = 0; at < length; at += sizeAt(heads, at), half += 2) halves[half] = at;
  sortByWord(heads.words, pairs, halves, 0, count, 0);
  for (let index = 0; index < count; index++) halves[index] = halves[2 * index];
  return halves.subarray(0, count);
}

/** Sorting fewer than this by insertion is quicker than a call into the engine. */
const MIN_NATIVE_SORT = 24;

/** Sorts a range of heads whose keys agree before that word. */
function sortByWord(
  heads: Int32Array,
  pairs: BigUint64Array,
  halves: Uint32Array,
  first: number,
  end: number,
  word: number,
): void {
  let sorted = true;
  for (let half = 2 * first, previous = 0; half < 2 * end; half += 2) {
    halves[half + 1] = sortableWord(heads, halves[half], word);
    sorted &&= halves[half + 1] >= previous;
    previous = halves[half + 1];
  }
  if (end - first < MIN_NATIVE_SORT) sortByInsertion(halves, first, end);
  else if (!sorted) pairs.subarray(first, end).sort();
  if (word + 1 === MAX_KEY_WORDS) return;
  for (let from = first, to = first + 1; from < end; from = to++) {
    while (to < end && halves[2 * to + 1] === halves[2 * from + 1]) to++;
    if (to - from > 1) sortByWord(heads, pairs, halves, from, to, word + 1);
  }
}

function sortByInsertion(halves: Uint32Array, first: number, end: number): void {
  for (let next = 2 * first + 2; next < 2 * end; next += 2) {
    const start = halves[next];
    const word = halves[next + 1];
    let half = next;
    for (; half > 2 * first && halves[half - 1] > word; half -= 2) {
      halves[half] = halves[half - 2];
      halves[half + 1] = halves[half - 1];
    }
    halves[half] = start;
    halves[half + 1] = word;
  }
}
