/** Every topic's head, by tenant and name: the cache, and behind it the last checkpoint in SQLite. */

import { DamagedCheckpoint } from '../api/failures.js';
import { topicHash } from '../api/topic-hash.js';
import { bisect } from '../platform/numbers.js';
import type { CheckpointReader } from './checkpoint-reader.js';
import {
  HEAD_NUMBERS,
  Head,
  HeadFlag,
  headBytes,
  headChecksum,
  KEY_AT,
  NAME_AT,
  NAME_BYTES_AT,
  STAMP_AT,
} from './head.js';
import { HeadCache } from './head-cache.js';

const WARMING_ROWS = 4096;
const SLOW_LISTING_HEADS = 16_384;
/** The heads of deleted topics are cleared out of a cache that has room once they are this many, and a quarter of it. */
const MIN_GONE_HEADS = 4096;
/** No UTF-8 has this byte, so it sorts after every continuation of a name. */
const AFTER_ALL = Buffer.from([255]);
const AFTER_SAME = Buffer.from([0]);

/** One row of SQLite at a time, aligned so that it can be checked. */
const row = Buffer.from(new ArrayBuffer(headBytes(255)));
const rowWords = new Int32Array(row.buffer);

export interface NameRange {
  prefix: string;
  after?: string;
  limit: number;
}

export class Catalog {
  readonly cache: HeadCache;
  count: number;
  /** Whether a listing has had to look through many heads that SQLite lacks. */
  listsSlowly = false;
  readonly #saved: CheckpointReader;
  /** While this equals `count`, every topic is cached, so a miss needs no look-up in SQLite. */
  #cached = 0;
  /** The starts of the heads that SQLite may lack, and how many of them the running checkpoint holds. */
  #unsaved: number[] = [];
  #frozen = 0;
  #cluttered = false;

  constructor(saved: CheckpointReader, count: number, budgetBytes: number) {
    this.#saved = saved;
    this.count = count;
    this.cache = new HeadCache(budgetBytes);
  }

  /** Takes back, before anything else, the heads that a checkpoint wrote to a file and not to SQLite. */
  restore(size: number, read: (into: Uint8Array) => void): void {
    const { pinned, topics } = this.cache.restore(size, read);
    this.#unsaved = pinned;
    this.#cached = topics;
  }

