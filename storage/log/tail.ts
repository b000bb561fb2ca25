/**
 * Finds where the active segment's whole commits end.
 *
 * One commit is written at a time, and the next starts only after its sync. So an intact commit start proves that all
 * before it was durable: damage there is corruption, and stays. Anything else past the last whole commit was never
 * acknowledged, in whatever order its pages reached the disk.
 */
import { Flag, RecordType } from './record.js';
import { type ScannedFile, Scanner, Step } from './scanner.js';
import { SEGMENT_HEADER_BYTES } from './segment-header.js';
import { MapBuilder } from './segment-map.js';

export interface Tail {
  bytes: number;
  /** As found on opening: where the last commit starts. Only what is before that is sure to have been synced. */
  provenBytes: number;
  sequence: number;
  time: number;
  twinCount: number;
  /** Whether a mark follows the last commit. */
  marked: boolean;
  map: MapBuilder;
}

export function emptyTail(base: number): Tail {
  return {
    bytes: SEGMENT_HEADER_BYTES,
    provenBytes: SEGMENT_HEADER_BYTES,
    sequence: base - 1,
    time: 0,
    twinCount: 0,
    marked: true,
    map: new MapBuilder(),
  };
}

export function findTail(segment: ScannedFile & { base: number }): Tail {
  const tail = emptyTail(segment.base);
  const { map } = tail;
  const scanner = new Scanner(segment, SEGMENT_HEADER_BYTES);
  const { record } = scanner;
  let rows = 0;
  let damaged = false;
  for (let step = scanner.next(); step !== Step.End; step = scanner.next()) {
    if (step === Step.Damage) {
      map.addDamage(scanner.position, scanner.damage.before - segment.base);
      damaged = true;
      continue;
    }
    const isMark = record.type === RecordType.Mark;
    if (record.flags & Flag.CommitStart) tail.provenBytes = scanner.position;
    if (damaged && record.flags & Flag.CommitStart) {
      damaged = false;
      rows = map.length;
      tail.bytes = scanner.position;
      tail.sequence = record.sequence - (isMark ? 0 : 1);
      tail.twinCount = record.twinCount;
      tail.marked = false;
    }
    if (!isMark) map.add(record.sequence - segment.base, scanner.position);
    if (damaged || !(record.flags & Flag.CommitEnd)) continue;
    rows = map.length;
    tail.bytes = scanner.nextPosition;
    tail.sequence = record.sequence;
    tail.time = record.time;
    tail.twinCount = record.twinCountAfter;
    tail.marked = isMark;
  }
  map.length = rows;
  return tail;
}
