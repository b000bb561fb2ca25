/**
 * Holds a log's segments open, so that a running gateway cannot rename, merge or remove them from under a reader.
 *
 * Invariant: the pinned files replay to a state that the log has had. They are opened newest first, so if one has lost
 * a tombstone to compaction, the older ones have lost what that covered. They are then extended only by segments that
 * were never compacted, so if one has lost a dead record, a later one still says why.
 *
 * A gateway starts no overwrite while the log is pinned. One that it has already started is read as if it were done.
 */
import { basename, join } from 'node:path';
import { TopicmuxError } from '../../sdk/protocol/errors.js';
import { codeOf } from '../api/failures.js';
import {
  applyPatches,
  type Patch,
  patchesFor,
  READERS_FILE,
  readPatches,
  type SegmentPatches,
} from '../log/patches.js';
import { type LogPlace, type SequenceRange, segmentName } from '../log/segment.js';
import { decodeSegmentHeader, SEGMENT_HEADER_BYTES, type SegmentHeader } from '../log/segment-header.js';
import { listSegments } from '../log/segment-list.js';
import type { DiskFile } from '../platform/disk.js';

export interface PinnedSegment extends SequenceRange {
  /** Undefined if the segment is missing. */
  file: DiskFile | undefined;
  /** Undefined if neither copy is intact. */
  header: SegmentHeader | undefined;
  /** As it was opened. */
  path: string;
}

/** A listing can miss a file that is being renamed, so a gap is believed only when this many show it. */
const LISTINGS_OF_A_GAP = 5;
const MAX_LISTINGS = 10_000;

export function nameOf(place: LogPlace, segment: Pick<PinnedSegment, 'path'>): string {
  return `${basename(place.folder)}/${basename(segment.path)}`;
}

export function tooBusy(): TopicmuxError {
  const message = 'The gateway replaces its files faster than they can be opened. Try again, or raise --segment-size.';
  return new TopicmuxError('unavailable', message);
}

function readHeader(file: DiskFile, name: string): SegmentHeader | undefined {
  const start = Buffer.alloc(SEGMENT_HEADER_BYTES);
  return decodeSegmentHeader(start.subarray(0, file.read(start, 0)), name);
}

function patched(file: DiskFile, patches: Patch[]): DiskFile {
  const readStored = file.read.bind(file);
  const read = (into: Uint8Array, position: number): number => {
    const count = readStored(into, position);
    applyPatches(patches, into.subarray(0, count), position);
    return count;
  };
  return Object.assign(file, { read });
}

export class PinnedLog {
  readonly place: LogPlace;
  /** In order, and covering every sequence. The last has no end. */
  segments: PinnedSegment[] = [];
  #listings = 0;
  readonly #unlock: (() => void) | undefined;
  readonly #patches: SegmentPatches[];

  constructor(place: LogPlace) {
    this.place = place;
    this.#unlock = place.disk.lockForReading(join(place.folder, READERS_FILE));
    try {
      this.#patches = readPatches(place.disk, place.folder) ?? [];
      this.#pinAll();
      this.catchUp();
    } catch (error) {
      this.close();
      throw error;
    }
  }

  get active(): PinnedSegment {
    return this.segments[this.segments.length - 1];
  }

  /** Whether nothing has been written past the last pinned segment: sealing renames it first. */
  get isCurrent(): boolean {
    if (!this.active.file) return true;
    const again = this.#open({ ...this.active, name: basename(this.active.path) });
    void again?.file?.close();
    return again !== undefined;
  }

  /** Pins the segments that have been started since. */
  catchUp(): void {
    while (!this.isCurrent) {
      if (this.#extend()) return;
      this.#pinAll();
    }
  }

  /** Call it after reading. A folder that no gateway of this release had opened had no file to lock. */
  refuseIfDisturbed(): void {
    if (this.#unlock || !this.place.disk.list(this.place.folder).includes(READERS_FILE)) return;
    throw new TopicmuxError('unavailable', 'A gateway has started on the folder meanwhile. Run the command again.');
  }

  close(): void {
    this.#unpin();
    this.#unlock?.();
  }

  #unpin(): void {
    for (const { file } of this.segments.splice(0)) void file?.close();
  }

  #pinAll(): void {
    this.#unpin();
    const { segments, place } = this;
    let ranges = this.#list();
    for (let wanted = Infinity, gaps = 0; wanted >= 1; ) {
      const range = ranges.findLast(({ base }) => base <= wanted);
      let segment: PinnedSegment | undefined;
      if (range && range.end >= wanted) {
        segment = this.#open(range);
      } else if (++gaps >= LISTINGS_OF_A_GAP) {
        const gap = { base: (range?.end ?? 0) + 1, end: wanted };
        segment = { ...gap, file: undefined, header: undefined, path: join(place.folder, segmentName(gap)) };
      }
      if (!segment) {
        ranges = this.#list();
        continue;
      }
      // A merge may have taken in segments that are already pinned.
      while (segments.length > 0 && segments[0].base <= segment.end) void segments.shift()?.file?.close();
      segments.unshift(segment);
      wanted = segments.length === 1 && segment.end !== Infinity ? Infinity : segment.base - 1;
      if (wanted === Infinity) this.#unpin();
      gaps = 0;
    }
  }

  /** False if compaction has reached the new segments, or the one that was active. */
  #extend(): boolean {
    for (;;) {
      const last = this.active;
      const ranges = this.#list().filter(({ end }) => end >= last.base);
      if (ranges[0]?.base !== last.base) return false;
      for (const [index, range] of ranges.entries()) {
        if (index > 0 && range.base !== ranges[index - 1].end + 1) break;
        const segment = this.#open(range);
        if (!segment) break;
        if (segment.header?.compacted) {
          void segment.file?.close();
          return false;
        }
        if (index === 0) {
          void segment.file?.close();
          continue;
        }
        this.active.end = range.base - 1;
        this.segments.push({ ...segment, end: Infinity });
        if (range.end === Infinity) return true;
      }
    }
  }

  #list(): (SequenceRange & { name: string })[] {
    if (++this.#listings > MAX_LISTINGS) throw tooBusy();
    return listSegments(this.place).found;
  }

  /** Undefined if the name has gone since it was listed. */
  #open({ base, end, name }: SequenceRange & { name: string }): PinnedSegment | undefined {
    const path = join(this.place.folder, name);
    let file: DiskFile | undefined;
    try {
      file = this.place.disk.open(path, 'read');
      const name = nameOf(this.place, { path });
      const header = readHeader(file, name);
      const patches = header && patchesFor(this.#patches, header);
      if (!patches) return { base, end, file, header, path };
      file = patched(file, patches);
      return { base, end, file, header: readHeader(file, name), path };
    } catch (error) {
      void file?.close();
      if (codeOf(error) === 'ENOENT') return undefined;
      throw error;
    }
  }
}
