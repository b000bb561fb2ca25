/**
 * Rewrites neighbouring sealed segments as one, without their dead records.
 *
 * A crash after each step leaves:
 * 1. The copy is written and synced: a temporary file, which the next start removes.
 * 2. The records that say why others were left out are synced: the same.
 * 3. The copy is renamed into place: it, the sources, or both. The next start prefers the copy, whose range is theirs.
 * 4. The folder is synced, and then the other sources are removed: perhaps some of those, which the next start removes.
 * 5. The segment is unmarked: a checkpoint that still marks it, so it is rewritten once more, to no harm.
 */

import { corruptRecord } from '../../api/failures.js';
import type { Uses } from '../../engine/parts.js';
import { addMark } from '../../log/log.js';
import { Flag, RecordType } from '../../log/record.js';
import { RecordBuffer } from '../../log/record-buffer.js';
import { Scanner, Step } from '../../log/scanner.js';
import { Segment } from '../../log/segment.js';
import { encodeSegmentHeader, newSegmentHeader, SEGMENT_HEADER_BYTES } from '../../log/segment-header.js';
import { MapBuilder } from '../../log/segment-map.js';
import type { DiskFile } from '../../platform/disk.js';
import { createFile, TEMPORARY_SUFFIX, writeFully } from '../../platform/files.js';
import { isBookkeeping } from './bookkeeping.js';
import { Fate, fateOf } from './liveness.js';

export type RewriteParts = Uses<
  'log' | 'state' | 'saved' | 'journal' | 'committer' | 'flow' | 'signal' | 'upstream' | 'disk' | 'files'
>;

export interface RewriteOptions {
  /** Tombstones up to this sequence cover nothing that is left in an earlier segment. */
  dropTombstonesThrough: number;
  /** If given, the rewrite drops exactly the sequences that this accepts: those that the upstream has dropped. */
  only?(sequence: number): boolean;
  /** Called after each slice, to hold the rewrite to its rate. */
  pace(bytesRead: number): Promise<void>;
  /** Takes the files that the copy has replaced, and removes them durably. */
  discard(paths: string[]): Promise<void>;
}

/** Little enough to be written without a trip to the thread pool. */
const SLICE_BYTES = 60 * 1024;
/** The copy is synced this often, because one large sync at its end would hold up the log's own syncs. */
const SYNC_BYTES = 2 ** 20;

export class Rewrite {
  readonly #parts: RewriteParts;
  readonly #sources: Segment[];
  readonly #options: RewriteOptions;
  readonly #target: Segment;
  readonly #header: Buffer;
  readonly #map = new MapBuilder();
  readonly #output = new RecordBuffer();
  #twinCount = 0;
  #unsyncedBytes = 0;
  /** The sequences of the messages left out, and of the blanks, most of which were messages. */
  readonly #dropped: number[] = [];
  /** The sequences of all records left out, if an upstream has yet to hear of them. */
  readonly #untold: number[] | undefined;
  #onlyBookkeeping = true;

  constructor(parts: RewriteParts, sources: Segment[], options: RewriteOptions) {
    const { place } = parts.log;
    const header = newSegmentHeader(place, sources[0].base, true);
    this.#parts = parts;
    this.#sources = sources;
    this.#options = options;
    this.#untold = parts.upstream && !options.only ? [] : undefined;
    this.#header = encodeSegmentHeader(header);
    this.#target = new Segment(place, header, sources[sources.length - 1].end, SEGMENT_HEADER_BYTES);
  }

  async run(): Promise<Segment> {
    const { disk, state, committer } = this.#parts;
    const target = this.#target;
    const temporary = target.path + TEMPORARY_SUFFIX;
    state.garbage.beginRewrite(this.#sources);
    try {
      await createFile(disk, temporary, (file) => this.#copyInto(file));
      await committer.flush();
      if (this.#untold) await this.#parts.upstream?.drop(this.#untold, this.#onlyBookkeeping);
      this.#parts.signal.throwIfAborted();
      disk.rename(temporary, target.path);
    } catch (error) {
      await this.#options.discard([temporary]).catch(() => {});
      throw error;
    }
    await this.#swap();
    if (this.#untold) this.#parts.upstream?.forgetGone();
    return target;
  }

  async #copyInto(file: DiskFile): Promise<void> {
    await writeFully(file, this.#header, 0);
    let time = 0;
    for (const source of this.#sources) {
      time = source.lastTime();
      if (time === Infinity) throw corruptRecord(source.name, source.bytes);
      const scanner = new Scanner(source, SEGMENT_HEADER_BYTES);
      while (scanner.nextPosition < source.bytes) {
        const start = scanner.nextPosition;
        this.#parts.saved.inTransaction(() => this.#copySlice(source, scanner));
        await this.#write(file);
        await this.#options.pace(scanner.nextPosition - start);
      }
    }
    addMark(this.#output, this.#target.end, time);
    this.#output.record.seal(this.#target.salt, this.#twinCount);
    await this.#write(file);
  }

  #copySlice(source: Segment, scanner: Scanner): void {
    const target = this.#target;
    const output = this.#output;
    const { record } = scanner;
    for (const end = scanner.nextPosition + SLICE_BYTES; scanner.nextPosition < end; ) {
      const step = scanner.next();
      if (step === Step.End) return;
      // Damaged bytes fail the rewrite: dropping them would hide a loss, and a copy could keep what must be erased.
      if (step === Step.Damage) throw corruptRecord(source.name, scanner.position);
      const fate = fateOf(this.#parts, record);
      const { only, dropTombstonesThrough } = this.#options;
      const isDead = only ? only(record.sequence) : fate !== Fate.Live;
      const stillCovers = fate === Fate.Tombstone && record.identity > dropTombstonesThrough;
      if (record.type === RecordType.Mark) continue;
      if (isDead && !stillCovers) {
        this.#untold?.push(record.sequence);
        if (this.#untold) this.#onlyBookkeeping &&= isBookkeeping(this.#parts, record);
        if (record.type === RecordType.Message || record.type === RecordType.Blank) this.#dropped.push(record.sequence);
        continue;
      }
      if (fate !== Fate.Live) this.#parts.state.garbage.mark(record.sequence, 0);
      this.#map.add(record.sequence - target.base, target.bytes + output.length);
      output.addCopy(record);
      output.record.flags &= ~(Flag.CommitStart | Flag.CommitEnd);
      this.#twinCount = output.record.seal(target.salt, this.#twinCount);
    }
  }

  async #write(file: DiskFile): Promise<void> {
    const { length, bytes } = this.#output;
    await writeFully(file, bytes, this.#target.bytes);
    this.#output.clear();
    this.#target.bytes += length;
    this.#unsyncedBytes += length;
    if (this.#unsyncedBytes < SYNC_BYTES) return;
    this.#unsyncedBytes = 0;
    await file.sync();
  }

  /** Starts in the same turn as the rename, so that no reader sees the new file with the old map. */
  async #swap(): Promise<void> {
    const { files, log, state, flow } = this.#parts;
    const target = this.#target;
    const replaced = this.#sources.flatMap((source) => [source.path, source.mapPath]);
    for (const path of replaced) files.forget(path);
    target.useMap(this.#map);
    log.replace(this.#sources, target);
    state.garbage.replace(this.#sources, target);
    await this.#options.discard(replaced.filter((path) => path !== target.path && path !== target.mapPath));
    await target.saveMap();
    state.index.noteDropped(this.#dropped);
    for (let from: number | undefined = target.base; from !== undefined; ) {
      await flow.pause();
      from = state.holes.forgetDropped(from, target.end);
    }
    state.garbage.endRewrite(target);
  }
}
