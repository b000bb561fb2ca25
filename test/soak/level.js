/** Whether a series has stopped growing. Its first half is left for caches and retention windows to fill. */

/** Growth within this share of the level, or within the measure's own slack, is noise. */
const TOLERANCE = 0.05;

function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** Compares the medians of the third and the fourth quarter, which compaction's sawtooth does not move. */
export function judge(values, slack) {
  const quarter = Math.floor(values.length / 4);
  const earlier = median(values.slice(-2 * quarter, -quarter));
  const later = median(values.slice(-quarter));
  return { earlier, later, level: later - earlier <= Math.max(TOLERANCE * earlier, slack) };
}
