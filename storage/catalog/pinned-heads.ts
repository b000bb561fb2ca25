/**
 * The cached heads that have changed since a checkpoint saved them, in order of change.
 *
 * A head's stamp, less `#firstStamp`, is its place in the list. It is pinned only if that place holds its start, so an
 * old stamp means nothing. A head that changes again while a checkpoint is saving it moves to a new place.
 */
import { type HeadMemory, SIZE_UNIT_BYTES, STAMP_AT, sizeAt } from './head.js';

/** A start leaves its low bits free for these. Both mean that no run may have the topic's name yet. */
const CREATED = 1;
const CREATED_BEFORE_FREEZE = 2;
const START_BITS = -SIZE_UNIT_BYTES;
const VACATED = -SIZE_UNIT_BYTES;
const NOT_PINNED = -1;

export class PinnedHeads {
  bytes = 0;
  places = 0;
  /** At least as many as `forEachCreated` visits. */
  created = 0;
  readonly #memory: HeadMemory;
  #list = new Int32Array(256);
  #firstStamp = 0;
  /** How many places the last `freeze` covered. */
  #frozen = 0;

  constructor(memory: HeadMemory) {
    this.#memory = memory;
  }

  has(start: number): boolean {
    return this.#placeOf(start) !== NOT_PINNED;
  }

  add(start: number): void {
    const place = this.#placeOf(start);
    if (place >= this.#frozen) return;
    let entry = start;
    if (place === NOT_PINNED) {
      this.bytes += sizeAt(this.#memory, start);
    } else {
      if (this.#list[place] !== start) entry |= CREATED_BEFORE_FREEZE;
      this.#list[place] = VACATED;
    }
    if (this.places === this.#list.length) {
      const grown = new Int32Array(4 * this.places);
      grown.set(this.#list);
      this.#list = grown;
    }
    this.#memory.words[(start + STAMP_AT) >> 2] = this.#firstStamp + this.places;
    this.#list[this.places++] = entry;
  }

  addCreated(start: number): void {
    this.add(start);
    this.#list[this.#placeOf(start)] |= CREATED;
    this.created++;
  }

  /** Call it when the cache has copied a head to another start. */
  move(from: number, to: number): void {
    const place = this.#placeOf(from);
    if (place !== NOT_PINNED) this.#list[place] += to - from;
  }

  /** Visits the heads whose names may be in no run. */
  forEachCreated(visit: (start: number) => void): void {
    if (this.created === 0) return;
    const list = this.#list;
    for (let place = 0; place < this.places; place++) if (list[place] & ~START_BITS) visit(list[place] & START_BITS);
  }

  /** Visits every head, for a checkpoint to save. */
  freeze(visit: (start: number) => void): void {
    const list = this.#list;
    for (let place = 0; place < this.places; place++) if (list[place] !== VACATED) visit(list[place] & START_BITS);
    this.#frozen = this.places;
  }

  /** Unpins the heads that have not changed since the last `freeze`. */
  dropFrozen(): void {
    const list = this.#list.copyWithin(0, this.#frozen, this.places);
    this.places -= this.#frozen;
    this.#firstStamp = (this.#firstStamp + this.#frozen) | 0;
    this.#frozen = 0;
    this.bytes = 0;
    this.created = 0;
    for (let place = 0; place < this.places; place++) {
      list[place] &= ~CREATED_BEFORE_FREEZE;
      this.bytes += sizeAt(this.#memory, list[place] & START_BITS);
      this.created += list[place] & CREATED;
    }
  }

  #placeOf(start: number): number {
    const place = (this.#memory.words[(start + STAMP_AT) >> 2] - this.#firstStamp) | 0;
    return place >= 0 && place < this.places && (this.#list[place] & START_BITS) === start ? place : NOT_PINNED;
  }
}
