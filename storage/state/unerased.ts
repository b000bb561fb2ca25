/**
 * Where the dead records lie that still hold their bytes: for each segment a list of sequences, or `ANYWHERE` once
 * that list would be too long. A list may name live records too, but it never lacks a dead one.
 */
import type { Segment } from '../log/segment.js';

export const ANYWHERE = 'anywhere';
export type Places = ReadonlySet<number> | typeof ANYWHERE;

/** Every checkpoint saves the lists, so together they stay short. */
const MAX_LISTED = 16_384;
/** With a record to look up in each stretch of this size, scanning the segment costs about the same. */
const BYTES_PER_LISTED = 16 * 1024;
const MIN_LIST_LIMIT = 4;

export class Unerased {
  readonly #listLimit: number;
  readonly #waiting = new Map<Segment, Set<number> | typeof ANYWHERE>();
  /** What an erasure has begun on. It is kept apart from what dies meanwhile, which that erasure may miss. */
  readonly #taken = new Map<Segment, Places>();
  #listed = 0;

  constructor(segmentBytes: number) {
    this.#listLimit = Math.max(segmentBytes / BYTES_PER_LISTED, MIN_LIST_LIMIT);
  }

  add(segment: Segment, sequence: number | typeof ANYWHERE): void {
    const list = this.#waiting.get(segment) ?? new Set();
    if (list === ANYWHERE) return;
    if (sequence === ANYWHERE || list.size >= this.#listLimit || this.#listed >= MAX_LISTED) {
      this.#listed -= list.size;
      this.#waiting.set(segment, ANYWHERE);
    } else if (!list.has(sequence)) {
      this.#listed++;
      this.#waiting.set(segment, list.add(sequence));
    }
  }

  has(segment: Segment): boolean {
    return this.#waiting.has(segment) || this.#taken.has(segment);
  }

  in(segment: Segment): Places {
    const waiting = this.#waiting.get(segment) ?? new Set();
    const taken = this.#taken.get(segment) ?? new Set();
    if (waiting === ANYWHERE || taken === ANYWHERE || waiting.size + taken.size > this.#listLimit) return ANYWHERE;
    return new Set([...waiting, ...taken]);
  }

  /** Begins to erase a segment's dead records. They stay listed until `release`, so a failure need undo nothing. */
  take(segment: Segment): Places {
    const places = this.in(segment);
    this.#removeWaiting(segment);
    // A clean neighbour in a merge stays unlisted. If the merge failed, it would keep later tombstones from going.
    if (places === ANYWHERE || places.size > 0) this.#taken.set(segment, places);
    return places;
  }

  release(segment: Segment): void {
    this.#taken.delete(segment);
  }

  /** The copy takes over what has died in its sources since they were taken, and is itself taken. */
  replace(sources: Segment[], rewritten: Segment): void {
    for (const source of sources) {
      const late = this.#removeWaiting(source);
      for (const sequence of late === ANYWHERE ? ([ANYWHERE] as const) : late) this.add(rewritten, sequence);
      this.release(source);
    }
    this.#taken.set(rewritten, ANYWHERE);
  }

  #removeWaiting(segment: Segment): Places {
    const places = this.#waiting.get(segment) ?? new Set();
    this.#waiting.delete(segment);
    if (places !== ANYWHERE) this.#listed -= places.size;
    return places;
  }
}
