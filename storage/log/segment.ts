/**
 * One file of a log: the records from `base` through `end`, less those that compaction has left out.
 *
 * The name of a sealed segment holds both, so that a listing shows whether any is missing. The active one has no end.
 */
import { basename, join } from 'node:path';
import { corruptRecord, DamagedCheckpoint } from '../api/failures.js';
import type { Disk } from '../platform/disk.js';
import type { FilePool } from '../platform/files.js';
import { bisect } from '../platform/numbers.js';
import type { Span } from '../platform/page-cache.js';
import { type BlockCache, type Rows, spansOfRows } from '../platform/table.js';
import { applyPatches, type Patch } from './patches.js';
import { HEADER_BYTES, RecordType, RecordView } from './record.js';
import { type ScannedFile, Scanner, Step } from './scanner.js';
import { type LogIdentity, SEGMENT_HEADER_BYTES, type SegmentHeader } from './segment-header.js';
import { GAPLESS_MAP_SHAPE, MapBuilder, openMap, positionAt, seekRow } from './segment-map.js';

/** Where a log lives. */
export interface LogPlace extends LogIdentity {
  folder: string;
  disk: Disk;
  files: FilePool;
  cache: BlockCache;
}

export interface SequenceRange {
  base: number;
  end: number;
}

const NAME = /^(\d{16})(?:-(\d{16}))?\.log$/;

export function segmentName({ base, end }: SequenceRange): string {
  const digits = (sequence: number): string => String(sequence).padStart(16, '0');
  return end === Infinity ? `${digits(base)}.log` : `${digits(base)}-${digits(end)}.log`;
}

export function parseSegmentName(name: string): SequenceRange | undefined {
  const match = NAME.exec(name);
  return match ? { base: Number(match[1]), end: match[2] ? Number(match[2]) : Infinity } : undefined;
}

let editions = 0;

export class Segment implements ScannedFile, SequenceRange {
  readonly base: number;
  readonly salt: number;
  /** Whether records have been left out or blanked. */
  compacted: boolean;
  /** The overwrites that the file may not have in full yet. Reads show them as done. */
  patches: Patch[] | undefined;
  /** No other segment has this number, and it changes whenever a record here does. */
  edition = ++editions;
  end: number;
  path: string;
  /** Everything below this is durable. */
  bytes: number;
  readonly #place: LogPlace;
  #map: Rows | undefined;

  constructor(place: LogPlace, header: SegmentHeader, end: number, bytes: number) {
    this.#place = place;
    this.base = header.base;
    this.salt = header.salt;
    this.compacted = header.compacted;
    this.end = end;
    this.path = join(place.folder, segmentName(this));
    this.bytes = bytes;
  }

  /** The path within the data folder, which is all that a client may learn. */
  get name(): string {
    return `${basename(this.#place.folder)}/${basename(this.path)}`;
  }

