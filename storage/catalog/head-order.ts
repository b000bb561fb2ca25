/** Sorts packed heads by key, so that SQLite meets each of its pages once. */
import { headBytes, KEY_AT, NAME_AT, NAME_BYTES_AT } from './head.js';

const DIGIT_BYTES = 3;
/** Leaves a double room for a digit above a head's start in units of 8 bytes. */
const START_RANGE = 2 ** 28;
/** So few heads share a page or two, whatever their order. */
const UNSORTED_HEADS = 16;

/** The start of each head, nearly in key order. */
export function orderHeads(heads: Uint8Array): Float64Array {
  let count = 0;
  for (let at = 0; at < heads.length; at += headBytes(heads[at + NAME_BYTES_AT])) count++;
  const order = new Float64Array(count);
  for (let at = 0, index = 0; at < heads.length; at += headBytes(heads[at + NAME_BYTES_AT])) order[index++] = at / 8;
  sortFrom(heads, order, KEY_AT);
  for (let index = 0; index < count; index++) order[index] = (order[index] % START_RANGE) * 8;
  return order;
}

/** Sorts by the digit at `position` in each head, then each group of equals by the digits after it. */
function sortFrom(heads: Uint8Array, order: Float64Array, position: number): void {
  if (order.length <= UNSORTED_HEADS || position >= NAME_AT + 255) return;
  let sorted = true;
  for (let index = 0; index < order.length; index++) {
    const start = (order[index] % START_RANGE) * 8;
    const end = start + NAME_AT + heads[start + NAME_BYTES_AT];
    let digit = 0;
    for (let at = start + position; at < start + position + DIGIT_BYTES; at++) {
      digit = digit * 256 + (at < end ? heads[at] : 0);
    }
    order[index] = digit * START_RANGE + start / 8;
    if (index > 0 && order[index] < order[index - 1]) sorted = false;
  }
  if (!sorted) order.sort();
  for (let first = 0, end = 0; first < order.length; first = end) {
    const limit = (Math.floor(order[first] / START_RANGE) + 1) * START_RANGE;
    while (end < order.length && order[end] < limit) end++;
    if (end - first > UNSORTED_HEADS) sortFrom(heads, order.subarray(first, end), position + DIGIT_BYTES);
  }
}
