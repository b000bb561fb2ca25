/**
 * Erases dead records where they lie, by overwriting each with a blank record of the same length.
 *
 * Invariant: records are blanked in the order of the log, in batches that take effect whole, and only after the records
 * that say why they are dead are synced. So a tombstone goes no sooner than what it covers, as in a rewrite.
 */
import { corruptRecord } from '../../api/failures.js';
import type { Uses } from '../../engine/parts.js';
import { blankOf, type Patch } from '../../log/patches.js';
import { Flag, RecordType, type RecordView } from '../../log/record.js';
import { Scanner, Step } from '../../log/scanner.js';
import type { Segment } from '../../log/segment.js';
import { SEGMENT_HEADER_BYTES } from '../../log/segment-header.js';
import { ANYWHERE, type Places } from '../../state/unerased.js';
import { Fate, fateOf } from './liveness.js';

type Parts = Uses<'log' | 'state' | 'saved' | 'journal' | 'committer' | 'signal'>;

/** A record that has been read, and is valid until the next is. */
interface Found {
  record: RecordView;
  position: number;
  /** What reading it counts for against the rate of compaction. */
  costBytes: number;
}

/** The system reads and writes at least this much for one record. */
const PAGE_BYTES = 4096;
const SLICE_BYTES = 128 * 1024;
/** Bounds a batch's memory, and the sync that the log's own syncs may wait behind. */
const BATCH_BYTES = 16 * 2 ** 20;

/** About how many bytes must be read to find the dead records. */
export function searchBytes(segment: Segment, places: Places): number {
  return places === ANYWHERE ? segment.bytes : Math.min(places.size * PAGE_BYTES, segment.bytes);
}

export class Blanker {
  readonly #parts: Parts;
  readonly #pace: (bytesRead: number) => Promise<void>;
  readonly #blanked: (bytes: number) => void;
  /** The batch that is yet to be written, and the segments whose last blanks are in it. */
  #batch = new Map<Segment, Patch[]>();
  #searched: Segment[] = [];
  #batchBytes = 0;

  constructor(parts: Parts, pace: (bytesRead: number) => Promise<void>, blanked: (bytes: number) => void) {
    this.#parts = parts;
    this.#pace = pace;
    this.#blanked = blanked;
  }

  /** Call it for sealed segments in order, and then `flush`. A batch that fails is kept, and tried again. */
  async add(segment: Segment, dropTombstonesThrough: number): Promise<void> {
    const { state, saved } = this.#parts;
    const places = state.garbage.unerased.take(segment);
    const found = places === ANYWHERE ? scan(segment) : lookUp(segment, places);
    for (let done = false; !done; ) {
      let bytesRead = 0;
      saved.inTransaction(() => {
        while (!done && bytesRead < SLICE_BYTES) {
          const next = found.next();
          done = next.done === true;
          if (next.done) return;
          bytesRead += next.value.costBytes;
          this.#judge(segment, next.value, dropTombstonesThrough);
        }
      });
      if (this.#batchBytes >= BATCH_BYTES) await this.flush();
      await this.#pace(bytesRead);
    }
    this.#searched.push(segment);
  }

  async flush(): Promise<void> {
    const { log, state, committer, signal } = this.#parts;
    if (this.#batch.size === 0 && this.#searched.length === 0) return;
    await committer.flush();
    signal.throwIfAborted();
    await log.overwriter.write(this.#batch);
    for (const patches of this.#batch.values()) this.#blanked(patches.reduce((sum, { length }) => sum + length, 0));
    for (const segment of this.#searched) state.garbage.endBlanking(segment);
    this.#batch = new Map();
    this.#searched = [];
    this.#batchBytes = 0;
  }

  #judge(segment: Segment, { record, position }: Found, dropTombstonesThrough: number): void {
    if (HOLDS_NO_USER_DATA.includes(record.type)) return;
    const fate = fateOf(this.#parts, record);
    if (fate === Fate.Live) return;
    if (fate === Fate.Tombstone && record.identity > dropTombstonesThrough) {
      this.#parts.state.garbage.mark(record.sequence, 0);
      return;
    }
    const patches = this.#batch.get(segment) ?? [];
    this.#batch.set(segment, patches);
    patches.push(blankOf(record, position, segment.salt));
    this.#batchBytes += Math.max(record.length, PAGE_BYTES);
  }
}

/** These hold only numbers, so they can wait for compaction. */
const HOLDS_NO_USER_DATA: number[] = [RecordType.Mark, RecordType.Blank, RecordType.Session, RecordType.Producers];

function* scan(segment: Segment): Generator<Found> {
  if (segment.lastTime() === Infinity) throw corruptRecord(segment.name, segment.bytes);
  const scanner = new Scanner(segment, SEGMENT_HEADER_BYTES);
  const { record } = scanner;
  for (let step = scanner.next(); step !== Step.End; step = scanner.next()) {
    // Damaged bytes could be what must be erased.
    if (step === Step.Damage) throw corruptRecord(segment.name, scanner.position);
    yield { record, position: scanner.position, costBytes: record.length };
  }
}

/** A twinned record is listed under its first copy, which may be gone while the second is not. */
function* lookUp(segment: Segment, sequences: ReadonlySet<number>): Generator<Found> {
  const shareBytes = searchBytes(segment, sequences) / sequences.size;
  const found = (record: RecordView): Found => {
    return { record, position: segment.locate(record.sequence), costBytes: Math.max(record.length, shareBytes) };
  };
  for (const sequence of Float64Array.from(sequences).sort()) {
    const record = segment.readRecord(sequence);
    if (record) yield found(record);
    const mayHaveTwin = !record || (record.flags & (Flag.Twinned | Flag.Second)) === Flag.Twinned;
    const next = mayHaveTwin && !sequences.has(sequence + 1) ? segment.readRecord(sequence + 1) : undefined;
    if (next?.identity === sequence) yield found(next);
  }
}