  get mapPath(): string {
    return join(this.#place.folder, segmentName(this).replace(/log$/, 'map'));
  }

  read(into: Uint8Array, position: number): number {
    const count = this.#place.files.get(this.path).read(into, position);
    if (this.patches) applyPatches(this.patches, into.subarray(0, count), position);
    return count;
  }

  patch(patches: Patch[] | undefined): void {
    this.patches = patches;
    this.edition = ++editions;
    if (patches) this.compacted = true;
  }

  /** Whether an overwrite would also change someone's copy, because that is a hard link. */
  get isLinked(): boolean {
    return this.#place.files.get(this.path).links() > 1;
  }

  /** Where the record starts, or -1 if the segment does not have it. */
  locate(sequence: number): number {
    return this.#withMap((map) => {
      const row = seekRow(map, sequence - this.base);
      return row < map.length && map.get(row, 0) <= sequence - this.base ? positionAt(map, row) : -1;
    });
  }

  /** Where the first record from `sequence` on starts. */
  positionFrom(sequence: number): number {
    if (sequence <= this.base) return SEGMENT_HEADER_BYTES;
    return this.#withMap((map) => {
      const row = seekRow(map, sequence - this.base);
      return row < map.length ? positionAt(map, row) : this.bytes;
    });
  }

  /** Where the record lies, with any mark that follows it. The span is empty if the segment does not have it. */
  spanOf(sequence: number): Span {
    const position = this.positionFrom(sequence);
    return { position, length: this.positionFrom(sequence + 1) - position };
  }

  /** Fetches the parts of the map that say where these records lie, unless compaction has moved their rows. */
  async prefetchMap(sequences: readonly number[]): Promise<void> {
    if (this.#map instanceof MapBuilder) return;
    const rows = sequences.map((sequence) => sequence - this.base);
    await this.#place.disk.prefetch(this.mapPath, spansOfRows(GAPLESS_MAP_SHAPE, rows));
  }

  /** The sequence of the first record at or after that time, if there is one. */
  firstAt(timeMs: number): number | undefined {
    const window = Buffer.allocUnsafeSlow(1024);
    return this.#withMap((map) => {
      const found = bisect(map.length, (row) => {
        const scanner = new Scanner(this, positionAt(map, row), window);
        // Damage takes the time of what follows it, so that a read from there meets the damage.
        let step = scanner.next();
        if (step === Step.Damage) step = scanner.next();
        return step === Step.End || scanner.record.time >= timeMs;
      });
      return found < map.length ? this.base + map.get(found, 0) : undefined;
    });
  }

  /** The sequence of the last record, or the one before `base` if there is none. */
  lastSequence(): number {
    return this.#withMap((map) => this.base + (map.length > 0 ? map.get(map.length - 1, 0) : -1));
  }

  /** The time in the mark that ends a sealed segment, or Infinity if that is damaged or cut off. */
  lastTime(): number {
    const scanner = new Scanner(this, this.bytes - HEADER_BYTES, Buffer.allocUnsafeSlow(HEADER_BYTES));
    // The mark that follows an idle log's last commit differs from a closing mark only in its sequence.
    return scanner.next() === Step.Record && scanner.record.sequence === this.end ? scanner.record.time : Infinity;
  }

  /**
   * Reads one record into a buffer of its own, unless it has been dropped or blanked. A payload over `maxPayloadBytes`
   * is left out, with the checksum's test.
   */
  readRecord(sequence: number, maxPayloadBytes = Infinity): RecordView | undefined {
    const position = this.locate(sequence);
    if (position < 0) return undefined;
    const record = new RecordView(Buffer.alloc(HEADER_BYTES));
    this.read(record.bytes, position);
    if (!record.fits(this.bytes - position)) throw corruptRecord(this.name, position);
    const whole = record.end - record.payloadStart <= maxPayloadBytes;
    record.over(Buffer.alloc(whole ? record.length : record.payloadStart));
    this.read(record.bytes, position);
    if ((whole && !record.intact(this.salt)) || record.sequence !== sequence) throw corruptRecord(this.name, position);
    return record.type === RecordType.Blank ? undefined : record;
  }

  /** Takes the map from whoever is writing the segment. */
  useMap(map: MapBuilder): void {
    this.#map = map;
  }

  get hasUnsavedMap(): boolean {
    return this.#map instanceof MapBuilder && this.end !== Infinity;
  }

  /** Moves a map that is in memory to its file, once the segment is sealed. If that fails, it stays in memory. */
  async saveMap(): Promise<void> {
    if (!this.hasUnsavedMap) return;
    const map = this.#map as MapBuilder;
    this.#place.files.forget(this.mapPath);
    await map.save(this.#place.disk, this.mapPath, this.salt);
    this.#map = undefined;
  }

  #withMap<T>(use: (map: Rows) => T): T {
    try {
      this.#map ??= openMap(this.#place, this.mapPath, this.salt);
      return use(this.#map);
    } catch (error) {
      if (!(error instanceof DamagedCheckpoint)) throw error;
      this.#map = this.#scanMap();
      return use(this.#map);
    }
  }

  #scanMap(): MapBuilder {
    const map = new MapBuilder();
    const scanner = new Scanner(this, SEGMENT_HEADER_BYTES);
    const { record } = scanner;
    let closed = false;
    for (let step = scanner.next(); step !== Step.End; step = scanner.next()) {
      closed = step === Step.Damage || (record.type === RecordType.Mark && record.sequence === this.end);
      if (step === Step.Damage) map.addDamage(scanner.position, scanner.damage.before - this.base);
      else if (record.type !== RecordType.Mark) map.add(record.sequence - this.base, scanner.position);
    }
    // A sealed segment ends with a mark, so this one has been cut short.
    if (!closed) map.addDamage(this.bytes, Infinity);
    return map;
  }
}
