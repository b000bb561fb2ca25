/** Unsigned LEB128 numbers below 2^53, as frames, cursors, log records and Kafka's batches hold them. */

export const MAX_VARINT_BYTES = 8;
/** The most that other formats let a number of 32 bits, and one of 64 bits, take. */
export const MAX_VARINT32_BYTES = 5;
export const MAX_VARINT64_BYTES = 10;
/** What the first four bytes hold. */
const LOW_BITS = 28;
const LOW_PART = 2 ** LOW_BITS;

export function varintBytes(value: number): number {
  let count = 1;
  for (let rest = value; rest >= 128; rest /= 128) count++;
  return count;
}

/** Returns the position after the number. */
export function putVarint(bytes: Uint8Array, at: number, value: number): number {
  let end = at;
  let rest = value | 0;
  // Shifts are much quicker than division, but work on 32 bits. So a large number is written in two parts.
  if (value >= LOW_PART) {
    for (let shift = 0; shift < LOW_BITS; shift += 7) bytes[end++] = (rest >>> shift) | 128;
    rest = (value / LOW_PART) | 0;
  }
  for (; rest >= 128; rest >>>= 7) bytes[end++] = rest | 128;
  bytes[end++] = rest;
  return end;
}

/**
 * Reads the number at `from.position`, and moves that past it. Returns undefined if the bytes end first, or if the
 * number takes more than `maxBytes`.
 */
export function readVarint(bytes: Uint8Array, from: { position: number }, maxBytes = bytes.length): number | undefined {
  const end = Math.min(bytes.length, from.position + maxBytes);
  let low = 0;
  for (let shift = 0; shift < LOW_BITS && from.position < end; shift += 7) {
    const byte = bytes[from.position++];
    low |= (byte & 127) << shift;
    if (byte < 128) return low;
  }
  for (let value = low, scale = LOW_PART; from.position < end; scale *= 128) {
    const byte = bytes[from.position++];
    value += (byte & 127) * scale;
    if (byte < 128) return value;
  }
  return undefined;
}

/** Kafka's records hold signed numbers in zigzag form: 0, -1, 1, -2 are written as 0, 1, 2, 3. */
export function toZigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value;
}

export function fromZigzag(zigzag: number): number {
  return zigzag & 1 ? -(zigzag + 1) / 2 : zigzag / 2;
}

/** Reads up to `limit` numbers, and says where they ended. A last one that is cut short is left out. */
export function decodeVarints(bytes: Uint8Array, limit = Infinity): { values: number[]; end: number } {
  const values: number[] = [];
  const from = { position: 0 };
  while (from.position < bytes.length && values.length < limit) {
    const value = readVarint(bytes, from);
    if (value !== undefined) values.push(value);
  }
  return { values, end: from.position };
}
