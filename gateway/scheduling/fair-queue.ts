/**
 * A round-robin queue: a party gets no more turns by queueing more items.
 *
 * Invariant: tenants take turns; within a tenant, its keys alternate with its tokens; and among those, subjects take
 * turns. One party's items keep their order. Nothing is kept for a party that has no item and is not paused.
 */
import type { Party } from './party.js';

interface Link<T> {
  value: T;
  next: Link<T> | undefined;
}

/** A linked list, since shifting a long array or set costs its length. */
class Fifo<T> {
  #first: Link<T> | undefined;
  #last: Link<T> | undefined;

  get empty(): boolean {
    return this.#first === undefined;
  }

  push(value: T): void {
    const link = { value, next: undefined };
    if (this.#last) this.#last.next = link;
    else this.#first = link;
    this.#last = link;
  }

  shift(): T | undefined {
    const link = this.#first;
    this.#first = link?.next;
    if (!this.#first) this.#last = undefined;
    return link?.value;
  }
}

/** A party's items, or the lanes that take turns within a wider scope. */
class Lane<T> {
  readonly waiting = new Fifo<T | Lane<T>>();
  children: Map<number | string, Lane<T>> | undefined;
  /** Whether it stands in its parent's `waiting`. */
  queued = false;
  pauses = 0;

  constructor(
    readonly parent?: Lane<T>,
    readonly name: number | string = '',
  ) {}

  child(name: number | string): Lane<T> {
    this.children ??= new Map();
    let child = this.children.get(name);
    if (!child) {
      child = new Lane(this, name);
      this.children.set(name, child);
    }
    return child;
  }

  take(): T | undefined {
    for (let next = this.waiting.shift(); next !== undefined; next = this.waiting.shift()) {
      if (!(next instanceof Lane)) return next;
      next.queued = false;
      const item = next.pauses > 0 ? undefined : next.take();
      next.place();
      if (item !== undefined) return item;
    }
    return undefined;
  }

  /** Joins the back of its parent's queue if it has items. A lane with no items and no children is removed. */
  place(): void {
    if (!this.parent || this.queued || this.pauses > 0) return;
    this.queued = !this.waiting.empty;
    if (this.queued) this.parent.waiting.push(this);
    else if (!this.children?.size) this.parent.children?.delete(this.name);
  }

  placeUpwards(): void {
    this.place();
    this.parent?.placeUpwards();
  }
}

export class FairQueue<T extends object> {
  readonly #root = new Lane<T>();

  /** When this is true, `take` gives nothing. When it is false, all that waits may still be paused. */
  get empty(): boolean {
    return this.#root.waiting.empty;
  }

  add(party: Party, item: T): void {
    const lane = this.#laneOf(party);
    lane.waiting.push(item);
    lane.placeUpwards();
  }

  /** Removes the item whose turn it is. */
  take(): T | undefined {
    return this.#root.take();
  }

  /** Skips a party's items, or those of all its tenant's tokens. Call the returned function once to undo that. */
  pause(party: Party, scope: 'party' | 'tokens'): () => void {
    const lane = scope === 'party' ? this.#laneOf(party) : this.#root.child(party.tenant.id).child('tokens');
    lane.pauses++;
    return () => {
      lane.pauses--;
      lane.placeUpwards();
    };
  }

  #laneOf({ tenant, subject }: Party): Lane<T> {
    const lane = this.#root.child(tenant.id);
    return subject === undefined ? lane.child('keys') : lane.child('tokens').child(subject);
  }
}
