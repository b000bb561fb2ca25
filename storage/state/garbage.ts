/**
 * Which segments hold dead records, and when the oldest of them died, which sets the erasure deadline.
 *
 * Invariant: a dead record's segment is marked here, or `DeadRanges` will mark it. Compaction relies on that to know
 * when a tombstone has outlived all that it covers.
 */
import { EventEmitter } from 'node:events';
import type { Log } from '../log/log.js';
import type { Segment } from '../log/segment.js';
import { bisect } from '../platform/numbers.js';

export interface GarbageSummary {
  since: number | null;
  /** The base and the dead bytes of each marked segment. */
  segments: [number, number][];
}

/** Emits `deadline` when `since` moves earlier. */
export class Garbage extends EventEmitter<{ deadline: [] }> {
  /** When the oldest thing died that may still be in some file. */
  since = Infinity;
  /** Rises with every change, so that a checkpoint can tell whether it has any to save. */
  version = 0;
  readonly #log: Log;
  readonly #deadBytes = new Map<Segment, number>();
  /** Pairs of sequence and bytes for records that are not yet in a segment. */
  #staged: number[] = [];
  /** The same as `since`, for what has died since the running erasure began. */
  #lateSince = Infinity;
  /** While segments are rewritten: their range, and what has been marked in it since that began. */
  #rewrite: { base: number; end: number; lateBytes: number | undefined } | undefined;

  constructor(log: Log, summary: GarbageSummary | undefined) {
    super();
    this.#log = log;
    this.since = summary?.since ?? Infinity;
    for (const [base, bytes] of summary?.segments ?? []) this.#add(log.segmentOf(base), bytes);
  }

  mark(sequence: number, bytes: number): void {
    if (sequence > this.#log.sequence) {
      this.#staged.push(sequence, bytes);
      return;
    }
    this.#add(this.#log.segmentOf(sequence), bytes);
    const rewrite = this.#rewrite;
    if (rewrite && sequence >= rewrite.base && sequence <= rewrite.end) {
      rewrite.lateBytes = (rewrite.lateBytes ?? 0) + bytes;
    }
  }

  /** Notes that something died at that time, and must be erased within `eraseWithinMs` of it. */
  startErasureDeadline(timeMs: number): void {
    this.#lateSince = Math.min(this.#lateSince, timeMs);
    if (timeMs >= this.since) return;
    this.since = timeMs;
    this.version++;
    this.emit('deadline');
  }

  /** Call it after each commit. */
  placeStaged(): void {
    if (this.#staged.length === 0) return;
    const staged = this.#staged;
    this.#staged = [];
    for (let at = 0; at < staged.length; at += 2) this.mark(staged[at], staged[at + 1]);
  }

  isMarked(segment: Segment): boolean {
    return this.#deadBytes.has(segment);
  }

  /** Whether every segment from one sequence to another awaits a rewrite that has not begun. */
  isAllMarked(first: number, last: number): boolean {
    const rewrite = this.#rewrite;
    if (last > this.#log.sequence || (rewrite && first <= rewrite.end && last >= rewrite.base)) return false;
    const { segments } = this.#log;
    const start = bisect(segments.length, (index) => segments[index].end >= first);
    for (let index = start; index < segments.length && segments[index].base <= last; index++) {
      if (!this.isMarked(segments[index])) return false;
    }
    return true;
  }

  /** An estimate: dead ranges are sampled, and a replay can count a record twice. */
  deadBytes(segment: Segment): number {
    return Math.min(this.#deadBytes.get(segment) ?? 0, segment.bytes);
  }

  /** Begins a pass that will erase all that has died so far. Call what it returns if the pass succeeds. */
  beginErasure(): () => void {
    this.#lateSince = Infinity;
    return () => {
      this.since = this.#lateSince;
      this.version++;
    };
  }

  beginRewrite(sources: Segment[]): void {
    this.#rewrite = { base: sources[0].base, end: sources[sources.length - 1].end, lateBytes: undefined };
  }

  /** The new segment stays marked until `endRewrite`, because a crash could still bring its sources back. */
  replace(sources: Segment[], rewritten: Segment): void {
    for (const source of sources) this.#deadBytes.delete(source);
    this.#add(rewritten, 0);
  }

  /** `keptTombstones` says that the segment still holds records which a later pass must drop. */
  endRewrite(rewritten: Segment, keptTombstones: boolean): void {
    const lateBytes = this.#rewrite?.lateBytes;
    this.#rewrite = undefined;
    this.#deadBytes.delete(rewritten);
    this.version++;
    if (lateBytes !== undefined || keptTombstones) this.#add(rewritten, lateBytes ?? 0);
  }

  summary(): GarbageSummary {
    const segments = [...this.#deadBytes].map(([segment, bytes]): [number, number] => [segment.base, bytes]);
    return { since: this.since === Infinity ? null : this.since, segments };
  }

  #add(segment: Segment, bytes: number): void {
    this.#deadBytes.set(segment, (this.#deadBytes.get(segment) ?? 0) + bytes);
    this.version++;
  }
}
