/**
 * A partition's segments, and the one place where they grow.
 *
 * Invariant: every record up to `sequence` survives power loss. We write, sync, and only then advance, so an
 * interrupted append loses only records that nobody was promised. The caller runs one of `append`, `mark` and `roll`
 * at a time, and after a failure of any of them opens the log anew.
 */
import { join } from 'node:path';
import { FailedSync, isOutOfSpace, type Report } from '../api/failures.js';
import type { DiskFile } from '../platform/disk.js';
import { writeFileAtomically, writeFully } from '../platform/files.js';
import { bisect } from '../platform/numbers.js';
import { Overwriter } from './overwriter.js';
import { Flag, RecordType, RecordView } from './record.js';
import { RecordBuffer } from './record-buffer.js';
import { type LogPlace, Segment, segmentName } from './segment.js';
import { encodeSegmentHeader, newSegmentHeader, SEGMENT_HEADER_BYTES } from './segment-header.js';
import { listSegments, missingSegment, openSegment } from './segment-list.js';
import { MAX_SEGMENT_SPAN } from './segment-map.js';
import { emptyTail, findTail, type Tail } from './tail.js';

const WIDE_GAP = 2 ** 16;

export interface LogOptions {
  segmentBytes: number;
  report: Report;
  /** After a failure in this process: how far the active segment is known to be durable. */
  durable?: { base: number; bytes: number };
  /** Changes no file. */
  readOnly?: boolean;
  /** Frees some space. With it, a write that meets a full disk is tried once more. */
  makeRoom?(): Promise<void>;
}

/** Adds the mark that ends a segment, or follows an idle log's last commit. */
export function addMark(buffer: RecordBuffer, sequence: number, time: number): void {
  const flags = Flag.CommitStart | Flag.CommitEnd;
  buffer.add({ type: RecordType.Mark, flags, format: 0, tenant: 0, sequence, time, topicId: 0, offset: 0 });
}

/** Makes an empty active segment whose first record will be `base`. */
export async function createSegment(place: LogPlace, base: number): Promise<Segment> {
  const header = newSegmentHeader(place, base, false);
  const segment = new Segment(place, header, Infinity, SEGMENT_HEADER_BYTES);
  await writeFileAtomically(place.disk, segment.path, encodeSegmentHeader(header));
  return segment;
}

function unlessOutOfSpace(error: unknown): void {
  if (!isOutOfSpace(error)) throw error;
}

export class Log {
  readonly place: LogPlace;
  readonly segments: Segment[];
  readonly segmentBytes: number;
  readonly overwriter: Overwriter;
  readonly #makeRoom: LogOptions['makeRoom'];
  #file: DiskFile;
  #tail: Tail;
  #latest: Segment;

  private constructor(place: LogPlace, options: LogOptions, segments: Segment[], tail: Tail) {
    this.place = place;
    this.segments = segments;
    this.segmentBytes = options.segmentBytes;
    this.overwriter = new Overwriter(place, segments, options.report);
    this.#makeRoom = options.makeRoom;
    this.#tail = tail;
    this.#latest = this.active;
    this.#file = place.disk.open(this.active.path, options.readOnly ? 'read' : 'write');
    this.active.useMap(tail.map);
  }

  static async open(place: LogPlace, options: LogOptions): Promise<Log> {
    const { found, missing, leftovers } = listSegments(place);
    if (missing.length > 0) throw missingSegment(place.folder, missing[0]);
    for (const { name } of found) place.files.forget(join(place.folder, name));
    const segments = found.map((range) => openSegment(place, range));
    const active = segments[segments.length - 1];
    const fileBytes = active.bytes;
    if (options.durable?.base === active.base) active.bytes = Math.min(fileBytes, options.durable.bytes);
    const tail = findTail(active);
    active.bytes = tail.bytes;
    const log = new Log(place, options, segments, tail);
    if (options.readOnly) return log;
    try {
      if (tail.bytes < fileBytes) {
        options.report('warn', 'Trimmed an unfinished write', { file: active.name, bytes: fileBytes - tail.bytes });
        await log.#file.truncate(tail.bytes);
      }
      // A killed process leaves its last writes in the page cache. They must not be shown before they are durable.
      if (options.durable?.base !== active.base) {
        // A file system that copies on write may have no room for this, and must still open.
        await log.#writeAgain(tail.provenBytes, tail.bytes).catch(unlessOutOfSpace);
      }
      await log.#sync();
      await place.disk.syncFolder(place.folder);
      await log.#tidy(leftovers);
      log.overwriter.admitReaders();
      // Without room for it, reads still show it as done, and the next erasure finishes it.
      await log.overwriter.finish().catch(unlessOutOfSpace);
    } catch (error) {
      await log.close();
      throw error;
    }
    return log;
  }

  /** The last durable sequence. */
  get sequence(): number {
    return this.#tail.sequence;
  }

  get marked(): boolean {
    return this.#tail.marked;
  }

  get active(): Segment {
    return this.segments[this.segments.length - 1];
  }

  /** The segment whose range holds `sequence`. */
  segmentOf(sequence: number): Segment {
    if (sequence < this.#latest.base || sequence > this.#latest.end) {
      this.#latest = this.segments[bisect(this.segments.length, (index) => this.segments[index].end >= sequence)];
    }
    return this.#latest;
  }

  /** Whether a record that was once written has not been compacted away. A blanked one still has its place. */
  has(sequence: number): boolean {
    const segment = this.segmentOf(sequence);
    return !segment.compacted || segment.locate(sequence) >= 0;
  }

