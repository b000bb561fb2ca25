/**
 * The heads in memory: packed end to end in one buffer, and found through an open-addressing table.
 *
 * A head that has changed is pinned until a checkpoint has saved it. The others are evicted together when the budget
 * is passed, those not used since the last eviction first.
 */
import { topicHash } from '../api/topic-hash.js';
import {
  FLAGS_AT,
  Head,
  HeadFlag,
  type HeadMemory,
  headBytes,
  KEY_AT,
  NAME_AT,
  NAME_BYTES_AT,
  STAMP_AT,
  USED_AT,
} from './head.js';

const MIN_SLOTS = 256;
/** Room past the budget for what one operation adds. Untouched pages cost no memory. */
const SLACK_BYTES = 4 * 2 ** 20;
const MAX_BUDGET_BYTES = 2 ** 30;
/** The part of the budget left to heads; the table takes the rest. */
const HEADS_SHARE = 7 / 8;
const KEPT_SHARE = 3 / 4;

function memoryOf(size: number): HeadMemory {
  const bytes = Buffer.allocUnsafeSlow(Math.ceil(size / 8) * 8);
  return { bytes, words: new Int32Array(bytes.buffer), numbers: new Float64Array(bytes.buffer) };
}

export class HeadCache {
  readonly budgetBytes: number;
  readonly memory: HeadMemory;
  usedBytes = 0;
  /** The bytes of the heads changed since the last `freeze`, and of those changed before it but not yet saved. */
  dirtyBytes = 0;
  frozenBytes = 0;
  /** Each is a head's start in units of 8 bytes, plus 1. */
  #slots = new Int32Array(MIN_SLOTS);
  #entries = 0;
  /** A head is stamped with the epoch in which it last changed. */
  #epoch = 1;
  #savedEpoch = 0;

  constructor(budgetBytes: number) {
    this.budgetBytes = Math.min(budgetBytes * HEADS_SHARE, MAX_BUDGET_BYTES);
    this.memory = memoryOf(this.budgetBytes + Math.min(this.budgetBytes, SLACK_BYTES));
  }

  /** How many heads the cache holds, counting those of dropped topics. */
  get entries(): number {
    return this.#entries;
  }

  get pinnedBytes(): number {
    return this.dirtyBytes + this.frozenBytes;
  }

  /** It also finds the head of a dropped topic. */
  find(tenant: number, name: Uint8Array, start: number, end: number, hash: number): Head | undefined {
    const { bytes } = this.memory;
    const slots = this.#slots;
    const mask = slots.length - 1;
    const length = end - start;
    for (let slot = hash & mask; slots[slot] !== 0; slot = (slot + 1) & mask) {
      const at = (slots[slot] - 1) << 3;
      if (bytes[at + NAME_BYTES_AT] !== length) continue;
      let index = length - 1;
      while (index >= 0 && bytes[at + NAME_AT + index] === name[start + index]) index--;
      if (index < 0 && tenantAt(bytes, at) === tenant) return new Head(this.memory, at);
    }
    return undefined;
  }

