/** Up to this many, a loop is quicker than `Buffer.copy`, which makes an object for each call. */
const MAX_LOOPED_BYTES = 320;

/** Returns the position in `target` after what it has copied. */
export function copyBytes(source: DataView, start: number, end: number, target: DataView, at: number): number {
  const length = end - start;
  if (length > MAX_LOOPED_BYTES) {
    const bytes = new Uint8Array(source.buffer, source.byteOffset + start, length);
    new Uint8Array(target.buffer, target.byteOffset + at, length).set(bytes);
  } else {
    let done = 0;
    for (; done + 4 <= length; done += 4) target.setInt32(at + done, source.getInt32(start + done, true), true);
    for (; done < length; done++) target.setUint8(at + done, source.getUint8(start + done));
  }
  return at + length;
}
