/**
 * The heads in memory: packed end to end in the pages of one buffer, and found through a `HeadTable`.
 *
 * Past the budget, the oldest page is emptied, so eviction costs only as much as was added. A head in it moves to the
 * newest page if it has been used since it came there, or if it is pinned: changed, and not yet saved by a checkpoint.
 */
import {
  copyHead,
  Head,
  type HeadMemory,
  headBytes,
  isGone,
  MAX_HEAD_BYTES,
  NAME_BYTES_AT,
  newMemory,
  sizeAt,
  USED_AT,
  viewsOf,
} from './head.js';
import { HeadTable } from './head-table.js';
import { hashAt } from './keys.js';
import { PinnedHeads } from './pinned-heads.js';
import { MAX_PACKING_BYTES, packHead, unpackHead } from './saved-head.js';

/** The most that one cache can be given. The start of a head must fit in 31 bits, even past the budget. */
export const MAX_CACHE_BYTES = 2 ** 30;
/** Room past the budget for what one operation adds. Untouched pages cost no memory. */
const SLACK_BYTES = 4 * 2 ** 20;
/** The part of the budget left to heads; the table takes the rest. */
const HEADS_SHARE = 7 / 8;
const MAX_PAGE_BYTES = 64 * 1024;
const MIN_PAGES = 32;
/** One trim spares used heads in only this many pages, and clears dropped topics out of only this many. */
const PAGES_PER_TRIM = 16;
/**
 * The heads of dropped topics are cleared out of a cache that has room once they are this many, and a quarter of it.
 */
const MIN_GONE_HEADS = 4096;

interface Page {
  start: number;
  end: number;
}

export class HeadCache {
  readonly memory: HeadMemory;
  readonly pinned: PinnedHeads;
  usedBytes = 0;
  /** How many of the heads are of topics that exist. The catalog reports each topic that it creates or drops. */
  topics = 0;
  readonly #fullBudgetBytes: number;
  #lentBytes = 0;
  readonly #table = new HeadTable();
  readonly #pageBytes: number;
  /** Oldest first. */
  readonly #pages: Page[] = [];
  readonly #freePages: number[] = [];
  #newest: Page | undefined;
  #pagesMade = 0;
  #pagesToClear = 0;

  constructor(budgetBytes: number) {
    this.#fullBudgetBytes = budgetBytes * HEADS_SHARE;
    this.#pageBytes = Math.max(MAX_HEAD_BYTES, Math.min(budgetBytes / MIN_PAGES, MAX_PAGE_BYTES) & ~7);
    this.memory = newMemory(this.#fullBudgetBytes + Math.min(this.#fullBudgetBytes, SLACK_BYTES));
    this.pinned = new PinnedHeads(this.memory);
  }

  get pinnedBytes(): number {
    return this.pinned.bytes;
  }

  get budgetBytes(): number {
    return this.#fullBudgetBytes - this.#lentBytes;
  }

  /** How many heads the cache holds, counting those of dropped topics. */
  get entries(): number {
    return this.#table.entries;
  }

  /**
   * Leaves that much of the budget, but no more than half, to the runs' directories. An eighth is left from the start,
   * because a page that has once held heads is never given back to the system.
   */
  lend(bytes: number): void {
    this.#lentBytes = Math.min(Math.max(bytes, this.#fullBudgetBytes / 8), this.#fullBudgetBytes / 2);
  }

  /** The head that has the key of the one at `start` in `key`. It also finds the head of a dropped topic. */
  find(key: Int32Array, start: number): Head | undefined {
    const at = this.#table.find(this.memory.words, key, start, hashAt(key, start));
    if (at < 0) return undefined;
    this.memory.bytes[at + USED_AT] = 1;
    return new Head(this.memory, at);
  }

  /** Copies in a saved head that `find` does not have. It must not be of a dropped topic. */
  add(from: HeadMemory, start: number): Head {
    const at = this.#makeRoom(headBytes(from.bytes[start + NAME_BYTES_AT]));
    unpackHead(from, start, this.memory, at);
    this.#table.add(hashAt(from.words, start), at);
    this.topics++;
    return new Head(this.memory, at);
  }

  /** Call it for every change to a head. */
  touch(head: Head): void {
    this.pinned.add(head.start);
  }

  /** Packs every pinned head, end to end, into a buffer that `room` provides. */
  freeze(room: (bytes: number) => Uint8Array): Uint8Array {
    const { pinned, memory } = this;
    const copy = viewsOf(room(pinned.bytes + pinned.places * MAX_PACKING_BYTES));
    let filled = 0;
    pinned.freeze((start) => {
      filled += packHead(memory, start, copy, filled);
    });
    return copy.bytes.subarray(0, filled);
  }

  /** Call it once a checkpoint has the heads that the last `freeze` copied. */
  saved(): void {
    this.pinned.dropFrozen();
    const gone = this.entries - this.topics;
    if (gone >= Math.max(MIN_GONE_HEADS, this.entries / 4)) this.#pagesToClear = this.#pages.length;
  }

  /** Brings the cache back within its budget, unless nearly all of it is pinned. */
  trim(): void {
    const { budgetBytes } = this;
    for (let count = 0; this.usedBytes > budgetBytes && this.usedBytes - this.pinnedBytes > budgetBytes / 8; count++) {
      this.#emptyOldestPage(count < PAGES_PER_TRIM ? 1 : Infinity);
    }
    for (let count = 0; this.#pagesToClear > 0 && count < PAGES_PER_TRIM; count++) this.#emptyOldestPage(0);
  }

  /** Keeps the pinned heads, and those of existing topics that have been used that often. */
  #emptyOldestPage(minUses: number): void {
    const { memory } = this;
    const page = this.#pages.shift();
    this.#pagesToClear = Math.min(this.#pagesToClear - 1, this.#pages.length);
    if (!page) return;
    if (page === this.#newest) this.#newest = undefined;
    for (let at = page.start; at < page.end; at += sizeAt(memory, at)) {
      const hash = hashAt(memory.words, at);
      const gone = isGone(memory, at);
      if (this.pinned.has(at) || (!gone && memory.bytes[at + USED_AT] >= minUses)) {
        memory.bytes[at + USED_AT] = 0;
        const moved = this.#makeRoom(sizeAt(memory, at));
        copyHead(memory, at, memory, moved);
        this.#table.move(hash, at, moved);
        this.pinned.move(at, moved);
      } else {
        this.#table.remove(hash, at);
        if (!gone) this.topics--;
      }
    }
    this.usedBytes -= page.end - page.start;
    this.#freePages.push(page.start);
  }

  #makeRoom(size: number): number {
    let page = this.#newest;
    if (!page || page.end + size > page.start + this.#pageBytes) page = this.#addPage();
    const at = page.end;
    page.end += size;
    this.usedBytes += size;
    return at;
  }

  #addPage(): Page {
    const start = this.#freePages.pop() ?? this.#pageBytes * this.#pagesMade++;
    if (start + this.#pageBytes > this.memory.bytes.length) {
      const grown = newMemory(1.25 * (start + this.#pageBytes));
      grown.bytes.set(this.memory.bytes);
      Object.assign(this.memory, grown);
    }
    this.#newest = { start, end: start };
    this.#pages.push(this.#newest);
    return this.#newest;
  }
}
