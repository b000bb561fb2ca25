/**
 * Which segments hold dead records, where those lie, and when the oldest of them died, which sets the erasure deadline.
 *
 * Invariant: a dead record that still holds its bytes is in `unerased`, or `DeadRanges` will put it there. An erasure
 * looks nowhere else, and relies on that to know when a tombstone has outlived all that it covers.
 */
import { EventEmitter } from 'node:events';
import type { Log } from '../log/log.js';
import type { Segment } from '../log/segment.js';
import { bisect } from '../platform/numbers.js';
import { ANYWHERE, Unerased } from './unerased.js';

export interface GarbageSummary {
  since: number | null;
  /**
   * Each marked segment's base, its dead bytes, and its unerased sequences less the base. In place of that list, a
   * number says that they may be anywhere up to that sequence. Format 1 has neither, and means anywhere in the segment.
   */
  segments: [base: number, deadBytes: number, unerased?: number[] | number][];
}

/** Emits `deadline` when `since` moves earlier, and `turnover` when another quarter of a segment's size has died. */
export class Garbage extends EventEmitter<{ deadline: []; turnover: [] }> {
  /** When the oldest thing died that may still be in some file. */
  since = Infinity;
  /** Rises with every change, so that a checkpoint can tell whether it has any to save. */
  version = 0;
  /** All the dead bytes that have been counted since the start. */
  markedBytes = 0;
  readonly unerased: Unerased;
  readonly #log: Log;
  #markedAtTurnover = 0;
  /** The marked segments. Blanked records count here too, until a rewrite gives their space back. */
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
    this.unerased = new Unerased(log.segmentBytes);
    for (const [base, bytes, unerased = base] of summary?.segments ?? []) {
      this.#add(log.segmentOf(base), bytes);
      // A crash may have brought back the several segments from which this one was made.
      if (typeof unerased === 'number') this.markAnywhere(base, unerased);
      else for (const distance of unerased) this.mark(base + distance, 0);
    }
  }

  /** Notes that this very record is dead, and its twin too. */
  mark(sequence: number, bytes: number): void {
    if (sequence > this.#log.sequence) {
      this.#staged.push(sequence, bytes);
      return;
    }
    const segment = this.#log.segmentOf(sequence);
    this.#add(segment, bytes);
    this.unerased.add(segment, sequence);
  }

  /**
   * Notes that dead records may be anywhere between two durable sequences. `bytes` are counted for the last segment.
   */
  markAnywhere(first: number, last: number, bytes = 0): void {
    for (const segment of this.#segmentsOf(first, last)) {
      this.#add(segment, last <= segment.end ? bytes : 0);
      this.unerased.add(segment, ANYWHERE);
    }
  }

  /** Counts the space of a record that an earlier erasure has blanked. */
  countBlank(sequence: number, bytes: number): void {
    this.#add(this.#log.segmentOf(sequence), bytes);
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

  /** Whether every segment from one sequence to another is marked, and none of them is being rewritten. */
  isAllMarked(first: number, last: number): boolean {
    const rewrite = this.#rewrite;
    if (last > this.#log.sequence || (rewrite && first <= rewrite.end && last >= rewrite.base)) return false;
    return this.#segmentsOf(first, last).every((segment) => this.isMarked(segment));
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
    for (const source of sources) this.unerased.take(source);
  }

  /** The new segment stays marked until `endRewrite`, because a crash could still bring its sources back. */
  replace(sources: Segment[], rewritten: Segment): void {
    for (const source of sources) this.#deadBytes.delete(source);
    this.#deadBytes.set(rewritten, 0);
    this.unerased.replace(sources, rewritten);
    this.version++;
  }

  endRewrite(rewritten: Segment): void {
    const lateBytes = this.#rewrite?.lateBytes;
    this.#rewrite = undefined;
    this.#deadBytes.delete(rewritten);
    this.unerased.release(rewritten);
    this.version++;
    if (lateBytes !== undefined) this.#add(rewritten, lateBytes);
  }

  /** The segment stays marked, because its blanks still take space. */
  endBlanking(segment: Segment): void {
    this.unerased.release(segment);
    this.version++;
  }

  summary(): GarbageSummary {
    const segments = Array.from(this.#deadBytes, ([segment, bytes]): GarbageSummary['segments'][number] => {
      const { base, end } = segment;
      const places = this.unerased.in(segment);
      if (places === ANYWHERE) return [base, bytes, end === Infinity ? base : end];
      return [base, bytes, Array.from(places, (sequence) => sequence - base)];
    });
    return { since: this.since === Infinity ? null : this.since, segments };
  }

  #segmentsOf(first: number, last: number): Segment[] {
    const { segments } = this.#log;
    const indexOf = (sequence: number): number => bisect(segments.length, (index) => segments[index].end >= sequence);
    return segments.slice(indexOf(first), indexOf(last) + 1);
  }

  #add(segment: Segment, bytes: number): void {
    this.#deadBytes.set(segment, (this.#deadBytes.get(segment) ?? 0) + bytes);
    this.markedBytes += bytes;
    this.version++;
    const rewrite = this.#rewrite;
    if (rewrite && segment.base >= rewrite.base && segment.base <= rewrite.end) {
      rewrite.lateBytes = (rewrite.lateBytes ?? 0) + bytes;
    }
    if (this.markedBytes - this.#markedAtTurnover < this.#log.segmentBytes / 4) return;
    this.#markedAtTurnover = this.markedBytes;
    this.emit('turnover');
  }
}
