/** Finds a log's segments, and tells them from what a crash left behind. It changes nothing. */
import { basename, join } from 'node:path';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { REPAIR_REMEDY } from '../api/failures.js';
import { TEMPORARY_SUFFIX } from '../platform/files.js';
import { type LogPlace, parseSegmentName, Segment, type SequenceRange, segmentName } from './segment.js';
import { decodeSegmentHeader, SEGMENT_HEADER_BYTES } from './segment-header.js';

export interface SegmentListing {
  /** In order. Unless something is missing, the last is the active one. */
  found: (SequenceRange & { name: string })[];
  missing: SequenceRange[];
  /** Temporary files, and the sources of a merge that was cut short. */
  leftovers: string[];
}

export function listSegments(place: Pick<LogPlace, 'disk' | 'folder'>): SegmentListing {
  const names = place.disk.list(place.folder);
  const listing: SegmentListing = { found: [], missing: [], leftovers: [] };
  const ranges = names.flatMap((name) => {
    if (name.endsWith(TEMPORARY_SUFFIX)) listing.leftovers.push(name);
    const range = parseSegmentName(name);
    return range ? [{ ...range, name }] : [];
  });
  // A crash in a roll leaves two segments without an end. The earlier one ends where the later begins.
  for (const range of ranges) {
    if (range.end !== Infinity) continue;
    for (const other of ranges) if (other.base > range.base) range.end = Math.min(range.end, other.base - 1);
  }
  // If two files cover one range, the one whose name has both ends is compaction's copy.
  ranges.sort((a, b) => a.base - b.base || b.end - a.end || b.name.length - a.name.length);
  let next = 1;
  for (const range of ranges) {
    if (range.end < next) {
      listing.leftovers.push(range.name);
      continue;
    }
    if (range.base > next) listing.missing.push({ base: next, end: range.base - 1 });
    listing.found.push(range);
    next = range.end + 1;
  }
  if (next !== Infinity) listing.missing.push({ base: next, end: Infinity });
  return listing;
}

export function missingSegment(folder: string, range: SequenceRange): TopicmuxError {
  const name = `${basename(folder)}/${segmentName(range)}`;
  return new TopicmuxError('data_corrupt', `Segment ${name} is missing. Put it back if you can. ${REPAIR_REMEDY}`);
}

/** Reads a listed segment's header, and refuses a file that does not belong here. */
export function openSegment(place: LogPlace, range: SequenceRange & { name: string }): Segment {
  const name = `${basename(place.folder)}/${range.name}`;
  const path = join(place.folder, range.name);
  const file = place.files.get(path);
  const start = Buffer.alloc(SEGMENT_HEADER_BYTES);
  const header = file.read(start, 0) === start.length ? decodeSegmentHeader(start, name) : undefined;
  if (!header) throw new TopicmuxError('data_corrupt', `The header of segment ${name} is damaged. ${REPAIR_REMEDY}`);
  if (header.storeId !== place.storeId || header.partition !== place.partition || header.base !== range.base) {
    const message = `Segment ${name} belongs to another store, partition or place. Put the right file back.`;
    throw new TopicmuxError('data_corrupt', message);
  }
  const segment = new Segment(place, header, range.end, file.size());
  segment.path = path;
  return segment;
}
