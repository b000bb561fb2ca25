/** Chooses which segments to rewrite, and which of them to merge. */
import type { Segment } from '../../log/segment.js';
import { MAX_MAPPED_BYTES, MAX_SEGMENT_SPAN } from '../../log/segment-map.js';

export interface Selection {
  /** Sealed, and in order. */
  segments: Segment[];
  segmentBytes: number;
  isWanted(segment: Segment): boolean;
  liveBytes(segment: Segment): number;
  /** False when the disk has no room to copy what need not be. */
  merge: boolean;
}

/** A neighbour this small is always taken along. A larger one only if that at most doubles the work. */
const TRIVIAL_BYTES = 64 * 1024;
/** This many small segments in a row are merged even if none holds anything dead. */
const SMALL_NEIGHBOURS = 8;

/** Groups of neighbours, in order. Each becomes one segment. */
export function selectRewrites(selection: Selection): Segment[][] {
  const { segments, segmentBytes, liveBytes, merge } = selection;
  if (!merge) return segments.filter(selection.isWanted).map((segment) => [segment]);
  const isSmall = (segment: Segment | undefined): boolean => segment !== undefined && segment.bytes < segmentBytes / 4;
  const wanted = segments.map(selection.isWanted);
  for (let first = 0, end = 0; first < segments.length; first = end + 1) {
    for (end = first; isSmall(segments[end]); ) end++;
    if (end - first >= SMALL_NEIGHBOURS) wanted.fill(true, first, end);
  }
  for (const [index, segment] of segments.entries()) {
    if (!selection.isWanted(segment)) continue;
    for (const step of [-1, 1]) {
      let budget = Math.max(liveBytes(segment), TRIVIAL_BYTES);
      for (let at = index + step; isSmall(segments[at]) && !wanted[at] && segments[at].bytes <= budget; at += step) {
        wanted[at] = true;
        budget += segments[at].bytes;
      }
    }
  }

  const groups: Segment[][] = [];
  let groupBytes = 0;
  // The live bytes are an estimate, so the copy must fit its map even if nothing is left out.
  let sourceBytes = 0;
  for (const [index, segment] of segments.entries()) {
    if (!wanted[index]) continue;
    const group = wanted[index - 1] ? groups[groups.length - 1] : undefined;
    groupBytes += liveBytes(segment);
    sourceBytes += segment.bytes;
    const fits = groupBytes <= segmentBytes && sourceBytes <= MAX_MAPPED_BYTES;
    if (group && fits && segment.end - group[0].base < MAX_SEGMENT_SPAN) {
      group.push(segment);
    } else {
      groups.push([segment]);
      groupBytes = liveBytes(segment);
      sourceBytes = segment.bytes;
    }
  }
  return groups.filter((group) => group.length > 1 || selection.isWanted(group[0]));
}
