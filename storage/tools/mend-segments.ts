/**
 * Leaves a log whose every file is whole: each damaged or missing segment is written anew from its intact records,
 * as if compaction had dropped the rest. It is swapped in the same way too, so a crash leaves the old file or the new.
 */
import { join } from 'node:path';
import { DEFAULT_STORE_SETTINGS } from '../api/settings.js';
import { addMark, createSegment, Log } from '../log/log.js';
import { Flag, RecordType } from '../log/record.js';
import { RecordBuffer } from '../log/record-buffer.js';
import { type ScannedFile, Scanner, Step } from '../log/scanner.js';
import { type LogPlace, type SequenceRange, segmentName } from '../log/segment.js';
import { encodeSegmentHeader, newSegmentHeader, SEGMENT_HEADER_BYTES } from '../log/segment-header.js';
import type { DiskFile } from '../platform/disk.js';
import { createFile, TEMPORARY_SUFFIX, writeFully } from '../platform/files.js';
import { type Harm, readablePart } from './inspect-log.js';
import { nameOf, PinnedLog } from './pinned-log.js';

const WRITE_BYTES = 2 ** 20;

/** With `nextBase`, the log goes on from that sequence. */
export async function mendSegments(place: LogPlace, harms: Harm[], nextBase: number | undefined): Promise<void> {
  place.disk.makeFolder(place.folder);
  const pinned = new PinnedLog(place);
  try {
    for (const segment of pinned.segments) {
      const harm = harms.find(({ file }) => file === nameOf(place, segment));
      if (!harm) continue;
      const part = readablePart(segment);
      const { base } = segment;
      const end = segment.end === Infinity ? Math.max((nextBase ?? base) - 1, part?.end ?? base - 1) : segment.end;
      // An active segment without records is simply replaced by the new one.
      if (end >= base) await rewrite(place, { base, end }, part, harm.fromMs ?? 0);
      if (segment.end === Infinity) await createSegment(place, end + 1);
    }
  } finally {
    pinned.close();
  }
  // Opening the log removes the files that the copies have replaced.
  const log = await Log.open(place, { segmentBytes: DEFAULT_STORE_SETTINGS.segmentBytes, report: () => {} });
  try {
    if (nextBase !== undefined && nextBase > log.active.base) await log.roll(nextBase);
    await place.disk.syncFolder(place.folder);
  } finally {
    await log.close();
    place.files.close();
  }
}

async function rewrite(
  place: LogPlace,
  range: SequenceRange,
  source: ScannedFile | undefined,
  earlierMs: number,
): Promise<void> {
  const { disk, folder } = place;
  const header = newSegmentHeader(place, range.base, true);
  const path = join(folder, segmentName(range));
  const output = new RecordBuffer();
  let position = SEGMENT_HEADER_BYTES;
  let twinCount = 0;
  let timeMs = earlierMs;
  const write = async (file: DiskFile): Promise<void> => {
    await writeFully(file, output.bytes, position);
    position += output.length;
    output.clear();
  };
  await createFile(disk, path + TEMPORARY_SUFFIX, async (file) => {
    await writeFully(file, encodeSegmentHeader(header), 0);
    const scanner = source && new Scanner(source, SEGMENT_HEADER_BYTES);
    for (let step = scanner?.next(); scanner && step !== Step.End; step = scanner.next()) {
      if (step === Step.Damage) continue;
      timeMs = Math.max(timeMs, scanner.record.time);
      if (scanner.record.type === RecordType.Mark || scanner.record.type === RecordType.Blank) continue;
      output.addCopy(scanner.record);
      output.record.flags &= ~(Flag.CommitStart | Flag.CommitEnd);
      twinCount = output.record.seal(header.salt, twinCount);
      if (output.length >= WRITE_BYTES) await write(file);
    }
    addMark(output, range.end, timeMs);
    output.record.seal(header.salt, twinCount);
    await write(file);
  });
  disk.rename(path + TEMPORARY_SUFFIX, path);
  await disk.syncFolder(folder);
}
