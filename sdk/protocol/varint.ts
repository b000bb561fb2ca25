/** Unsigned LEB128 numbers below 2^53, as frames, cursors, log records and Kafka's batches hold them. */

export const MAX_VARINT_BYTES = 8;

export function varintBytes(value: number): number {
  let count = 1;
  for (let rest = value; rest >= 128; rest /= 128) count++;
  return count;
}

/** Returns the position after the number. */
export function putVarint(bytes: Uint8Array | number[], at: number, value: number): number {
  let end = at;
  let rest = value;
  // `&` works modulo 2^32, which leaves the low seven bits of any safe integer intact.
  for (; rest >= 128; rest = Math.floor(rest / 128)) bytes[end++] = (rest & 127) | 128;
  bytes[end++] = rest;
  return end;
}

/** Reads the number at `from.position`, and moves that past it. Returns undefined if the bytes end first. */
export function readVarint(bytes: Uint8Array, from: { position: number }): number | undefined {
  for (let value = 0, scale = 1; from.position < bytes.length; scale *= 128) {
    const byte = bytes[from.position++];
    value += (byte & 127) * scale;
    if (byte < 128) return value;
  }
  return undefined;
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
