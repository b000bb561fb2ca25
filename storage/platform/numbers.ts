/** Whole numbers below 2^53, as bytes and as sortable text. */
import { MAX_VARINT_BYTES, putVarint } from '../../sdk/protocol/varint.js';

const TWO_32 = 2 ** 32;

export function getU64(view: DataView, at: number): number {
  const high = view.getUint32(at + 4, true);
  const low = view.getUint32(at, true);
  // Small values stay small integers, which V8 need not box.
  return high === 0 ? low : high * TWO_32 + low;
}

export function setU64(view: DataView, at: number, value: number): void {
  view.setUint32(at, value >>> 0, true);
  view.setUint32(at + 4, (value / TWO_32) >>> 0, true);
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export function encodeVarints(values: readonly number[]): Buffer {
  const bytes = Buffer.allocUnsafe(values.length * MAX_VARINT_BYTES);
  let end = 0;
  for (const value of values) end = putVarint(bytes, end, value);
  return bytes.subarray(0, end);
}

/** Text that sorts as the number does. */
export function sortable(value: number): string {
  return Math.min(Math.ceil(value), Number.MAX_SAFE_INTEGER).toString(16).padStart(14, '0');
}

export function fromSortable(text: string): number {
  return Number.parseInt(text.slice(0, 14), 16);
}

/** The first index in [0, length) for which `reached` holds, or `length`. It must hold for all later ones too. */
export function bisect(length: number, reached: (index: number) => boolean): number {
  let low = 0;
  let high = length;
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (reached(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
