/**
 * The one place where sealed segments change in place.
 *
 * Invariant: a batch of patches is durable in a file of its own before any of them is written, and whoever reads a
 * segment lays that file's patches over it. So a batch takes effect whole or not at all, however its writes are torn.
 *
 * A crash after each step leaves:
 * 1. The patches are written and synced: a temporary file, which the next start removes.
 * 2. That file is renamed, and the folder is synced: the batch, which the next start writes.
 * 3. The segments are written and synced: the same. Writing a patch twice does no harm.
 * 4. The file is removed: perhaps still the same.
 *
 * A tool looks for the file once, after it has taken its lock, and the rename happens only while no tool holds that.
 * So nothing is overwritten under a tool but what it already reads as overwritten.
 */
import { join } from 'node:path';
import { nextTurn } from '../api/clock.js';
import type { Report } from '../api/failures.js';
import { createFile, TEMPORARY_SUFFIX, writeFully } from '../platform/files.js';
import {
  applyPatches,
  encodePatches,
  PATCHES_FILE,
  type Patch,
  patchesFor,
  READERS_FILE,
  readPatches,
} from './patches.js';
import type { LogPlace, Segment } from './segment.js';
import { encodeSegmentHeader, newSegmentHeader } from './segment-header.js';

/** Little enough to be written without a trip to the thread pool. */
const WRITE_BYTES = 60 * 1024;
const WRITES_PER_SLICE = 64;

export class BeingRead extends Error {
  constructor() {
    super('A backup or a check is reading the log');
  }
}

export class Overwriter {
  readonly #place: LogPlace;
  readonly #segments: Segment[];
  readonly #path: string;
  #unfinished = false;

  /** `segments` is the log's own list. Reads of them show at once whatever a crash has left unwritten. */
  constructor(place: LogPlace, segments: Segment[], report: Report) {
    this.#place = place;
    this.#segments = segments;
    this.#path = join(place.folder, PATCHES_FILE);
    const found = readPatches(place.disk, place.folder);
    if (!found) report('error', 'The record of an interrupted erasure is damaged', { file: this.#path });
    for (const segment of segments) segment.patch(patchesFor(found ?? [], segment));
    this.#unfinished = found?.length !== 0;
  }

  /** Whether a segment's file may still hold what reads of it no longer show. */
  get unfinished(): boolean {
    return this.#unfinished;
  }

  /** Makes the file that tools lock. Without it they still read safely, but must give up if it appears meanwhile. */
  admitReaders(): void {
    try {
      this.#place.disk.unlessRead(join(this.#place.folder, READERS_FILE), () => {});
    } catch {
      // A log on a full disk must still open.
    }
  }

  /** Writes blank records, which are in order within each segment. Throws `BeingRead` if it must not. */
  async write(blanks: Map<Segment, Patch[]>): Promise<void> {
    const { disk, folder } = this.#place;
    await this.finish();
    if (blanks.size === 0) return;
    const batch = Array.from(blanks, ([segment, patches]) => {
      const { base, salt } = segment;
      return { base, salt, patches: [this.#headerOf(segment), ...patches] };
    });
    const temporary = this.#path + TEMPORARY_SUFFIX;
    try {
      await createFile(disk, temporary, (file) => writeFully(file, encodePatches(batch), 0));
      if (!disk.unlessRead(join(folder, READERS_FILE), () => disk.rename(temporary, this.#path))) throw new BeingRead();
    } catch (error) {
      await disk.remove(temporary).catch(() => {});
      throw error;
    }
    await disk.syncFolder(folder);
    for (const segment of blanks.keys()) segment.patch(patchesFor(batch, segment));
    this.#unfinished = true;
    await this.finish();
  }

  /** Writes the whole batch, because after a failed sync nothing says which of its pages are durable. */
  async finish(): Promise<void> {
    if (!this.#unfinished) return;
    const patched = this.#segments.filter((segment) => segment.patches);
    for (const segment of patched) await this.#writeInto(segment, segment.patches ?? []);
    await this.#place.disk.remove(this.#path);
    for (const segment of patched) segment.patch(undefined);
    this.#unfinished = false;
  }

  /** From now on the segment counts as compacted, so that a checkpoint which has not seen all of it is refused. */
  #headerOf({ base, salt }: Segment): Patch {
    const start = encodeSegmentHeader({ ...newSegmentHeader(this.#place, base, true), salt });
    return { position: 0, length: start.length, start };
  }

  async #writeInto(segment: Segment, patches: Patch[]): Promise<void> {
    const file = this.#place.disk.open(segment.path, 'write');
    const buffer = Buffer.allocUnsafeSlow(WRITE_BYTES);
    try {
      let writes = 0;
      for (const { start, end } of stretchesOf(patches)) {
        for (let position = start; position < end; position += WRITE_BYTES) {
          const bytes = buffer.subarray(0, end - position);
          applyPatches(patches, bytes, position);
          await writeFully(file, bytes, position);
          if (++writes % WRITES_PER_SLICE === 0) await nextTurn();
        }
      }
      await file.sync();
    } finally {
      await file.close();
    }
  }
}

/** The stretches of a file that the patches cover without a gap. */
function stretchesOf(patches: Patch[]): { start: number; end: number }[] {
  const stretches: { start: number; end: number }[] = [];
  for (const { position, length } of patches) {
    const last = stretches.at(-1);
    if (last?.end === position) last.end += length;
    else stretches.push({ start: position, end: position + length });
  }
  return stretches;
}