  /** Fills the cache in bulk, which is many times cheaper than a miss for each head. */
  warm(): void {
    if (this.#cached > 0 && this.#cached === this.count) return;
    for (const heads of this.savedPages()) {
      if (heads.length === WARMING_ROWS && this.cache.usedBytes > this.cache.budgetBytes * 0.9) return;
    }
    if (this.#cached !== this.count) throw new DamagedCheckpoint('The catalog has lost or gained topics');
  }

  /** The head of each topic in the checkpoint. The cache may be trimmed between pages. */
  *savedPages(): Generator<Head[]> {
    for (let from: Buffer | undefined = Buffer.alloc(1); from; ) {
      const heads = this.#admit(this.#saved.headsIn(from, Buffer.alloc(8, 255), WARMING_ROWS));
      from = heads.length === WARMING_ROWS ? this.#keyAfter(heads[WARMING_ROWS - 1]) : undefined;
      yield heads;
    }
  }

  /** The heads that `savedPages` leaves out, because SQLite has no row for them yet. */
  unsavedHeads(): Head[] {
    const heads = [...new Set(this.#unsaved)].map((start) => new Head(this.cache.memory, start));
    return heads.filter((head) => !this.#saved.head(keyOf(head.tenant, head.nameBytes)));
  }

  find(tenant: number, name: Uint8Array, start: number, end: number, hash?: number): Head | undefined {
    let head = this.cache.find(tenant, name, start, end, hash ?? topicHash(tenant, name, start, end));
    if (!head && this.#cached < this.count) {
      const key = keyOf(tenant, name.subarray(start, end));
      const found = this.#saved.head(key);
      if (found) [head] = this.#admit(found);
      else this.#checkAround(key);
    }
    return head && !(head.flags & HeadFlag.Gone) ? head : undefined;
  }

  named(tenant: number, topic: string): Head | undefined {
    const name = Buffer.from(topic);
    return this.find(tenant, name, 0, name.length);
  }

  /** Gives a blank head to a name that `find` has just failed to find. */
  create(tenant: number, name: Uint8Array, start: number, end: number, hash: number): Head {
    let head = this.cache.find(tenant, name, start, end, hash);
    if (head) {
      this.cache.memory.numbers.fill(0, head.start >> 3, (head.start >> 3) + HEAD_NUMBERS);
      head.flags = 0;
    } else {
      head = this.cache.add(tenant, name, start, end, hash);
    }
    this.cache.touch(head);
    this.#unsaved.push(head.start);
    this.#cached++;
    this.count++;
    return head;
  }

  remove(head: Head): void {
    this.cache.touch(head);
    head.flags = HeadFlag.Gone;
    this.#cached--;
    this.count--;
  }

  /** Heads in byte order of their names. A page may be short; `next` is undefined only at the end. */
  list(tenant: number, { prefix, after, limit }: NameRange): { heads: Head[]; next: string | undefined } {
    const lowest = keyOf(tenant, Buffer.from(prefix));
    const following = after === undefined ? lowest : Buffer.concat([keyOf(tenant, Buffer.from(after)), AFTER_SAME]);
    const from = following.compare(lowest) > 0 ? following : lowest;
    const to = Buffer.concat([lowest, AFTER_ALL]);
    const heads = this.#admit(this.#saved.headsIn(from, to, limit));
    this.#checkAround(from);
    if (heads.length > 0 && heads.length < limit) this.#checkAround(this.#keyAfter(heads[heads.length - 1]));
    this.listsSlowly ||= this.#unsaved.length > SLOW_LISTING_HEADS;
    const { memory } = this.cache;
    const { bytes } = memory;
    for (const start of this.#unsaved) {
      if (compareKey(bytes, start, from, 0, from.length) < 0 || compareKey(bytes, start, to, 0, to.length) >= 0)
        continue;
      const compare = (index: number): number => {
        const other = heads[index].start;
        return compareKey(bytes, start, bytes, other + KEY_AT, other + NAME_AT + bytes[other + NAME_BYTES_AT]);
      };
      if (heads.length === limit && compare(limit - 1) >= 0) continue;
      const place = bisect(heads.length, (index) => compare(index) <= 0);
      if (heads[place]?.start === start) continue;
      heads.splice(place, 0, new Head(memory, start));
      if (heads.length > limit) heads.pop();
    }
    const next = heads.length === limit ? heads[limit - 1].name : undefined;
    return { heads: heads.filter((head) => !(head.flags & HeadFlag.Gone)), next };
  }

  /** Brings the cache back within its budget. Every `Head` handed out before is then invalid. */
  trim(): void {
    if (!this.cache.needsEviction && !this.#cluttered) return;
    this.#cluttered = false;
    const { pinned, topics } = this.cache.evict();
    this.#unsaved = pinned;
    this.#frozen = 0;
    this.#cached = topics;
  }

  /** Runs work that may miss often. Misses cost half as much inside one transaction. */
  together<T>(work: () => T): T {
    return this.#cached < this.count ? this.#saved.inTransaction(work) : work();
  }

  freeze(room: (bytes: number) => Uint8Array): Uint8Array {
    this.#frozen = this.#unsaved.length;
    return this.cache.freeze(room);
  }

  saved(): void {
    this.#unsaved = this.#unsaved.slice(this.#frozen);
    this.#frozen = 0;
    this.listsSlowly = false;
    this.cache.saved();
    const { entries } = this.cache;
    this.#cluttered = entries - this.#cached >= Math.max(MIN_GONE_HEADS, entries / 4);
  }

  /** The cached head for each row, loaded from the row unless the cache has a newer one. */
  #admit(rows: Buffer): Head[] {
    const heads: Head[] = [];
    for (let at = 0; at < rows.length; ) {
      const end = loadRow(rows, at);
      at += end;
      const tenant = row.readUInt32BE(KEY_AT);
      const hash = topicHash(tenant, row, NAME_AT, end);
      let head = this.cache.find(tenant, row, NAME_AT, end, hash);
      if (!head) {
        head = this.cache.add(tenant, row, NAME_AT, end, hash);
        rowWords[STAMP_AT / 4] = 0;
        const { words } = this.cache.memory;
        for (let word = 0; word < KEY_AT / 4; word++) words[(head.start >> 2) + word] = rowWords[word];
        this.#cached++;
      }
      heads.push(head);
    }
    return heads;
  }

  /** Throws if a search that found nothing at this key may have been misled by a damaged one. */
  #checkAround(key: Buffer): void {
    const rows = this.#saved.headsAround(key);
    for (let at = 0; at < rows.length; ) at += loadRow(rows, at);
  }

  #keyAfter(head: Head): Buffer {
    return Buffer.concat([keyOf(head.tenant, head.nameBytes), AFTER_SAME]);
  }
}

/** Copies one of the rows to `row`, checks it, and returns its length. */
function loadRow(rows: Buffer, at: number): number {
  const length = NAME_AT + rows[at + NAME_BYTES_AT];
  const whole = at + length <= rows.length && rows.copy(row, 0, at, at + length) === length;
  if (!whole || rowWords[STAMP_AT / 4] !== headChecksum(row, rowWords, 0)) {
    throw new DamagedCheckpoint('A row of the catalog is damaged');
  }
  return length;
}

function keyOf(tenant: number, name: Uint8Array): Buffer {
  const key = Buffer.allocUnsafe(4 + name.length);
  key.writeUInt32BE(tenant, 0);
  key.set(name, 4);
  return key;
}

/** Compares the key of the head at `start` with other bytes. A call into native code would cost more than this. */
function compareKey(bytes: Uint8Array, start: number, other: Uint8Array, from: number, to: number): number {
  const length = NAME_AT - KEY_AT + bytes[start + NAME_BYTES_AT];
  for (let index = 0; index < length && from + index < to; index++) {
    const difference = bytes[start + KEY_AT + index] - other[from + index];
    if (difference !== 0) return difference;
  }
  return length - (to - from);
}
