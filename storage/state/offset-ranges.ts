/** A set of offsets in bounded space. It holds every offset put in it, and past its bound some between them too. */

/** The end is the first offset after the range. */
export type OffsetRange = [start: number, end: number];

const MAX_RANGES = 16;

/** The result is in order. Past the bound, the lowest ranges become one: a retry most likely names a recent message. */
export function withOffsets(ranges: OffsetRange[], offsets: number[]): OffsetRange[] {
  const added = offsets.map((offset): OffsetRange => [offset, offset + 1]);
  const joined: OffsetRange[] = [];
  for (const [start, end] of [...ranges, ...added].sort(([one], [other]) => one - other)) {
    const last = joined.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  const kept = joined.slice(-MAX_RANGES);
  if (kept.length < joined.length) kept[0][0] = joined[0][0];
  return kept;
}

export const includesOffset = (ranges: OffsetRange[], offset: number): boolean =>
  ranges.some(([start, end]) => start <= offset && offset < end);
