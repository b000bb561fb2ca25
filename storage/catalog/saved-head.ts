/**
 * A head as a run holds it. The header and the key are as in the cache, and the stamp is a checksum. The numbers are
 * packed: one word gives each number's width in two bits, and each then takes that many words. Most take one or none.
 */
import {
  HEAD_NUMBERS,
  type HeadMemory,
  headBytes,
  MAX_HEAD_BYTES,
  NAME_BYTES_AT,
  numbersAt,
  SIZE_AT,
  SIZE_UNIT_BYTES,
  STAMP_AT,
  sizeAt,
  USED_AT,
} from './head.js';

/** Packing makes a head this much larger if every number needs two words. */
export const MAX_PACKING_BYTES = SIZE_UNIT_BYTES;
export const MAX_SAVED_BYTES = MAX_HEAD_BYTES + MAX_PACKING_BYTES;

/** Returns the saved head's size. It has no checksum yet. */
export function packHead(from: HeadMemory, start: number, to: HeadMemory, at: number): number {
  const { words, numbers } = from;
  const target = to.words;
  const first = numbersAt(from, start) >> 2;
  let next = at >> 2;
  for (let word = start >> 2; word < first; word++) target[next++] = words[word];
  const widthsAt = next++;
  let widths = 0;
  for (let index = 0; index < HEAD_NUMBERS; index++) {
    const value = numbers[(first >> 1) + index];
    if (value === 0) continue;
    if (value === (value | 0)) {
      widths |= 1 << (2 * index);
      target[next++] = value;
    } else {
      widths |= 2 << (2 * index);
      target[next++] = words[first + 2 * index];
      target[next++] = words[first + 2 * index + 1];
    }
  }
  target[widthsAt] = widths;
  if (next & 1) target[next++] = 0;
  const size = 4 * next - at;
  to.bytes[at + USED_AT] = 0;
  to.bytes[at + SIZE_AT] = size / SIZE_UNIT_BYTES;
  return size;
}

export function unpackHead(from: HeadMemory, start: number, to: HeadMemory, at: number): void {
  const source = from.words;
  const { words, numbers } = to;
  let next = start >> 2;
  let first = at >> 2;
  for (const end = numbersAt(from, start) >> 2; next < end; ) words[first++] = source[next++];
  for (let index = 0, widths = source[next++]; index < HEAD_NUMBERS; index++, widths >>= 2) {
    if (widths & 2) {
      words[first + 2 * index] = source[next++];
      words[first + 2 * index + 1] = source[next++];
    } else {
      numbers[(first >> 1) + index] = widths & 1 ? source[next++] : 0;
    }
  }
  to.bytes[at + SIZE_AT] = headBytes(to.bytes[at + NAME_BYTES_AT]) / SIZE_UNIT_BYTES;
}

/** Covers all of a saved head but its stamp. It is odd, so it is never mistaken for `blankStamp`. */
export function headChecksum(memory: HeadMemory, start: number): number {
  const { words } = memory;
  const end = (start + sizeAt(memory, start)) >> 2;
  // The processor works on the two sums at once.
  let even = mix(0x811c9dc5 | 0, words[start >> 2]);
  let odd = 0x1b873593;
  for (let word = ((start + STAMP_AT) >> 2) + 1; word < end; word += 2) {
    even = mix(even, words[word]);
    odd = mix(odd, words[word + 1]);
  }
  return mix(mix(0, even), odd) | 1;
}

function mix(sum: number, word: number): number {
  const product = Math.imul(sum ^ word, 0x9e3779b1);
  return product ^ (product >>> 15);
}

/** The stamp of a head that has been erased where it lies. It vouches only for the size, which is all that is kept. */
export function blankStamp(size: number): number {
  return 0x5a00005a | ((size / SIZE_UNIT_BYTES) * 0x010100);
}