  /** The position just before the first record at or after that time. Times never fall along a log. */
  positionAt(timeMs: number): number {
    // A sealed segment ends with a mark that has the time of its last record, compacted away or not.
    const first = bisect(this.segments.length - 1, (index) => this.segments[index].lastTime() >= timeMs);
    for (const segment of this.segments.slice(first)) {
      const sequence = segment.firstAt(timeMs);
      if (sequence !== undefined) return sequence - 1;
    }
    return this.sequence;
  }

  /** The ranges of sequences after the sequence `position`, without the wide gaps that restores leave. */
  spansAfter(position: number): { after: number; through: number }[] {
    const spans = [{ after: position, through: this.sequence }];
    for (const segment of this.segments.slice(0, -1)) {
      // A segment with more bytes than sequences has no wide gap, so its map need not be read.
      if (segment.end <= position || segment.end - segment.base < segment.bytes) continue;
      const last = segment.lastSequence();
      if (segment.end - last < WIDE_GAP) continue;
      spans[spans.length - 1].through = last;
      spans.push({ after: segment.end, through: this.sequence });
    }
    return spans.filter(({ after, through }) => after < through);
  }

  /**
   * Stores whole records as one commit: all or none of them survive a crash. It fills in their checksums. `alone` is
   * for `DiskFile.sync`.
   */
  async append(records: Buffer, alone = false): Promise<void> {
    const record = new RecordView(records);
    const first = record.sequence;
    const overflows = this.active.bytes + records.length > this.segmentBytes && this.sequence >= this.active.base;
    // A record is longer than one byte, so this bounds the commit's last sequence.
    if (overflows || first + records.length - this.active.base > MAX_SEGMENT_SPAN) await this.roll(first);
    await this.#write(record, alone);
  }

  /** Says that the last commit is durable, so that damage to it will not be taken for a torn write. */
  async mark(sequence = this.sequence): Promise<void> {
    const buffer = new RecordBuffer();
    addMark(buffer, sequence, this.#tail.time);
    await this.#write(new RecordView(buffer.bytes));
  }

  /** Seals the active segment. The next is created first, so a sealed name proves that a later segment exists. */
  async roll(base = this.sequence + 1): Promise<void> {
    const sealed = this.active;
    if (base === sealed.base) return;
    if (!this.marked || this.sequence < base - 1) await this.mark(base - 1);
    const next = await this.#withRoom(() => createSegment(this.place, base));
    const file = this.place.disk.open(next.path, 'write');
    void this.#file.close();
    this.#file = file;
    this.#tail = { ...emptyTail(base), time: this.#tail.time };
    next.useMap(this.#tail.map);
    sealed.end = base - 1;
    this.segments.push(next);
    this.#rename(sealed);
  }

  /** Puts a rewritten segment in the place of the neighbours that it was made from. */
  replace(sources: Segment[], rewritten: Segment): void {
    this.segments.splice(this.segments.indexOf(sources[0]), sources.length, rewritten);
    this.#latest = rewritten;
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #write(record: RecordView, alone = false): Promise<void> {
    const segment = this.active;
    const tail = this.#tail;
    const { length } = record.bytes;
    const isMark = record.type === RecordType.Mark;
    let twinCount = tail.twinCount;
    let last = 0;
    for (record.start = 0; record.start < length; record.start = record.end) {
      last = record.start;
      const edges = (last === 0 ? Flag.CommitStart : 0) | (record.end === length ? Flag.CommitEnd : 0);
      record.flags = (record.flags & ~(Flag.CommitStart | Flag.CommitEnd)) | edges;
      twinCount = record.seal(segment.salt, twinCount);
    }
    await this.#withRoom(() => writeFully(this.#file, record.bytes, segment.bytes));
    await this.#sync(alone);
    for (record.start = 0; !isMark && record.start < length; record.start = record.end) {
      tail.map.add(record.sequence - segment.base, segment.bytes + record.start);
    }
    record.start = last;
    segment.bytes += length;
    tail.sequence = record.sequence;
    tail.time = record.time;
    tail.twinCount = twinCount;
    tail.marked = isMark;
  }

  /** Pages whose sync has failed stay readable, but no later sync writes them unless they are written again. */
  async #writeAgain(start: number, end: number): Promise<void> {
    const bytes = Buffer.allocUnsafeSlow(Math.max(0, end - start));
    await writeFully(this.#file, bytes.subarray(0, this.#file.read(bytes, start)), start);
  }

  #withRoom<T>(write: () => Promise<T>): Promise<T> {
    const makeRoom = this.#makeRoom;
    if (!makeRoom) return write();
    return write().catch((error) => (isOutOfSpace(error) ? makeRoom().then(write) : Promise.reject(error)));
  }

  async #sync(alone = false): Promise<void> {
    try {
      await this.#file.sync(alone);
    } catch (cause) {
      throw isOutOfSpace(cause) ? cause : new FailedSync(this.active.path, cause);
    }
  }

  #rename(segment: Segment): void {
    const path = join(this.place.folder, segmentName(segment));
    if (path === segment.path) return;
    this.place.disk.rename(segment.path, path);
    this.place.files.forget(segment.path);
    segment.path = path;
  }

  /** Finishes what a crash interrupted. Leftovers may hold erased data, so their removal is made durable. */
  async #tidy(leftovers: string[]): Promise<void> {
    const { disk, folder } = this.place;
    const maps = new Set(this.segments.map((segment) => segment.mapPath));
    const paths = leftovers.map((name) => join(folder, name));
    for (const name of disk.list(folder)) {
      if (name.endsWith('.map') && !maps.has(join(folder, name))) paths.push(join(folder, name));
    }
    for (const path of paths) await disk.remove(path);
    for (const segment of this.segments) this.#rename(segment);
    if (paths.length > 0) await disk.syncFolder(folder);
  }
}