  /** Adds a blank head for a name that `find` does not have. */
  add(tenant: number, name: Uint8Array, start: number, end: number, hash: number): Head {
    const at = this.usedBytes;
    const size = headBytes(end - start);
    if (at + size > this.memory.bytes.length) this.#resize(2 * (at + size));
    if (2 * ++this.#entries > this.#slots.length) this.#rehash();
    this.usedBytes += size;
    const { bytes, words } = this.memory;
    for (let word = at >> 2; word < (at + size) >> 2; word++) words[word] = 0;
    bytes[at + NAME_BYTES_AT] = end - start;
    bytes.writeUInt32BE(tenant, at + KEY_AT);
    for (let from = start, to = at + NAME_AT; from < end; ) bytes[to++] = name[from++];
    this.#link(at, hash);
    return new Head(this.memory, at);
  }

  markUsed(head: Head): void {
    this.memory.bytes[head.start + USED_AT] = 1;
  }

  /** Call it for every change to a head. */
  touch(head: Head): void {
    const { words } = this.memory;
    const stamp = (head.start + STAMP_AT) >> 2;
    if (words[stamp] === this.#epoch) return;
    const size = headBytes(head.nameLength);
    if (words[stamp] > this.#savedEpoch) this.frozenBytes -= size;
    this.dirtyBytes += size;
    words[stamp] = this.#epoch;
  }

  /** Copies every pinned head, end to end, into a buffer that `room` provides. */
  freeze(room: (bytes: number) => Uint8Array): Uint8Array {
    this.frozenBytes += this.dirtyBytes;
    this.dirtyBytes = 0;
    this.#epoch++;
    const copy = room(this.frozenBytes);
    const { bytes } = this.memory;
    for (let at = 0, filled = 0; filled < copy.length; ) {
      while (!this.#pinned(at)) at += this.#sizeAt(at);
      const start = at;
      while (at < this.usedBytes && this.#pinned(at)) at += this.#sizeAt(at);
      filled += bytes.copy(copy, filled, start, at);
    }
    return copy;
  }

  /** Fills an empty cache with what a freeze once copied. Returns as `evict` does. */
  restore(size: number, read: (into: Uint8Array) => void): { pinned: number[]; topics: number } {
    if (size > this.memory.bytes.length) this.#resize(size);
    const { bytes, words } = this.memory;
    read(bytes.subarray(0, size));
    const pinned: number[] = [];
    let topics = 0;
    for (let at = 0; at < size; at += this.#sizeAt(at)) {
      words[(at + STAMP_AT) >> 2] = this.#epoch;
      pinned.push(at);
      if (!(bytes[at + FLAGS_AT] & HeadFlag.Gone)) topics++;
    }
    this.#epoch++;
    this.#entries = pinned.length;
    this.usedBytes = size;
    this.frozenBytes = size;
    this.#rehash();
    return { pinned, topics };
  }

  /** Call it once SQLite has the heads that the last `freeze` copied. */
  saved(): void {
    this.#savedEpoch = this.#epoch - 1;
    this.frozenBytes = 0;
  }

  get needsEviction(): boolean {
    const evictableBytes = this.usedBytes - this.pinnedBytes;
    return this.usedBytes > this.budgetBytes && evictableBytes > this.budgetBytes / 8;
  }

  /** Slides the heads that stay to the front. Returns where the pinned ones now are, and how many topics are left. */
  evict(): { pinned: number[]; topics: number } {
    const { bytes } = this.memory;
    let excess = this.usedBytes - this.budgetBytes * KEPT_SHARE;
    let goneBytes = 0;
    let idleBytes = 0;
    for (let at = 0; at < this.usedBytes; at += this.#sizeAt(at)) {
      if (this.#pinned(at)) continue;
      if (bytes[at + FLAGS_AT] & HeadFlag.Gone) goneBytes += this.#sizeAt(at);
      else if (bytes[at + USED_AT] === 0) idleBytes += this.#sizeAt(at);
    }
    excess -= goneBytes;
    const toEvict = [Math.min(excess, idleBytes), excess - idleBytes];

    const pinned: number[] = [];
    let topics = 0;
    let end = 0;
    this.#entries = 0;
    for (let at = 0, size = 0; at < this.usedBytes; at += size) {
      size = this.#sizeAt(at);
      const gone = (bytes[at + FLAGS_AT] & HeadFlag.Gone) !== 0;
      const used = bytes[at + USED_AT];
      if (this.#pinned(at)) {
        pinned.push(end);
      } else if (gone || toEvict[used] > 0) {
        if (!gone) toEvict[used] -= size;
        continue;
      }
      bytes[at + USED_AT] = 0;
      if (end < at) bytes.copyWithin(end, at, at + size);
      end += size;
      this.#entries++;
      if (!gone) topics++;
    }
    this.usedBytes = end;
    if (bytes.length > 4 * Math.max(end, this.budgetBytes)) this.#resize(2 * Math.max(end, this.budgetBytes));
    this.#rehash();
    return { pinned, topics };
  }

  #pinned(at: number): boolean {
    return this.memory.words[(at + STAMP_AT) >> 2] > this.#savedEpoch;
  }

  #sizeAt(at: number): number {
    return headBytes(this.memory.bytes[at + NAME_BYTES_AT]);
  }

  #resize(size: number): void {
    const resized = memoryOf(size);
    this.memory.bytes.copy(resized.bytes, 0, 0, this.usedBytes);
    Object.assign(this.memory, resized);
  }

  #rehash(): void {
    const wanted = Math.max(MIN_SLOTS, 2 ** Math.ceil(Math.log2(2 * this.#entries + 1)));
    if (wanted > this.#slots.length) this.#slots = new Int32Array(wanted);
    else this.#slots.fill(0);
    const { bytes } = this.memory;
    for (let at = 0; at < this.usedBytes; at += this.#sizeAt(at)) {
      this.#link(at, topicHash(tenantAt(bytes, at), bytes, at + NAME_AT, at + NAME_AT + bytes[at + NAME_BYTES_AT]));
    }
  }

  #link(at: number, hash: number): void {
    const mask = this.#slots.length - 1;
    let slot = hash & mask;
    while (this.#slots[slot] !== 0) slot = (slot + 1) & mask;
    this.#slots[slot] = (at >> 3) + 1;
  }
}

function tenantAt(bytes: Uint8Array, at: number): number {
  const key = at + KEY_AT;
  return ((bytes[key] << 24) | (bytes[key + 1] << 16) | (bytes[key + 2] << 8) | bytes[key + 3]) >>> 0;
}
